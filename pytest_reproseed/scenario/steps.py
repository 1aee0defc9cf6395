"""Each kind of step is one call, which a replay makes and an emitted test spells out.

To add a kind, write its class here and name it in `AnyStep`. The schema, the loader and `init` follow.
"""

from abc import abstractmethod
from dataclasses import dataclass
from enum import Enum, auto
from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field, model_validator

from pytest_reproseed.browser.idle import Needs
from pytest_reproseed.scenario.expressions import (
    NETWORK,
    PAGE,
    USER,
    Attribute,
    Beside,
    Call,
    Expression,
    Joined,
)
from pytest_reproseed.scenario.fields import (
    Address,
    Flag,
    FromEnv,
    Milliseconds,
    Name,
    OfRequests,
    OnPage,
    PathOrParts,
    Positive,
    Section,
    Texts,
    Typed,
    TypedOrSeveral,
    as_argument,
    as_value,
    listed,
)

_LOADED = "domcontentloaded"


class Role(Enum):
    LOAD = auto()
    TRIGGER = auto()
    """This is a click or a key, which may send a form."""
    CHOICE = auto()
    """This is a tick or a selection, which may act at once or be part of a form."""
    ENTRY = auto()
    POINT = auto()
    ANSWER = auto()
    AWAIT = auto()
    PAUSE = auto()
    FAULT = auto()


@dataclass(frozen=True)
class Need:
    """This is an element that a call waits for."""

    locator: Expression
    needs: Needs = Needs.NOTHING


class BaseStep(Section):
    role: ClassVar[Role]

    id: Name
    depends_on: list[Name] = Field(
        default=[], description="Ids of steps without which this one is never replayed."
    )
    keep: Flag = Field(default=False, description="Never delete this step.")

    @abstractmethod
    def call(self) -> Call: ...

    @property
    def is_fault(self) -> bool:
        return self.role is Role.FAULT

    @property
    def acts_on(self) -> str | None:
        """Return the selector of the element that gets the step's input."""
        return None

    def need(self) -> Need | None:
        return None

    def values(self) -> list[str | FromEnv]:
        """List what the step enters."""
        return []


class Action(OnPage, BaseStep):
    pass


class Goto(Action):
    role = Role.LOAD

    kind: Literal["goto"]
    path: PathOrParts = Field(description="A path on the app, or a list of its parts if some are secret.")

    def call(self) -> Call:
        where = USER.call("tab", self.page) if self.page > 1 and not self.frame else self.document()
        path = self.path if isinstance(self.path, str) else Joined(tuple(map(as_argument, self.path)))
        return where.call("goto", path, wait_until=_LOADED)

    def values(self) -> list[str | FromEnv]:
        return [] if isinstance(self.path, str) else self.path


class Travel(Action):
    role = Role.LOAD

    kind: Literal["reload", "back"]

    @model_validator(mode="after")
    def _moves_a_whole_page(self) -> "Travel":
        if self.frame:
            raise ValueError('acts on a whole page, so it takes no "frame"')
        return self

    def call(self) -> Call:
        return self.tab().call("go_back" if self.kind == "back" else "reload", wait_until=_LOADED)


class OnElement(Action):
    needs: ClassVar[Needs] = Needs.VISIBLE | Needs.UNCOVERED

    selector: Name

    @property
    def acts_on(self) -> str:
        return self.selector

    def need(self) -> Need:
        return Need(self.element(), self.needs)

    def element(self) -> Call:
        return self.locate(self.selector)


class Click(OnElement):
    role = Role.TRIGGER

    kind: Literal["click"]
    button: Literal["left", "right", "middle"] | None = None
    modifiers: list[Literal["Alt", "Control", "ControlOrMeta", "Meta", "Shift"]] | None = None

    def call(self) -> Call:
        button = None if self.button == "left" else self.button
        return self.element().call("click", button=button, modifiers=self.modifiers or None)


class DoubleClick(OnElement):
    role = Role.TRIGGER

    kind: Literal["dblclick"]

    def call(self) -> Call:
        return self.element().call("dblclick")


class Tick(OnElement):
    role = Role.CHOICE

    kind: Literal["check", "uncheck"]

    def call(self) -> Call:
        return self.element().call(self.kind)


class Hover(OnElement):
    role = Role.POINT

    kind: Literal["hover"]

    def call(self) -> Call:
        return self.element().call("hover")


class Fill(OnElement):
    role = Role.ENTRY
    needs = Needs.VISIBLE

    kind: Literal["fill"]
    value: Typed

    def call(self) -> Call:
        return self.element().call("fill", as_argument(self.value))

    def values(self) -> list[str | FromEnv]:
        return [self.value]


class Select(OnElement):
    role = Role.CHOICE
    needs = Needs.VISIBLE

    kind: Literal["select"]
    value: TypedOrSeveral = Field(description="An option's value or label, or a list of them.")

    def call(self) -> Call:
        options = [as_argument(value) for value in self.values()]
        return self.element().call("select_option", options[0] if len(options) == 1 else options)

    def values(self) -> list[str | FromEnv]:
        return listed(self.value)


