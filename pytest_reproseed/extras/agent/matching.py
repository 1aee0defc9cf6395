"""Match an agent's requests to recorded ones, and answer from the recording. Nothing here reaches a provider.

Requests are matched by a hash of their endpoint, messages and tool names, so parallel ones may come in any
order. The hash leaves out cache marks, system reminders, times, durations, UUIDs, addresses, numeric path
segments, temporary folders, the order of printed sets and Codex's bookkeeping, also in JSON inside a string.
A masked secret matches any one word. The user's `normalize` rules apply to both sides, and so to existing
recordings too.
"""

import difflib
import json
import re
import tempfile
import threading
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Any

from pytest_reproseed.extras.agent.model_calls import (
    ModelCall,
    ModelReply,
    conversation,
    map_text,
    objects,
    render,
    system_prompt,
    tool_calls,
    tool_name,
)
from pytest_reproseed.extras.agent.paths import Folders
from pytest_reproseed.extras.agent.proxy import AgentRequest, Responder
from pytest_reproseed.extras.agent.run_format import Recording, digest
from pytest_reproseed.extras.agent.scrubbing import Scrubber
from pytest_reproseed.extras.agent.store import AgentSettings
from pytest_reproseed.scrub.redaction import MASK, RANDOM_MASK
from pytest_reproseed.scrub.volatile import normalize

_TEMPORARY = "|".join(map(re.escape, sorted({"/tmp", "/private/tmp", tempfile.gettempdir()}, reverse=True)))
_RULES = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        (r"(?s)\s*<system-reminder>.*?</system-reminder>\s*", ""),
        (rf"(?<![\w.>])(?:{_TEMPORARY})/(?:pytest-of-[^/\s]+/pytest-\d+|[\w.-]+)", "<TEMPORARY>"),
        (r"(?<![\w.])(?:\d+m)?\d+(?:\.\d+ ?(?:s|secs?|seconds)|(?:\.\d+)? ?ms)\b", "<DURATION>"),
        (
            r"\b(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec) [ \d]?\d \d\d:\d\d(?::\d\d)?\b",
            "<TIMESTAMP>",
        ),
        # Codex describes the day and the machine, and numbers and measures each piece of a command's output.
        (r"(?s)<(current_date|timezone|shell|filesystem)>.*?</\1>", r"<\1/>"),
        (r"(?m)^(Chunk ID|Original token count): \w+$", r"\1"),
        # A worktree has no remote, and a commit that is made again gets another hash.
        (r"(?m)^Your branch (?:is|and) .*\n(?:(?:and have|  \(use \"git pu).*\n)*\n?", ""),
        (r"(?m)^(\[\S+ (?:\(root-commit\) )?)[0-9a-f]{7,40}\]", r"\1<COMMIT>]"),
    )
]
_SET = re.compile(r"\{('[^'\n]*'(?:, '[^'\n]*')+)\}")
_NEVER_COMPARED = {"metadata", "user", "prompt_cache_key", "safety_identifier", "client_metadata"}
_BOOKKEEPING = {"cache_control", "internal_chat_message_metadata_passthrough"}
_MEASURED = re.compile(r"(?i)(?:duration|elapsed|wall_?time)\w*|chunk_id|original_token_count")
_MOMENT = re.compile(r"(?i:\w*(?:time|timestamp|date|created|updated|modified|_at|_ms)|ts|now)|\w+At")
_PARTS = {"messages", "input", "system", "instructions", "tools", "model", "stream", "previous_response_id"}
_DIFF_LINES, _DIFF_WIDTH = 40, 200
_CHANGED = {
    "model": "The model is",
    "system": "The system prompt is",
    "tools": "The descriptions of the tools are",
    "options": "The options of the requests are",
}


@dataclass(frozen=True)
class RequestForm:
    """It holds a request without what is volatile in it."""

    compared: dict[str, Any]
    """The parts have the names that a difference is reported under, and the order of the search for one."""
    others: dict[str, Any]
    """They only choose between requests that match, and a change in them is pointed out."""

    @cached_property
    def hash(self) -> str:
        return digest(json.dumps(self.compared, sort_keys=True).encode())

    def fits(self, other: "RequestForm") -> bool:
        return _fits(self.compared, other.compared)

    def agreement(self, other: "RequestForm") -> int:
        """Count the parts that the two have in common, up to their first difference."""
        pairs = zip_longest(self.compared.items(), other.compared.items(), fillvalue=("", None))
        differing = (at for at, (ours, theirs) in enumerate(pairs) if not _fits(list(ours), list(theirs)))
        return next(differing, len(self.compared))

    def changed_others(self, other: "RequestForm") -> list[str]:
        return [name for name, value in self.others.items() if not _fits(value, other.others.get(name))]

    def difference(self, other: "RequestForm", labels: tuple[str, str]) -> tuple[str, str]:
        """Return the name of the first part that differs, and a diff of it."""
        at = self.agreement(other)
        names = [name for form in (self, other) for name in list(form.compared)[at : at + 1]]
        name = next((name for name in names if name.startswith("message")), names[0])
        return name, diff(self.compared.get(name), other.compared.get(name), labels)


