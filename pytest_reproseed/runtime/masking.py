"""`reproseed_secret` reads a variable, and keeps its value out of what pytest says about the test."""

import html
import json
import os
import re
from collections.abc import Generator
from dataclasses import is_dataclass
from typing import Any
from urllib.parse import quote, quote_plus

import pytest

from pytest_reproseed.errors import Secret


class Masking:
    """This pytest plugin masks reports. Playwright quotes what was typed, and tracebacks show arguments."""

    def __init__(self) -> None:
        self._spellings: set[str] = set()

    def __repr__(self) -> str:
        return "<reproseed_secret>"

    def __call__(self, variable: str) -> str:
        if not (value := os.environ.get(variable)):
            pytest.fail(f"The environment variable {variable} is empty or not set.", pytrace=False)
        if len(value) >= 4:
            quoted = [repr(value), json.dumps(value), json.dumps(value, ensure_ascii=False)]
            self._spellings |= {value, html.escape(value), quote(value, safe=""), quote_plus(value)}
            self._spellings |= {text[1:-1] for text in quoted}
        return Secret(value)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(self) -> Generator[None, Any, Any]:
        report = yield
        if self._spellings:
            report.longrepr, report.sections = self._masked([report.longrepr, report.sections])
        return report

    def _masked(self, part: Any) -> Any:
        if isinstance(part, str):
            # pytest cuts long values short, so any eight characters in a row are hidden too.
            pieces = {
                spelling[n : n + 8] for spelling in self._spellings for n in range(max(1, len(spelling) - 7))
            }
            found = re.finditer(f"(?=({'|'.join(map(re.escape, pieces))}))", part)
            hidden = {place for match in found for place in range(*match.span(1))}
            return "".join(
                letter if place not in hidden else "" if place - 1 in hidden else "<redacted>"
                for place, letter in enumerate(part)
            )
        if isinstance(part, list | tuple):
            return type(part)(map(self._masked, part))
        if is_dataclass(part):
            vars(part).update({name: self._masked(inner) for name, inner in vars(part).items()})
        return part
