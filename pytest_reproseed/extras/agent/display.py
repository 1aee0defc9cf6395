"""Show a recording call by call, and two recordings side by side, in text that is safe for a terminal."""

import difflib
import shlex
import textwrap
from collections import Counter
from collections.abc import Iterator
from copy import deepcopy
from dataclasses import asdict, dataclass
from enum import Enum
from itertools import zip_longest
from typing import Any

from pytest_reproseed.extras.agent.matching import Matcher, RequestForm, diff
from pytest_reproseed.extras.agent.model_calls import (
    ModelCall,
    conversation,
    error_of,
    inside,
    nested_objects,
    spoken,
    text_of,
    tool_calls,
    tool_results,
    usage,
)
from pytest_reproseed.extras.agent.run_format import Recording
from pytest_reproseed.extras.bundle.sanitizing import uncolored
from pytest_reproseed.report import summary
from pytest_reproseed.scrub.redaction import redact

# The provider makes these up anew, so two recordings never share them.
_IDS = ("id", "call_id", "tool_use_id", "tool_call_id", "previous_response_id")
_MADE_UP = (*_IDS, "signature", "encrypted_content")
_COLUMN = 50


def counted(count: int, noun: str) -> str:
    return f"{count} {noun}{'s' * (count != 1)}"


def indented(text: str) -> str:
    return textwrap.indent(text, "    ")


def one_line(text: str, width: int = 100) -> str:
    text = " ".join(text.split())
    return text if len(text) <= width else text[: width - 1] + "…"


def for_terminal(text: str) -> str:
    """Remove secrets, and the escapes that could redraw the verdict."""
    return "\n".join(map(summary.printable, redact(uncolored(text)).expandtabs(4).split("\n")))


def heading_of(recording: Recording) -> list[str]:
    run = recording.run
    start = f"commit {run.start.commit[:12]}" if run.start.commit else "no commit"
    rows = {
        "command": shlex.join(run.command),
        "recorded": run.recorded_at + ", imported and not trusted" * run.imported,
        "start": f"{start}, {counted(len(run.start.files), 'uncommitted file')}",
        "ending": "stopped early" if run.exit_code is None else f"exit code {run.exit_code}",
        "changed": one_line(", ".join(run.changed), 300) or "nothing",
    }
    return [f"{name + ':':<10}{text}" for name, text in rows.items()]


def timeline(recording: Recording) -> Iterator[str]:
    for number, call in enumerate(recording.model_calls, 1):
        used = usage(call.reply)
        facts = [
            str(inside(call.request, "model")),
            *["streamed"] * (call.reply.events is not None),
            f"{call.ms} ms",
        ]
        facts += [f"{used.whole_input} in, {used.output} out"] if used else []
        yield f"call {number} ({', '.join(facts)})"
        for label, text in [*_news(call), *answer_of(call)]:
            yield f"  {label:<7}{one_line(text)}"
    if others := len(recording.calls) - len(recording.model_calls):
        yield f"and {counted(others, 'request')} that asked no model for a reply"


def answer_of(call: ModelCall) -> list[tuple[str, str]]:
    parts = [("says", spoken(call.reply)), *(("tool", str(tool)) for tool in tool_calls(call.reply))]
    return [(label, text) for label, text in [*parts, ("error", error_of(call.reply))] if text]


def _news(call: ModelCall) -> list[tuple[str, str]]:
    """Return what the request has after the model's last turn."""
    news: list[tuple[str, str]] = []
    for message in conversation(call.request) if isinstance(call.request, dict) else ():
        if results := [("result", text_of(holder[key])) for _, holder, key in tool_results(message)]:
            news += results
        elif inside(message, "role") == "user":
            news.append(("user", text_of(message.get("content"))))
        else:
            news = []
    return news


def timeline_data(recording: Recording, matcher: Matcher) -> dict[str, Any]:
    def described(number: int, call: ModelCall) -> dict[str, Any]:
        used = usage(call.reply)
        return {
            "number": number,
            "path": call.path,
            "hash": matcher.form(call.method, call.path, call.request).hash,
            "model": inside(call.request, "model"),
            "status": call.reply.status,
            "streamed": call.reply.events is not None,
            "ms": call.ms,
            "sent": [{"kind": label, "text": text} for label, text in _news(call)],
            "text": spoken(call.reply),
            "toolCalls": [asdict(tool) for tool in tool_calls(call.reply)],
            "error": error_of(call.reply) or None,
            "usage": used and {"input": used.whole_input, "output": used.output},
        }

    calls = [described(number, call) for number, call in enumerate(recording.model_calls, 1)]
    return {"id": recording.id, **recording.run.model_dump(mode="json", by_alias=True), "calls": calls}


class Change(str, Enum):
    SAME = "same"
    REQUEST = "request"
    """The model gave the same reply to another request."""
    REPLY = "reply"
    REMOVED = "removed"
    ADDED = "added"


_SIGNS = {Change.SAME: "=", Change.REQUEST: "~", Change.REPLY: "!", Change.REMOVED: "<", Change.ADDED: ">"}


@dataclass(frozen=True)
class Turn:
    number: int
    form: RequestForm
    answer: str
    gist: str


