"""The end of a replay's time. A child pytest needs this name, and nothing else that a subject does."""


class Overdue(BaseException):
    """Raised inside a replay that has run past its deadline. `except Exception` must not catch it."""
