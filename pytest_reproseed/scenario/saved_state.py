"""What a `storageState` file holds that must not be shown, or that no longer works."""

import re
import time
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote

from pytest_reproseed.evidence.redaction import remember_secret

# Values such as "true" and "dark" occur in any report, and sign nobody in.
_SHORTEST = 6
# An app may store a whole JSON document, and echo only the token in it.
_TOKEN_IN_JSON = re.compile(r'"([\w.+/=~-]{20,})"(?!\s*:)')


def remember_state(state: Mapping[str, Any], public: str) -> None:
    """What stands in the text `public` is no secret, and a test could not be written without it."""
    for entry in [*state["cookies"], *(entry for one in state["origins"] for entry in one["localStorage"])]:
        plain = unquote(entry["value"])
        for value in (entry["value"], plain, *_TOKEN_IN_JSON.findall(plain)):
            if len(value) >= _SHORTEST and value not in public:
                remember_secret(str(value))


def expired_cookies(state: Mapping[str, Any]) -> list[str]:
    ends = ((one["name"], one.get("expires")) for one in state["cookies"])
    return [name for name, end in ends if isinstance(end, int | float) and 0 <= end < time.time()]
