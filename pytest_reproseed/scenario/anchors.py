"""Steps of a scenario that the search must not delete, because the result could then never pass.

An action that the app ignores looks just like a decoy, so these rules go by how people write scenarios.
"""

import re
from collections.abc import Iterator

from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.actions import OnKeyboard
from pytest_reproseed.scenario.base_step import Role
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.secrets import revealed
from pytest_reproseed.scenario.shortfall import path_of
from pytest_reproseed.scenario.steps import AnyStep, Fail, Offline

Anchor = tuple[int, str]

_ACTS = (Role.TRIGGER, Role.CHOICE)
_RECOVERS = (*_ACTS, Role.LOAD, Role.PAUSE, Role.AWAIT, Role.ANSWER)
# After more actions than this, the scenario has gone on to something else.
_MOVES_TO_A_VIEW = 3
_COMPOUND = re.compile(r"""\btext=.*|(?:"[^"]*"|'[^']*'|\[[^]]*]|[^\s>])+""")
_SYNTAX = re.compile(
    r"a|attr|btn|button|data|has|input|internal|label|link|name|nth|role|test|testid|id|text"
)


def after_a_breakage(run: Run) -> Iterator[Anchor]:
    """A correct app fails too while its requests do, so passing without that fault shows little.

    It passes only if the steps that let it recover stay, and nothing tells those from decoys.
    """
    broken = False
    for index, step in run.steps:
        if broken and (step.role in _RECOVERS or (isinstance(step, Offline) and not step.on)):
            yield index, "may be the recovery"
        broken |= isinstance(step, Fail | Offline)


