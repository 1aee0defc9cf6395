"""Replay a scenario once, on a page that the fixtures have made ready."""

import re
import time
from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field, replace
from typing import Any
from urllib.parse import urlsplit

from playwright.sync_api import Error, Page, Response

from pytest_reproseed.browser.activity import WATCH_ACTIVITY, activities_in
from pytest_reproseed.browser.idle import Idleness, is_obstruction
from pytest_reproseed.browser.liveness import Liveness
from pytest_reproseed.browser.skipped_time import LEAST_MS, SkippedTime, may_be_forced
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.anomalies import (
    LINGER_SECONDS,
    OUT_OF_ORDER_SECONDS,
    Anomalies,
    Anomaly,
    AnomalyKind,
    linger,
)
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.holds import Hold
from pytest_reproseed.runtime.network import BROWSER_SECONDS, Network
from pytest_reproseed.runtime.user import User
from pytest_reproseed.scenario.errors import quoted
from pytest_reproseed.scenario.expressions import Scope
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.script import Line, awaits_timers, script
from pytest_reproseed.scenario.secrets import conceal
from pytest_reproseed.scenario.steps import AnyStep, Click, Need, Role, Wait
from pytest_reproseed.subject.crashes import signs_in_output, signs_in_replies
from pytest_reproseed.subject.protocol import Replay, ReplayOptions, StepSpan, Waiting, WaitPoint

_INPUTS = (Role.TRIGGER, Role.CHOICE, Role.ENTRY, Role.POINT)


@dataclass(frozen=True)
class Plan:
    """A plan says what to replay, and how."""

    file: ScenarioFile
    steps: Sequence[tuple[int, AnyStep]]
    """Each step comes with its number."""
    step_timeout_ms: float
    options: ReplayOptions = field(default_factory=ReplayOptions)
    liveness: Liveness | None = None
    """A minimization gives this. Its replays also get the scripts that it needs in the page."""
    impatient: Container[str] | None = None
    """These clicks may land on a page that is leaving. None allows that for any."""
    consequences: Container[int | None] | None = None
    """Only these steps may break after an anomaly and still leave a failure. None allows that for any."""
    after_steps: Callable[[], object] = lambda: None

    @classmethod
    def whole(cls, file: ScenarioFile, liveness: Liveness | None = None) -> "Plan":
        steps = list(enumerate(file.scenario.steps))
        return cls(file, steps, file.scenario.budget.step_timeout_ms, liveness=liveness)


@dataclass
class Seen:
    """A replay notes these for the scenario's own use, as the `details` of its record."""

    actual: Any = None
    slowest_ms: float = 0.0
    landed: set[str] = field(default_factory=set)
    """These clicks landed on a page that was leaving."""
    unanswered: set[str] = field(default_factory=set)
    """The page that these clicks and keys asked for did not come in time, and the steps went on."""
    anomaly: Anomaly | None = None
    breakage: Outcome | None = None
    """A step could not run. With an anomaly, the outcome is a failure all the same."""
    doubt: str | None = None
    """This is a sign that the oracle, and not the app, is wrong."""


@dataclass(frozen=True)
class _Mishap:
    text: str
    unanswered: bool = False


