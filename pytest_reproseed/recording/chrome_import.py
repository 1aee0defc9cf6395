"""Convert the JSON that Chrome's Recorder panel exports.

`change` becomes `fill`, `select`, `check` or `upload`, by the kind of field. A running app's HTML tells that
kind, except for a field that a script draws or that is behind a sign-in; then the selectors decide. `keyDown`
and `keyUp` become one `press`. `waitForElement` and an asserted navigation become `waitFor`. A step with no
counterpart, such as `scroll`, `close`, `waitForExpression` or `customStep`, gives a warning.
"""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, ValidationError

from pytest_reproseed.recording.chrome_elements import Alternatives, field_kinds
from pytest_reproseed.recording.draft import (
    ScenarioDraft,
    StepData,
    TimedStep,
    click_step,
    may_be_a_password,
    offline_step,
    origin_of,
    pattern_for,
    placed,
    sounds_secret,
    wait_for_step,
)
from pytest_reproseed.recording.saving import AppSetup, given_origin
from pytest_reproseed.scenario.document import MAX_BYTES, Document
from pytest_reproseed.scrub.secret_names import may_be_a_name

_MODIFIER = re.compile(r"(Shift|Control|Alt|Meta)(?:Left|Right)?")
_BUTTONS = {"primary": None, "auxiliary": "middle", "secondary": "right"}
_KEYS = {" ": "Space", "\r": "Enter", "\n": "Enter"}
_EDITING = re.compile(
    r"(?:Shift\+)?(?:.|Space|Backspace|Delete|Home|End|Arrow(?:Left|Right))|(?:Control|Meta)\+[acvxz]"
)
_LONG_PRESS_MS = 800
_FAKE_PATH = "C:\\fakepath\\"


class AssertedEvent(BaseModel):
    url: str = ""


class ChromeStep(BaseModel):
    """This is a step of the export, as far as it is read."""

    type: str
    target: str = "main"
    frame: list[Annotated[int, Field(ge=0)]] = []
    selectors: list[str | list[str]] = []
    asserted: list[AssertedEvent] = Field(default=[], alias="assertedEvents")
    url: str = ""
    value: str | None = None
    key: str = ""
    name: str = ""
    button: str = "primary"
    offset_x: Any = Field(default=0, alias="offsetX")
    duration: float = 0
    device_type: str = Field(default="mouse", alias="deviceType")
    width: int = 0
    height: int = 0
    is_mobile: bool = Field(default=False, alias="isMobile")
    has_touch: bool = Field(default=False, alias="hasTouch")
    download: float = -1
    upload: float = -1
    latency: float = 0
    operator: Literal[">=", "==", "<="] = ">="
    count: Annotated[int, Field(ge=0)] = 1
    visible: bool = True
    properties: dict[str, Any] = {}
    attributes: dict[str, Any] = {}
    place: str = ""
    """The file and line."""

    @property
    def element(self) -> Alternatives:
        return Alternatives(
            [[chain] if isinstance(chain, str) else chain for chain in self.selectors if chain]
        )

    @property
    def leads_to(self) -> str:
        return next((event.url for event in self.asserted if event.url), "")


def draft_from_export(path: Path, setup: AppSetup | None) -> ScenarioDraft:
    """Convert the export. If its app is running, that is asked what kind each field is."""
    steps = _read_export(path)
    origins = (origin_of(step.url) for step in steps if step.type == "navigate")
    draft = ScenarioDraft(
        f"Imported from the Chrome recording {path.name}.",
        origin=next(filter(None, origins), None),
        knows_requests=False,
    )
    app = (setup or AppSetup.at(given_origin() or draft.origin)).app
    forms = filter(None, map(draft.path_of, _pages_with_fields(steps)))
    _Conversion(draft, field_kinds(app, forms) if app else {}).convert(steps)
    return draft


