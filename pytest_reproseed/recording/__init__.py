"""Get a scenario without writing one: record a visit, or import another tool's recording.

`recorder`, `chrome_import` and `trace_import` each make a `draft`, which `saving` writes.
"""
