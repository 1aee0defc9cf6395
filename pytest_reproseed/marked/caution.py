"""Which statements of a marked test must stay where no control vouches for them."""

import ast
import builtins
import re
import sys
import sysconfig
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass, field
from types import FrameType

from pytest_reproseed.browser.calls import CallKind, WatchedCall
from pytest_reproseed.engine.problem import Problem, Steps
from pytest_reproseed.marked.helpers import Callee
from pytest_reproseed.marked.instrument import Place
from pytest_reproseed.marked.names import names_of
from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.runtime.faults import KINDS

_PURE = set(vars(builtins)) - {"next", "exec", "eval", "open", "input", "setattr", "delattr"}
_ONLY_COMPARES = re.compile(r"self\.assert(?!Raises|Warns|Logs|NoLogs)[A-Z]\w*|(pytest\.)?approx")
_ONLY_LOCATES = re.compile(
    r"expect|re\.compile|.*\.((not_)?to_\w+|get_by_\w+|(frame_)?locator|nth|filter)", re.DOTALL
)
_NOT_THE_APP = ("_pytest", "pluggy", "pytest_reproseed", "unittest")
_STANDARD = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Visits:
    """Where a replay of the whole test went, and what it asked of Playwright there."""

    place: Place | None
    """This is where it failed."""
    seconds: dict[Place, float]
    calls: list[WatchedCall[Place]]
    needless_checks: set[Statement] = field(default_factory=set)
    callees: dict[Statement, set[Callee | None]] = field(default_factory=dict)


class Checks:
    """Learns from replays of the whole test which statements only look, and wait for nothing."""

    def __init__(self, page_is_idle: Callable[[], bool]) -> None:
        self._page_is_idle = page_is_idle
        self._looked: set[Statement] = set()
        self._did_more: set[Statement] = set()
        self._watched: Statement | None = None
        self._acted = False

    @property
    def needless(self) -> set[Statement]:
        return self._looked - self._did_more

    def before_statement(self, place: Place) -> None:
        """A property or an operator may run the app's code, and only watching the calls shows that."""
        statement = place.statement
        if _is_assertion(statement) and sys.getprofile() is None:
            self._looked.add(statement)
            self._watched = statement
            sys.setprofile(self._hear)

    def _hear(self, frame: FrameType, event: str, _: object) -> None:
        if event != "call" or not self._watched:
            return
        module, code = str(frame.f_globals.get("__name__")), frame.f_code
        is_standard = code.co_filename.startswith(("<", _STANDARD)) and "-packages" not in code.co_filename
        is_the_tests = code.co_name.startswith("<") and code.co_firstlineno in self._watched.lines
        if not (is_standard or is_the_tests or module.partition(".")[0] in _NOT_THE_APP):
            self._did_more.add(self._watched)
        if self._watched in self._did_more or (
            code.co_name in ("__exit__", "__aexit__") and module == Place.__module__
        ):
            sys.setprofile(None)

    def before_call(self, call: WatchedCall[Place]) -> None:
        """After any action but a page load, a correct app may need the wait even if the buggy one does not."""
        statement = call.place.statement
        if call.kind.acts or call.name.startswith("evaluate"):
            self._acted = call.kind is not CallKind.NAVIGATION
        elif call.kind is CallKind.CHECK and _calls_only(statement, _ONLY_LOCATES.fullmatch):
            (self._did_more if self._acted or not self._page_is_idle() else self._looked).add(statement)


def _is_assertion(statement: Statement) -> bool:
    return statement.text.startswith(("assert ", "assert(", "self.assert")) and _calls_only(
        statement, lambda name: name in _PURE or _ONLY_COMPARES.fullmatch(name)
    )


def _calls_only(statement: Statement, is_harmless: Callable[[str], object]) -> bool:
    parts = list(statement.own_parts())
    return (
        len(statement.nodes) == 1
        and isinstance(statement.node, ast.Assert | ast.Expr)
        and not statement.may_be_caught
        and not names_of(parts)[0]
        and all(is_harmless(ast.unparse(part.func)) for part in parts if isinstance(part, ast.Call))
    )


