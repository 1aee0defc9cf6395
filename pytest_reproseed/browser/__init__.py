"""This package holds what a search needs from the browser, and an emitted test does not."""
