"""Follow what the recorder's script says from the pages of one visit, and make one step of each intention.

- Clicking into a field, typing and correcting give one `fill`, or a `type` if the page listens only for keys.
- A checkbox, a radio button or its label gives `check` or `uncheck`, or `click` if the page hides or replaces it.
- Enter in a form gives a `press`, without the click and the navigation that follow.
- A double click gives `dblclick`, or two clicks if the first sent a form that loads a page.
- A hover is kept only if it revealed what was clicked next, or caused a request or an error.
- The address bar and the browser's buttons give `goto`, `reload` and `back`.
- A dialog's answer stands before the step that opened it.
- Scrolling gives no step, since a replay scrolls by itself. If it made the page ask for data, it gives a warning.
"""

import base64
from dataclasses import dataclass, field, replace
from typing import Any

from pytest_reproseed.recording.draft import (
    SLOW_MS,
    Fetch,
    ScenarioDraft,
    StepData,
    TimedStep,
    begun_between,
    origin_of,
    placed,
    sounds_secret,
)

Message = dict[str, Any]

# Typing that rests this long, while the page asks the app something, was two thoughts.
_REST_MS = 1000
_HOVER_MS = 600


@dataclass
class Gesture:
    """A gesture is one thing that was done. Several may make one step."""

    step: StepData
    began: float
    ended: float
    page: int
    told: Message = field(default_factory=dict, repr=False)
    """What else the script said of it."""
    dialogs: list[Message] = field(default_factory=list, repr=False)
    contents: dict[int, bytes] = field(default_factory=dict, repr=False)
    troubled: bool = False
    """An anomaly came before the next gesture."""


@dataclass
class Tab:
    number: int
    opened_by_page: bool = False
    """It has yet to show its first document, which the page that opened it chose."""
    blank: bool = True
    leaving: Message | None = None
    asked_for: Fetch | None = None
    """The latest request for its document, before any redirect."""


class Visit:
    def __init__(self) -> None:
        self.gestures: list[Gesture] = []
        self.fetches: list[Fetch] = []
        self.timers: list[tuple[float, float]] = []
        self.troubles: list[float] = []
        self.has_a_socket = False
        self.scrolls: list[float] = []
        self.warnings: list[str] = []
        self.viewport: dict[str, int] | None = None

    def hear(self, message: Message, tab: Tab, *, from_top: bool) -> None:
        at = message["at"]
        about = self._gesture(message.get("id"))
        match message["type"]:
            case "action":
                self.gestures.append(Gesture(message.pop("step"), at, at, tab.number, message))
            case "amend" if about:
                about.step.update(message["changes"])
            case "retract" if about:
                self.gestures = [gesture for gesture in self.gestures if gesture is not about]
                if message.get("why"):
                    self.warnings.append(f"{message['why']} from {about.step.get('selector')} was left out.")
            case "double":
                self._double(self._gesture(message["first"]), self._gesture(message["second"]))
            case "file" if about:
                about.contents[message["index"]] = base64.b64decode(message["base64"])
            case "dialog":
                # Its step stands before the action that opened it.
                if opener := next(
                    (gesture for gesture in reversed(self.gestures) if not gesture.told.get("tentative")),
                    None,
                ):
                    opener.dialogs.append(message | {"page": tab.number})
                    opener.ended = at
            case "timer":
                self.timers.append((at, at + message["ms"]))
            case "scroll":
                self.scrolls.append(at)
            case "note":
                self.warnings.append(message["text"])
            case "leaving" if from_top:
                self._leaving(message, tab)
            case "arrived" if from_top:
                self._arrived(message, tab)
            case "ready" if from_top and self.gestures and self.gestures[-1].told.pop("loading", False):
                self.gestures[-1].ended = at

    def trouble(self, at: float) -> None:
        self.troubles.append(at)
        if self.gestures:
            self.gestures[-1].troubled = True

    def go(self, step: StepData, tab: Tab, began: float, ended: float) -> None:
        self.gestures.append(Gesture(step, began, ended, tab.number, {"loading": True}))

    def _gesture(self, name: str | None) -> Gesture | None:
        return (
            next((gesture for gesture in reversed(self.gestures) if gesture.told.get("id") == name), None)
            if name
            else None
        )

    def _double(self, first: Gesture | None, second: Gesture | None) -> None:
        if not (first and second) or first.dialogs:
            return
        # Playwright's double click is too quick to send a classic form twice, as a person's does.
        if any(fetch.kind == "document" and first.began <= fetch.began for fetch in self.fetches):
            return
        first.step["kind"] = "dblclick"
        first.told["focuses"] = second.told.get("focuses")
        first.ended, first.dialogs = second.ended, second.dialogs
        first.troubled |= second.troubled
        self.gestures = [gesture for gesture in self.gestures if gesture is not second]

    def _leaving(self, message: Message, tab: Tab) -> None:
        if not message["stays"]:
            tab.leaving = message
            return
        if message["how"] == "traverse":
            tab.leaving = None
        if message["byBrowser"]:
            self._travel(
                message["how"], message["url"], message.get("steps"), tab, message["at"], message["at"]
            )

    def _arrived(self, message: Message, tab: Tab) -> None:
        how, url = message["how"], message["url"]
        if url.startswith("chrome-error:") and tab.asked_for:
            self.warnings.append(
                f"{origin_of(tab.asked_for.url)} did not answer, so that visit was left out."
            )
            tab.asked_for = None
        if not origin_of(url):
            return
        leaving, asked, is_first = tab.leaving, tab.asked_for, tab.blank
        tab.leaving, tab.asked_for, tab.blank = None, None, False
        if tab.number == 1 and not self.viewport:
            self.viewport = {"width": message["width"], "height": message["height"]}
        if is_first and tab.number > 1 and (tab.opened_by_page or message["opened"]):
            return
        if _is_the_pages_own(message, leaving, asked) and not is_first:
            return
        if asked and "#" not in asked.url:
            url = asked.url + "".join(url.partition("#")[1:])
        began = min(asked.began, message["at"]) if asked else message["at"]
        steps = message.get("steps") or -1  # Unknown after a page of another origin.
        self._travel("push" if is_first else how, url, steps, tab, began, message["at"])

    def _travel(self, how: str, url: str, steps: int | None, tab: Tab, began: float, ended: float) -> None:
        if how == "reload":
            self.go({"kind": "reload"}, tab, began, ended)
        elif how == "traverse" and steps and steps < 0:
            for _ in range(-steps):
                self.go({"kind": "back"}, tab, began, ended)
        else:
            if how == "traverse":
                self.warnings.append("going forward was written as a goto.")
            self.go({"kind": "goto", "url": url}, tab, began, ended)


