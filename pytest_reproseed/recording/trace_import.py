"""Convert a Playwright trace: actions become steps, the last assertion the oracle, and earlier ones waits."""

import base64
import binascii
import re
from collections.abc import Iterator
from itertools import groupby
from pathlib import Path
from typing import Any
from urllib.parse import urljoin

from pytest_reproseed.errors import ReproseedError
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
from pytest_reproseed.recording.playwright_calls import HOUSEKEEPING, READS, WAITS, unusual_options
from pytest_reproseed.recording.trace_archive import KNOWN_VERSIONS, TracedCall, TracedContext, read_trace

_FRAME = " >> internal:control=enter-frame >> "
_SLEEP_MS = 200
_LOOSE = "loose"
"""This key marks the press of a character in a field that is not known."""
_PLAIN = {"check": "check", "uncheck": "uncheck", "hover": "hover", "dblclick": "dblclick", "tap": "click"}
_TEXTS = {"fill": "fill", "type": "type", "keyboardType": "type", "keyboardInsertText": "type"}
_OTHERS = "click press keyboardPress selectOption setInputFiles setInputFilePaths goto reload goBack"
_ACTIONS = {*_PLAIN, *_TEXTS, *_OTHERS.split()}
_STATES = {"visible": "hidden", "hidden": "visible", "attached": "detached", "detached": "attached"}
_DETAILS = ("position", "force", "button", "modifiers", "delay", "referer")


def draft_from_trace(path: Path) -> ScenarioDraft:
    contexts = read_trace(path)
    acted = [traced for traced in contexts if any(_acts(call) for call in traced.calls.values())]
    if not acted:
        raise ReproseedError(f"{path}: nothing is done in a page in this trace.")
    context = max(
        acted, key=lambda traced: (any(call.failed for call in traced.calls.values()), len(traced.calls))
    )
    draft = ScenarioDraft(f"Imported from the Playwright trace {path.name}.", fetches=context.fetches)
    # Playwright traces the network only with snapshots.
    draft.knows_requests = bool(context.fetches) and all(
        fetch.kind != "websocket" for fetch in context.fetches
    )
    if len(acted) > 1:
        draft.warn(f"{path}: {len(acted) - 1} further browser context(s) were left out: a scenario has one.")
    if context.version not in KNOWN_VERSIONS:
        draft.warn(f"{path}: trace format {context.version} has not been tested. Check the steps.")
    try:
        _Conversion(draft, context, path).convert()
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise ReproseedError(
            f"{path}: a call in it is not as Playwright writes it. Record the trace again."
        ) from None
    # The test runner has a file of its own, for the assertions that never reach the browser.
    for call in (call for other in contexts if other is not context for call in other.calls.values()):
        if call.owner == "APIRequestContext" and call.method == "fetch":
            draft.warn(f"{path}: a request that the test sent by itself was left out.")
        elif (
            call.method == "expect" and call.failed and not any(own.failed for own in context.calls.values())
        ):
            draft.warn(
                f"{path}: the test failed at {call.title}, which is no check of the page. Write an oracle for it."
            )
    return draft


