"""Two recordings side by side: where they part, and what follows."""

import difflib
import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from enum import Enum
from itertools import zip_longest
from typing import Any

from pytest_reproseed.extras.agent.dialects import walk
from pytest_reproseed.extras.agent.matching import Form, Matcher, diff
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.replies import tool_calls
from pytest_reproseed.extras.agent.timeline import answer_of
from pytest_reproseed.extras.agent.wording import counted, indented, one_line

# The provider makes these up anew, so two recordings never share them.
_MADE_UP = (
    "id",
    "call_id",
    "tool_use_id",
    "tool_call_id",
    "signature",
    "encrypted_content",
    "previous_response_id",
)
_COLUMN = 50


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
    form: Form
    answer: str
    gist: str


@dataclass(frozen=True)
class Row:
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
            None, [one.answer for one in left], [one.answer for one in right], autojunk=False
        )
        self.rows = [
            Row(*pair)
            for _, a_from, a_to, b_from, b_to in blocks.get_opcodes()
            for pair in zip_longest(left[a_from:a_to], right[b_from:b_to])
        ]
        # By position: the alignment may pass over the very call where the two part.
        in_step = (Row(*pair) for pair in zip_longest(left, right))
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
        number, what, shown = (
            self._parting(self._first)
            if self._first
            else (None, "The calls and their replies are the same.", "")
        )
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

    def _parting(self, row: Row) -> tuple[int, str, str]:
        a, b, labels = row.a, row.b, (self._a.id, self._b.id)
        if not (a and b):
            turn, longer = (a, labels[0]) if a else (b, labels[1])
            assert turn
            return turn.number, f"The runs part at call {turn.number}, which only {longer} makes.", turn.gist
        if not a.form.fits(b.form):
            part, shown = a.form.difference(b.form, labels)
            return a.number, f"The runs part at call {a.number}: the requests differ in {part}.", shown
        if others := a.form.changed_others(b.form):
            shown = diff(a.form.others[others[0]], b.form.others.get(others[0]), labels)
            return (
                a.number,
                f"The runs part at call {a.number}: the requests differ in their {others[0]}.",
                shown,
            )
        what = f"The runs part at call {a.number}: the model gave another reply to the same request."
        return a.number, what, diff(a.answer, b.answer, labels)

    def _effects(self) -> Iterator[str]:
        a, b = self._a, self._b
        if len(a.model_calls) != len(b.model_calls):
            yield f"{a.id} makes {counted(len(a.model_calls), 'call')}, and {b.id} {len(b.model_calls)}"
        for one, other in ((a, b), (b, a)):
            for tool, count in (_tools(one) - _tools(other)).items():
                how = f"{counted(count, 'more time')}" if tool in _tools(other) else "and the other does not"
                yield f"{one.id} calls {one_line(tool)}, {how}"
            for path in sorted(set(one.run.changed) - set(other.run.changed)):
                yield f"only {one.id} changes {path}"
        if a.run.exit_code != b.run.exit_code:
            yield f"{a.id} exits with {a.run.exit_code}, and {b.id} with {b.run.exit_code}"


def _tools(recording: Recording) -> Counter[str]:
    return Counter(str(one) for call in recording.model_calls for one in tool_calls(call.reply))


def _turns(recording: Recording, matcher: Matcher) -> list[Turn]:
    turns = []
    for number, call in enumerate(recording.model_calls, 1):
        request = json.loads(json.dumps(call.request))
        for item in walk(request):
            item.update(dict.fromkeys(item.keys() & _MADE_UP))
        parts = answer_of(call)
        answer = matcher.text("\n".join(f"{label} {text}" for label, text in parts))
        gist = "; ".join(text for label, text in parts if label != "says") or "".join(
            text for _, text in parts
        )
        turns.append(Turn(number, matcher.form(call.method, call.path, request), answer, gist))
    return turns