def _is_the_pages_own(arrival: Message, leaving: Message | None, asked: Fetch | None) -> bool:
    """Say whether the page began this navigation, so that it needs no step."""
    if arrival["how"] == "push" and arrival["led"]:
        return True
    if not leaving or (leaving["byBrowser"] and leaving["how"] == "reload"):
        return False
    if leaving["how"] == "traverse":
        return bool(arrival["how"] != "push")  # history.go(0) reloads.
    # A link to a download sets out too, and never arrives.
    return not asked or leaving["url"].partition("#")[0] == asked.url.partition("#")[0]


def draft_of(visit: Visit, ended: float) -> ScenarioDraft:
    """Make one step of the several gestures that one intention gives."""
    draft = ScenarioDraft(
        "Recorded with pytest-reproseed.",
        fetches=visit.fetches,
        knows_requests=not visit.has_a_socket,
        timers=visit.timers,
        moments=visit.troubles,
        ended=ended,
        viewport=visit.viewport,
    )
    merged: list[Gesture] = []
    for gesture in _without_idle_hovers(visit):
        while merged and _only_leads_to(merged[-1], gesture, visit.fetches):
            merged.pop()
        if merged and _continues(merged[-1], gesture, visit.fetches):
            merged[-1] = _joined(merged[-1], gesture)
        else:
            merged.append(gesture)
    for gesture, following in zip(merged, [*merged[1:], None], strict=False):
        asked = begun_between(visit.fetches, gesture.began, following.began if following else ended)
        # A check could not see its box again on the next page.
        if gesture.step["kind"] in ("check", "uncheck") and any(fetch.kind == "document" for fetch in asked):
            gesture.step = gesture.step | {"kind": "click"}
        dialogs = [_answer(dialog, draft) for dialog in gesture.dialogs]
        for step in _steps(gesture, draft):
            step = placed(step, gesture.page, gesture.told.get("frame", []))
            draft.actions.append(TimedStep(step, gesture.began, gesture.ended, dialogs))
            dialogs = []
    for at in visit.scrolls:
        until = min([at + _HOVER_MS, *(gesture.began for gesture in merged if gesture.began > at)])
        if _asked_for_data(visit.fetches, at, until):
            draft.warn("scrolling was left out, and it made the page ask for data.")
    for warning in visit.warnings:
        draft.warn(warning)
    return draft


