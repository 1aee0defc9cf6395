"""The scenario file. These models are also its published schema."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pytest_reproseed.runtime.app import RESET_PATH
from pytest_reproseed.scenario.fields import (
    AppPath,
    Duration,
    Flag,
    Method,
    Name,
    Positive,
    Section,
    Text,
    as_value,
)
from pytest_reproseed.scenario.oracles import AnyOracle, RecordCount
from pytest_reproseed.scenario.steps import AnyStep


class Target(Section):
    origin: Name | None = None
    app_id: Name | None = None
    command: Annotated[list[Text], Field(min_length=1)] | None = Field(
        default=None, description="Launches the app."
    )
    cwd: Name | None = Field(
        default=None, description="Where the command runs, relative to this file's folder."
    )
    isolated: Flag = Field(default=False, description="Copies of the app share nothing, and may run at once.")


class CleanCheck(Section):
    kind: Literal["json-array-empty"]
    method: Literal["GET"] = "GET"
    path: AppPath
    within: Name | None = Field(default=None, alias="list")


class Reset(Section):
    method: Method = "POST"
    path: AppPath = RESET_PATH
    verify: CleanCheck | Literal["none"] | None = None


class ScenarioBudget(Section):
    max_replay_executions: Positive | None = None
    max_wall_clock_ms: Duration | None = None
    attempt_timeout_ms: Duration | None = Field(default=None, description="For one whole replay.")
    step_timeout_ms: Duration = 5000
    baseline_runs: Positive = 3
    reduction_confirm_runs: Positive = 2
    verify_runs: Positive = 5


class Scenario(Section):
    """Steps to replay against a local app, and a check that defines the failure."""

    schema_url: str | None = Field(default=None, alias="$schema")
    format_version: Annotated[Literal[1], BeforeValidator(as_value)] = 1
    id: Name
    target: Target = Target()
    reset: Reset = Reset()
    flaky: Flag = Field(default=False, description="Go on when the baseline replays disagree.")
    steps: list[Annotated[AnyStep, Field(discriminator="kind")]] = Field(min_length=1)
    oracle: AnyOracle = Field(discriminator="id")
    budget: ScenarioBudget = ScenarioBudget()

    def runtime_target(self) -> dict[str, Any]:
        """The value of `REPROSEED_TARGET`, which the fixtures read."""
        target = self.target.model_dump(exclude_none=True, exclude={"isolated"})
        if self.target.command and not self.target.app_id:
            target["name"] = self.id
        reset = self.reset.model_dump(exclude_defaults=True, exclude={"verify"})
        if isinstance(check := self.reset.verify, CleanCheck):
            reset["verify"] = _list_at(check.path, check.within)
        elif check is None and isinstance(self.oracle, RecordCount):
            reset["records"] = _list_at(self.oracle.request.path, self.oracle.within)
        return {**target, "reset": reset} if reset else target


def _list_at(path: str, within: str | None) -> dict[str, str]:
    return {"path": path, "list": within} if within else {"path": path}


def json_schema() -> dict[str, Any]:
    schema = Scenario.model_json_schema()
    # The loader fills in the ids that a file leaves out.
    for section in (schema, *schema["$defs"].values()):
        if section is schema or "dependsOn" in section["properties"]:
            section["required"].remove("id")
    return schema