class Player:
    def __init__(self, plan: Plan, app: App, page: Page, network: Network) -> None:
        self._plan = plan
        self._options = options = plan.options
        self._scenario = plan.file.scenario
        self._scope = scope = Scope(page, app, network, User(page, network), plan.file.path.parent)
        self._network = network
        self._looked_at = page
        self._seen = Seen()
        self._spans: list[StepSpan] = []
        self._crashes: list[Page] = []
        page.on("crash", lambda crashed: self._crashes.append(crashed))
        app.context = page.context
        if options.artifacts:
            options.artifacts.attach(network)
        self._anomalies = self._scenario.oracle.watcher()
        self._time = SkippedTime(page, network) if options.skips_time else None
        self._hurried = options.waiting is not Waiting.FULL
        self._timeouts = _Timeouts(
            scope, self._scenario.budget.step_timeout_ms, plan.step_timeout_ms, self._hurried
        )
        if plan.liveness:
            page.context.add_init_script(WATCH_ACTIVITY)

    def play(self) -> Replay:
        """Raise ReproseedError if the app, the browser or the setup failed, which is evidence of nothing."""
        began, traffic, app = time.monotonic(), self._network.gateway.traffic, self._scope.reproseed_app
        self._set_up()
        earlier = len(traffic.exchanges)
        app.news()
        outcome = self._steps_and_oracle()
        if self._options.artifacts:
            self._options.artifacts.ends(self._looked_at)
        browser = self._scope.page.context.browser
        if self._crashes or (browser and not browser.is_connected()):
            raise ReproseedError("The browser crashed or was closed during a replay.")
        app.require_alive()
        if (liveness := self._plan.liveness) and outcome.verdict is not Verdict.PASSED:
            is_whole = not self._options.target
            if trouble := liveness.trouble(
                [app.address], list(traffic.exchanges), outcome.detail, is_whole=is_whole
            ):
                raise ReproseedError(trouble)
        return self._record(outcome, earlier, time.monotonic() - began)

    def _record(self, outcome: Outcome, earlier: int, seconds: float) -> Replay:
        """Return what the replay showed. The first `earlier` exchanges were the setup's."""
        plan, seen, spans, traffic = self._plan, self._seen, self._spans, self._network.gateway.traffic
        steps, anomaly, exchanges = dict(plan.steps), seen.anomaly, traffic.exchanges[earlier:]
        # Such a step may only have passed the time until an anomaly, and would break after the fix too.
        if seen.breakage and plan.consequences is not None and seen.breakage.index not in plan.consequences:
            outcome = seen.breakage
        url = self._looked_at.url
        if anomaly:
            url = anomaly.page_url if anomaly.page_url.startswith("http") else anomaly.url
        selectors = [(span.began, selector) for span in spans if (selector := steps[span.step].acts_on)]
        before = [selector for moment, selector in selectors if not anomaly or moment < anomaly.at]
        # The oracle is read once the page has its answers. A stream ends only with the context.
        answered = (
            (sent.ended if sent.delivered and not sent.open_ended else sent.delivered) or sent.began
            for sent in exchanges
        )
        crashed = anomaly and (anomaly.kind is AnomalyKind.UNCAUGHT or (anomaly.status or 0) >= 500)
        unmatched = [f"The fault on {match} matched no request." for match in self._network.unmatched()]
        is_broken = outcome.verdict is Verdict.BROKEN
        return Replay(
            replace(outcome, hasty=is_broken and self._timeouts.cut_short),
            self._options,
            seconds,
            in_words=f"gave {outcome.signature}"
            if outcome.signature
            else f"broke: {outcome.detail}"
            if is_broken
            else "passed",
            crash=signs_in_replies(exchanges) | signs_in_output(self._scope.reproseed_app.news())
            if crashed
            else None,
            has_a_broken_step=bool(seen.breakage),
            route=urlsplit(url).path,
            seam=before[-1] if before else "",
            spans=spans,
            selectors=selectors,
            exchanges=exchanges,
            blocked=list(traffic.blocked),
            actions=[(span.began, span.ended) for span in spans if steps[span.step].role in _INPUTS],
            loads=[(span.began, span.ended) for span in spans if steps[span.step].role is Role.LOAD],
            action_points=[
                WaitPoint(f"step {quoted(steps[span.step].id)}", span.began, span.step)
                for span in spans
                if steps[span.step].role in _INPUTS
            ],
            activities=activities_in(self._network) if self._is_examined() else (),
            reads=[WaitPoint(f"the oracle ({plan.file.at_oracle})", float("inf"))],
            least_timeout_ms=self._scenario.budget.step_timeout_ms,
            ended=max([*(span.ended for span in spans), *answered], default=0),
            warnings=[] if is_broken else [*unmatched, *filter(None, [seen.doubt])],
            details=seen,
        )

    def _is_examined(self) -> bool:
        options = self._options
        return (
            bool(self._plan.liveness)
            and options.waiting is not Waiting.SHORT
            and bool(options.faults or options.artifacts or not options.target)
        )

    def _wait_if_treated(self, step: int | None) -> None:
        """None stands for the oracle."""
        if (treatment := self._options.treatment) and (not treatment.point or treatment.point.key == step):
            treatment.wait(self._network)

    def _set_up(self) -> None:
        setup, full_ms = self._scenario.setup, self._scenario.budget.step_timeout_ms
        timeouts = _Timeouts(self._scope, full_ms, full_ms, hurried=False)
        for index, (step, line) in enumerate(zip(setup, script(setup, ()), strict=True)):
            if mishap := self._attempt(step, line, timeouts):
                message = f"setup step {quoted(step.id)} could not run: {mishap.text}"
                raise ReproseedError(self._safe(message), f"setup.{index}")
        if setup:
            # Signing in must have ended before the first step goes elsewhere.
            self._network.settle()

    def _steps_and_oracle(self) -> Outcome:
        if self._anomalies:
            self._anomalies.watch(self._scope.page.context)
        if self._options.treatment:
            self._options.treatment.before_replay(self._network)
        self._steps()
        self._plan.after_steps()
        if self._seen.breakage and not self._has_anomaly():
            return self._seen.breakage
        try:
            return self._judge()
        except (Error, ReproseedError) as error:
            detail = f"the oracle ({self._plan.file.at_oracle}) could not be read: {_mishap(error, gave_up=self._timeouts.gave_up).text}"
            return Outcome.broken(None, self._safe(detail))

    def _steps(self) -> None:
        plan, seen, user = self._plan, self._seen, self._scope.reproseed_user
        limit = self._scenario.budget.attempt_timeout_ms
        deadline = time.monotonic() + (limit / 1000 if limit else float("inf"))
        steps = [step for _, step in plan.steps]
        for place, ((index, step), line) in enumerate(
            zip(plan.steps, script(steps, plan.impatient), strict=True)
        ):
            # A pinned step will be in the emitted test, so what it needs must be found out.
            if self._has_anomaly() and not any(later.keep for later in steps[place:]):
                return
            if step.role in _INPUTS:
                self._wait_if_treated(index)
            began, landed = time.monotonic(), user.clicks_on_leaving_pages
            mishap: _Mishap | None
            if began + (step.ms / 1000 if isinstance(step, Wait) else 0) > deadline:
                mishap = _Mishap(f"the replay would take longer than attemptTimeoutMs ({limit:g})")
            else:
                mishap = self._attempt(step, line, self._timeouts)
            self._spans.append(
                StepSpan(index, began, ended := time.monotonic(), step.role in (Role.PAUSE, Role.AWAIT))
            )
            if mishap and mishap.unanswered and not self._timeouts.cut_short:
                # The click was made, and a page that hangs may be what the scenario is about.
                seen.unanswered.add(step.id)
            elif mishap:
                detail = f"step {quoted(step.id)} ({plan.file.at_step(index)}) could not run: {mishap.text}"
                broken = Outcome.broken(index, self._safe(detail))
                seen.breakage = replace(broken, obstructed=is_obstruction(mishap.text))
                return
            if user.clicks_on_leaving_pages > landed:
                seen.landed.add(step.id)
            if not isinstance(step, Wait):
                seen.slowest_ms = max(seen.slowest_ms, (ended - began) * 1000)

    def _attempt(self, step: AnyStep, line: Line, timeouts: "_Timeouts") -> _Mishap | None:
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
            return _mishap(error, gave_up=timeouts.gave_up)
        if isinstance(result, Response) and result.status >= 400 and not self._has_anomaly():
            return _Mishap(f"the app answered {result.status}")
        return None

    def _quickened(self, click: Line) -> Line:
        if click.repeated or not click.need:
            return click
        if not may_be_forced(click.need.locator.evaluate(self._scope), self._network):
            return click
        return Line(replace(click.call, options={**click.call.options, "force": True}), None)

    def _judge(self) -> Outcome:
        seen, scope, oracle = self._seen, self._scope, self._scenario.oracle
        if not self._has_anomaly():
            self._come_to_rest()
        elif self._anomalies:
            self._hear_of_error_replies(self._anomalies)
        began = time.monotonic()
        if not self._has_anomaly():
            self._timeouts.set_for(oracle.need())
        self._looked_at = oracle.tab().evaluate(scope)
        seen.actual = oracle.read(scope, self._anomalies)
        seen.slowest_ms = max(seen.slowest_ms, (time.monotonic() - began) * 1000)
        if not (signature := oracle.judge(seen.actual)):
            return Outcome.passed()
        seen.doubt = oracle.doubt(scope, seen.actual)
        if not self._anomalies:
            return Outcome.failed(signature)
        seen.anomaly = anomaly = self._anomalies.found[0]
        begun = [span.step for span in self._spans if span.began <= anomaly.at]
        return Outcome.failed(signature, begun[-1] if begun else None)

    def _hear_of_error_replies(self, anomalies: Anomalies) -> None:
        """The reply that caused an anomaly may not have been heard of yet, though the gateway has seen it."""
        first, network = anomalies.found[0].at, self._network
        since = self._spans[0].began if self._spans else first

        def is_awaited() -> bool:
            sent = [exchange for exchange in network.gateway.traffic.requests if exchange.began >= since]
            errors = sum(bool(exchange.delivered) and (exchange.status or 0) >= 400 for exchange in sent)
            is_soon = time.monotonic() < first + OUT_OF_ORDER_SECONDS
            return errors > anomalies.error_replies or (is_soon and bool(network.under_way()))

        end = time.monotonic() + BROWSER_SECONDS
        while is_awaited() and time.monotonic() < end:
            network.pause()

    def _come_to_rest(self) -> None:
        network = self._network
        self._wait_if_treated(None)
        if self._time:
            self._time.drain()
        if self._anomalies:
            hurried, idleness = self._hurried, Idleness(network)
            horizon_ms = LINGER_SECONDS * 1000 + network.page_faults.timers_ms
            linger(network, lambda: self._has_anomaly() or (hurried and idleness.is_still(horizon_ms)))
            return
        timers = awaits_timers([step for _, step in self._plan.steps])
        if self._time and timers:
            self._time.finish_timers()
        network.settle(timers=timers)

    def _has_anomaly(self) -> bool:
        return bool(self._anomalies and self._anomalies.found)

    def _safe(self, text: str) -> str:
        return conceal(self._scope.reproseed_app.scrub(text))