def _without_idle_hovers(visit: Visit) -> list[Gesture]:
    kept: list[Gesture] = []
    for gesture, following in zip(visit.gestures, [*visit.gestures[1:], None], strict=False):
        if gesture.told.get("tentative"):
            until = min(gesture.began + _HOVER_MS, following.began if following else float("inf"))
            asked = _asked_for_data(visit.fetches, gesture.began, until)
            if not (gesture.troubled or asked):
                continue
        if not (kept and gesture.step["kind"] == "hover" and kept[-1].step == gesture.step):
            kept.append(gesture)
    return kept


def _asked_for_data(fetches: list[Fetch], start: float, end: float) -> bool:
    return any(fetch.kind in ("fetch", "xhr") for fetch in begun_between(fetches, start, end))


def _only_leads_to(gesture: Gesture, following: Gesture, fetches: list[Fetch]) -> bool:
    """Say whether this is a Tab or a click into a field, where the next step takes the focus by itself."""
    asked = _asked_for_data(fetches, gesture.began, following.began)
    if gesture.troubled or gesture.dialogs or asked or gesture.page != following.page:
        return False
    if gesture.told.get("movesOn"):
        takes_focus = following.step["kind"] in ("fill", "press") and "selector" in following.step
        return takes_focus and not following.told.get("movesOn")
    return bool(following.step["kind"] == "fill" and gesture.told.get("focuses") == following.told["element"])


def _continues(gesture: Gesture, following: Gesture, fetches: list[Fetch]) -> bool:
    kind = following.step["kind"]
    same = kind == gesture.step["kind"] and gesture.told.get("element") == following.told.get("element")
    if not (same and kind in ("fill", "select") and following.told["keyed"]) or gesture.dialogs:
        return False
    if following.told.get("secret"):
        return True
    # The page took the text away, as a list of tags does; or a script filled the field and then cleared it.
    taken = following.told.get("wasEmpty") and gesture.step["value"]
    if taken or gesture.troubled or not (gesture.told["keyed"] or following.step["value"]):
        return False
    rested = following.began - gesture.ended > _REST_MS
    return not any(
        rested or fetch.waited >= SLOW_MS for fetch in begun_between(fetches, gesture.ended, following.began)
    )


def _joined(gesture: Gesture, following: Gesture) -> Gesture:
    told = following.told | {
        "wasEmpty": gesture.told.get("wasEmpty"),
        "secret": gesture.told.get("secret") or following.told.get("secret"),
    }
    step = gesture.step | {"value": following.step["value"]}
    return replace(following, step=step, began=gesture.began, told=told)


def _steps(gesture: Gesture, draft: ScenarioDraft) -> list[StepData]:
    step, told = dict(gesture.step), gesture.told
    if step["kind"] == "goto":
        return [goto] if (goto := draft.visit(step["url"])) else []
    if told.get("astray") and step["kind"] in ("click", "dblclick"):
        draft.warn(f"where on {step['selector']} the click fell was left out: a replay clicks its middle.")
    if step["kind"] == "upload":
        keys = [f"{told['id']}/{index}/{name}" for index, name in enumerate(step["files"])]
        draft.uploads.update({key: gesture.contents.get(index) for index, key in enumerate(keys)})
        step["files"] = keys
    is_named_so = step["kind"] == "fill" and sounds_secret(step["selector"].rpartition(" >> ")[2])
    if told.get("secret") or is_named_so:
        step["value"] = draft.passwords.reference(step["value"])
    # This page hears keys and not values, and a fill presses none.
    if told.get("needsKeys"):
        if told["wasEmpty"] and step["value"] and "\n" not in gesture.step["value"]:
            return [step | {"kind": "type"}]
        return [step, {"kind": "press", "selector": step["selector"], "key": "End"}]
    return [step]


def _answer(dialog: Message, draft: ScenarioDraft) -> StepData:
    step: StepData = {"kind": "dialog", "accept": bool(dialog["accept"])}
    if (value := dialog.get("value")) is not None:
        step["value"] = draft.passwords.reference(value) if sounds_secret(dialog["question"]) else value
    return placed(step, dialog["page"], [])
