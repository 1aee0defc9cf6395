"""The examples' emitted tests, as the emitter writes them now.

To bring them up to date after a change to the emitter:

    python -m tests.examples

That keeps their steps and docstrings. If those have changed, minimize the examples anew:

    pytest examples/duplicate_submit/scenario.yaml examples/stale_search/scenario.yaml --reproseed-minimize
"""

import re
from pathlib import Path

from pytest_reproseed.files import put_module
from pytest_reproseed.scenario.emitter import as_test
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.subject.emitted import stamp
from pytest_reproseed.subject.protocol import Style
from tests.project import ROOT

KEPT = {
    "duplicate_submit": ["open", "email", "slow", "submit", "gap", "submit-again"],
    "stale_search": ["open", "type-alpha", "slow", "search-alpha", "type-beta", "search-beta"],
}


def committed(name: str) -> Path:
    return ROOT / "examples" / name / f"test_{name}_minimized.py"


def current(name: str, *, standalone: bool = False) -> str:
    file = load(committed(name).with_name("scenario.yaml"), "scenario.yaml")
    steps = [step for step in file.scenario.steps if step.id in KEPT[name]]
    docstring = re.search(r'(?s)""".*?\n"""\n', committed(name).read_text(encoding="utf-8"))[0]
    return stamp(as_test(file, steps, Style(standalone), docstring), f"scenario.yaml::test_{name}")


if __name__ == "__main__":
    for example in KEPT:
        put_module(committed(example), current(example).encode())