class Intent:
    """What the author of a scenario meant to happen, for a wrong value with no control."""

    def __init__(self, run: Run, signature: Signature) -> None:
        self._run = run
        self._code = signature.code
        self._facts = {name: str(value) for name, value in signature.facts}
        self._steps = dict(run.steps)
        self._order = list(self._steps)
        self._acts = [index for index, step in run.steps if step.role in _ACTS]
        self._supplied = self._suppliers()
        self.actions = dict(self._actions())
        if self._expects_a_figure():
            self.actions = dict.fromkeys(self._repeats(), "may add to the expected number") | self.actions

    def anchors(self) -> Iterator[Anchor]:
        yield from ((index, "gives an expected value") for index in self._supplied)
        for index, why in self.actions.items():
            yield index, why
            yield from self._inputs(index)
            yield from self._waits(index)
        yield from self._typing_and_pointing()
        loads = [
            index for index, step in self._after(min(self.actions, default=None)) if step.role is Role.LOAD
        ]
        if self.actions and loads:
            # A page that was loaded before an action does not show it, however correct the app.
            yield loads[-1], "shows the last action's effect"

    def writes_of(self, index: int) -> list[Exchange]:
        return [one for one in self._sent_by(index) if one.is_write]

    def _sent_by(self, index: int) -> list[Exchange]:
        spans = self._run.spans
        later = [n for n, step in self._after(index) if step.role in (*_ACTS, Role.LOAD)]
        until = spans[later[0]].began if later else float("inf")
        return [one for one in self._run.exchanges if spans[index].began <= one.began < until]

    def _after(self, index: int | None) -> list[tuple[int, AnyStep]]:
        return list(self._run.steps[0 if index is None else self._order.index(index) + 1 :])

    def _before(self, index: int) -> list[tuple[int, AnyStep]]:
        """The nearest first."""
        return list(self._run.steps[: self._order.index(index)])[::-1]

    def _suppliers(self) -> list[int]:
        """What is expected and missing, a correct app can show only if some step gave it."""
        wanted, shown = self._facts["expect"], self._facts["actual"]
        if self._code in ("DOM_COUNT_MISMATCH", "VISIBILITY_MISMATCH"):
            wanted, shown = " ".join(re.findall(r"""["'=/](.*)""", self._facts["selector"])), ""
        elif "REQUESTS" in self._code:
            wanted, shown = self._facts["request"], ""
        given = {revealed(value): index for index, step in self._run.steps for value in step.values()}
        return [
            index for text, index in given.items() if _mentions(wanted, text) and not _mentions(shown, text)
        ]

    def _actions(self) -> Iterator[Anchor]:
        for index in self._supplied:
            later = [n for n, step in self._after(index) if step.role is Role.TRIGGER]
            yield from ((n, "sends an expected value") for n in later[:1])
        if not self._acts:
            return
        # A scenario often saves, moves to another view, and looks there.
        for index in [one for one in self._acts if self.writes_of(one)][-1:]:
            since = [
                step.role for _, step in self._after(index) if step.role in (*_ACTS, Role.LOAD, Role.ENTRY)
            ]
            if len(since) <= _MOVES_TO_A_VIEW and Role.ENTRY not in since:
                yield index, "the last write"
        since_when = self._run.circumstances.elsewhere_since or float("inf")
        near = [index for index in self._acts if self._run.spans[index].ended < since_when]
        yield from ((index, "the last action") for index in near[-1:])
        if self._code == "TOO_FEW_REQUESTS":
            # Whatever else it does, any of them may be the one that should have sent the request.
            for index, step in self._before(self._acts[-1]):
                if step.role is Role.LOAD:
                    break
                if step.role in _ACTS:
                    yield index, "may have to send the request"
        if self._code == "TOO_MANY_REQUESTS" and self._facts["expect"] == "0":
            yield from ((index, "may forbid the request") for index in self._acts[-2:-1])

    def _expects_a_figure(self) -> bool:
        """One that the app works out, and that no step typed."""
        counts = self._code in ("DOM_MISMATCH", "JSON_MISMATCH", "DOM_COUNT_MISMATCH")
        return counts and bool(re.search(r"\d", self._facts["expect"])) and not self._supplied

    def _repeats(self) -> Iterator[int]:
        """Adding two things and seeing one gives the same number as adding one."""
        meant = {deed for index in self.actions for deed in self._deeds(index)}
        return (index for index in self._acts if meant & self._deeds(index))

    def _deeds(self, index: int) -> set[tuple[str, str]]:
        """What an action has in common with the same one on another item."""
        step, sent = self._steps[index], self._sent_by(index)
        writes = {(one.method, path_of(one.target)) for one in sent if one.is_write}
        if not writes and any(one.navigates for one in sent):
            return set()
        return {*writes, (step.kind, _purpose(step.acts_on or ""))}

    def _inputs(self, action: int) -> Iterator[Anchor]:
        """Of the form that the action sends. A write that must still be sent vouches for its fields."""
        acting = self._steps[action]
        needs_focus = isinstance(acting, OnKeyboard) and not acting.selector
        wants_figure = self._expects_a_figure()
        wants_all = self._code not in ("DOM_MISMATCH", "TOO_MANY_REQUESTS") and not self.writes_of(action)
        for index, step in self._before(action):
            if needs_focus and step.acts_on:
                needs_focus = False
                yield index, "gives the last key its field"
            if step.role in (Role.LOAD, Role.TRIGGER):
                return
            if step.role in (Role.CHOICE, Role.ANSWER) or (
                step.role is Role.ENTRY and (wants_all or wants_figure)
            ):
                yield index, "input to the last action"
            wants_figure &= step.role is not Role.ENTRY

    def _waits(self, action: int) -> Iterator[Anchor]:
        """Without them the result is an impatient test, which fails on a fixed but slower app."""
        for index, step in self._after(action):
            if step.role in _ACTS:
                return
            if step.role is Role.AWAIT:
                yield index, "a wait after the last action"

    def _typing_and_pointing(self) -> Iterator[Anchor]:
        """A filter acts on what is typed, and a tooltip on the pointer, with no click after them."""
        for index, step in reversed(self._after(self._acts[-1] if self._acts else None)):
            if step.role is Role.LOAD:
                return
            heard = self._run.circumstances.typing_heard or step.kind == "upload"
            if step.role is Role.POINT or (step.role is Role.ENTRY and heard):
                yield index, "the last action"
                yield from self._waits(index)
                return


def _purpose(selector: str) -> str:
    """The first telling word of the element itself: "add" for `#add-mug` and `li >> text=Add Pot`."""
    itself = "".join(_COMPOUND.findall(re.sub(r">>\s*nth=\S+", "", selector))[-1:])
    words = (word.lower() for word in re.findall(r"[A-Z]?[^\W\d_A-Z]+|[A-Z]+", itself))
    return next((word for word in words if not _SYNTAX.fullmatch(word)), re.sub(r"\d", "", selector))


def _mentions(text: str, part: str) -> bool:
    return bool(part.strip() and re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text))
