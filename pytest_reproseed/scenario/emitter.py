"""Write some of a scenario's steps as a test, or as a scenario again."""

import json
import os
import traceback
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.scenario.collector import name_for
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.oracles import DomText
from pytest_reproseed.scenario.steps import AnyStep
from pytest_reproseed.subject.contract import Style
from pytest_reproseed.subject.literals import literal
from pytest_reproseed.subject.standalone import runtime_copy


def as_test(
    file: ScenarioFile,
    steps: Sequence[AnyStep],
    style: Style,
    docstring: str = "",
    marker: str = "",
    runs: int = 1,
) -> str:
    scenario = file.scenario
    target = scenario.runtime_target() | ({"allow": list(style.allow)} if style.allow else {})
    settings = "".join(f"    {literal(key)}: {literal(value)},\n" for key, value in target.items())
    calls = [str(step.call()) for step in steps]
    check = ["reproseed_network.settle()", f"actual = {scenario.oracle.source()}"]
    uses_page = isinstance(scenario.oracle, DomText) or any(step.call().on == "page" for step in steps)
    body = [
        *(["page = reproseed_page"] if uses_page else []),
        *calls,
        "",
        *check,
        f"assert actual == {literal(scenario.oracle.expect)}",
    ]
    markers = [marker] if marker else []
    fixtures = "reproseed_app, reproseed_page, reproseed_network"
    if runs > 1:
        markers.append(f'@pytest.mark.parametrize("attempt", range({runs}))')
        fixtures += ", attempt"
    test = "".join(f"{line}\n" for line in [*markers, f"def {name_for(file)}({fixtures}):"])
    test += "".join(f"    {line}\n" if line else "\n" for line in body)
    parts = [
        docstring + "\n" if docstring else "",
        "import pytest\n\n" if markers else "",
        "# The fixtures check that this is the app, on loopback, and reset it before the test.\n",
        f"REPROSEED_TARGET = {{\n{settings}}}\n\n\n" if settings else "REPROSEED_TARGET = {}\n\n\n",
        test,
        "\n\n" + runtime_copy(with_app=True) if style.standalone else "",
    ]
    return "".join(parts)


def as_scenario(file: ScenarioFile, steps: Sequence[AnyStep], folder: Path) -> str:
    """The scenario as it must read when it stands in `folder`."""
    data = file.scenario.model_dump(by_alias=True, exclude_unset=True, exclude={"schema_url"})
    data["steps"] = [
        {"id": step.id, "kind": step.kind, **step.model_dump(by_alias=True, exclude_unset=True)}
        for step in steps
    ]
    if file.scenario.target.command:
        app_folder = file.path.parent / (file.scenario.target.cwd or ".")
        data["target"]["cwd"] = Path(os.path.relpath(app_folder.resolve(), folder.resolve())).as_posix()
    return json.dumps({"formatVersion": 1, **data}, indent=2, ensure_ascii=False) + "\n"


def judge_emitted(expected: Mapping[str, Any], item: pytest.Item, error: BaseException) -> str | None:
    """None if an emitted test failed at its assertion, on the value in the signature."""
    frames = [
        frame
        for frame, _ in traceback.walk_tb(error.__traceback__)
        if Path(frame.f_code.co_filename) == item.path
    ]
    if not isinstance(error, AssertionError) or not frames or "actual" not in frames[0].f_locals:
        return f"it failed before its assertion, with {type(error).__name__}"
    actual = frames[0].f_locals["actual"]
    wanted = expected["actuals"]
    return None if actual in wanted else f"it failed on {actual!r}, not on {wanted[0]!r}"