class Upload(OnElement):
    role = Role.ENTRY
    needs = Needs.NOTHING

    kind: Literal["upload"]
    files: Texts = Field(description="A path from this file's folder, or a list of them.")

    def call(self) -> Call:
        paths = [Beside(path) for path in listed(self.files)]
        return self.element().call("set_input_files", paths[0] if len(paths) == 1 else paths)

    def values(self) -> list[str | FromEnv]:
        return [path.rpartition("/")[2] for path in listed(self.files)]


class OnKeyboard(Action):
    selector: Name | None = Field(default=None, description="Without it, whatever has the focus.")

    @property
    def acts_on(self) -> str | None:
        return self.selector

    def need(self) -> Need | None:
        return Need(self.locate(self.selector)) if self.selector else None


class Type(OnKeyboard):
    role = Role.ENTRY

    kind: Literal["type"]
    value: Typed

    def call(self) -> Call:
        if self.selector:
            return self.locate(self.selector).call("press_sequentially", as_argument(self.value))
        return Attribute(self.tab(), "keyboard").call("type", as_argument(self.value))

    def values(self) -> list[str | FromEnv]:
        return [self.value]


class Press(OnKeyboard):
    role = Role.TRIGGER

    kind: Literal["press"]
    key: Name = Field(description="Such as Enter, a or Control+A.")

    def call(self) -> Call:
        receiver = self.locate(self.selector) if self.selector else Attribute(self.tab(), "keyboard")
        return receiver.call("press", self.key)


class WaitFor(Action):
    role = Role.AWAIT

    kind: Literal["waitFor"]
    selector: Name | None = None
    state: Literal["visible", "hidden", "attached", "detached"] = "visible"
    url: Address | None = Field(default=None, description="* stands for any text without /, and ** for any.")

    @model_validator(mode="after")
    def _waits_for_one_thing(self) -> "WaitFor":
        if (self.selector is None) == (self.url is None):
            raise ValueError('needs either "selector" or "url"')
        if self.url and self.state != "visible":
            raise ValueError('takes "state" only with a "selector"')
        return self

    def call(self) -> Call:
        if not self.selector:
            return self.document().call("wait_for_url", self.url, wait_until=_LOADED)
        state = None if self.state == "visible" else self.state
        return Attribute(self.locate(self.selector), "first").call("wait_for", state=state)

    def need(self) -> Need | None:
        if self.selector and self.state in ("visible", "attached"):
            return Need(self.call().on, Needs.VISIBLE if self.state == "visible" else Needs.NOTHING)
        return None


class Dialog(Action):
    """This step answers the next alert, confirm or prompt, whichever page opens it."""

    role = Role.ANSWER

    kind: Literal["dialog"]
    accept: Flag = True
    value: Typed | None = Field(default=None, description="The answer to a prompt.")

    @model_validator(mode="after")
    def _answers_only_by_accepting(self) -> "Dialog":
        if self.value is not None and not self.accept:
            raise ValueError('takes a "value" only if it accepts')
        return self

    def call(self) -> Call:
        return USER.call(
            "accept_dialog" if self.accept else "dismiss_dialog", *map(as_argument, self.values())
        )

    def values(self) -> list[str | FromEnv]:
        return listed(self.value)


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


class DelayRequest(RequestFault):
    kind: Literal["delayRequest"]
    ms: Milliseconds

    def call(self) -> Call:
        return self.picking("delay_request", nth=self.nth, ms=self.ms)


class DelayMessages(BaseStep):
    role = Role.FAULT

    kind: Literal["delayMessages"]
    direction: Literal["in", "out"] = Field(description='"in" is towards the page.')
    ms: Milliseconds = 1000
    url_includes: Name | None = Field(default=None, description="A part of the WebSocket's path.")

    def call(self) -> Call:
        return NETWORK.call("delay_messages", self.direction, ms=self.ms, url_includes=self.url_includes)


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


class StretchTimers(BaseStep):
    role = Role.FAULT

    kind: Literal["stretchTimers"]
    ms: Milliseconds = Field(default=700, description="Added to each setTimeout of 15 ms or more.")

    def call(self) -> Call:
        return NETWORK.call("stretch_timers", ms=self.ms)


class SlowAnimations(BaseStep):
    role = Role.FAULT

    kind: Literal["slowAnimations"]
    ms: Milliseconds = Field(default=700, description="Added to each finite transition and animation.")

    def call(self) -> Call:
        return NETWORK.call("slow_animations", ms=self.ms)


# It is written out so that mypy can read it. A test checks that no kind is missing.
AnyStep = (
    Goto
    | Travel
    | Click
    | DoubleClick
    | Tick
    | Hover
    | Fill
    | Select
    | Upload
    | Type
    | Press
    | WaitFor
    | Dialog
    | Wait
    | Delay
    | DelayRequest
    | DelayMessages
    | Fail
    | Offline
    | Throttle
    | StretchTimers
    | SlowAnimations
)
