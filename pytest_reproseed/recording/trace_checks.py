"""A trace's assertions: the last as an oracle, and the earlier ones as the waits that they also were."""

from typing import Any

from pytest_reproseed.recording.draft import Draft, Step
from pytest_reproseed.recording.pacing import pattern_for
from pytest_reproseed.recording.trace_archive import TracedCall

_STATES = {"visible": "hidden", "hidden": "visible", "attached": "detached", "detached": "attached"}


def name_of_check(call: TracedCall) -> str:
    return "not." * bool(call.params.get("isNot")) + str(call.params.get("expression"))


def as_oracle(call: TracedCall, draft: Draft) -> dict[str, Any] | None:
    """Without its selector. Only an assertion that means exactly the same is converted."""
    if (state := _state(call)) in ("visible", "hidden"):
        return {"id": "dom-visible", "expect": state == "visible"}
    if state == "detached":
        return {"id": "dom-count", "expect": 0}
    name, text = name_of_check(call), _exact_text(call)
    if name == "to.have.count":
        return {"id": "dom-count", "expect": int(call.params["expectedNumber"])}
    if name == "to.have.text" and text is not None and not call.params.get("useInnerText"):
        return {"id": "dom-text", "expect": text}
    if name == "to.have.url" and (path := draft.path_of(text or "")):
        return {"id": "url", "expect": path}
    return None


def as_wait(call: TracedCall, draft: Draft) -> Step | None:
    if state := _state(call):
        return {"kind": "waitFor"} | ({} if state == "visible" else {"state": state})
    if name_of_check(call) == "to.have.url" and (path := draft.path_of(_exact_text(call) or "")):
        return {"kind": "waitFor", "url": pattern_for(path)}
    return None


def _state(call: TracedCall) -> str | None:
    state = str(call.params.get("expression")).removeprefix("to.be.")
    return (_STATES[state] if call.params.get("isNot") else state) if state in _STATES else None


def _exact_text(call: TracedCall) -> str | None:
    (expected, *others) = call.params.get("expectedText") or [{}]
    loose = others or expected.get("matchSubstring") or expected.get("ignoreCase")
    return None if loose else expected.get("string")
