"""With no good build to ask, keep the search from steps that fail with no bug involved."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import reduce
from operator import and_

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.runtime.anomalies import Anomaly
from pytest_reproseed.scenario.anchors import Intent, after_a_breakage
from pytest_reproseed.scenario.base_step import Role
from pytest_reproseed.scenario.circumstances import Clue
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.shortfall import Shortfall, Write, path_of, writes_in
from pytest_reproseed.scenario.steps import AnyStep
from pytest_reproseed.subject.contract import Observations

_SIGNS_IN = re.compile(r"log.?[io]n|sign.?in|auth|session|token", re.IGNORECASE)
_TELLS_NOTHING = re.compile(r"api|v\d+|json|admin")


class Guards:
    """A candidate that fails in other circumstances than the whole list gets another signature."""

    def __init__(self) -> None:
        self._code = ""
        self._has_passed = False
        self._consequences: set[int | None] = set()
        self._attempts: Counter[Write] = Counter()
        self._at_rest = False
        # These two only where there is no control, which would be the better evidence.
        self._writes: Counter[Write] = Counter()
        self._surroundings: Counter[str] = Counter()

    def clues(self, phase: Phase) -> Clue:
        if phase in (Phase.BASELINE, Phase.PROVOKE):
            return Clue.ALL
        # Looking at the surroundings moves the pointer, which the screenshot would show.
        compared = self._surroundings and not self._has_passed and phase is not Phase.ARTIFACTS
        return (Clue.TIMER if self._at_rest else Clue.NONE) | (Clue.SURROUNDINGS if compared else Clue.NONE)

    def learn(self, run: Run, phase: Phase) -> None:
        assert run.outcome
        if phase in (Phase.BASELINE, Phase.CONTROL) and run.outcome.verdict is Verdict.PASSED:
            self._has_passed = True
        if phase in (Phase.BASELINE, Phase.PROVOKE) and run.breakage:
            self._consequences.add(run.breakage.index)

    def judge(self, run: Run) -> Outcome:
        assert run.outcome
        if not isinstance(signature := run.outcome.signature, Signature):
            return run.outcome
        # Such a step may only have passed the time until an anomaly, and would break after the fix too.
        if run.breakage and run.breakage.index not in self._consequences:
            return run.breakage
        sent, seen = Counter(writes_in(run.exchanges)), run.circumstances
        differs = seen.surroundings is not None and self._surroundings - seen.surroundings
        if self._attempts - sent or (not self._has_passed and self._writes - sent):
            code = "NOT_ATTEMPTED"
        elif self._at_rest and seen.timer_pending:
            code = "READ_TOO_EARLY"
        elif differs and not self._has_passed and signature.code == self._code:
            code = "OTHER_STATE"
        else:
            return run.outcome
        return Outcome.failed(Signature(code, signature.facts))

    def raise_for(self, problem: Problem, failures: Sequence[Run], seen: Observations) -> Problem:
        """Learn from replays of the whole list that showed the bug."""
        run = failures[0]
        assert run.outcome
        signature = run.outcome.signature
        assert isinstance(signature, Signature)
        self._code = signature.code
        self._surroundings = reduce(and_, (one.circumstances.surroundings or Counter() for one in failures))
        pins = {} if run.anomaly else dict(after_a_breakage(run))
        anchors: dict[int, str] = {}
        writes: list[Write] = []
        if run.anomaly:
            writes = _writes_before(run.anomaly, run)
        elif signature.code == "COUNT_MISMATCH":
            pins |= self._fall_short(run, seen)
        elif signature.code != "DUPLICATE":
            intent = Intent(run, signature)
            anchors = dict(intent.anchors())
            writes = _writes_behind(signature, intent, run)
        self._writes = reduce(and_, (Counter(writes_in(one.exchanges)) for one in failures), Counter(writes))
        # No timer takes a duplicate back.
        if signature.code not in ("DUPLICATE", "TOO_MANY_REQUESTS"):
            self._at_rest = not any(one.circumstances.timer_pending for one in failures)
            if not self._at_rest:
                seen.warn(
                    "A timer of the page was still pending when the oracle read it. Should a wait come first?"
                )
        seen.pins = {step: why for step, why in (anchors | pins).items() if step not in problem.pinned}
        return replace(problem, pinned=problem.pinned | set(pins), anchors=frozenset(anchors))

    def _fall_short(self, run: Run, seen: Observations) -> dict[int, str]:
        shortfall = Shortfall(run.file.scenario, run.exchanges)
        self._attempts = Counter(shortfall.needed)
        seen.notes.append(Shortfall.NOTE)
        if shortfall.unsent:
            seen.warn("Nothing was sent, so a field that a correct app requires may have been deleted.")
        return dict.fromkeys(shortfall.pinned, "makes the record")

    def caution(self, kept: Sequence[AnyStep], seen: Observations) -> None:
        """For a result with no control."""
        acts = any(step.role in (Role.TRIGGER, Role.CHOICE, Role.ENTRY, Role.POINT) for step in kept)
        if not acts and not self._code.endswith("_ERROR"):
            seen.warn("No action is left. Check that the test expects what a correct app would show.")
        if self._writes or self._code in ("DOM_COUNT_MISMATCH", "VISIBILITY_MISMATCH"):
            seen.notes.append(
                "Fewer steps can give the same value with no bug involved, so a candidate counted only if it "
                "sent the same writes and left the same page around the failure. --reproseed-control lifts that."
            )


def _writes_behind(signature: Signature, intent: Intent, run: Run) -> list[Write]:
    """A write that the app loses leaves the same value as one that was never sent."""
    if signature.code == "JSON_MISMATCH":
        writes = writes_in(run.exchanges)
        return _related(writes, str(dict(signature.facts)["path"])) or writes
    return [write for index in intent.actions for write in writes_in(intent.writes_of(index))]


def _writes_before(anomaly: Anomaly, run: Run) -> list[Write]:
    """A correct app also refuses whoever has not signed in, and lacks what was never made."""
    if not anomaly.status or anomaly.status >= 500:
        return []
    accepted = [write for write in writes_in(run.exchanges) if write[2] and write[2] < 400]
    signing_in = [write for write in accepted if anomaly.status in (401, 403) and _SIGNS_IN.search(write[1])]
    return [write for write in accepted if write in signing_in or _related([write], anomaly.url)]


def _related(writes: Sequence[Write], target: str) -> list[Write]:
    """Those with a word of that path in theirs, as /api/cart/items has of /api/cart."""

    def words(path: str) -> set[str]:
        found = re.findall(r"[^\W_]+", re.sub(r"<\w+>", "", path).lower())
        return {word.removesuffix("s") for word in found if not _TELLS_NOTHING.fullmatch(word)}

    return [write for write in writes if words(write[1]) & words(path_of(target))]
