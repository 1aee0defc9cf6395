"""Write some of a scenario's steps as a test, or as a scenario again."""

import ast
import json
import traceback
from collections.abc import Container, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.runner.messages import ExpectedValue
from pytest_reproseed.scenario.collector import name_for
from pytest_reproseed.scenario.fields import listed
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.model import seen_from
from pytest_reproseed.scenario.oracles import ORACLES
from pytest_reproseed.scenario.script import awaits_timers, script
from pytest_reproseed.scenario.secrets import remember
from pytest_reproseed.scenario.steps import AnyStep, Upload
from pytest_reproseed.scrub.redaction import redact_learned
from pytest_reproseed.subject.emitted import NOT_NEEDED
from pytest_reproseed.subject.protocol import Style
from pytest_reproseed.subject.python_source import formatted, literal
from pytest_reproseed.subject.standalone import runtime_copy

_IMPORTS = {
    "json": "import json",
    "re": "import re",
    "Path": "from pathlib import Path",
    "unquote": "from urllib.parse import unquote",
}
_ROOM_BESIDE_A_COMMENT = 58
_FIXTURES = ("reproseed_app", "reproseed_page", "reproseed_network")


def as_test(
    file: ScenarioFile,
    steps: Sequence[AnyStep],
    style: Style,
    docstring: str = "",
    marker: str = "",
    runs: int = 1,
    *,
    impatient: Container[str] = (),
    unanswered: Container[str] = (),
    actual: object = None,
    spare: Container[str] = (),
) -> str:
    """Return those steps as a test. A defect test asserts `actual`.

    The `impatient` clicks land on a page that is leaving, the page of the `unanswered` ones did not come in
    time, and the `spare` steps get a comment that the failure did not need them.
    """
    scenario, oracle = file.scenario, file.scenario.oracle
    target = scenario.runtime_target(style.allow)
    settings = "".join(f"    {literal(key)}: {literal(value)},\n" for key, value in target.items())
    body = [
        *(str(line.call) for line in script(scenario.setup, ())),
        *(["reproseed_network.settle()", ""] if scenario.setup else []),
        *oracle.around(list(_statements(steps, impatient, unanswered, spare)), timers=awaits_timers(steps)),
        f"assert {oracle.defect(actual) if style.defect else oracle.assertion()}",
    ]
    names = {node.id for node in ast.walk(ast.parse("\n".join(body))) if isinstance(node, ast.Name)}
    if "page" in names:
        body.insert(0, "page = reproseed_page")
    imports = "".join(f"{line}\n" for name, line in _IMPORTS.items() if name in names)
    further = sorted(name for name in names if name.startswith("reproseed_") and name not in _FIXTURES)
    markers = [marker] if marker else []
    fixtures = ", ".join([*_FIXTURES, *further])
    if runs > 1:
        markers.append(f'@pytest.mark.parametrize("attempt", range({runs}))')
        fixtures += ", attempt"
    test = "".join(f"{line}\n" for line in [*markers, f"def {name_for(file)}({fixtures}):"])
    test += "".join(f"    {line}\n" if line else "\n" for line in body)
    parts = [
        docstring + "\n" if docstring else "",
        imports + "\n" if imports else "",
        "import pytest\n\n" if markers else "",
        "# The fixtures check that this is the app, on loopback, and reset it before the test.\n",
        f"REPROSEED_TARGET = {{\n{settings}}}\n\n\n" if settings else "REPROSEED_TARGET = {}\n\n\n",
        test,
    ]
    return formatted("".join(parts)) + (f"\n\n{runtime_copy()}" if style.standalone else "")


def _statements(
    steps: Sequence[AnyStep], impatient: Container[str], unanswered: Container[str], spare: Container[str]
) -> Iterator[str]:
    for step, line in zip(steps, script(steps, impatient), strict=True):
        # A formatter would break up a line that the comment makes too long, so that one gets it above.
        is_short = len(str(line.call)) <= _ROOM_BESIDE_A_COMMENT and step.id not in unanswered
        if step.id in spare and not is_short:
            yield f"# {NOT_NEEDED}:"
        if step.id in spare and is_short:
            yield f"{line.call}  # {NOT_NEEDED}"
        elif step.id in unanswered:
            # A correct app may answer, and the next step must not cut that short.
            yield str(replace(line.call, options={**line.call.options, "no_wait_after": True}))
            yield "reproseed_network.settle()  # The page that this asks for did not come in time."
        else:
            yield str(line.call)


def as_scenario(file: ScenarioFile, steps: Sequence[AnyStep], folder: Path) -> str:
    """Return the scenario as it must read when it stands in `folder`."""
    scenario, home = file.scenario, file.path.parent

    def written(step: AnyStep) -> dict[str, Any]:
        keys = {"id": step.id, "kind": step.kind, **step.model_dump(by_alias=True, exclude_unset=True)}
        if isinstance(step, Upload):
            keys["files"] = [seen_from(folder, home / path) for path in listed(step.files)]
        return keys

    data = scenario.model_dump(by_alias=True, exclude_unset=True, exclude={"schema_url"})
    data |= scenario.rebased(home, folder) | {"steps": list(map(written, steps))}
    if scenario.setup:
        data["setup"] = list(map(written, scenario.setup))
    return json.dumps({"formatVersion": 1, **data}, indent=2, ensure_ascii=False) + "\n"


def difference_from(expected: ExpectedValue, item: pytest.Item, error: BaseException) -> str | None:
    """Return None if an emitted test failed at its assertion, on the value in the signature."""
    frames = [
        frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename) == item.path
    ]
    if not isinstance(error, AssertionError) or not frames or "actual" not in frames[0].f_locals:
        return f"it failed before its assertion, with {type(error).__name__}"
    remember(expected.secrets)
    actual = frames[0].f_locals["actual"]
    if expected.oracle:
        actual = ORACLES[expected.oracle].fact(actual)
    wanted = expected.actuals
    # A bundle has the wanted values with their secrets masked.
    is_wanted = actual in wanted or redact_learned(actual) in wanted
    return None if is_wanted else f"it failed on {actual!r}, not on {wanted[0]!r}"
