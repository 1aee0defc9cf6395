"""A marked test as a subject: its statements and the iterations of its loops are the steps."""

import inspect
import unittest
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial
from urllib.parse import urlsplit

from pytest_reproseed.browser.calls import CallKind, Caps
from pytest_reproseed.browser.idle import ample_ms
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.engine.result import Stop
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.marked import caution
from pytest_reproseed.marked.caution import Visits
from pytest_reproseed.marked.emit_body import Body
from pytest_reproseed.marked.emit_module import (
    Emitter,
    Extras,
    asking_for_network,
    fault_fixture,
    fault_lines,
    repeat_fixture,
    repeated_methods,
)
from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.helpers import inner_steps
from pytest_reproseed.marked.instrument import Place, Selection
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.parallel import ParallelReplays
from pytest_reproseed.marked.record import record_of_file, record_of_run, target_place
from pytest_reproseed.marked.repair import BodyRepairer
from pytest_reproseed.marked.replay import BodyRun, BodyRunner, aimed_elsewhere
from pytest_reproseed.marked.reset import ResetWatch, djangos_stores
from pytest_reproseed.marked.same_failure import OwnFailure, likeness_of
from pytest_reproseed.marked.source import Source, locate
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.runner.child import Children
from pytest_reproseed.runner.internals import is_reset_by_django
from pytest_reproseed.runner.item import ItemRunner, error_text
from pytest_reproseed.runner.messages import ExpectedException, Instructions
from pytest_reproseed.runtime.faults import Fault
from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.subject.emitted import xfail_marker
from pytest_reproseed.subject.protocol import (
    Flakiness,
    InnerStep,
    Listing,
    PastTheBrowser,
    Replay,
    ReplayOptions,
    StepLabel,
    Style,
    Target,
    Waiting,
    WriteOptions,
    Written,
)
from pytest_reproseed.subject.python_source import identifier

_NO_CAP = float("inf")
# Below this, the extra replay that checks skipped sleeps costs more than skipping them saves.
_WORTH_SKIPPING_SECONDS = 0.5


