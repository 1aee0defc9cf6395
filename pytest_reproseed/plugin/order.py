"""A marked test that fails in the suite and passes alone: find the fewest other tests that make it fail.

The steps are the modules that the session collected and the tests that it ran, and each replay is a child pytest.
Given to pytest with `-p`, this module runs tests in the order of the command line.
"""

import os
import re
import shlex
import subprocess
import time
from collections.abc import Generator, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import replace
from math import inf
from typing import Any

import pytest

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Budget, Ledger, Limit, Limits
from pytest_reproseed.engine.outcome import Outcome, Signature, Verdict
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.reduction import reduce_steps
from pytest_reproseed.engine.result import Counts, Result, Status, Stop, Unstable
from pytest_reproseed.marked.failure import statement_key
from pytest_reproseed.marked.same_failure import OwnFailure
from pytest_reproseed.pipeline.settings import Settings
from pytest_reproseed.report.model import BudgetRecord, CountsRecord, Finding, Report, SignatureRecord
from pytest_reproseed.runner.child import Children, command_line
from pytest_reproseed.runner.messages import End, ExpectedException, Instructions, Selection, address_of
from pytest_reproseed.runner.progress import Progress
from pytest_reproseed.subject.protocol import Listing

# A claim takes 7 failures and 5 runs without one, each where it is predicted. A test that fails at random, at
# whatever rate, does that less than once in 3,000 times.
_RULES = Rules(baseline_runs=2, confirm_runs=2, verify_runs=3)
_FIRST_RUNS_ALONE = 2
_LAST_ROUNDS = 2
# A search is long if it will take as much time as this many children.
_LONG = 10
_START_SECONDS = 1.0
_SHUFFLERS = re.compile("random|shuffl")
# These options select, spread or repeat tests, or only say what is printed and written.
_NOT_FOR_THE_COMMAND = re.compile(
    r"-[qvxs]+$|-[knr]|--(reproseed-|cov|junit|html|randomly-|random-order|reruns|force-reruns|json-report)"
    r"|--(numprocesses|maxprocesses|dist|tx|deselect|lf|last-failed|ff|failed-first|nf|new-first|sw|stepwise"
    r"|exitfirst|maxfail|count|splits|group|pyargs|quiet|verbose|tb|durations|report-log|alluredir)(=|$)"
)
_SPREADS = re.compile(r"(^|\s)(-n|--numprocesses|--tx)")

_Step = pytest.File | pytest.Item


@pytest.hookimpl(tryfirst=True)
def pytest_collection_finish(session: pytest.Session) -> None:
    """This hook comes after all those in which a plugin may shuffle the tests."""
    config, places = session.config, {}
    for place, argument in enumerate(config.args):
        path, colons, names = argument.partition("::")
        places[os.path.abspath(config.invocation_params.dir / path) + colons + names] = place
    session.items.sort(key=lambda item: places.get(address_of(item), len(places)))


class History:
    """This pytest plugin notes what the process has collected and run. Under xdist, each worker has its own."""

    def __init__(self) -> None:
        self.files: dict[str, pytest.File] = {}
        self.tests: dict[str, pytest.Item] = {}
        self.environment = _environment()
        self.seconds = 0.0
        self.slowest_setup = 0.0

    @pytest.hookimpl(wrapper=True)
    def pytest_make_collect_report(
        self, collector: pytest.Collector
    ) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        began = time.monotonic()
        report = yield
        self.seconds += time.monotonic() - began
        if isinstance(collector, pytest.File) and not report.failed:
            self.files.setdefault(address_of(collector), collector)
        return report

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        done = yield
        self.tests.setdefault(address_of(item), item)
        return done

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.seconds += report.duration
        if report.when == "setup":
            self.slowest_setup = max(self.slowest_setup, report.duration)


