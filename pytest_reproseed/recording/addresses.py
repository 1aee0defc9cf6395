"""Find the tokens in an address, and tell them from the ids and names that a scenario may spell out."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from pytest_reproseed.scrub.redaction import SecretKind, find_secrets
from pytest_reproseed.scrub.secret_names import TURN
from pytest_reproseed.scrub.volatile import UUID

PIECE = re.compile(r"(?<==)[^&#]+|[^/?&=#]+")
"""This finds a segment of a path, or a parameter's name or value."""

# MongoDB's ids begin with the time.
_ID = re.compile(rf"{UUID}|\b[5-7][0-9a-f]{{23}}\b")
_RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}")
_GIVES_ACCESS = re.compile(
    r"(?:token|magic|reset|recover|invit|verif|confirm|activat|unsubscribe|auth(?!or)|log-?in|sign-?in|share|key\b)"
    r"[\w-]*[/=]$",
    re.IGNORECASE,
)


def is_token(piece: re.Match[str]) -> bool:
    """Judge a piece by its look, and by the name before it. After `/invite/`, even a UUID is a token."""
    text, before = unquote(piece[0]), piece.string[max(0, piece.start() - 80) : piece.start()]
    if name := re.search(r"[^/?&#=]+=$", before):
        found = find_secrets(f"?{name[0]}{piece[0]}")
        if any(secret.kind in (SecretKind.FIELD, SecretKind.URL) for secret in found):
            return True
    if _GIVES_ACCESS.search(before) and len(text) >= 8 and len(TURN.findall(text)) >= 2:
        return True
    # A dash may break a random run anywhere, but words seldom turn from letters to digits or capitals.
    return any(
        _RANDOM_RUN.search(word) or len(TURN.findall(word)) >= 4
        for word in re.findall(r"[\w+-]{16,}", _ID.sub(" ", text))
    )


def with_wildcards(
    path: str, is_hidden: Callable[[re.Match[str]], bool] = is_token, wildcard: str = "*"
) -> str:
    """Return a pattern for the address. A `*` matches no slash, so those in a value stay."""
    return PIECE.sub(
        lambda piece: re.sub("[^/]+", wildcard, piece[0]) if is_hidden(piece) else piece[0], path
    )