class Matcher:
    def __init__(self, settings: AgentSettings) -> None:
        self._settings = settings
        # Every request repeats the messages of the one before.
        self._normalized = lru_cache(maxsize=20_000)(self._text)

    def form(self, method: str, path: str, body: Any) -> RequestForm:
        compared: dict[str, Any] = {"the endpoint": f"{method} {path.partition('?')[0]}"}
        if not (isinstance(body, dict) and body.keys() & {"messages", "input"}):
            return RequestForm(compared | {"the body": self.data(body)}, {})
        tools = sorted(objects(body.get("tools")), key=tool_name)
        compared |= {f"message {at}": self.data(message) for at, message in enumerate(conversation(body), 1)}
        compared["the names of the tools"] = [tool_name(tool) for tool in tools]
        compared |= {key: body.get(key) or None for key in ("stream", "previous_response_id")}
        others = {
            "model": body.get("model"),
            "system": self.data(
                {"content": [part for prompt in system_prompt(body) for part in _parts(prompt)]}
            ),
            "tools": self.data(tools),
            "options": self.data({key: body[key] for key in body.keys() - _PARTS - _NEVER_COMPARED}),
        }
        strict = {name: others.pop(name) for name in dict.fromkeys(self._settings.also_match)}
        return RequestForm(compared | strict, others)

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._normalized(value)
        if isinstance(value, list):
            return [self.data(inner) for inner in value]
        if not isinstance(value, dict):
            return self._scalar("", value)
        if isinstance(value.get("content"), str | list):
            # To move its cache mark, an agent turns a string into a block of text and back.
            parts = [self.data(part) for part in _parts(value["content"])]
            rest = self.data({key: inner for key, inner in value.items() if key != "content"})
            return rest | {"content": [part for part in parts if part != {"type": "text", "text": ""}]}
        return {
            key: self.data(inner) if isinstance(inner, str | list | dict) else self._scalar(key, inner)
            for key, inner in value.items()
            if inner is not None and key not in _BOOKKEEPING
        }

    def _scalar(self, key: str, value: Any) -> Any:
        """Mask a time or a measurement, which is as volatile in a number as in a text."""
        if type(value) not in (int, float):
            return value
        if _MEASURED.fullmatch(key):
            return "<MEASURED>"
        text = written = json.dumps(value)
        for normalizer in self._settings.normalize:
            text = normalizer.apply(text)
        if _MOMENT.fullmatch(key):
            text = normalize(text)
        return value if text == written else text

    def _embedded(self, value: Any, key: str = "") -> Any:
        """Normalize JSON inside a text. It is a tool's own, so all of its keys count."""
        if isinstance(value, dict):
            return {self.text(name): self._embedded(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._embedded(inner, key) for inner in value]
        if isinstance(value, str):
            return "<MEASURED>" if key == "chunk_id" else self.text(value)
        return self._scalar(key, value)

    def text(self, text: str) -> str:
        normalized = self._normalized(text)
        return normalized if isinstance(normalized, str) else json.dumps(normalized, sort_keys=True)

    def _text(self, text: str) -> Any:
        # The token may be one that a rule here would have replaced, or that the recording spells out.
        text = RANDOM_MASK.sub(MASK, text)
        for normalizer in self._settings.normalize:
            text = normalizer.apply(text)
        # Tool output is often JSON in a string, where escapes hide what the rules look for.
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return self._embedded(json.loads(text))
        for pattern, mask in _RULES:
            text = pattern.sub(mask, text)
        text = normalize(_SET.sub(lambda found: f"{{{', '.join(sorted(found[1].split(', ')))}}}", text))
        return "\n".join(sorted(text.split("\n"))) if self._settings.ignore_line_order else text


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _fits(left: Any, right: Any) -> bool:
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(_fits(left[key], right[key]) for key in left)
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(_fits, left, right))
    if isinstance(left, str) and isinstance(right, str):
        return left == right or _covers(left, right) or _covers(right, left)
    return type(left) is type(right) and left == right