class _Conversion:
    def __init__(self, draft: ScenarioDraft, context: TracedContext, path: Path) -> None:
        self._draft = draft
        self._context = context
        self._path = path
        self._calls = sorted(context.calls.values(), key=lambda call: call.began)
        self._actions = _Actions(draft, context.options.get("baseURL") or "")
        self._page = 1
        self._reads: list[str] = []
        self._idle: dict[int, float] = {}
        """After each action, the test waited until this time."""

    def convert(self) -> None:
        draft, options = self._draft, self._context.options
        if size := options.get("viewport"):
            draft.viewport = {"width": size["width"], "height": size["height"]}
        for key in unusual_options(options):
            draft.warn(f"{self._path}: the context's {key} was left out.")
        last = max(index for index, call in enumerate(self._calls) if _acts(call))
        self._begin(next(call for call in self._calls if _acts(call)))
        checks = [call for call in self._calls[last:] if call.method == "expect"]
        final = next((call for call in checks if call.failed), checks[-1] if checks else None)
        for number, call in enumerate(self._calls):
            if number and call.began - draft.ended > _SLEEP_MS and (number <= last or call in checks):
                self._waited(call.began)
            draft.ended = max(draft.ended, call.ended)
            if call is final:
                self._oracle(call)
            else:
                self._take(call, f"{self._path}: call {number + 1}: ", is_trailing=number > last)
        draft.actions = list(self._actions.without_spelled_passwords(draft.actions))
        draft.moments += [
            *self._idle.values(),
            *self._context.errors[:1] * (draft.oracle["id"] == "no-errors"),
        ]
        if self._reads:
            names = ", ".join(dict.fromkeys(self._reads))
            draft.warn(
                f"{self._path}: {len(self._reads)} call(s) that only look at the page were left out: {names}."
            )

    def _begin(self, first: TracedCall) -> None:
        if first.method == "goto":
            return
        if origin_of(self._context.first_url) and (goto := self._draft.visit(self._context.first_url)):
            self._draft.actions.append(TimedStep(goto, first.began, first.began))
        self._draft.warn(f"{self._path}: the page was open before the trace began. Check the first step.")

    def _waited(self, until: float) -> None:
        self._idle[len(self._draft.actions)] = until

    def _take(self, call: TracedCall, place: str, *, is_trailing: bool) -> None:
        draft, step = self._draft, None
        if call.owner == "Dialog":
            return self._dialog(call)
        if call.method == "expect":
            step = None if call.failed or is_trailing else _as_wait(call, draft)
            if not step and call.failed:
                draft.warn(
                    f"{place}the failed assertion {_name_of_check(call)} was left out: it is not the last."
                )
            elif not step:
                self._reads.append(_name_of_check(call))
        elif READS.fullmatch(call.method) or WAITS.fullmatch(call.method):
            self._reads.append(call.title or call.method)
        elif HOUSEKEEPING.fullmatch(call.method) or (call.method == "close" and is_trailing):
            return None
        elif call.method == "setViewportSize" and not any(
            "selector" in action.step for action in draft.actions
        ):
            draft.viewport = dict(call.params["viewportSize"])
        elif call.failed:
            on = f" on {call.params['selector']}" if "selector" in call.params else ""
            draft.warn(f"{place}{call.method}{on} failed in the trace, and was left out.")
        elif not (step := self._actions.step(call, place)) and call.method != "goto":
            draft.warn(f"{place}{call.owner}.{call.method} was left out: it cannot be written as a step.")
        if step:
            details = [key for key in _DETAILS if call.params.get(key) not in (None, 0, [], "left")]
            if lost := [key for key in details if key not in step] + ["touch"] * (call.method == "tap"):
                draft.warn(f"{place}the {' and '.join(lost)} of this {call.method} was left out.")
            on_page = step["kind"] not in ("wait", "offline")
            draft.actions.append(
                TimedStep(self._located(step, call) if on_page else step, call.began, call.ended)
            )
        elif call.ended - call.began > _SLEEP_MS and not call.failed:
            self._waited(call.ended)
        return None

    def _dialog(self, call: TracedCall) -> None:
        step: StepData = {"kind": "dialog", "accept": call.method == "accept"}
        if (text := call.params.get("promptText")) is not None:
            step["value"] = self._draft.passwords.reference(text) if sounds_secret(call.question) else text
        if opener := next(
            (action for action in reversed(self._draft.actions) if "wait" not in action.step["kind"]), None
        ):
            opener.dialogs.append(placed(step, opener.step.get("page", 1), []))

    def _oracle(self, call: TracedCall) -> None:
        if not (oracle := _as_oracle(call, self._draft)):
            self._draft.warn(
                f"{self._path}: no oracle matches the last assertion, {_name_of_check(call)}, so the oracle is "
                "no-errors. Put one for the bug in its place."
            )
            return
        located = self._located({"id": oracle["id"]}, call)
        if oracle["id"] == "url":
            located.pop("selector", None)
        self._draft.oracle = located | oracle
        if not call.failed:
            self._draft.warn(
                f"{self._path}: the last assertion passed, so the scenario should pass too, and only one that "
                "fails can be minimized. If the bug is an error, write `oracle: {id: no-errors}`."
            )
        # The assertion kept trying, while an oracle reads once.
        asked = [fetch.began for fetch in self._draft.fetches if call.began < fetch.began < call.began + 2000]
        if not call.failed and call.ended - call.began > _SLEEP_MS:
            self._waited(call.ended)
        elif asked:
            self._waited(min(asked))

    def _located(self, step: StepData, call: TracedCall) -> StepData:
        pages = self._context.pages
        if call.page_id in pages:
            self._page = pages.index(call.page_id) + 1
        elif len(pages) > 1:
            self._draft.warn(
                f"{self._path}: without snapshots a trace does not say on which page a step is. Add `page`."
            )
        if "url" in step or not (whole := call.params.get("selector")):
            return placed(step, self._page, [])
        *frames, selector = re.sub(r'internal:testid=(\[[\w-]+="[^"\\]*")s\]', r"\1]", whole).split(_FRAME)
        if call.target_frame and not frames:
            frames = [f"iframe >> nth={call.frames.index(call.target_frame)}"]
            if len(call.frames) > 1:
                self._draft.warn(
                    f"{self._path}: which iframe holds {selector} is a guess. Check its `frame`."
                )
        # page.click takes the first match, where a step insists on there being one.
        if call.method != "expect" and any(re.search(r"resolved to \d+ elements", line) for line in call.log):
            selector += " >> nth=0"
        return placed(step | {"selector": selector}, self._page, frames)


