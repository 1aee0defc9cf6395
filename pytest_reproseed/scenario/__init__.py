"""This package loads, replays and emits scenario files."""
