"""The scenario file. These models are also its published schema."""

from typing import Annotated, Any

from pydantic import Field

from pytest_reproseed.scenario.fields import Duration, Flag, Name, Positive, Section
from pytest_reproseed.scenario.inputs import FromEnv
from pytest_reproseed.scenario.oracles import AnyOracle, RecordCount
from pytest_reproseed.scenario.setting import Setting, list_at
from pytest_reproseed.scenario.steps import AnyStep


class ScenarioBudget(Section):
    max_replay_executions: Positive | None = None
    max_wall_clock_ms: Duration | None = None
    attempt_timeout_ms: Duration | None = Field(default=None, description="For one whole replay.")
    step_timeout_ms: Duration = 5000
    baseline_runs: Positive = 3
    reduction_confirm_runs: Positive = 2
    verify_runs: Positive = 5


class Scenario(Setting):
    """Steps to replay against a local app, and a check that defines the failure."""

    flaky: Flag = Field(default=False, description="Go on when the baseline replays disagree.")
    xfail: Name | None = Field(default=None, description="Why this is a known bug.")
    setup: list[Annotated[AnyStep, Field(discriminator="kind")]] = Field(
        default=[], description="Steps that run first in every replay, and are never deleted."
    )
    steps: list[Annotated[AnyStep, Field(discriminator="kind")]] = Field(min_length=1)
    oracle: AnyOracle = Field(discriminator="id")
    budget: ScenarioBudget = ScenarioBudget()

    def secrets(self) -> list[str]:
        """The environment variables that its steps read."""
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
