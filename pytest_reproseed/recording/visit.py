"""Follow what the recorder's script says from the pages of one visit."""

import base64
from dataclasses import dataclass, field
from typing import Any

from pytest_reproseed.recording.draft import Fetch, Step, origin_of

Message = dict[str, Any]


@dataclass
class Event:
    """One thing that was done. Several may make one step."""

    step: Step
    began: float
    ended: float
    page: int
    told: Message = field(default_factory=dict, repr=False)
    """What else the script said of it."""
    dialogs: list[Message] = field(default_factory=list, repr=False)
    contents: dict[int, bytes] = field(default_factory=dict, repr=False)
    troubled: bool = False
    """An anomaly came before the next event."""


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
        self.events: list[Event] = []
        self.fetches: list[Fetch] = []
        self.timers: list[tuple[float, float]] = []
        self.troubles: list[float] = []
        self.warnings: list[str] = []
        self.viewport: dict[str, int] | None = None

    def hear(self, message: Message, tab: Tab, *, from_top: bool) -> None:
        at = message["at"]
        about = self._event(message.get("id"))
        match message["type"]:
            case "action":
                self.events.append(Event(message.pop("step"), at, at, tab.number, message))
            case "amend" if about:
                about.step.update(message["changes"])
            case "retract" if about:
                self.events = [one for one in self.events if one is not about]
                if message.get("why"):
                    self.warnings.append(f"{message['why']} from {about.step.get('selector')} was left out.")
            case "double":
                self._double(self._event(message["first"]), self._event(message["second"]))
            case "file" if about:
                about.contents[message["index"]] = base64.b64decode(message["base64"])
            case "dialog":
                # Its step stands before the action that opened it.
                if opener := next(
                    (one for one in reversed(self.events) if not one.told.get("tentative")), None
                ):
                    opener.dialogs.append(message | {"page": tab.number})
                    opener.ended = at
            case "timer":
                self.timers.append((at, at + message["ms"]))
            case "note":
                self.warnings.append(message["text"])
            case "leaving" if from_top:
                self._leaving(message, tab)
            case "arrived" if from_top:
                self._arrived(message, tab)
            case "ready" if from_top and self.events and self.events[-1].told.pop("loading", False):
                self.events[-1].ended = at

    def trouble(self, at: float) -> None:
        self.troubles.append(at)
        if self.events:
            self.events[-1].troubled = True

    def go(self, step: Step, tab: Tab, began: float, ended: float) -> None:
        self.events.append(Event(step, began, ended, tab.number, {"loading": True}))

    def _event(self, name: str | None) -> Event | None:
        return (
            next((one for one in reversed(self.events) if one.told.get("id") == name), None) if name else None
        )

    def _double(self, first: Event | None, second: Event | None) -> None:
        if not (first and second) or first.dialogs:
            return
        # Playwright's double click is too quick to send a classic form twice, as a person's does.
        if any(one.kind == "document" and first.began <= one.began for one in self.fetches):
            return
        first.step["kind"] = "dblclick"
        first.told["focuses"] = second.told.get("focuses")
        first.ended, first.dialogs = second.ended, second.dialogs
        first.troubled |= second.troubled
        self.events = [one for one in self.events if one is not second]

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
    if arrival["how"] == "push" and arrival["led"]:
        return True
    if not leaving or (leaving["byBrowser"] and leaving["how"] == "reload"):
        return False
    if leaving["how"] == "traverse":
        return bool(arrival["how"] != "push")  # history.go(0) reloads.
    # A link to a download sets out too, and never arrives.
    return not asked or leaving["url"].partition("#")[0] == asked.url.partition("#")[0]
