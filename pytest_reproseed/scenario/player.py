"""Make the calls of one replay, and read its oracle."""

import time
from dataclasses import replace
from typing import TYPE_CHECKING, NamedTuple

from playwright.sync_api import Error, Response

from pytest_reproseed.browser.idle import WATCH_ACTIVITY, Idleness, is_obstruction
from pytest_reproseed.browser.skipped_time import LEAST_MS, SkippedTime, may_be_forced
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.anomalies import LINGER_SECONDS, linger
from pytest_reproseed.scenario.errors import quoted
from pytest_reproseed.scenario.expressions import Scope
from pytest_reproseed.scenario.script import Line, script
from pytest_reproseed.scenario.secrets import conceal
from pytest_reproseed.scenario.steps import AnyStep, Click, Wait
from pytest_reproseed.scenario.timeouts import Timeouts

if TYPE_CHECKING:
    from pytest_reproseed.scenario.replay import Run

_UNANSWERED = "the page that it asks for did not come in time. Is budget.stepTimeoutMs too short?"


class Span(NamedTuple):
    began: float
    ended: float

    @property
    def seconds(self) -> float:
        return self.ended - self.began


class Player:
    def __init__(self, run: "Run", scope: Scope) -> None:
        self.looked_at = scope.page
        self._run = run
        self._scope = scope
        self._network = scope.reproseed_network
        self._scenario = run.file.scenario
        self._anomalies = self._scenario.oracle.watcher()
        self._time = SkippedTime(scope.page, self._network) if run.skips else None
        full_ms = self._scenario.budget.step_timeout_ms
        self._timeouts = Timeouts(scope, full_ms, run.step_timeout_ms, hurried=run.hurried)
        if run.watched:
            scope.page.context.add_init_script(WATCH_ACTIVITY)

    def set_up(self) -> None:
        setup, full_ms = self._scenario.setup, self._scenario.budget.step_timeout_ms
        timeouts = Timeouts(self._scope, full_ms, full_ms, hurried=False)
        for index, (step, line) in enumerate(zip(setup, script(setup, ()), strict=True)):
            if complaint := self._attempt(step, line, timeouts):
                message = f"setup step {quoted(step.id)} could not run: {complaint}"
                raise ReproseedError(self._safe(message), f"setup.{index}")
        if setup:
            # Signing in must have ended before the first step goes elsewhere.
            self._network.settle()

    def steps_and_oracle(self) -> Outcome:
        run = self._run
        if self._anomalies:
            self._anomalies.watch(self._scope.page.context)
        run.before_steps(self._network)
        self._steps()
        try:
            if run.breakage and not self._has_anomaly():
                return run.breakage
            return self._judge()
        except (Error, ReproseedError) as error:
            detail = f"the oracle ({run.file.at_oracle}) could not be read: {briefly(error)}"
            return Outcome.broken(None, self._safe(detail))
        finally:
            run.cut_short = self._timeouts.cut_short

    def _steps(self) -> None:
        run, user = self._run, self._scope.reproseed_user
        limit = self._scenario.budget.attempt_timeout_ms
        deadline = time.monotonic() + (limit / 1000 if limit else float("inf"))
        steps = [step for _, step in run.steps]
        for place, ((index, step), line) in enumerate(
            zip(run.steps, script(steps, run.impatient), strict=True)
        ):
            # A pinned step will be in the emitted test, so what it needs must be found out.
            if self._has_anomaly() and not any(later.keep for later in steps[place:]):
                return
            began, landed = time.monotonic(), user.clicks_on_leaving_pages
            if began + (step.ms / 1000 if isinstance(step, Wait) else 0) > deadline:
                complaint: str | None = f"the replay would take longer than attemptTimeoutMs ({limit:g})"
            else:
                complaint = self._attempt(step, line, self._timeouts)
            span = run.spans[index] = Span(began, time.monotonic())
            if complaint == _UNANSWERED and not self._timeouts.cut_short:
                # The click was made, and a page that hangs may be what the scenario is about.
                run.unanswered.add(step.id)
            elif complaint:
                detail = f"step {quoted(step.id)} ({run.file.at_step(index)}) could not run: {complaint}"
                broken = Outcome.broken(index, self._safe(detail))
                run.breakage = replace(broken, obstructed=is_obstruction(complaint))
                return
            if user.clicks_on_leaving_pages > landed:
                run.landed.add(step.id)
            if not isinstance(step, Wait):
                run.slowest_ms = max(run.slowest_ms, span.seconds * 1000)

    def _attempt(self, step: AnyStep, line: Line, timeouts: Timeouts) -> str | None:
        try:
            if self._time and isinstance(step, Wait) and step.ms >= LEAST_MS:
                self._time.wait(step.ms)
                return None
            line = self._quickened(line) if self._time and isinstance(step, Click) else line
            timeouts.set_for(line.need)
            result = line.call.evaluate(self._scope)
            if self._time and line.repeated and line.need:
                # Moving the clock of a page that is about to leave would sit out the hold.
                self._scope.reproseed_user.let_click_act(line.need.locator.evaluate(self._scope))
        except (Error, OSError) as error:
            return briefly(error)
        if isinstance(result, Response) and result.status >= 400 and not self._has_anomaly():
            return f"the app answered {result.status}"
        return None

    def _quickened(self, click: Line) -> Line:
        if click.repeated or not click.need:
            return click
        if not may_be_forced(click.need.locator.evaluate(self._scope), self._network):
            return click
        return Line(replace(click.call, options={**click.call.options, "force": True}), None)

    def _judge(self) -> Outcome:
        run, scope, oracle = self._run, self._scope, self._scenario.oracle
        if not self._has_anomaly():
            self._come_to_rest()
        began = time.monotonic()
        if not self._has_anomaly():
            self._timeouts.set_for(oracle.need())
        self.looked_at = oracle.tab().evaluate(scope)
        run.actual = oracle.read(scope, self._anomalies)
        run.slowest_ms = max(run.slowest_ms, (time.monotonic() - began) * 1000)
        if not (signature := oracle.judge(run.actual)):
            return Outcome.passed()
        run.doubt = oracle.doubt(scope, run.actual)
        if not self._anomalies:
            return Outcome.failed(signature)
        run.anomaly = anomaly = self._anomalies.found[0]
        begun = [index for index, span in run.spans.items() if span.began <= anomaly.at]
        return Outcome.failed(signature, begun[-1] if begun else None)

    def _come_to_rest(self) -> None:
        network = self._network
        self._run.before_oracle(network)
        if self._time:
            self._time.drain()
        if self._anomalies:
            hurried, patience = self._run.hurried, Idleness(network)
            linger(
                network, lambda: self._has_anomaly() or (hurried and patience.is_still(LINGER_SECONDS * 1000))
            )
        else:
            network.settle()

    def _has_anomaly(self) -> bool:
        return bool(self._anomalies and self._anomalies.found)

    def _safe(self, text: str) -> str:
        return conceal(self._scope.reproseed_app.scrub(text))


def briefly(error: Exception) -> str:
    """Playwright's first line, and the last thing in its call log that was in the way."""
    first, _, log = conceal(str(error)).partition("\nCall log:")
    if "Element is not an <input>" in first:
        return "the element takes no text. If it is a <select>, use kind: select"
    lines = [line.strip(" -") for line in log.splitlines() if line.strip()]
    if lines and lines[-1].startswith("waiting for scheduled navigations"):
        return _UNANSWERED
    telling = [line for line in lines if " is not " in line or "intercepts" in line]
    last = telling[-1] if telling else lines[0] if lines else ""
    return first.strip().splitlines()[0].rstrip(".:") + (f" ({last})" if last else "")
