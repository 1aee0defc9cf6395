"""Load and check a scenario file."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path

from pydantic import ValidationError

from pytest_reproseed.runtime.app import require_header_text
from pytest_reproseed.runtime.errors import ReproseedError, is_secret
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scenario.complaints import complaint, did_you_mean, quoted
from pytest_reproseed.scenario.document import Document, Place
from pytest_reproseed.scenario.fields import as_text
from pytest_reproseed.scenario.model import Scenario


@dataclass(frozen=True)
class ScenarioFile:
    path: Path
    scenario: Scenario
    document: Document

    def at_step(self, index: int) -> str:
        return f"{self.document.shown}:{self.document.line(('steps', index))}"

    @property
    def at_oracle(self) -> str:
        return f"{self.document.shown}:{self.document.line(('oracle',))}"


def looks_like_scenario(path: Path) -> bool:
    """For a file whose name does not settle it. A faulty scenario must still count, to get its error."""
    document = Document(path, path.name)
    try:
        document.read()
        document.parse()
    except ReproseedError:
        has_keys = all(re.search(rf"\b{key}\W?\s*:", document.text) for key in ("steps", "oracle"))
    else:
        has_keys = isinstance(document.data, dict) and {"steps", "oracle"} <= document.data.keys()
    ours = r"""\bkind\W?\s*:\s*["']?goto\b|\bid\W?\s*:\s*["']?(record-count|dom-text)\b"""
    return has_keys or bool(re.search(ours, document.text))


def load(path: Path, shown: str) -> ScenarioFile:
    """`shown` is how messages name the file."""
    document = Document(path, shown)
    document.read()
    _refuse_credential(document, enumerate(document.text.split("\n"), 1))
    document.parse()
    _refuse_credential(document, document.texts())
    _refuse_broken_text(document)
    _fill_in_ids(document, path)
    try:
        scenario = Scenario.model_validate(document.data)
    except ValidationError as failure:
        if document.data is None:
            raise document.error(None, "the file is empty. `reproseed init` writes a starter.") from None
        raise complaint(document, failure) from None
    _check_target(document, scenario)
    _check_dependencies(document, scenario)
    return ScenarioFile(path, scenario, document)


def _refuse_credential(document: Document, texts: Iterable[tuple[Place | int, str]]) -> None:
    credential = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
    for where, text in texts if is_secret(credential) else ():
        if credential in text:
            raise document.error(
                where,
                "the value of REPROSEED_RESET_AUTHORIZATION is in this file. Remove it, or choose another value.",
            )


def _refuse_broken_text(document: Document) -> None:
    """It could be neither typed into a page nor written into a file."""
    for place, text in document.texts():
        if half := re.search("[\ud800-\udfff]", text):
            raise document.error(
                place, f"{half[0]!a} is half of a character. Add the other half, or remove it."
            )


def _check_target(document: Document, scenario: Scenario) -> None:
    for key, value, check in (
        ("origin", scenario.target.origin, Origin.of_app),
        ("appId", scenario.target.app_id, require_header_text),
    ):
        try:
            if value:
                check(value, f"target.{key}")
        except ReproseedError as error:
            raise document.error(("target", key), str(error)) from None


def _fill_in_ids(document: Document, path: Path) -> None:
    if not isinstance(document.data, dict):
        return
    stem = path.stem.removesuffix(".scenario")
    document.data.setdefault("id", (path.absolute().parent.name or stem) if stem == "scenario" else stem)
    steps = document.data.get("steps")
    for number, step in enumerate(steps if isinstance(steps, list) else (), 1):
        if isinstance(step, dict):
            step.setdefault("id", f"{as_text(step.get('kind', 'step'))}#{number}")


def _check_dependencies(document: Document, scenario: Scenario) -> None:
    places: dict[str, int] = {}
    for index, step in enumerate(scenario.steps):
        if step.id in places:
            first = document.line(("steps", places[step.id]))
            raise document.error(
                ("steps", index, "id"), f"the id {quoted(step.id)} is taken by line {first}."
            )
        places[step.id] = index
    for index, step in enumerate(scenario.steps):
        for number, name in enumerate(step.depends_on):
            if name not in places:
                raise document.error(
                    ("steps", index, "dependsOn", number),
                    f"step {quoted(step.id)} depends on {quoted(name)}, which is not a step."
                    + did_you_mean(name, places),
                )
    try:
        TopologicalSorter({step.id: step.depends_on for step in scenario.steps}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise document.error(
            ("steps", places[cycle[0]], "dependsOn"),
            f"these steps depend on each other in a cycle: {' -> '.join(map(quoted, cycle))}. Remove one link.",
        ) from None
