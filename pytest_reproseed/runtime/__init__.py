"""This package holds all that an emitted test needs.

Standalone tests carry a copy of these modules, pasted into one function. So they import only the
standard library, pytest and Playwright, share one namespace, and hold no multi-line string literals
other than docstrings.
"""