def _read_export(path: Path) -> list[ChromeStep]:
    document = Document(path, str(path))
    document.is_json = True
    if path.stat().st_size > MAX_BYTES:
        raise document.error(None, "an export may be 1 MB at most. Record fewer steps.")
    document.read()
    if not document.text.lstrip().startswith("{"):
        raise document.error(
            None,
            "this is neither a Playwright trace.zip nor an export of Chrome's Recorder. There, export as JSON.",
        )
    document.parse()
    steps = document.data.get("steps")
    if not isinstance(steps, list):
        raise document.error(None, 'this is not an export of Chrome\'s Recorder: it has no list of "steps".')
    if "oracle" in document.data:
        raise document.error(None, "this is a scenario already. Give it to `reproseed minimize`.")
    read = []
    for index, step in enumerate(steps):
        if not isinstance(step, dict):
            raise document.error(("steps", index), "a step must be an object. Export the recording again.")
        try:
            read.append(
                ChromeStep.model_validate(step | {"place": f"{path}:{document.line(('steps', index))}: "})
            )
        except ValidationError as failure:
            first = failure.errors()[0]
            key, cause = first["loc"][0], first["msg"].lower()
            message = f'"{key}" is wrong ({cause}). Correct it, or export the recording again.'
            raise document.error(("steps", index, key), message) from None
    return read


def _pages_with_fields(steps: list[ChromeStep]) -> Iterator[str]:
    """Yield the only pages that may be fetched, since a GET may do something, as /logout does."""
    shown = ""
    for step in steps:
        if step.type == "change":
            yield step.target if ":" in step.target else shown
        if ":" not in step.target and not step.frame:
            shown = step.leads_to or step.url or shown


