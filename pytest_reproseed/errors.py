"""What is shown when something goes wrong, and what never is."""


class ReproseedError(Exception):
    """Something that the user can fix. The message gives the place, the cause and the way out."""

    def __init__(self, message: str, about: str = "") -> None:
        super().__init__(message)
        self.about = about
        """The scenario's key that is concerned, such as target.appId."""


class Overdue(BaseException):
    """This is raised inside a replay that has run past its deadline. `except Exception` must not catch it."""


class Secret(str):
    """pytest prints the arguments and locals of every frame in a traceback."""

    def __repr__(self) -> str:
        return "<credential>"


def is_secret(credential: str) -> bool:
    """A very short value occurs in ordinary text, where hiding it would only garble that text."""
    return len(credential) >= 8
