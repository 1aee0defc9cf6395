"""The step for each of a trace's actions, without its selector."""

import base64
import binascii
import re
from typing import Any
from urllib.parse import urljoin

from pytest_reproseed.recording.draft import Draft, Step
from pytest_reproseed.recording.passwords import sounds_secret
from pytest_reproseed.recording.trace_archive import TracedCall

_PLAIN = {"check": "check", "uncheck": "uncheck", "hover": "hover", "dblclick": "dblclick", "tap": "click"}
_TEXTS = {"fill": "fill", "type": "type", "keyboardType": "type", "keyboardInsertText": "type"}
_ACTIONS = {
    *_PLAIN,
    *_TEXTS,
    "click",
    "press",
    "keyboardPress",
    "selectOption",
    "setInputFiles",
    "setInputFilePaths",
}
_ACTIONS |= {"goto", "reload", "goBack"}


def acts(call: TracedCall) -> bool:
    return call.owner in ("Frame", "Page") and call.method in _ACTIONS


def _is_character(params: dict[str, Any]) -> bool:
    return len(params.get("key", "").removeprefix("Shift+")) == 1


class Actions:
    def __init__(self, draft: Draft, base_url: str) -> None:
        self._draft = draft
        self._base_url = base_url
        self._in_password = False
        self._is_named = False
        """Whether the focus is in an element that a call has named."""

    def step(self, call: TracedCall, place: str) -> Step | None:
        method, params = call.method, call.params
        if method == "setOffline":
            return {"kind": "offline"} | ({} if params["offline"] else {"on": False})
        if call.owner not in ("Frame", "Page"):
            return None
        if "selector" in params and acts(call):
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
        elif not (self._is_named or self._in_password) and (method in _TEXTS or _is_character(params)):
            self._draft.warn(
                "the trace does not say which field the keyboard typed into, so the text is written as it "
                "is. For a password write `value: {env: NAME}`."
            )
        if params.get("position") or params.get("force"):
            self._draft.warn(f"{place}the position or force of this {method} was left out.")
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
                extras = {key: params.get(key) for key in ("button", "modifiers")}
                return {"kind": "click"} | {
                    key: value for key, value in extras.items() if value and value != "left"
                }
            case "press" | "keyboardPress":
                return self._press(params)
            case "selectOption":
                return self._select(params)
            case "setInputFiles" | "setInputFilePaths":
                return self._upload(params)
            case "waitForSelector":
                state = params.get("state", "visible")
                return {"kind": "waitFor"} | ({} if state == "visible" else {"state": state})
            case "waitForTimeout":
                return {"kind": "wait", "ms": params.get("waitTimeout", params.get("timeout"))}
        if method in _TEXTS:
            text = params["value" if method == "fill" else "text"]
            return {
                "kind": _TEXTS[method],
                "value": self._draft.passwords.reference(text) if self._in_password else text,
            }
        return {"kind": _PLAIN[method]} if method in _PLAIN else None

    def _press(self, params: dict[str, Any]) -> Step | None:
        if self._in_password and _is_character(params):
            return None
        self._is_named &= params["key"].removeprefix("Shift+") not in ("Tab", "Enter")
        # Not after a Tab: the next field is often a password too.
        self._in_password &= params["key"] != "Enter"
        return {"kind": "press", "key": params["key"]}

    def _select(self, params: dict[str, Any]) -> Step | None:
        keys = ("valueOrLabel", "value", "label")
        values = [next((one[key] for key in keys if key in one), None) for one in params.get("options") or ()]
        if None in values or params.get("elements"):
            return None
        return {"kind": "select", "value": values[0] if len(values) == 1 else values}

    def _upload(self, params: dict[str, Any]) -> Step | None:
        # A path in a trace is never opened: the trace may be somebody else's.
        files: dict[str, bytes | None] = dict.fromkeys(params.get("localPaths") or ())
        for one in params.get("payloads") or params.get("files") or ():
            try:
                content = base64.b64decode(one.get("buffer"), validate=True)
            except (binascii.Error, TypeError):
                content = None
            files[f"{len(self._draft.actions)}/{one['name']}"] = content
        if any(map(params.get, ("streams", "localDirectory", "directoryStream"))):
            return None
        self._draft.uploads.update(files)
        return {"kind": "upload", "files": list(files)}