class OrderSearch:
    """The test is the last step, and is pinned. Its own module is no step, since it is always collected."""

    def __init__(
        self,
        item: pytest.Function,
        listing: Listing,
        history: History,
        children: Children,
        settings: Settings,
        progress: Progress,
    ) -> None:
        self._item = item
        self._listing = listing
        self._history = history
        self._children = children
        self._settings = settings
        self._progress = progress
        self._own = listing.own_run if isinstance(listing.own_run, OwnFailure) else OwnFailure(None, "", {})
        files = (file for file in history.files.values() if file.path != item.path)
        tests = (test for address, test in history.tests.items() if address != address_of(item))
        self._steps: list[_Step] = [*files, *tests, item]
        self._alone: Steps = (len(self._steps) - 1,)
        self._began = time.monotonic()
        self._seen: dict[Steps, list[bool]] = {}
        """For each list, this says whether each of its runs showed the failure."""
        self._is_reordered = False

    @property
    def is_possible(self) -> bool:
        return self._own.failed and len(self._steps) > 1

    def should_come_first(self) -> bool:
        """Return whether to try the test alone now, and not wait for a child that the driver runs anyway."""
        first = self._listing.first
        if not (first and self._own.is_at(first.outcome.signature)):
            return True
        # The driver's children inherit a variable that a test has left behind, and so would fail too.
        if _environment() != self._history.environment:
            return True
        search = (8 + 3 * self._listing.problem.size) * first.seconds
        return search > _LONG * (_START_SECONDS + self._history.slowest_setup + first.seconds)

    def run(self, earlier_replays: int = 0) -> Report | None:
        """Return None if the order is not shown to matter. `earlier_replays` have been taken from the budget."""

        def replay(steps: Steps, phase: Phase) -> Outcome:
            if phase is not Phase.CONTROL:
                self._progress.before_replay(phase, ledger)
            return self._replay(steps, phase)

        ledger = Ledger(tuple(range(len(self._steps))), replay, self._limits(earlier_replays), time.monotonic)
        result = ledger.conclude(lambda: self._minimize(ledger))
        if result.status is Status.INTERRUPTED:
            raise KeyboardInterrupt
        if result.status is Status.VERIFIED:
            report = self._found(result.kept)
        elif result.status is Status.BUDGET_EXHAUSTED and any(map(any, self._seen.values())):
            lead = (
                "The test passed alone and failed after the tests that ran before it, so the order may matter. "
                "That is not proven."
            )
            report = Report(
                node_id=self._item.nodeid,
                status=result.status,
                message=f"The budget ran out. {lead}",
                budget=self._spent(ledger),
            )
        else:
            return None
        counts = Counts.of(ledger.events)
        report.signature = SignatureRecord.of(self._signature())
        report.counts = CountsRecord(
            replay_executions=counts.replays + earlier_replays,
            baseline_replays=counts.baseline,
            search_replays=counts.search,
            verify_replays=counts.verify,
            other_replays=counts.other + earlier_replays,
            candidate_evaluations=counts.candidates,
            cache_hits=counts.cache_hits,
        )
        return report

    def _limits(self, earlier_replays: int) -> Limits:
        """Return what is left of the user's budget. The default grows with the time that the suite takes."""
        given = self._settings.budget(Budget())
        limits, spent = given.for_steps(len(self._steps)), time.monotonic() - self._began
        return Limits(
            limits.max_replays - (earlier_replays if given.max_replays else 0),
            limits.max_seconds + (-spent if given.max_seconds else 20 * self._history.seconds),
        )

    def _spent(self, ledger: Ledger) -> BudgetRecord | None:
        given = self._settings.budget(Budget())
        values = {
            Limit.REPLAYS: given.max_replays or ledger.limits.max_replays,
            Limit.SECONDS: given.max_seconds or ledger.limits.max_seconds,
        }
        return BudgetRecord(limit=ledger.reached, value=values[ledger.reached]) if ledger.reached else None

    def _minimize(self, ledger: Ledger) -> Result:
        self._progress.say(f"running {self._item.nodeid} alone, to see whether the order of tests matters")
        for _ in range(_FIRST_RUNS_ALONE):
            ledger.replay(Phase.CONTROL, self._alone)
        self._progress.say("it passes alone, so the steps are now the other modules and the earlier tests")
        self._progress.begin(len(self._steps))
        result = reduce_steps(self._problem(), ledger, _RULES)
        # Taking turns shows up a failure that comes in spells, and state that outlives a process.
        for _ in range(_LAST_ROUNDS):
            ledger.replay(Phase.CONTROL, self._alone)
            ledger.replay(Phase.VERIFY, result.kept)
        return result

    def _problem(self) -> Problem:
        files = {step.path: index for index, step in enumerate(self._steps) if isinstance(step, pytest.File)}
        requires = {
            index: frozenset([files[step.path]])
            for index, step in enumerate(self._steps)
            if isinstance(step, pytest.Item) and step.path in files
        }
        return Problem(len(self._steps), requires, pinned=frozenset(self._alone))

    def _replay(self, steps: Steps, phase: Phase) -> Outcome:
        """End the search at the first outcome that the order does not explain."""
        outcome = self._run_child(steps, phase)
        shown, seen = outcome.verdict is Verdict.FAILED, self._seen.setdefault(steps, [])
        seen.append(shown)
        if steps == self._alone and outcome.verdict is not Verdict.PASSED:
            raise Stop(Status.NO_FAILURE, "The test does not pass alone.")
        if len(set(seen)) > 1 or (phase in (Phase.BASELINE, Phase.VERIFY) and not shown):
            raise Unstable("The same tests did not fail every time.")
        return outcome

    def _run_child(self, steps: Steps, phase: Phase) -> Outcome:
        chosen, own = [self._steps[step] for step in steps], self._own
        tests = [address_of(step) for step in chosen if isinstance(step, pytest.Item)]
        # The result is run with the arguments of its command. Whole files keep the session's order of imports,
        # and do not stop pytest at an id that is another in each process.
        if phase in (Phase.CONTROL, Phase.VERIFY):
            arguments = [address_of(step) for step in self._named(steps)]
        else:
            paths = {step.path for step in chosen}
            arguments = [address for address, file in self._history.files.items() if file.path in paths]
        statement = statement_key(own.statement.text) if own.statement else ""
        values = {name: [text] for name, text in own.facts.items()}
        instructions = Instructions(
            expected=ExpectedException(statement, own.code, values), selection=Selection(arguments, tests)
        )
        # Most tests fail in this first child, and need not sit out their timeouts for that.
        if not (self._seen or self._settings.real_time):
            instructions = replace(instructions, caps=(inf, inf), gateway_allows=self._settings.style.allow)
        with _swapped(self._history.environment):
            run = self._children.run("", instructions, seconds=300 + 5 * self._history.seconds)
        self._is_reordered |= run.is_reordered
        if run.as_expected:
            return Outcome.failed(self._signature())
        return Outcome.passed() if run.end is End.PASSED else Outcome.broken(detail=str(run))

    def _signature(self) -> Signature:
        own = self._own
        statement = {"statement": own.statement.text} if own.statement else {}
        return Signature(own.code, tuple((statement | own.facts).items()))

    def _named(self, steps: Steps) -> list[_Step]:
        """Return what a command has to name. A module is named only if none of its tests runs."""
        chosen = [self._steps[step] for step in steps]
        tests = [step for step in chosen if isinstance(step, pytest.Item)]
        imported = {step.path for step in chosen} - {test.path for test in tests}
        named: list[_Step] = []
        for file in self._history.files.values():
            named += tests if file.path == self._item.path else [file] * (file.path in imported)
        return named

    def _found(self, kept: Steps) -> Report:
        named = self._named(kept)
        polluters = [step for step in named if step is not self._item]
        passes, failures = len(self._seen[self._alone]), len(self._seen[kept])
        causes = " and ".join(
            f"{_node_id(step)} has {'been imported' if isinstance(step, pytest.File) else 'run'}"
            for step in polluters
        )
        advice = (
            "Move what the import changes into a fixture that undoes it."
            if all(isinstance(step, pytest.File) for step in polluters)
            else "Undo what is left behind there, or reset that state in a function-scoped fixture."
        )
        return Report(
            node_id=self._item.nodeid,
            status=Status.ORDER_DEPENDENT,
            message=(
                f"In new pytests, the test passed {passes} of {passes} times alone, and failed the same way "
                f"{failures} of {failures} times after what is named here, of which no single one can be left "
                "out. No test was written."
            ),
            finding=Finding.ORDER_DEPENDENT,
            finding_in_words=f"It fails once {causes}. {advice}",
            polluted_by=[_node_id(step) for step in polluters],
            order_command=self._command(named),
        )

    def _command(self, named: Sequence[_Step]) -> str:
        config = self._item.config
        words = ["python", "-m", "pytest"] if command_line(config)[0] == "-m" else ["pytest"]
        words += _options(command_line(config)[2:], config.option.file_or_dir)
        added = " ".join([*config.getini("addopts"), os.environ.get("PYTEST_ADDOPTS", "")])
        if _SPREADS.search(added):
            words.append("-n0")
        # A shuffle may have left a few tests in their order every time.
        plugins = (hook.plugin_name for hook in config.hook.pytest_collection_modifyitems.get_hookimpls())
        may_shuffle = any(_SHUFFLERS.search(os.path.basename(name)) for name in plugins)
        if (self._is_reordered or may_shuffle) and sum(isinstance(step, pytest.Item) for step in named) > 1:
            words += ["-p", __name__]
        for step in named:
            _, colons, names = address_of(step).partition("::")
            words.append(os.path.relpath(step.path, config.invocation_params.dir) + colons + names)
        words += [f"--deselect={step.nodeid}::" for step in named if isinstance(step, pytest.File)]
        return subprocess.list2cmdline(words) if os.name == "nt" else shlex.join(words)


def _node_id(step: _Step) -> str:
    """Under `--dist loadgroup`, a worker's node ids have a suffix that pytest does not know."""
    _, colons, names = address_of(step).partition("::")
    return step.nodeid.partition("::")[0] + colons + names


def _options(words: Sequence[str], paths: Sequence[str]) -> list[str]:
    """Return those options of a command line that may bear on how a test runs."""
    left, groups, values = list(paths), [], list[str]()
    # From the right, since in `--rootdir tests tests` it is the last word that names the tests.
    for word in reversed(words):
        if word in left:
            left.remove(word)
        elif not word.startswith("-"):
            values.insert(0, word)
        else:
            if word != "--" and not _NOT_FOR_THE_COMMAND.match(word):
                groups.append([word, *values])
            values = []
    return [word for group in reversed(groups) for word in group]


def _environment() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}


@contextmanager
def _swapped(environment: Mapping[str, str]) -> Iterator[None]:
    """A child must start with the variables that this session started with, and not with what tests have set."""
    with pytest.MonkeyPatch.context() as patch:
        for name in _environment().keys() - environment.keys():
            patch.delenv(name)
        for name, value in environment.items() - _environment().items():
            patch.setenv(name, value)
        yield
