"""Runs of a coding agent: recorded at its model API, replayed offline, checked, minimized and fixed."""