def _acts(call: TracedCall) -> bool:
    return call.owner in ("Frame", "Page") and call.method in _ACTIONS


def _is_character(params: dict[str, Any]) -> bool:
    return len(params.get("key", "").removeprefix("Shift+")) == 1


class _Actions:
    """This gives the step for each action, without its selector, and follows the focus for passwords."""

    def __init__(self, draft: ScenarioDraft, base_url: str) -> None:
        self._draft = draft
        self._base_url = base_url
        self._in_password = False
        self._is_named = False
        """It says whether the focus is in an element that a call has named."""

    def step(self, call: TracedCall, place: str) -> StepData | None:
        method, params = call.method, call.params
        if method == "setOffline":
            return offline_step(params["offline"])
        if call.owner not in ("Frame", "Page"):
            return None
        if "selector" in params and _acts(call):
            self._is_named = True
            element = " ".join(line for line in call.log if "resolved to" in line)
            described = params["selector"].rpartition(" >> ")[2] + " ".join(
                re.findall(r'\b(?:id|name)="[^"]*"', element)
            )
            self._in_password = 'type="password"' in element or (
                sounds_secret(described) and not re.search("<(a|button|select)[ >]", element)
            )
        elif method in ("goto", "reload", "goBack"):
            self._in_password = self._is_named = False
        if params.get("trial"):
            return {"kind": "waitFor"}
        match method:
            case "goto":
                return self._draft.visit(urljoin(self._base_url, params["url"]), place)
            case "reload" | "goBack":
                return {"kind": "reload" if method == "reload" else "back"}
            case "click" if params.get("clickCount", 1) == 2:
                return {"kind": "dblclick"}
            case "click":
                if params.get("clickCount", 1) > 2:
                    self._draft.warn(f"{place}{params['clickCount']} clicks in one were written as one.")
                return click_step(params.get("button"), params.get("modifiers"))
            case "press" | "keyboardPress":
                return self._press(params)
            case "selectOption":
                return self._select(params)
            case "setInputFiles" | "setInputFilePaths":
                return self._upload(params)
            case "waitForSelector":
                return wait_for_step(params.get("state", "visible"))
            case "waitForTimeout":
                return {"kind": "wait", "ms": params.get("waitTimeout", params.get("timeout"))}
        if method in _TEXTS:
            text = params["value" if method == "fill" else "text"]
            if not (self._is_named or self._in_password) and any(map(may_be_a_password, text.split("\n"))):
                return self._unplaced(text)
            return {
                "kind": _TEXTS[method],
                "value": self._draft.passwords.reference(text) if self._in_password else text,
            }
        return {"kind": _PLAIN[method]} if method in _PLAIN else None

    def without_spelled_passwords(self, actions: list[TimedStep]) -> Iterator[TimedStep]:
        """Make one step of single keys in a row that may spell a password."""
        for is_loose, group in groupby(actions, lambda action: action.step.pop(_LOOSE, False)):
            run = list(group)
            if is_loose and may_be_a_password(text := "".join(action.step["key"][-1] for action in run)):
                step = placed(self._unplaced(text), run[0].step.get("page", 1), [])
                run = [TimedStep(step, run[0].began, run[-1].ended, run[-1].dialogs)]
            yield from run

    def _unplaced(self, text: str) -> StepData:
        meaning = "what the keyboard typed into a field that the trace does not name"
        return {"kind": "type", "value": self._draft.passwords.reference(text, "TYPED", meaning)}

    def _press(self, params: dict[str, Any]) -> StepData | None:
        if self._in_password and _is_character(params):
            return None
        if not self._is_named and _is_character(params):
            return {"kind": "press", "key": params["key"], _LOOSE: True}
        self._is_named &= params["key"].removeprefix("Shift+") not in ("Tab", "Enter")
        # Not after a Tab: the next field is often a password too.
        self._in_password &= params["key"] != "Enter"
        return {"kind": "press", "key": params["key"]}

    def _select(self, params: dict[str, Any]) -> StepData | None:
        keys = ("valueOrLabel", "value", "label")
        values = [
            next((option[key] for key in keys if key in option), None)
            for option in params.get("options") or ()
        ]
        if None in values or params.get("elements"):
            return None
        return {"kind": "select", "value": values[0] if len(values) == 1 else values}

    def _upload(self, params: dict[str, Any]) -> StepData | None:
        # A path in a trace is never opened: the trace may be somebody else's.
        files: dict[str, bytes | None] = dict.fromkeys(params.get("localPaths") or ())
        for payload in params.get("payloads") or params.get("files") or ():
            try:
                content = base64.b64decode(payload.get("buffer"), validate=True)
            except (binascii.Error, TypeError):
                content = None
            files[f"{len(self._draft.actions)}/{payload['name']}"] = content
        if any(map(params.get, ("streams", "localDirectory", "directoryStream"))):
            return None
        self._draft.uploads.update(files)
        return {"kind": "upload", "files": list(files)}


