"""Turn what was seen of a marked test's run, here or in a child pytest, into the record of a replay."""

from collections import Counter
from dataclasses import dataclass, replace

from playwright.sync_api import TimeoutError as PlaywrightTimeout

from pytest_reproseed.browser.calls import CallKind
from pytest_reproseed.browser.idle import is_obstruction
from pytest_reproseed.engine.ledger import ReplayError
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.errors import Overdue
from pytest_reproseed.marked.caution import Visits
from pytest_reproseed.marked.crash import asserts_no_crash
from pytest_reproseed.marked.failure import Failure, statement_key
from pytest_reproseed.marked.instrument import Place
from pytest_reproseed.marked.replay import BodyRun, reads_unwatched
from pytest_reproseed.marked.same_failure import failure_in_words
from pytest_reproseed.marked.steps import StepTable
from pytest_reproseed.runner.item import error_text
from pytest_reproseed.runner.messages import End, FileRun
from pytest_reproseed.subject.crashes import signs_in_output
from pytest_reproseed.subject.protocol import Replay, ReplayOptions, StepSpan, Waiting, WaitPoint

_SEVERAL_INPUTS = ("dblclick", "type", "press_sequentially")


@dataclass(frozen=True)
class Ending:
    """This is all of a run that its outcome depends on."""

    has_error: bool
    in_words: str
    place: Place | None
    failure: Failure | None
    is_hasty: bool
    is_obstructed: bool


def ending_of(run: BodyRun, options: ReplayOptions) -> Ending:
    hung_early = isinstance(run.error, Overdue) and options.waiting is Waiting.SHORT
    is_hasty = bool(run.error and run.calls and (run.calls[-1].cut_short or hung_early))
    return Ending(
        bool(run.error), _in_words(run), run.place, run.failure, is_hasty, is_obstruction(str(run.error))
    )


def outcome_of(ending: Ending, table: StepTable, steps: Steps, options: ReplayOptions) -> Outcome:
    if not ending.has_error:
        return Outcome.passed()
    if ending.failure and target_place(options) in (None, ending.place):
        return replace(Outcome.failed(ending.failure), hasty=ending.is_hasty)
    at = table.blame(ending.place, steps) if ending.place else None
    broken = Outcome.broken(at, f"the test {ending.in_words}")
    return replace(broken, obstructed=ending.is_obstructed, hasty=ending.is_hasty)


def record_of_run(run: BodyRun, table: StepTable, steps: Steps, options: ReplayOptions) -> Replay:
    acts = [call for call in run.calls if call.kind.acts]
    selectors = [(call.began, call.selector) for call in acts if call.selector]
    last, spans = run.calls[-1] if run.calls else None, _spans(run, table)
    ran_out = bool(last and last.error and last.seconds * 1000 >= 0.9 * last.timeout_ms)
    return Replay(
        Outcome.passed()
        if _got_past(run, options)
        else outcome_of(ending_of(run, options), table, steps, options),
        options,
        run.seconds,
        in_words=_in_words(run),
        hung=isinstance(run.error, Overdue),
        crash=run.crash,
        route=run.route,
        seam=selectors[-1][1] if selectors else "",
        spans=spans,
        selectors=selectors,
        exchanges=run.exchanges,
        blocked=run.blocked,
        actions=[
            (call.began + (call.seconds if call.name in _SEVERAL_INPUTS else 0), call.began + call.seconds)
            for call in acts
            if call.kind is not CallKind.NAVIGATION and not call.error
        ],
        loads=[(call.began, call.began + call.seconds) for call in acts if call.kind is CallKind.NAVIGATION],
        action_points=_action_points(run),
        activities=run.activities,
        changes=run.changes,
        page_name=run.page_name,
        reads=_reads(run),
        least_timeout_ms=min(
            (call.timeout_ms for call in run.calls if call.name != "wait_for_timeout"), default=5000
        ),
        failed_waiting=bool(last and last.error and last.kind is not CallKind.READ),
        timed_out=ran_out or (isinstance(run.error, PlaywrightTimeout) and not (last and last.error)),
        body_began=run.body_began,
        failed_at=run.failed_at,
        ended=max((span.ended for span in spans), default=run.body_began),
        has_browser=run.has_browser,
        # The calls hold their pages, so the many replays of a search do not keep them.
        details=None
        if options.target
        else Visits(run.place, run.visited, run.calls, run.needless_checks, run.callees),
    )


