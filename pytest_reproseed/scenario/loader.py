"""Load and check a scenario file."""

import os
import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from pathlib import Path
from typing import Any

from pydantic import ValidationError

from pytest_reproseed.errors import ReproseedError, is_secret
from pytest_reproseed.runtime.app import require_header_text
from pytest_reproseed.runtime.origins import Origin, is_loopback
from pytest_reproseed.runtime.target import read_state
from pytest_reproseed.scenario.document import Document, Place
from pytest_reproseed.scenario.errors import complaint, did_you_mean, quoted, respelled, words_for
from pytest_reproseed.scenario.fields import as_text
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.oracles import AnyOracle
from pytest_reproseed.scenario.secrets import remember_state

MAX_STEPS = 2000
_LISTS = ("setup", "steps")


@dataclass(frozen=True)
class ScenarioFile:
    path: Path
    scenario: Scenario
    document: Document

    def at_step(self, index: int) -> str:
        return f"{self.document.shown}:{self.document.line(('steps', index))}"

    def remember_saved_secrets(self) -> None:
        # A fixture may write the file later, and the context's fixture says what is wrong with it.
        with suppress(ReproseedError):
            if name := self.scenario.storage_state:
                remember_state(read_state(self.path.parent, name), self.document.text)

    @property
    def at_oracle(self) -> str:
        return f"{self.document.shown}:{self.document.line(('oracle',))}"


def require_scenario_name(path: Path) -> None:
    if path.suffix.lower() not in (".yaml", ".yml", ".json"):
        raise ReproseedError(
            f"{path}: a scenario's name ends in .yaml, .yml or .json, as in checkout.scenario.yaml."
        )


def looks_like_scenario(path: Path) -> bool:
    """Judge a file whose name does not settle it. A faulty scenario must still count, to get its error."""
    document = Document(path, path.name)
    try:
        document.read()
        document.parse()
    except ReproseedError:
        has_keys = all(re.search(rf"\b{key}\W?\s*:", document.text) for key in ("steps", "oracle"))
    else:
        has_keys = isinstance(document.data, dict) and {"steps", "oracle"} <= document.data.keys()
    ours = r"""\bkind\W?\s*:\s*["']?goto\b|\bid\W?\s*:\s*["']?({})\b"""
    # "url" and "json" are ids in many other files.
    oracles = "|".join(word for word in words_for([AnyOracle], "id") if "-" in word)
    return has_keys or bool(re.search(ours.format(oracles), document.text, re.IGNORECASE))


def load(path: Path, shown: str) -> ScenarioFile:
    """Read and check the scenario at `path`, which messages call `shown`."""
    document = Document(path, shown)
    document.read()
    _refuse_credential(document, enumerate(document.text.split("\n"), 1))
    document.parse()
    _refuse_credential(document, document.texts())
    _refuse_broken_text(document)
    document.data = respelled(document.data, [Scenario])
    _refuse_too_many_steps(document)
    _fill_in_ids(document, path)
    try:
        scenario = Scenario.model_validate(document.data)
    except ValidationError as failure:
        if document.data is None:
            raise document.error(None, "the file is empty. `reproseed init` writes a starter.") from None
        raise complaint(document, failure) from None
    _check_target(document, scenario)
    _check_dependencies(document, scenario)
    file = ScenarioFile(path, scenario, document)
    file.remember_saved_secrets()
    return file


def _refuse_credential(document: Document, texts: Iterable[tuple[Place | int, str]]) -> None:
    credential = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
    for where, text in texts if is_secret(credential) else ():
        if credential in text:
            raise document.error(
                where,
                "the value of REPROSEED_RESET_AUTHORIZATION is in this file. Remove it, or choose another value.",
            )


def _refuse_broken_text(document: Document) -> None:
    """Refuse half of a character, which could be neither typed into a page nor written into a file."""
    for place, text in document.texts():
        if half := re.search("[\ud800-\udfff]", text):
            raise document.error(
                place, f"{half[0]!a} is half of a character. Add the other half, or remove it."
            )


def _check_target(document: Document, scenario: Scenario) -> None:
    target = scenario.target
    checks: list[tuple[Place, str | None, Callable[[str, str], object]]] = [
        (("origin",), target.origin, Origin.of_app),
        (("appId",), target.app_id, require_header_text),
        *((("allow", index), text, _require_loopback) for index, text in enumerate(target.allow)),
    ]
    for place, value, check in checks:
        try:
            if value:
                check(value, f"target.{place[0]}")
        except ReproseedError as error:
            raise document.error(("target", *place), str(error)) from None


def _require_loopback(text: str, key: str) -> None:
    """Refuse another host. A scenario may come from anyone, so only pytest's configuration allows one."""
    if not is_loopback((origin := Origin.parse(text, key)).host):
        raise ReproseedError(
            f"{key} has {origin}, which is not a loopback origin. Allow it with the ini key reproseed_allow."
        )


def _refuse_too_many_steps(document: Document) -> None:
    if (count := sum(len(steps) for _, steps in _step_lists(document))) > MAX_STEPS:
        raise document.error(
            ("steps",), f"a scenario may have {MAX_STEPS:,} steps at most, and this has {count:,}. Split it."
        )


def _step_lists(document: Document) -> Iterator[tuple[str, list[Any]]]:
    for key in _LISTS if isinstance(document.data, dict) else ():
        if isinstance(steps := document.data.get(key), list):
            yield key, steps


def _fill_in_ids(document: Document, path: Path) -> None:
    if not isinstance(document.data, dict):
        return
    stem = re.sub(r"(?i)\.scenario$", "", path.stem)
    is_bare = stem.lower() == "scenario"
    document.data.setdefault("id", (path.absolute().parent.name or stem) if is_bare else stem)
    for key, steps in _step_lists(document):
        prefix = "setup-" if key == "setup" else ""
        for number, step in enumerate(steps, 1):
            if isinstance(step, dict):
                step.setdefault("id", f"{prefix}{as_text(step.get('kind', 'step'))}#{number}")


def _check_dependencies(document: Document, scenario: Scenario) -> None:
    placed = [((key, index), step) for key in _LISTS for index, step in enumerate(getattr(scenario, key))]
    places: dict[str, Place] = {}
    for place, step in placed:
        if step.id in places:
            first = document.line(places[step.id])
            raise document.error((*place, "id"), f"the id {quoted(step.id)} is taken by line {first}.")
        places[step.id] = place
    for place, step in placed:
        for number, name in enumerate(step.depends_on):
            if name not in places:
                raise document.error(
                    (*place, "dependsOn", number),
                    f"step {quoted(step.id)} depends on {quoted(name)}, which is not a step."
                    + did_you_mean(name, places),
                )
    try:
        TopologicalSorter({step.id: step.depends_on for _, step in placed}).prepare()
    except CycleError as error:
        cycle = error.args[1][::-1]
        raise document.error(
            (*places[cycle[0]], "dependsOn"),
            f"these steps depend on each other in a cycle: {' -> '.join(map(quoted, cycle))}. Remove one link.",
        ) from None
