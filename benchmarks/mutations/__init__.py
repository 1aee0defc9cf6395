"""The mutation study: is a minimized test red on the bug, green on the fix, and as short as it could be?

Run it with `python -m benchmarks.mutations`. Nothing here imports pytest-reproseed, which is run only as a
user runs it.
"""
