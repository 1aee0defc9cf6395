"""Hide a scenario's secrets: its `{env: NAME}` values, those that should be such, and its storage state."""

import json
import os
import re
import time
from collections.abc import Iterable, Mapping
from typing import Any
from urllib.parse import unquote

from pytest_reproseed.scrub.redaction import redact_runnable
from pytest_reproseed.scrub.secret_values import known_values, learned_secrets, remember_secret

# Values such as "true" and "dark" occur in any report, and sign nobody in.
_SHORTEST = 6
# An app may store a whole JSON document, and echo only the token in it.
_TOKEN_IN_JSON = re.compile(r'"([\w.+/=~-]{20,})"(?!\s*:)')


def remember(variables: Iterable[str]) -> None:
    for name in variables:
        remember_secret(os.environ.get(name, ""))


def remember_state(state: Mapping[str, Any], public: str) -> None:
    """Hide the saved cookies and storage, except what stands in `public`, which a test must spell out."""
    for entry in [*state["cookies"], *(entry for site in state["origins"] for entry in site["localStorage"])]:
        plain = unquote(entry["value"])
        for value in (entry["value"], plain, *_TOKEN_IN_JSON.findall(plain)):
            if len(value) >= _SHORTEST and value not in public:
                remember_secret(str(value))


def expired_cookies(state: Mapping[str, Any]) -> list[str]:
    ends = ((cookie["name"], cookie.get("expires")) for cookie in state["cookies"])
    return [name for name, end in ends if isinstance(end, int | float) and 0 <= end < time.time()]


def conceal(text: str) -> str:
    """Mask the known secrets and guess at nothing, so that texts which differ otherwise still do."""
    for value in sorted(known_values(), key=lambda known: -len(known.spelling)):
        for span in reversed(list(value.spans(text))):
            text = text[: span.start] + span.mask + text[span.end :]
    return text


def with_variables(scenario: str) -> tuple[str, list[str]]:
    """Make a scenario's JSON read each secret that it types from a variable. Also return their names."""
    data, names = json.loads(scenario), []
    for step in [*data.get("setup", ()), *data["steps"]]:
        value = step.get("value")
        if isinstance(value, str) and (value.strip() in learned_secrets() or redact_runnable(value) != value):
            names.append("SECRET_" + re.sub(r"\W", "_", step["id"], flags=re.ASCII).upper())
            step["value"] = {"env": names[-1]}
    return json.dumps(redact_runnable(data), indent=2, ensure_ascii=False) + "\n", names
