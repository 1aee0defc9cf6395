"""The kinds of step: the actions, the wait and the faults."""

from typing import Annotated, Literal

from pydantic import BeforeValidator, Field

from pytest_reproseed.scenario.actions import AnyAction
from pytest_reproseed.scenario.base_step import BaseStep, Role
from pytest_reproseed.scenario.expressions import NETWORK, PAGE, Call
from pytest_reproseed.scenario.fields import Flag, Milliseconds, Positive, as_value
from pytest_reproseed.scenario.inputs import OfRequests


class Wait(BaseStep):
    role = Role.PAUSE

    kind: Literal["wait"]
    ms: Milliseconds

    def call(self) -> Call:
        return PAGE.call("wait_for_timeout", self.ms)


class RequestFault(OfRequests, BaseStep):
    role = Role.FAULT

    nth: Positive | None = Field(default=None, description="Only the nth matching request.")


class Delay(RequestFault):
    kind: Literal["delay"]
    ms: Milliseconds
    until: Annotated[str, Field(pattern=r"^([A-Za-z]+ )?/")] | None = Field(
        default=None,
        description='Hold until this response has arrived, such as "GET /b". ms is then the limit.',
    )

    def call(self) -> Call:
        return self.picking("delay", nth=self.nth, until=self.until, ms=self.ms)


class Fail(RequestFault):
    kind: Literal["fail"]
    status: Annotated[int, Field(ge=200, le=599), BeforeValidator(as_value)] | None = Field(
        default=None, description="Without it the connection is dropped."
    )

    def call(self) -> Call:
        return self.picking("fail", nth=self.nth, status=self.status)


class Offline(BaseStep):
    role = Role.FAULT

    kind: Literal["offline"]
    on: Flag = Field(default=True, description="False goes back online.")

    def call(self) -> Call:
        return NETWORK.call("offline") if self.on else NETWORK.call("offline", False)


class Throttle(BaseStep):
    role = Role.FAULT

    kind: Literal["throttle"]
    cpu: Annotated[float, Field(ge=1, le=100), BeforeValidator(as_value)] = Field(description="Times slower.")

    def call(self) -> Call:
        return NETWORK.call("throttle", cpu=self.cpu)


AnyStep = AnyAction | Wait | Delay | Fail | Offline | Throttle
