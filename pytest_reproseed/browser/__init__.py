"""What a search needs from the browser, and an emitted test does not."""
