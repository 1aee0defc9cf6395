"""The kinds of step. Each is one call, which a replay makes and an emitted test spells out."""

from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Annotated, Any, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from pytest_reproseed.scenario.fields import (
    AppPath,
    Flag,
    Method,
    Milliseconds,
    Name,
    Positive,
    Section,
    as_value,
)
from pytest_reproseed.scenario.inputs import OnPage, Texts, Typed, TypedOrSeveral
from pytest_reproseed.subject.literals import arguments, literal


@dataclass(frozen=True)
class Call:
    on: Literal["page", "reproseed_network"]
    method: str
    args: tuple[object, ...] = ()
    options: Mapping[str, object] = field(default_factory=dict)
    selector: str | None = None

    def make(self, page: Any, network: Any) -> Any:
        receiver = page if self.on == "page" else network
        if self.selector:
            receiver = receiver.locator(self.selector)
        return getattr(receiver, self.method)(*self.args, **self.options)

    def in_brief(self) -> str:
        """For a narrow column: without what is the same in every step."""
        options = {name: value for name, value in self.options.items() if "wait" not in name}
        return str(replace(self, options=options)).partition(".")[2]

    def __str__(self) -> str:
        locator = f".locator({literal(self.selector)})" if self.selector else ""
        return f"{self.on}{locator}.{self.method}({arguments(self.args, self.options)})"


class BaseStep(Section):
    is_fault: ClassVar[bool] = False

    id: Name
    depends_on: list[Name] = Field(
        default=[], description="Ids of steps without which this one is never replayed."
    )
    keep: Flag = Field(default=False, description="Never delete this step.")

    @abstractmethod
    def call(self) -> Call: ...


class PageStep(BaseStep, OnPage):
    def call(self) -> Call:
        return Call("page", str(getattr(self, "kind")), selector=getattr(self, "selector", None))  # noqa: B009


class Goto(PageStep):
    kind: Literal["goto"]
    path: AppPath

    def call(self) -> Call:
        return Call("page", "goto", (self.path,), {"wait_until": "domcontentloaded"})


class Travel(PageStep):
    kind: Literal["reload", "back"]


class Click(PageStep):
    kind: Literal["click"]
    selector: Name
    button: Literal["left", "right", "middle"] | None = None
    modifiers: list[Literal["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]] | None = None

    def call(self) -> Call:
        return Call("page", "click", (), {"no_wait_after": True}, self.selector)


class Gesture(PageStep):
    kind: Literal["check", "uncheck", "hover", "dblclick"]
    selector: Name


class Fill(PageStep):
    kind: Literal["fill"]
    selector: Name
    value: Typed

    def call(self) -> Call:
        return Call("page", "fill", (self.value,), {}, self.selector)


class Type(PageStep):
    kind: Literal["type"]
    selector: Name | None = None
    value: Typed


class Press(PageStep):
    kind: Literal["press"]
    selector: Name | None = None
    key: Name


class Select(PageStep):
    kind: Literal["select"]
    selector: Name
    value: TypedOrSeveral


class Upload(PageStep):
    kind: Literal["upload"]
    selector: Name
    files: Texts


class WaitFor(PageStep):
    kind: Literal["waitFor"]
    selector: Name | None = None
    state: Literal["visible", "hidden", "attached", "detached"] = "visible"
    url: Name | None = None


class Dialog(PageStep):
    kind: Literal["dialog"]
    accept: Flag = True
    value: Typed | None = None


class Wait(BaseStep):
    kind: Literal["wait"]
    ms: Milliseconds

    def call(self) -> Call:
        return Call("page", "wait_for_timeout", (self.ms,))


class RequestFault(BaseStep):
    is_fault = True

    url_includes: Name | None = Field(default=None, description="A part of the path and query.")
    url: AppPath | None = Field(
        default=None, description="The whole path and query; * stands for one part of it."
    )
    method: Method | None = None
    nth: Positive | None = Field(default=None, description="Only the nth matching request.")

    @model_validator(mode="after")
    def _picks_one_way(self) -> "RequestFault":
        if (self.url is None) == (self.url_includes is None):
            raise ValueError('needs either "urlIncludes" or "url"')
        return self

    def _call(self, name: str, **options: object) -> Call:
        picking = {"url": self.url, "method": self.method, "nth": self.nth}
        return Call(
            "reproseed_network", name, (self.url_includes,) if self.url_includes else (), picking | options
        )


class Delay(RequestFault):
    kind: Literal["delay"]
    ms: Milliseconds
    until: Annotated[str, Field(pattern=r"^([A-Za-z]+ )?/")] | None = Field(
        default=None,
        description='Hold until this response has arrived, such as "GET /b". ms is then the limit.',
    )

    def call(self) -> Call:
        return self._call("delay", until=self.until, ms=self.ms)


class Fail(RequestFault):
    kind: Literal["fail"]
    status: Annotated[int, Field(ge=200, le=599), BeforeValidator(as_value)] | None = Field(
        default=None, description="Without it the connection is dropped."
    )

    def call(self) -> Call:
        return self._call("fail", status=self.status)


class Offline(BaseStep):
    is_fault = True

    kind: Literal["offline"]
    on: Flag = Field(default=True, description="False goes back online.")

    def call(self) -> Call:
        return Call("reproseed_network", "offline", () if self.on else (False,))


class Throttle(BaseStep):
    is_fault = True

    kind: Literal["throttle"]
    cpu: Annotated[float, Field(ge=1, le=100), BeforeValidator(as_value)] = Field(description="Times slower.")

    def call(self) -> Call:
        return Call("reproseed_network", "throttle", (), {"cpu": self.cpu})


AnyStep = (
    Goto
    | Click
    | Fill
    | Wait
    | Delay
    | Fail
    | Offline
    | Throttle
    | Travel
    | Gesture
    | Type
    | Press
    | Select
    | Upload
    | WaitFor
    | Dialog
)
