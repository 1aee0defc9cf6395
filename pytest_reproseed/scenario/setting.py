"""The part of a scenario file that says which app it runs on, and how that is made clean."""

from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, Field

from pytest_reproseed.runtime.app import RESET_PATH
from pytest_reproseed.scenario.fields import AppPath, Flag, Method, Name, Section, Text, as_value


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


class Setting(Section):
    schema_url: str | None = Field(default=None, alias="$schema")
    format_version: Annotated[Literal[1], BeforeValidator(as_value)] = 1
    id: Name
    target: Target = Target()
    reset: Reset = Reset()

    def runtime_target(self) -> dict[str, Any]:
        """The value of `REPROSEED_TARGET`, which the fixtures read."""
        target = self.target.model_dump(exclude_none=True, exclude={"isolated"})
        if self.target.command and not self.target.app_id:
            target["name"] = self.id
        reset = self.reset.model_dump(exclude_defaults=True, exclude={"verify"})
        if isinstance(check := self.reset.verify, CleanCheck):
            reset["verify"] = list_at(check.path, check.within)
        elif check is None and (records := self.counted_records()):
            reset["records"] = records
        return {**target, "reset": reset} if reset else target

    def counted_records(self) -> dict[str, str] | None:
        """The list that the oracle counts in, which a reset must leave empty."""
        return None


def list_at(path: str, within: str | None) -> dict[str, str]:
    return {"path": path, "list": within} if within else {"path": path}