class MarkedSubject:
    def __init__(
        self,
        runner: ItemRunner,
        children: Children,
        style: Style,
        comparisons: Comparisons,
        *,
        real_time: bool,
    ) -> None:
        """This makes the first replay, since the steps are known only once it has shown how long the loops are."""
        self._item = item = runner.item
        self._located = locate(item)
        ending = children.own_run
        if error := ending.setup or (not ending.call and ending.teardown):
            raise ReproseedError(f"It is a fixture that fails, not the test: {error_text(error)}")
        host = urlsplit(str(runner.fixture_values().get("base_url") or "")).hostname
        if host and not is_loopback(host):
            raise ReproseedError(aimed_elsewhere(host))
        self._children = children
        self._style = style
        self._emitter = Emitter(item, self._located)
        self._body_runner = BodyRunner(runner, self._located, comparisons, style.allow)
        own = OwnFailure.of(item, ending.call, self._body_runner.outline, comparisons)
        options = ReplayOptions(waiting=Waiting.UNTIL_IDLE if own.failed and not real_time else Waiting.FULL)
        run = _first_run(self._body_runner, options)
        self._table = StepTable(self._body_runner.outline, run.loops)
        problem = self._table.problem()
        first = record_of_run(run, self._table, problem.everything, options)
        workers = children.spare_workers
        parallel = ParallelReplays(workers, item.nodeid, self._table, self._limits, self.replay)
        self.listing = Listing(
            problem,
            first,
            Flakiness.POSSIBLE,
            own,
            gains_by_skipping_time=run.slept >= _WORTH_SKIPPING_SECONDS,
            replay_at_once=parallel.run if workers.are_possible else None,
            lanes=parallel.lanes if workers.are_possible else None,
            repairer=BodyRepairer(self._located, self._table, self._whole_test),
            past_the_browser=cache(self._past_the_browser),
            emptied=(*djangos_stores(),) if is_reset_by_django(item, runner.fixtures_used) else (),
        )

    def _past_the_browser(self) -> PastTheBrowser:
        def watched(steps: Steps) -> ResetWatch:
            watch, selection = ResetWatch(), self._table.selection(steps)
            caps = Caps(_NO_CAP, _NO_CAP, self._body_runner.idleness())
            with watch.watching():
                run = self._body_runner.run(selection, ReplayOptions(), caps, is_candidate=True)
            for sent in run.exchanges:
                # A page that is merely opened at /reset may be the one for a forgotten password.
                if sent.server and sent.is_write and not steps:
                    watch.note_request(sent.server[1], sent.method, sent.target, sent.status)
            return watch

        # Wider fixtures may have been ended for a child, and what they do once is no reset.
        watched(())
        fixtures, whole = watched(()), watched(self.listing.problem.everything)
        return PastTheBrowser(fixtures.resets, whole.sent > fixtures.sent, frozenset(whole.ports))

    def labels(self, times: Mapping[int, float]) -> list[StepLabel]:
        return self._table.labels(times)

    def replay(self, steps: Steps, options: ReplayOptions) -> Replay:
        caps, seconds = self._limits(options)
        if options.in_new_process:
            source = self.write(
                steps, WriteOptions(self._style, times=options.times, inlined=options.inlined)
            ).source
            hurried = (
                Instructions(caps=(caps.action, caps.expect), gateway_allows=self._style.allow)
                if caps
                else None
            )
            return record_of_file(self._children.run(source, hurried), self._table, steps, options)
        selection = self._table.selection(steps, options.times, options.inlined)
        run = self._body_runner.run(selection, options, caps, seconds, is_candidate=bool(options.target))
        return record_of_run(run, self._table, steps, options)

    def _limits(self, options: ReplayOptions) -> tuple[Caps | None, float]:
        # Faults that came to nothing may have made their replays far slower than any that is to come.
        timed = [replay for replay in options.known if not replay.options.faults]
        timed += options.target.failures if options.target else ()
        return self._caps(timed, options), _deadline(timed, options)

    def _caps(self, replays: Sequence[Replay], options: ReplayOptions) -> Caps | None:
        """A missing element costs 30 s and a failing expect 5 s, and most candidates have one."""
        runs = _visits(replays)
        if options.artifacts and options.target:
            # A trace is to show no call of ours, so the failing statement gets a fixed time instead.
            place = target_place(options)
            ms = ample_ms(
                max(
                    (call.seconds for run in runs for call in run.calls if call.place == place),
                    default=_NO_CAP,
                )
            )
            return Caps(ms, ms, only_at=place)
        if options.waiting is Waiting.FULL or not any(run.calls for run in runs):
            return None
        slowest = {True: 0.0, False: 0.0}
        for run in runs:
            for call in run.calls:
                if not call.error and call.name != "wait_for_timeout":
                    # expect_download and its kin wait for as long as their block takes.
                    waits_for_block = call.name.startswith("expect_") and call.place != run.place
                    seconds = run.seconds.get(call.place, 0) if waits_for_block else call.seconds
                    slowest[call.kind is CallKind.CHECK] = max(slowest[call.kind is CallKind.CHECK], seconds)
        action, expect = ample_ms(slowest[False]), ample_ms(slowest[True])
        idleness = self._body_runner.idleness(quiet_ms=max(action, expect))
        if options.waiting is Waiting.UNTIL_IDLE:
            return Caps(_NO_CAP, _NO_CAP, idleness)
        return Caps(action, expect, idleness, skips_sleeps=options.skips_time)

    def recognize(self, failures: Sequence[Replay], baseline: Sequence[Replay]) -> Target:
        table, likeness = self._table, likeness_of(failures)
        place = likeness.first.place
        assert place
        runs = _visits([*failures, *baseline])
        # A failure in a new process has no calls, so an earlier one in this process has to tell of its waits.
        failing = [run for run in runs if run.place and run.place.statement is place.statement][:1]
        pins = dict.fromkeys(table.at(place), "the failing statement")
        problem = replace(self.listing.problem, pinned=self.listing.problem.pinned | set(pins))
        start = caution.up_to_the_failure(table, problem, place)
        needless = {statement for run in runs for statement in run.needless_checks}

        def pinned(waits: Iterator[Place]) -> dict[int, str]:
            return {step: "a wait before the failure" for wait in waits for step in table.at(wait)}

        return Target(
            likeness.bug(),
            failures,
            likeness.expected(self._located.path),
            likeness.same_values,
            likeness.agreed,
            start,
            cautious=[caution.without_checks(table, problem, start, needless), start],
            guesses=[guess for run in failing for guess in caution.guesses(table, problem, start, run)],
            helpers={step: inner for run in failing for step, inner in self._helpers(run)},
            never_repeats=likeness.never_repeats(),
            growth=f"at line {place.statement.line}, {how}" if (how := likeness.leak()) else None,
            is_surely_reset=False,
            waits=frozenset(pinned(wait for run in failing for wait in caution.waits_in(run))) & set(start),
            pins=pins,
            good_build_pins=pinned(wait for run in failing for wait in caution.wait_for_a_read(run)),
            same_build_pins=dict.fromkeys(
                caution.after_a_broken_request(table, start), "it follows a broken request"
            )
            | pinned(wait for run in failing for wait in caution.waits_before(run)),
        )

    def _helpers(self, run: Visits) -> Iterator[tuple[int, list[InnerStep]]]:
        """The failing call stays whole, since its text is part of the failure."""
        using_the_page = {call.place.statement for call in run.calls}
        for statement, (callee, *others) in run.callees.items():
            is_fixed = statement.keep or (run.place and run.place.statement is statement)
            if callee and statement.call and not (others or is_fixed or self._located.is_async):
                root, uses_the_page = self._item.config.rootpath, statement in using_the_page
                if inner := inner_steps(
                    statement.call, callee, self._located, root, uses_the_page=uses_the_page
                ):
                    yield self._table.index(statement), inner

    def write(self, steps: Steps, options: WriteOptions) -> Written:
        result, style, table = options.result, options.style, self._table
        faults = list(options.faults.values())
        selection = table.selection(steps, options.times, options.inlined)
        needed = [step for step in steps if not result or step in result.fewest]
        spare = selection.statements - table.selection(tuple(needed)).statements
        expected = options.target and options.target.expected
        extras = Extras(
            options.docstring,
            [xfail_marker(result, None)] if result and style.xfail else [],
            drop_xfail=not result or style.xfail or style.defect,
            defect=expected if result and style.defect and isinstance(expected, ExpectedException) else None,
        )
        body = partial(Body, table.outline, selection, table.loops, spare=spare)
        text, unnarrowed = self._module(body, faults, options.runs, style, extras)
        return Written(
            text,
            Body(table.outline, selection, table.loops, fault_lines(faults)).diff() if result else None,
            warnings=[f"The emitted test still runs for every value of {', '.join(unnarrowed)}."]
            * bool(unnarrowed),
        )

    def _whole_test(self, source: Source, faults: Sequence[Fault], runs: int) -> str:
        outline = Outline(source, source.function(self._located.path))
        body = partial(Body, outline, Selection(frozenset(outline.statements), {}), {})
        return self._module(body, faults, runs, self._style, Extras(drop_xfail=True))[0]

    def _module(
        self,
        body: Callable[[list[str]], Body],
        faults: Sequence[Fault],
        runs: int,
        style: Style,
        extras: Extras,
    ) -> tuple[str, list[str]]:
        """`body` takes the lines that go first. Also return the parameters that still have several values."""
        located, path = self._located, self._located.path
        is_unittest = isinstance(self._item.cls, type) and issubclass(self._item.cls, unittest.TestCase)
        # pytest reads the arguments of the outermost function that does not say what it wraps.
        takes_fixtures = not is_unittest and inspect.unwrap(self._item.function) is located.function
        # In an async test, a plain call cannot wait until the pages have their fault.
        inline = [
            fault
            for fault in faults
            if takes_fixtures and not (fault.early or (fault.acts_on_pages and located.is_async))
        ]
        appended = (
            [fault_fixture(rest)] if (rest := [fault for fault in faults if fault not in inline]) else []
        )
        if runs > 1:
            appended.append(repeated_methods(path, runs) if is_unittest else repeat_fixture(runs))
        source = body(fault_lines(inline)).module()
        source = asking_for_network(source, path) if inline else source
        return self._emitter.module(source, style, replace(extras, appended=appended))

    def file_names(self) -> Iterator[str]:
        item = self._item
        module = item.path.stem if item.path.stem.startswith("test_") else f"test_{item.path.stem}"
        own = identifier(item.originalname).removeprefix("test_")
        ids = item.callspec.id.split("-") if hasattr(item, "callspec") else []
        parts = [
            identifier(item.cls.__name__.removeprefix("Test")) if item.cls else "",
            own,
            identifier("-".join(part for part in ids if part != "chromium")),
        ]
        yield f"{module}__{own}_minimized.py"
        yield f"{module}__{'__'.join(filter(None, parts))}_minimized.py"
        yield f"{module}__{'__'.join(filter(None, [*parts, identifier(item.path.parent.name)]))}_minimized.py"


def _visits(replays: Sequence[Replay]) -> list[Visits]:
    return [replay.details for replay in replays if replay.details]


def _deadline(replays: Sequence[Replay], options: ReplayOptions) -> float:
    """Return the seconds after which a replay counts as hung, as one does that lacks the way out of a loop."""
    longest, waiting = max(replay.seconds for replay in replays), options.waiting
    if waiting is Waiting.FULL or not options.target:
        return 60 + 20 * longest
    timeouts = (call.timeout_ms / 1000 for run in _visits(replays) for call in run.calls)
    return 2 + 3 * longest + (min(60, max(timeouts, default=0)) if waiting is Waiting.UNTIL_IDLE else 0)


def _first_run(body_runner: BodyRunner, options: ReplayOptions) -> BodyRun:
    """There is no ledger yet to retry it."""
    caps = None if options.waiting is Waiting.FULL else Caps(_NO_CAP, _NO_CAP, body_runner.idleness())
    try:
        try:
            return body_runner.run(None, options, caps)
        except ReplayError:
            return body_runner.run(None, options, caps)
    except (ReplayError, Stop) as error:
        raise ReproseedError(str(error)) from None