@dataclass(frozen=True)
class TurnPair:
    a: Turn | None
    b: Turn | None

    @property
    def change(self) -> Change:
        if not (self.a and self.b):
            return Change.REMOVED if self.a else Change.ADDED
        if self.a.answer != self.b.answer:
            return Change.REPLY
        same = self.a.form.fits(self.b.form) and not self.a.form.changed_others(self.b.form)
        return Change.SAME if same else Change.REQUEST


class Comparison:
    def __init__(self, a: Recording, b: Recording, matcher: Matcher) -> None:
        self._a, self._b = a, b
        left, right = _turns(a, matcher), _turns(b, matcher)
        blocks = difflib.SequenceMatcher(
            None, [turn.answer for turn in left], [turn.answer for turn in right], autojunk=False
        )
        self.rows = [
            TurnPair(*pair)
            for _, a_from, a_to, b_from, b_to in blocks.get_opcodes()
            for pair in zip_longest(left[a_from:a_to], right[b_from:b_to])
        ]
        # By position: the alignment may pass over the very call where the two part.
        in_step = (TurnPair(*pair) for pair in zip_longest(left, right))
        self._first = next((row for row in in_step if row.change is not Change.SAME), None)

    def table(self) -> Iterator[str]:
        def cell(turn: Turn | None) -> str:
            return f"{turn.number:>3} {one_line(turn.gist, _COLUMN)}" if turn else ""

        yield f"    {self._a.id:<{_COLUMN}}       {self._b.id}"
        for row in self.rows:
            yield f"{cell(row.a):<{_COLUMN + 4}} {_SIGNS[row.change]} {cell(row.b)}".rstrip()
        yield "= same   ~ the same reply to another request   ! another reply   < > in one run only"

    def as_data(self) -> dict[str, Any]:
        def cell(turn: Turn | None) -> dict[str, Any] | None:
            return {"call": turn.number, "reply": turn.gist} if turn else None

        rows = [{"change": row.change.value, "a": cell(row.a), "b": cell(row.b)} for row in self.rows]
        return {"a": self._a.id, "b": self._b.id, "identical": self._first is None, "rows": rows}

    def explanation(self) -> dict[str, Any]:
        same = (None, "The calls and their replies are the same.", "")
        number, what, shown = self._parting(self._first) if self._first else same
        return {
            "a": self._a.id,
            "b": self._b.id,
            "call": number,
            "what": what,
            "diff": shown,
            "effects": list(self._effects()),
        }

    def explained(self) -> Iterator[str]:
        found = self.explanation()
        yield found["what"]
        if found["diff"]:
            yield indented(found["diff"])
        if found["effects"]:
            yield "Afterwards:"
            yield from (f"  {effect}" for effect in found["effects"])

    def _parting(self, row: TurnPair) -> tuple[int, str, str]:
        a, b, labels = row.a, row.b, (self._a.id, self._b.id)
        if not (a and b):
            turn, longer = (a, labels[0]) if a else (b, labels[1])
            assert turn
            return turn.number, f"The runs part at call {turn.number}, which only {longer} makes.", turn.gist
        if not a.form.fits(b.form):
            part, shown = a.form.difference(b.form, labels)
            why = f"the requests differ in {part}"
        elif others := a.form.changed_others(b.form):
            shown = diff(a.form.others[others[0]], b.form.others.get(others[0]), labels)
            why = f"the requests differ in their {others[0]}"
        else:
            shown, why = diff(a.answer, b.answer, labels), "the model gave another reply to the same request"
        return a.number, f"The runs part at call {a.number}: {why}.", shown

    def _effects(self) -> Iterator[str]:
        a, b = self._a, self._b
        if len(a.model_calls) != len(b.model_calls):
            yield f"{a.id} makes {counted(len(a.model_calls), 'call')}, and {b.id} {len(b.model_calls)}"
        for this, other in ((a, b), (b, a)):
            for tool, count in (_tools(this) - _tools(other)).items():
                how = f"{counted(count, 'more time')}" if tool in _tools(other) else "and the other does not"
                yield f"{this.id} calls {one_line(tool)}, {how}"
            for path in sorted(set(this.run.changed) - set(other.run.changed)):
                yield f"only {this.id} changes {path}"
        if a.run.exit_code != b.run.exit_code:
            yield f"{a.id} exits with {a.run.exit_code}, and {b.id} with {b.run.exit_code}"


def _tools(recording: Recording) -> Counter[str]:
    return Counter(str(tool) for call in recording.model_calls for tool in tool_calls(call.reply))


def _turns(recording: Recording, matcher: Matcher) -> list[Turn]:
    turns = []
    for number, call in enumerate(recording.model_calls, 1):
        request = deepcopy(call.request)
        for item in nested_objects(request):
            item.update(dict.fromkeys(item.keys() & _MADE_UP))
        parts = answer_of(call)
        answer = matcher.text("\n".join(f"{label} {text}" for label, text in parts))
        acts = "; ".join(text for label, text in parts if label != "says")
        gist = acts or "".join(text for _, text in parts)
        turns.append(Turn(number, matcher.form(call.method, call.path, request), answer, gist))
    return turns