def record_of_file(run: FileRun, table: StepTable, steps: Steps, options: ReplayOptions) -> Replay:
    """A child knows its statements by their text alone, since it has run the emitted form of the steps."""
    if run.end is End.FIXTURE_FAILED or (run.end is End.NOT_RUN and not run.error):
        raise ReplayError(f"In a pytest of its own, {run}.\n{run.output}")
    kept = [statement for statement in table.outline.statements if table.index(statement) in steps]
    alike = [statement for statement in kept if statement_key(statement.text) == run.statement]
    failure = None
    if run.end is End.PASSED:
        outcome = Outcome.passed()
    elif run.end is not End.FAILED or run.repeat >= len(alike):
        outcome = Outcome.broken(None, str(run))
    else:
        place = Place(statement := alike[run.repeat], ())
        failure = Failure(run.error, (("statement", statement.text), *run.facts.items()), place)
        broken = Outcome.broken(table.index(statement), f"the test {failure_in_words(failure)}")
        outcome = Outcome.failed(failure) if target_place(options) in (None, place) else broken
    is_a_crash = failure and asserts_no_crash(failure, table.outline.statements)
    crash = signs_in_output(run.whole_output) if is_a_crash else None
    return Replay(replace(outcome, hasty=run.cut_short), options, run.seconds, crash=crash)


def _got_past(run: BodyRun, options: ReplayOptions) -> bool:
    """A wait at one point has done its job then. The same fault may be too much for a later statement as well."""
    wanted = target_place(options)
    waited = options.treatment and options.treatment.point
    return bool(waited and run.failure and wanted != run.place and wanted in run.entered)


def target_place(options: ReplayOptions) -> Place | None:
    wanted = (
        options.treatment.failure if options.treatment else options.target and options.target.bug.signature
    )
    return wanted.place if isinstance(wanted, Failure) else None


def _in_words(run: BodyRun) -> str:
    if run.failure:
        return failure_in_words(run.failure)
    if isinstance(run.error, Overdue):
        return f"hung{f' at line {run.place.statement.line}' if run.place else ''} ({run.error})"
    return f"ended with {error_text(run.error)[:200]}" if run.error else "passed"


def _spans(run: BodyRun, table: StepTable) -> list[StepSpan]:
    # A statement's own time would take in our look at the page after it has failed.
    end = run.failed_at if run.error else float("inf")
    acting = {call.place for call in run.calls if call.kind.acts or call.name.startswith("evaluate")}
    watching = {call.place for call in run.calls} - acting
    return [
        StepSpan(table.index(place.statement), began, min(end, began + run.visited[place]), place in watching)
        for place, began in run.entered.items()
        if not place.statement.suites and began <= end
    ]


def _action_points(run: BodyRun) -> list[WaitPoint]:
    points = []
    calls: Counter[Place] = Counter()
    for call in run.calls:
        calls[call.place] += 1
        if call.kind.acts and call.kind is not CallKind.NAVIGATION and not call.error:
            points.append(
                WaitPoint(f"line {call.place.statement.line}", call.began, (call.place, calls[call.place]))
            )
    return points


def _reads(run: BodyRun) -> list[WaitPoint]:
    """A key is a place and the number of a call there, or 0 for the start of the statement."""
    reads = []
    calls: Counter[Place] = Counter()
    for call in run.calls:
        calls[call.place] += 1
        # A check that held has done its own waiting, perhaps for something that does not last.
        if call.kind is CallKind.READ or (call.error and call is run.calls[-1]):
            reads.append((call.began, call.place, calls[call.place]))
    for place, moment in run.entered.items():
        if not calls[place] and reads_unwatched(place.statement):
            reads.append((moment, place, 0))
    # With no read since the last action, the statement that failed looks at something other than the page.
    acted = max((call.began for call in run.calls if call.kind.acts and not call.error), default=0)
    if run.place in run.entered and not any(moment > acted for moment, *_ in reads):
        reads.append((run.entered[run.place], run.place, 0))
    reads.sort(key=lambda read: read[0])
    return [WaitPoint(f"line {place.statement.line}", moment, (place, call)) for moment, place, call in reads]