class _Timeouts:
    """This decides how long a step or the oracle may wait for its element."""

    def __init__(self, scope: Scope, full_ms: float, given_ms: float, hurried: bool) -> None:
        """`given_ms` is less than the scenario's `full_ms` in a search."""
        self.cut_short = False
        """The last timeout was shortened, and the page was not seen to be done."""
        self.gave_up = False
        """The last element was waited for already, so Playwright got next to no time."""
        self._scope = scope
        self._given_ms = given_ms
        self._cut_by_ms = full_ms - given_ms
        self._hurried = hurried

    def set_for(self, need: Need | None) -> None:
        network, cut_by_ms = self._scope.reproseed_network, self._cut_by_ms
        # A step may have to sit out the responses that we hold. The search allows for those under way only.
        held_ms = sum(fault.ms or 0 for fault in network.gateway.faults if isinstance(fault, Hold))
        in_haste = self._hurried and cut_by_ms and need
        if in_haste and not (network.under_way() or network.gateway.traffic.pending()):
            held_ms, cut_by_ms = 0, cut_by_ms + held_ms
        allowed = self._given_ms + held_ms + network.page_faults.extra_ms
        # Finding the element may mean waiting for its popup.
        self._set(allowed)
        self.cut_short, self.gave_up = cut_by_ms > 0, False
        if not (self._hurried and need):
            return
        locator = need.locator.evaluate(self._scope)
        began = time.monotonic()
        if (timeout := Idleness(network).timeout_for(locator, need.needs, allowed, cut_by_ms)) < allowed:
            self.cut_short &= (time.monotonic() - began) * 1000 >= allowed
            self.gave_up = True
            self._set(timeout)

    def _set(self, ms: float) -> None:
        page = self._scope.page
        page.context.set_default_timeout(ms)
        page.set_default_timeout(ms)  # A fixture may have given it one of its own.


def _mishap(error: Exception, *, gave_up: bool) -> _Mishap:
    """Return Playwright's first line, and the last thing in its call log that was in the way."""
    first, _, log = conceal(str(error)).partition("\nCall log:")
    if "Element is not an <input>" in first:
        return _Mishap("the element takes no text. If it is a <select>, use kind: select")
    lines = [line.strip(" -") for line in log.splitlines() if line.strip()]
    if lines and lines[-1].startswith("waiting for scheduled navigations"):
        text = "the page that it asks for did not come in time. Is budget.stepTimeoutMs too short?"
        return _Mishap(text, unanswered=True)
    telling = [line for line in lines if " is not " in line or "intercepts" in line]
    last = telling[-1] if telling else lines[0] if lines else ""
    what = first.strip().splitlines()[0].rstrip(".:")
    if gave_up:
        what = re.sub(r"Timeout [\d.]+ms exceeded", "the element never became ready", what)
    return _Mishap(what + (f" ({last})" if last else ""))