class _Conversion:
    def __init__(self, draft: ScenarioDraft, kinds: Mapping[str, str]) -> None:
        self._draft = draft
        self._kinds = kinds
        self._done: list[tuple[ChromeStep, StepData]] = []
        self._pages: dict[str, int] = {}
        self._held: list[str] = []
        self._down: set[str] = set()
        self._in_password = False
        self._unsure: list[str] = []
        self._secret: list[StepData] = []
        self._doubtful: list[StepData] = []
        self._converters: dict[str, Callable[[ChromeStep], object]] = {
            "setViewport": self._viewport,
            "navigate": self._navigate,
            "click": self._click,
            "doubleClick": self._double_click,
            "hover": lambda step: self._on_element(step, {"kind": "hover"}),
            "change": self._change,
            "keyDown": self._key_down,
            "keyUp": self._key_up,
            "waitForElement": self._wait,
            "emulateNetworkConditions": self._network,
        }

    def convert(self, steps: list[ChromeStep]) -> None:
        for step in steps:
            if step.selectors and step.type != "change":
                self._in_password = self._is_password(step)
            self._converters.get(step.type, self._leave_out)(step)
            if step.type != "navigate" and step.leads_to:
                self._arrival(step)
        # Only now, so that a password which was typed in parts gets one variable.
        for secret in self._secret:
            if any(secret is step for _, step in self._done):
                secret["value"] = self._draft.passwords.reference(secret["value"])
        selectors = "\n".join(step.get("selector", "") for _, step in self._done)
        for fill in self._doubtful:
            # A later step finds it on the page, and no page shows a password.
            is_shown = fill["value"] in selectors and not may_be_a_name(fill["value"])
            if any(fill is step for _, step in self._done) and not is_shown:
                meaning = f"what was typed into {fill['selector']}, which may be a password field"
                fill["value"] = self._draft.passwords.reference(fill["value"], "TYPED", meaning)
        self._draft.actions = [TimedStep(step) for _, step in self._done]
        if self._unsure:
            self._draft.warn(
                "the export does not say what kind of field these are, so they are filled in as text: "
                f"{', '.join(dict.fromkeys(self._unsure))}. For a <select> write `kind: select`."
            )

    def _leave_out(self, step: ChromeStep, why: str = "a scenario has no such step") -> None:
        self._draft.warn(f"{step.place}{step.type}{f' {step.name}' * bool(step.name)} was left out: {why}.")

    def _add(self, source: ChromeStep, step: StepData, *, framed: bool = True) -> StepData:
        page = self._page_of(source)
        frames = [f"iframe >> nth={index}" for index in source.frame] if framed else []
        self._done.append((source, added := placed(step, page, frames)))
        return added

    def _page_of(self, step: ChromeStep) -> int:
        """Return the number of the step's page. A target is "main", or the address that a page shows."""
        if ":" not in step.target:
            return 1
        return self._pages.setdefault(step.target, max(self._pages.values(), default=1) + 1)

    def _on_element(self, source: ChromeStep, step: StepData, suffix: str = "") -> StepData | None:
        if not (selector := source.element.best(is_field=source.type == "change" or self._in_password)):
            self._leave_out(source, "none of its selectors can be used")
            return None
        if step["kind"] in ("click", "dblclick") and (lost := self._lost_details(source, step)):
            self._draft.warn(f"{source.place}the {' and '.join(lost)} of this {source.type} was left out.")
        return self._add(source, step | {"selector": selector + suffix})

    def _lost_details(self, source: ChromeStep, click: StepData) -> list[str]:
        details = {
            "position": source.element.tag == "canvas",
            "button": source.button != "primary",
            "modifiers": bool(self._held),
            "duration": source.duration >= _LONG_PRESS_MS,
            source.device_type: source.device_type != "mouse",
        }
        return [name for name, matters in details.items() if matters and name not in click]

    def _follows(self, source: ChromeStep, kind: str, back: int = 1) -> bool:
        """Say whether that earlier step is of this kind, and on the same element."""
        if len(self._done) < back:
            return False
        earlier, step = self._done[-back]
        same = (earlier.target, earlier.frame) == (source.target, source.frame)
        return (
            step["kind"] == kind
            and same
            and earlier.element.best(is_field=True) == source.element.best(is_field=True)
        )

    def _viewport(self, step: ChromeStep) -> None:
        size = {"width": step.width, "height": step.height}
        if not all(1 <= side <= 10_000 for side in size.values()):
            self._leave_out(step, "that is no size for a window")
        elif self._draft.viewport not in (None, size):
            self._leave_out(step, "a scenario has one viewport, and the first is kept")
        else:
            self._draft.viewport = size
            if step.is_mobile or step.has_touch:
                self._draft.warn(f"{step.place}only the size of the mobile device was kept.")

    def _navigate(self, step: ChromeStep) -> None:
        # A tab that was opened by hand is known by the address that it then shows.
        if goto := self._draft.visit(step.url, step.place):
            self._add(step, goto, framed=False)
            self._moved(step, step.leads_to or step.url)

    def _arrival(self, step: ChromeStep) -> None:
        self._moved(step, step.leads_to)
        if step.frame:
            return
        if path := self._draft.path_of(step.leads_to):
            self._add(step, {"kind": "waitFor", "url": pattern_for(path)})
        else:
            self._draft.warn(f"{step.place}this leads to {origin_of(step.leads_to)}, which a replay blocks.")

    def _moved(self, step: ChromeStep, url: str) -> None:
        self._in_password = False
        page = self._page_of(step)
        if page == 1:
            self._pages = {shown: number for shown, number in self._pages.items() if number > 1}
        self._pages.setdefault(url, page)

    def _click(self, step: ChromeStep) -> None:
        if step.button not in _BUTTONS:
            self._leave_out(step, f"a scenario has no {step.button} button")
        # The list of a <select> is the browser's own, and Chrome notes the click that closes it too.
        elif not self._follows(step, "select"):
            self._on_element(step, click_step(_BUTTONS[step.button], list(self._held)))

    def _double_click(self, step: ChromeStep) -> None:
        for _ in range(2):
            if self._follows(step, "click") and self._done[-1][0].offset_x == step.offset_x:
                self._done.pop()
        self._on_element(step, {"kind": "dblclick"})

    def _kind_of(self, step: ChromeStep) -> str | None:
        if kind := next(filter(None, map(self._kinds.get, step.element.handles)), None):
            return kind
        if found := re.search(
            r"""(?:type|role)=["']?(checkbox|radio|password|textbox)\b""", step.element.description
        ):
            return found[1]
        return step.element.tag

    def _is_password(self, step: ChromeStep) -> bool:
        kind = self._kind_of(step)
        return kind == "password" or (
            kind not in ("select", "a", "button") and sounds_secret(step.element.description)
        )

    def _change(self, step: ChromeStep) -> None:
        kind, value = self._kind_of(step), step.value
        self._in_password = self._is_password(step)
        if value is None:
            self._leave_out(step, "it has no value")
        elif value.startswith(_FAKE_PATH):
            if self._follows(step, "click"):
                self._done.pop()
            name = value.removeprefix(_FAKE_PATH)
            if self._on_element(step, {"kind": "upload", "files": [name]}):
                self._draft.uploads[name] = None
        elif kind in ("checkbox", "radio") or (not kind and value == "on" and self._follows(step, "click")):
            if not (self._done and self._done[-1][1]["kind"] == "click"):
                self._on_element(step, {"kind": "uncheck" if value in ("", "false") else "check"})
        elif kind == "select":
            if self._follows(step, "click"):
                self._done.pop()
            self._on_element(step, {"kind": "select", "value": value})
        else:
            # Either of these may be a password.
            self._typed(step, value, is_sure=kind not in (None, "input", "textbox") or "\n" in value)

    def _typed(self, step: ChromeStep, value: str, *, is_sure: bool) -> None:
        # Chrome ends a change at every Shift or Backspace, and begins another.
        keys = 0
        while keys < len(self._done) and _EDITING.fullmatch(self._done[-1 - keys][1].get("key", "")):
            keys += 1
        if self._follows(step, "fill", keys + 1):
            before = self._done[-1 - keys][1]["value"]
            if self._in_password or keys or value.startswith(before):
                del self._done[-1 - keys :]
        if fill := self._on_element(step, {"kind": "fill", "value": value}):
            if self._in_password:
                self._secret.append(fill)
            elif not is_sure:
                self._unsure.append(fill["selector"])
                if may_be_a_password(value, step.element.description):
                    self._doubtful.append(fill)
                    self._in_password = True

    def _key_down(self, step: ChromeStep) -> None:
        self._down.add(step.key.lower())
        if modifier := _MODIFIER.fullmatch(step.key):
            self._held = list(dict.fromkeys([*self._held, modifier[1]]))
        elif not step.key or step.key in ("Dead", "Process", "Unidentified", "CapsLock", "AltGraph"):
            self._leave_out(step, "that key does nothing by itself")
        elif self._in_password and len(step.key) == 1 and not {"Control", "Meta"} & {*self._held}:
            self._leave_out(step, "it is part of a password")
        else:
            self._in_password &= step.key != "Tab"
            self._add(
                step,
                {"kind": "press", "key": "+".join([*self._held, _KEYS.get(step.key, step.key)])},
                framed=False,
            )

    def _key_up(self, step: ChromeStep) -> None:
        if modifier := _MODIFIER.fullmatch(step.key):
            self._held = [name for name in self._held if name != modifier[1]]
        elif step.key.lower() not in self._down and len(step.key) > 1:
            # Chrome notes the release of a key whose effect is in a change already.
            ends_a_change = self._done and self._done[-1][0].type == "change"
            if not (ends_a_change or _EDITING.fullmatch(step.key)):
                self._leave_out(step, f"{step.key} was never pressed")
        self._down.discard(step.key.lower())

    def _wait(self, step: ChromeStep) -> None:
        # Each count comes to the presence or absence of one element. To Chrome, "visible" negates the count.
        there = (step.operator != "<=" and (step.operator, step.count) != ("==", 0)) == step.visible
        index = step.count if step.operator == "<=" else max(step.count - 1, 0)
        self._on_element(step, wait_for_step("attached" if there else "detached"), f" >> nth={index}")
        if step.properties or step.attributes or (step.operator == "==" and step.count):
            self._draft.warn(
                f"{step.place}waitForElement waits only for the element, not for its exact count or state."
            )

    def _network(self, step: ChromeStep) -> None:
        offline = step.download == step.upload == 0
        was_offline = next(
            (done.get("on", True) for _, done in reversed(self._done) if done["kind"] == "offline"), False
        )
        if offline != was_offline:
            self._done.append((step, offline_step(offline)))
        if not offline and (step.latency > 0 or step.download > 0):
            self._leave_out(step, "to slow a response down, add a delay step")
