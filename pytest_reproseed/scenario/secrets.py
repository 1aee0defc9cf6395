"""The values that a scenario gives as `{env: NAME}`."""

import os
from collections.abc import Iterable

from pytest_reproseed.evidence.secret_values import known_values, remember_secret


def remember(variables: Iterable[str]) -> None:
    for name in variables:
        remember_secret(os.environ.get(name, ""))


def conceal(text: str) -> str:
    """Unlike `redact` this guesses nothing, so two texts that differ in anything else still do."""
    for value in sorted(known_values(), key=lambda one: -len(one.spelling)):
        for span in reversed(list(value.spans(text))):
            text = text[: span.start] + span.mask + text[span.end :]
    return text