def _covers(masked: str, text: str) -> bool:
    """Return whether each mask stands for a word of the text, as when only one run knew of a secret."""
    first, *pieces = masked.split(MASK)
    if not (pieces and text.startswith(first)):
        return False
    place = len(first)
    for at, piece in enumerate(pieces, 1):
        found = len(text) - len(piece) if at == len(pieces) else text.find(piece, place + 1)
        if found <= place or not text.startswith(piece, found) or re.search(r"\s", text[place:found]):
            return False
        place = found + len(piece)
    return True


def diff(before: Any, after: Any, labels: tuple[str, str]) -> str:
    lines = list(difflib.unified_diff(_lines(before), _lines(after), *labels, lineterm="", n=2))
    changed = [line[1:] for line in lines[2:] if line.startswith(("-", "+"))]
    # In a long line the difference may be anywhere, so show the stretch where it begins.
    pairs = enumerate(zip(*changed, strict=False)) if len(changed) == 2 else ()
    start = max(0, next((at for at, (old, new) in pairs if old != new), 0) - _DIFF_WIDTH // 2)
    shown = [_clipped(line, start if line.startswith(("-", "+")) else 0) for line in lines[:_DIFF_LINES]]
    return "\n".join(shown + [f"… and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES))


def _clipped(line: str, start: int) -> str:
    if len(line) <= _DIFF_WIDTH:
        return line
    return f"{line[0]}{'…' * bool(start)}{line[1 + start :][:_DIFF_WIDTH]}…"


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    if not (value and isinstance(value, dict | list)):
        return value.split("\n") if isinstance(value, str) else [json.dumps(value)]
    labelled = (
        [(f"{key}:", value[key]) for key in sorted(value)]
        if isinstance(value, dict)
        else [("*", inner) for inner in value]
    )
    lines = []
    for label, inner in labelled:
        held = _lines(inner)
        lines += [f"{label} {held[0]}"] if len(held) == 1 else [label, *(f"  {line}" for line in held)]
    return lines


@dataclass(frozen=True)
class _Recorded:
    call: ModelCall
    form: RequestForm


class ReplyPlayer:
    """Each recorded call answers one request, so a request that was repeated gets its replies in order."""

    def __init__(self, recording: Recording, matcher: Matcher, folders: Folders, *, lenient: bool) -> None:
        self.served: list[ModelCall] = []
        self.warnings: list[str] = []
        self.miss = ""
        """It says which request was the first to get no answer, and why."""
        self.overran = False
        """That request came after every recorded one."""
        self.missed = threading.Event()
        self._lenient = lenient
        self._matcher = matcher
        self._scrubber = Scrubber(folders)
        self._scrubber.note(tool for call in recording.calls for tool in tool_calls(call.reply))
        self._entries = [
            _Recorded(call, matcher.form(call.method, call.path, call.request)) for call in recording.calls
        ]
        self._waiting = list(self._entries)
        self._lock = threading.Lock()

    @property
    def unused(self) -> list[ModelCall]:
        return [entry.call for entry in self._waiting if entry.call.asks_a_model]

    def answer(self, request: AgentRequest, responder: Responder) -> None:
        with self._lock:
            try:
                call = None if self.miss else self._choose(request)
            except Exception as error:
                # Left unanswered and unnoted, an extra request could pass for none.
                call = None
                self._note_miss(f"A request could not be compared: {type(error).__name__}: {error}")
        if not call:
            return responder.refuse(404, "this request is not in the recording.")
        _send(
            ModelReply.model_validate(map_text(call.reply.as_data(), self._scrubber.folders.restore)),
            responder,
        )

    def _choose(self, request: AgentRequest) -> ModelCall | None:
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

    def _side_call(
        self, request: AgentRequest, entry: _Recorded | None, form: RequestForm, body: Any
    ) -> ModelCall | None:
        """Answer a request that asks no model. An agent may list models or count tokens as often as it likes."""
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

    def _fall_back(self, form: RequestForm) -> _Recorded | None:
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


def _best(entries: list[_Recorded], form: RequestForm, body: Any) -> _Recorded | None:
    """Choose the closest match, since parallel requests may differ only in what is not compared."""
    equal = [entry for entry in entries if entry.form.hash == form.hash]
    return min(
        equal or [entry for entry in entries if entry.form.fits(form)],
        key=lambda entry: (entry.call.request != body, len(entry.form.changed_others(form))),
        default=None,
    )


def _send(reply: ModelReply, responder: Responder) -> None:
    # A client that retried a recorded error need not wait again.
    headers = reply.headers | ({"retry-after-ms": "1"} if reply.status >= 400 else {})
    if reply.events is not None:
        responder.begin(reply.status, headers)
        for event in reply.events:
            responder.send(render(event))
        if not reply.cut:
            responder.end()
    elif not reply.cut:
        text = reply.text if reply.body is None else json.dumps(reply.body)
        responder.whole(reply.status, headers, text.encode(errors="replace"))