def up_to_the_failure(table: StepTable, problem: Problem, place: Place) -> Steps:
    """Return all steps but those that follow the failure.

    The rest of a loop or a `with` around it stays, since it may be what ends the loop or what the block awaits.
    """
    failing = place.statement
    around = [
        outer
        for outer in failing.lineage()
        if isinstance(outer.node, ast.For | ast.AsyncFor | ast.While | ast.With | ast.AsyncWith)
    ]
    last_line = (around[-1] if around else failing).lines[-1]
    # An inner loop's later rounds ran in the outer one's earlier rounds.
    rounds = dict(place.iterations[-1:])
    wanted = {
        index
        for index, step in enumerate(table.steps)
        if step.statement.line <= last_line
        and (
            step.iteration is None
            or failing.may_be_caught
            or step.iteration <= rounds.get(step.statement, sys.maxsize)
        )
    }
    return problem.viable(problem.with_ancestors({*wanted, *problem.pinned}))


def without_checks(table: StepTable, problem: Problem, steps: Steps, checks: Collection[Statement]) -> Steps:
    gone = set(map(table.index, checks)) - problem.pinned
    # The head of a block would go with its last statement, and a head may be an action.
    left = set(steps) - gone
    for head in steps:
        for group in problem.blocks.get(head, ()):
            if left.isdisjoint(group):
                left.add(max(group.intersection(steps)))
    return problem.viable(problem.with_ancestors(left).intersection(steps))


def guesses(table: StepTable, problem: Problem, steps: Steps, run: Visits) -> list[Steps]:
    """Return lists that often suffice: first without what was entered elsewhere than where it fails, then with it."""
    failing = {call.selector for call in run.calls if call.place == run.place}
    calls: defaultdict[Statement, list[WatchedCall[Place]]] = defaultdict(list)
    for call in run.calls:
        calls[call.place.statement].append(call)

    def without(is_spare: Callable[[WatchedCall[Place]], bool]) -> Steps:
        spare = {table.index(statement) for statement, made in calls.items() if all(map(is_spare, made))}
        return problem.viable(
            problem.with_ancestors({*(set(steps) - spare), *problem.pinned}).intersection(steps)
        )

    def is_entry(call: WatchedCall[Place]) -> bool:
        return call.kind is CallKind.TYPING or call.name in ("check", "uncheck", "select_option", "hover")

    return [
        without(
            lambda call: call.kind is CallKind.CHECK or (is_entry(call) and call.selector not in failing)
        ),
        without(lambda call: call.kind is CallKind.CHECK),
    ]


def waits_in(run: Visits) -> set[Place]:
    waiting = {call.place for call in run.calls if call.kind in (CallKind.WAIT, CallKind.CHECK)}
    return waiting | {
        place for place in run.seconds if run.calls and re.search(r"\bsleep\(", place.statement.text)
    }


def after_a_broken_request(table: StepTable, steps: Steps) -> list[int]:
    """A correct app fails too while its requests do, so passing without that fault vouches for no later step."""
    faults = {step: table.steps[step].statement.fault for step in steps}
    breaking = {name for name, kind in KINDS.items() if kind.breaks_a_request}
    broken = min((step for step in steps if faults[step] in breaking), default=len(table.steps))
    return [step for step in steps if step > broken and faults[step] in (None, "offline")]


def waits_before(run: Visits) -> Iterator[Place]:
    """Yield the waits between the last action and the failure.

    Without them a test fails sometimes on a correct app too, and a control on the same build cannot tell.
    """
    places = list(run.seconds)
    acting = {call.place for call in run.calls if call.kind.acts}
    waiting = waits_in(run)
    failed_in_an_action = any(
        call.kind.acts and not call.error and call.place == run.place for call in run.calls
    )
    if run.place not in places or failed_in_an_action:
        return
    for place in reversed(places[: places.index(run.place)]):
        if place in acting:
            return
        if place in waiting:
            yield place


def wait_for_a_read(run: Visits) -> list[Place]:
    """Return the longest of those waits, if the failing statement looks only once.

    Without it the test would race with the app, and could pass on the good build by luck.
    """
    if any(call.error and call.place == run.place for call in run.calls):
        return []
    return sorted(waits_before(run), key=run.seconds.__getitem__)[-1:]
