"""Keep the credential out of what we write, even if the app echoes it."""

import json
import os
from typing import Any

from pytest_reproseed.runtime.errors import is_secret


def redact(value: Any) -> Any:
    """For what people read. Works on text, and on JSON data at any depth."""
    return redact_known(value)


def redact_known(value: Any) -> Any:
    """For what must still run afterwards: only values that are known to be secret."""
    credential = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
    if isinstance(value, str):
        # Messages quote the app's text as JSON or as Python does.
        spellings = (json.dumps(credential)[1:-1], repr(credential)[1:-1], credential)
        for spelling in spellings if is_secret(credential) else ():
            value = value.replace(spelling, "<credential>")
        return value
    if isinstance(value, list):
        return [redact_known(inner) for inner in value]
    if isinstance(value, dict):
        return {key: redact_known(inner) for key, inner in value.items()}
    return value
