"""A test function as a subject: its statements are the steps."""
