"""Answer an agent's requests from a recording. Nothing here can reach a provider."""

import json
import threading
from dataclasses import dataclass
from typing import Any

from pytest_reproseed.extras.agent.matching import Form, Matcher
from pytest_reproseed.extras.agent.model import Call, Reply
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.proxy import Outlet, Request
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.replies import tool_calls
from pytest_reproseed.extras.agent.scrubbing import Scrubber, map_text
from pytest_reproseed.extras.agent.streams import render

_CHANGED = {
    "model": "The model is",
    "system": "The system prompt is",
    "tools": "The descriptions of the tools are",
    "options": "The options of the requests are",
}


@dataclass(frozen=True)
class _Entry:
    call: Call
    form: Form


class Player:
    """Each recorded call answers one request, so a request that was repeated gets its replies in order."""

    def __init__(self, recording: Recording, matcher: Matcher, places: Places, *, lenient: bool) -> None:
        self.served: list[Call] = []
        self.warnings: list[str] = []
        self.miss = ""
        """The first request that got no answer, and why."""
        self.overran = False
        """That request came after every recorded one."""
        self.missed = threading.Event()
        self._lenient = lenient
        self._matcher = matcher
        self._scrubber = Scrubber(places)
        self._scrubber.note(one for call in recording.calls for one in tool_calls(call.reply))
        self._entries = [
            _Entry(one, matcher.form(one.method, one.path, one.request)) for one in recording.calls
        ]
        self._waiting = list(self._entries)
        self._lock = threading.Lock()

    @property
    def unused(self) -> list[Call]:
        return [entry.call for entry in self._waiting if entry.call.asks_a_model]

    def answer(self, request: Request, outlet: Outlet) -> None:
        with self._lock:
            try:
                call = None if self.miss else self._choose(request)
            except Exception as error:
                # Left unanswered and unnoted, an extra request could pass for none.
                call = None
                self._note_miss(f"A request could not be compared: {type(error).__name__}: {error}")
        if not call:
            return outlet.refuse(404, "this request is not in the recording.")
        _send(Reply.model_validate(map_text(call.reply.as_data(), self._scrubber.places.restore)), outlet)

    def _choose(self, request: Request) -> Call | None:
        body = self._scrubber.request(request.body())
        form = self._matcher.form(request.method, self._scrubber.request(request.path), body)
        entry = _best(self._waiting, form, body)
        if not request.dialect:
            return self._side_call(request, entry, form, body)
        if entry:
            for name in entry.form.changed_others(form):
                self._warn(f"{_CHANGED[name]} not as recorded. A replay cannot show what that would change.")
        elif not (entry := self._fall_back(form)):
            return None
        self._waiting.remove(entry)
        self.served.append(entry.call)
        return entry.call

    def _side_call(self, request: Request, entry: _Entry | None, form: Form, body: Any) -> Call | None:
        """How often an agent lists models or counts tokens is its own affair."""
        if entry:
            self._waiting.remove(entry)
        if entry := entry or _best(self._entries[::-1], form, body):
            return entry.call
        said = f"{form.compared['the endpoint']} is not in the recording"
        if request.is_a_question or not request.is_for_the_api:
            self._warn(f"{said}, and got a 404.")
        else:
            self._note_miss(f"This {said}.")
        return None

    def _fall_back(self, form: Form) -> _Entry | None:
        number = len(self.served) + 1
        waiting = [entry for entry in self._waiting if entry.call.asks_a_model]
        if not waiting:
            self.overran = True
            self._note_miss(f"The agent made call {number}, and the recording has only {number - 1}.")
            return None
        if self._lenient:
            kind = [form.compared.get(key) for key in ("the endpoint", "stream")]
            for entry in waiting:
                if [entry.form.compared.get(key) for key in ("the endpoint", "stream")] == kind:
                    part, _ = entry.form.difference(form, ("", ""))
                    self._warn(f"Call {number} differs in {part}. It got the next recorded reply.")
                    return entry
        nearest = max(waiting, key=lambda entry: entry.form.agreement(form))
        part, shown = nearest.form.difference(form, ("recorded", "replayed"))
        self._note_miss(f"Call {number} differs from the recording in {part}:\n{shown}")
        return None

    def _note_miss(self, why: str) -> None:
        self.miss = self.miss or why
        self.missed.set()

    def _warn(self, warning: str) -> None:
        if warning not in self.warnings:
            self.warnings.append(warning)


def _best(entries: list[_Entry], form: Form, body: Any) -> _Entry | None:
    """Parallel requests may differ only in what is not compared, and each must get its own reply."""
    matching = [one for one in entries if one.form.hash == form.hash] or [
        one for one in entries if one.form.fits(form)
    ]
    return min(
        matching, key=lambda one: (one.call.request != body, len(one.form.changed_others(form))), default=None
    )


def _send(reply: Reply, outlet: Outlet) -> None:
    # A client that retried a recorded error need not wait again.
    headers = reply.headers | ({"retry-after-ms": "1"} if reply.status >= 400 else {})
    if reply.events is not None:
        outlet.begin(reply.status, headers)
        for event in reply.events:
            outlet.send(render(event))
        if not reply.cut:
            outlet.end()
    elif not reply.cut:
        text = reply.text if reply.body is None else json.dumps(reply.body)
        outlet.whole(reply.status, headers, text.encode(errors="replace"))
