"""These models describe the scenario file, and are also its published schema."""

import os
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Discriminator, Field, Tag, model_validator

from pytest_reproseed.runtime.app import RESET_PATH
from pytest_reproseed.runtime.target import RESET_MS
from pytest_reproseed.scenario.fields import (
    AppPath,
    Duration,
    Flag,
    FromEnv,
    Method,
    Name,
    Positive,
    Section,
    Text,
    as_value,
)
from pytest_reproseed.scenario.oracles import AnyOracle, RecordCount
from pytest_reproseed.scenario.steps import AnyStep

Command = Annotated[list[Text], Field(min_length=1)]
Pixels = Annotated[int, Field(ge=1, le=10_000), BeforeValidator(as_value)]


class Target(Section):
    origin: Name | None = None
    app_id: Name | None = None
    command: Command | None = Field(default=None, description="Launches the app.")
    cwd: Name | None = Field(
        default=None, description="Where this command and the reset's run, relative to this file's folder."
    )
    isolated: Flag = Field(default=False, description="Copies of the app share nothing, and may run at once.")
    allow: list[Name] = Field(default=[], description="Further loopback origins that the page may reach.")


class CleanCheck(Section):
    kind: Literal["json-array-empty"]
    method: Literal["GET"] = "GET"
    path: AppPath
    within: Name | None = Field(default=None, alias="list")


class Reset(Section):
    method: Method = "POST"
    path: AppPath = RESET_PATH
    command: Command | None = Field(
        default=None, description="Resets the app, which then needs no endpoints."
    )
    timeout_ms: Duration = Field(default=RESET_MS, description="How long the command may take.")
    verify: CleanCheck | Literal["none"] | None = None

    @model_validator(mode="after")
    def _picks_one_way(self) -> "Reset":
        if self.command and self.model_fields_set & {"method", "path"}:
            raise ValueError('takes either a "command" or an endpoint\'s "method" and "path", not both')
        if not self.command and "timeout_ms" in self.model_fields_set:
            raise ValueError('takes "timeoutMs" only with a "command"')
        return self


class Viewport(Section):
    width: Pixels
    height: Pixels


class Setting(Section):
    schema_url: str | None = Field(default=None, alias="$schema")
    format_version: Annotated[Literal[1], BeforeValidator(as_value)] = 1
    id: Name
    target: Target = Target()
    reset: Annotated[
        Annotated[Reset, Tag("a mapping")] | Annotated[Literal["none"], Tag("a word")],
        Discriminator(lambda value: "a mapping" if isinstance(value, dict | Reset) else "a word"),
    ] = Reset()
    storage_state: Name | None = Field(
        default=None, description="A file of cookies and storage that Playwright saved, relative to this one."
    )
    viewport: Viewport | None = None

    @property
    def reset_command(self) -> list[str] | None:
        return self.reset.command if isinstance(self.reset, Reset) else None

    @property
    def clean_check(self) -> CleanCheck | None:
        check = self.reset.verify if isinstance(self.reset, Reset) else None
        return check if isinstance(check, CleanCheck) else None

    def runtime_target(self, also_allow: Iterable[str] = ()) -> dict[str, Any]:
        """Return the value of `REPROSEED_TARGET`, which the fixtures read."""
        target = self.target.model_dump(exclude_none=True, exclude={"isolated", "allow"})
        if self.target.command and not self.target.app_id:
            target["name"] = self.id
        further = {
            "isolated": self.target.isolated,
            "reset": self._runtime_reset(),
            "allow": list(dict.fromkeys([*self.target.allow, *also_allow])),
            "storage_state": self.storage_state,
            "viewport": self.viewport and self.viewport.model_dump(),
        }
        return target | {key: value for key, value in further.items() if value}

    def _runtime_reset(self) -> dict[str, Any] | str:
        if not isinstance(self.reset, Reset):
            return self.reset
        reset = self.reset.model_dump(exclude_defaults=True, exclude={"verify"})
        if check := self.clean_check:
            reset["verify"] = list_at(check.path, check.within)
        elif self.reset.verify is None and (records := self.counted_records()):
            reset["records"] = records
        return reset

    def rebased(self, home: Path, folder: Path) -> dict[str, Any]:
        """Return the top-level keys to replace when a scenario from `home` is saved in `folder`."""
        keys: dict[str, Any] = {}
        if self.target.command or self.reset_command:
            target = self.target.model_dump(by_alias=True, exclude_unset=True)
            keys["target"] = target | {"cwd": seen_from(folder, home / (self.target.cwd or "."))}
        if self.storage_state:
            keys["storageState"] = seen_from(folder, home / self.storage_state)
        return keys

    def counted_records(self) -> dict[str, str] | None:
        """Return the list that the oracle counts in, which a reset must leave empty."""
        return None


def list_at(path: str, within: str | None) -> dict[str, str]:
    return {"path": path, "list": within} if within else {"path": path}


def seen_from(folder: Path, path: Path) -> str:
    return Path(os.path.relpath(path.resolve(), folder.resolve())).as_posix()


class ScenarioBudget(Section):
    max_replay_executions: Positive | None = None
    max_wall_clock_ms: Duration | None = None
    attempt_timeout_ms: Duration | None = Field(default=None, description="For one whole replay.")
    step_timeout_ms: Duration = 5000
    baseline_runs: Positive = 3
    reduction_confirm_runs: Positive = 2
    verify_runs: Positive = 5


class Scenario(Setting):
    """A scenario has steps to replay against a local app, and a check that defines the failure."""

    flaky: Flag = Field(default=False, description="Go on when the baseline replays disagree.")
    xfail: Name | None = Field(default=None, description="Why this is a known bug.")
    setup: list[Annotated[AnyStep, Field(discriminator="kind")]] = Field(
        default=[], description="Steps that run first in every replay, and are never deleted."
    )
    steps: list[Annotated[AnyStep, Field(discriminator="kind")]] = Field(min_length=1)
    oracle: AnyOracle = Field(discriminator="id")
    budget: ScenarioBudget = ScenarioBudget()

    def secrets(self) -> list[str]:
        """List the environment variables that its steps read."""
        values = (value for step in (*self.setup, *self.steps) for value in step.values())
        return list(dict.fromkeys(value.env for value in values if isinstance(value, FromEnv)))

    def counted_records(self) -> dict[str, str] | None:
        oracle = self.oracle
        return list_at(oracle.request.path, oracle.within) if isinstance(oracle, RecordCount) else None


def json_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema()
    # The loader fills in the ids that a file leaves out.
    for section in (schema, *schema["$defs"].values()):
        if section is schema or "dependsOn" in section["properties"]:
            section["required"].remove("id")
    return schema
