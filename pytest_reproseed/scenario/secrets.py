"""The values that a scenario gives as `{env: NAME}`, and those that it should have given so."""

import json
import os
import re
from collections.abc import Iterable

from pytest_reproseed.evidence.redaction import redact_learned
from pytest_reproseed.evidence.secret_values import known_values, learned_secrets, remember_secret


def remember(variables: Iterable[str]) -> None:
    for name in variables:
        remember_secret(os.environ.get(name, ""))


def conceal(text: str) -> str:
    """Unlike `redact` this guesses nothing, so two texts that differ in anything else still do."""
    for value in sorted(known_values(), key=lambda one: -len(one.spelling)):
        for span in reversed(list(value.spans(text))):
            text = text[: span.start] + span.mask + text[span.end :]
    return text


def with_variables(scenario: str) -> tuple[str, list[str]]:
    """Make a scenario's JSON read each secret that it types from a variable. Also return their names."""
    data, names = json.loads(scenario), []
    for step in [*data.get("setup", ()), *data["steps"]]:
        value = step.get("value")
        if isinstance(value, str) and (
            value.strip() in learned_secrets() or redact_learned(value, words=False) != value
        ):
            names.append("SECRET_" + re.sub(r"\W", "_", step["id"], flags=re.ASCII).upper())
            step["value"] = {"env": names[-1]}
    return json.dumps(redact_learned(data, words=False), indent=2, ensure_ascii=False) + "\n", names