def _name_of_check(call: TracedCall) -> str:
    return "not." * bool(call.params.get("isNot")) + str(call.params.get("expression"))


def _as_oracle(call: TracedCall, draft: ScenarioDraft) -> dict[str, Any] | None:
    """Return the oracle that means exactly the same as the assertion, without its selector."""
    if (state := _state(call)) in ("visible", "hidden"):
        return {"id": "dom-visible", "expect": state == "visible"}
    if state == "detached":
        return {"id": "dom-count", "expect": 0}
    name, text = _name_of_check(call), _exact_text(call)
    if name == "to.have.count":
        return {"id": "dom-count", "expect": int(call.params["expectedNumber"])}
    if name == "to.have.text" and text is not None and not call.params.get("useInnerText"):
        return {"id": "dom-text", "expect": text}
    if name == "to.have.url" and (path := draft.path_of(text or "")):
        return {"id": "url", "expect": path}
    return None


def _as_wait(call: TracedCall, draft: ScenarioDraft) -> StepData | None:
    if state := _state(call):
        return wait_for_step(state)
    if _name_of_check(call) == "to.have.url" and (path := draft.path_of(_exact_text(call) or "")):
        return {"kind": "waitFor", "url": pattern_for(path)}
    return None


def _state(call: TracedCall) -> str | None:
    state = str(call.params.get("expression")).removeprefix("to.be.")
    return (_STATES[state] if call.params.get("isNot") else state) if state in _STATES else None


def _exact_text(call: TracedCall) -> str | None:
    (expected, *others) = call.params.get("expectedText") or [{}]
    loose = others or expected.get("matchSubstring") or expected.get("ignoreCase")
    return None if loose else expected.get("string")
