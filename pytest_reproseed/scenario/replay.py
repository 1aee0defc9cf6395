"""One replay of a scenario, on a page that the fixtures have made ready."""

import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

from playwright.sync_api import Error, Page, Response

from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.browser.page_state import WATCH_INPUT, acted_elsewhere
from pytest_reproseed.browser.patience import WATCH_ACTIVITY, Patience, has_timer_pending, is_obstruction
from pytest_reproseed.browser.skipping import LEAST_MS, SkippedTime
from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.runtime.faults import Hold, Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.complaints import quoted
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.oracles import DomText, RecordCount
from pytest_reproseed.scenario.steps import AnyStep, Goto, Wait


@dataclass
class Run:
    """What to replay and, afterwards, what happened."""

    file: ScenarioFile
    steps: Sequence[tuple[int, AnyStep]]
    """Each with its index in the file."""
    step_timeout_ms: float
    watched: bool = False
    """Whether to put the scripts that a minimization needs into the page."""
    hurried: bool = False
    """Whether to stop waiting for an element once the page has nothing left to do."""
    skips: bool = False
    before_steps: Callable[[Network], None] = lambda network: None
    before_oracle: Callable[[Network], None] = lambda network: None
    observer: Observer | None = None
    outcome: Outcome | None = None
    began: dict[int, float] = field(default_factory=dict)
    actions: list[tuple[float, float]] = field(default_factory=list)
    loads: list[tuple[float, float]] = field(default_factory=list)
    slowest_ms: float = 0.0
    url: str = ""
    exchanges: list[Exchange] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    unmatched: list[Match] = field(default_factory=list)
    took: dict[int, float] = field(default_factory=dict)
    """The seconds of each step but the waits."""
    cut_short: bool = False
    """If a step broke: it had a shortened timeout, and the page was not seen to be done."""
    doubt: str | None = None
    """A sign that the oracle, and not the app, is wrong."""
    timer_pending: bool = False
    acted_elsewhere: bool = False
    _time: SkippedTime | None = None

    @classmethod
    def whole(cls, file: ScenarioFile, *, watched: bool) -> "Run":
        return cls(file, list(enumerate(file.scenario.steps)), file.scenario.budget.step_timeout_ms, watched)

    def play(self, app: App, page: Page, network: Network) -> Outcome:
        """Raises ReproseedError if the app or the browser died, since that is evidence of nothing."""
        crashes: list[Page] = []
        page.on("crash", lambda crashed: crashes.append(crashed))
        if self.observer:
            self.observer.attach(network)
        outcome = self._steps_and_oracle(app, page, network)
        if self.observer:
            self.observer.ends()
        browser = page.context.browser
        if crashes or (browser and not browser.is_connected()):
            raise ReproseedError("The browser crashed or was closed during a replay.")
        app.require_alive()
        self.url = page.url
        self.exchanges = list(network.gateway.traffic.exchanges)
        self.blocked = list(network.gateway.traffic.blocked)
        self.unmatched = network.unmatched()
        self.outcome = outcome
        return outcome

    def _steps_and_oracle(self, app: App, page: Page, network: Network) -> Outcome:
        limit = self.file.scenario.budget.attempt_timeout_ms
        deadline = time.monotonic() + (limit / 1000 if limit else float("inf"))
        self._time = SkippedTime(page, network) if self.skips else None
        if self.watched:
            page.context.add_init_script(f"{WATCH_INPUT};{WATCH_ACTIVITY}")
        self.before_steps(network)
        for index, step in self.steps:
            if self.observer:
                self.observer.step_begins(index)
            began = self.began[index] = time.monotonic()
            if began + (step.ms / 1000 if isinstance(step, Wait) else 0) > deadline:
                complaint: str | None = f"the replay would take longer than attemptTimeoutMs ({limit:g})"
            else:
                complaint = self._attempt(step, page, network)
            if complaint:
                detail = f"step {quoted(step.id)} ({self.file.at_step(index)}) could not run: {complaint}"
                return replace(Outcome.broken(index, app.scrub(detail)), obstructed=is_obstruction(complaint))
            if isinstance(step, Goto):
                self.loads.append((began, time.monotonic()))
            elif step.call().selector:
                self.actions.append((began, time.monotonic()))
            if not isinstance(step, Wait):
                self.took[index] = time.monotonic() - began
                self.slowest_ms = max(self.slowest_ms, self.took[index] * 1000)
        try:
            return self._judge(app, page, network)
        except (Error, ReproseedError) as error:
            detail = f"the oracle ({self.file.at_oracle}) could not be read: {_briefly(error)}"
            return Outcome.broken(None, app.scrub(detail))

    def _attempt(self, step: AnyStep, page: Page, network: Network) -> str | None:
        call = step.call()
        try:
            if self._time and isinstance(step, Wait) and step.ms >= LEAST_MS:
                self._time.wait(step.ms)
                return None
            self._set_timeout(page, network, call.selector)
            result = call.make(page, network)
        except Error as error:
            return _briefly(error)
        if isinstance(result, Response) and result.status >= 400:
            return f"the app answered {result.status}"
        return None

    def _set_timeout(
        self, page: Page, network: Network, selector: str | None, *, visible: bool = True
    ) -> None:
        cut_by_ms = self.file.scenario.budget.step_timeout_ms - self.step_timeout_ms
        # A step may have to sit out the responses that we hold. The search allows for those under way only.
        held_ms = sum(one.ms or 0 for one in network.gateway.faults if isinstance(one, Hold))
        in_haste = self.hurried and cut_by_ms and selector
        if in_haste and not (network.under_way() or network.gateway.traffic.pending()):
            held_ms, cut_by_ms = 0, cut_by_ms + held_ms
        began = time.monotonic()
        timeout = allowed = self.step_timeout_ms + held_ms
        if self.hurried and selector:
            locator = page.locator(selector)
            if visible or not locator.count():
                timeout = Patience(network).timeout_for(locator, timeout, cut_by_ms)
        was_still = timeout < allowed and (time.monotonic() - began) * 1000 < allowed
        self.cut_short = cut_by_ms > 0 and not was_still
        page.set_default_timeout(timeout)

    def _judge(self, app: App, page: Page, network: Network) -> Outcome:
        oracle = self.file.scenario.oracle
        self.before_oracle(network)
        if self._time:
            self._time.drain()
        network.settle()
        began = time.monotonic()
        self._set_timeout(
            page, network, oracle.selector if isinstance(oracle, DomText) else None, visible=False
        )
        signature = oracle.judge(actual := oracle.read(app, page))
        self.slowest_ms = max(self.slowest_ms, (time.monotonic() - began) * 1000)
        if not signature:
            return Outcome.passed()
        if isinstance(oracle, RecordCount) and not actual:
            self.doubt = oracle.doubt(app)
        if self.watched and signature.code != "DUPLICATE":
            self.timer_pending = has_timer_pending(page)
            self.acted_elsewhere = isinstance(oracle, DomText) and acted_elsewhere(
                page.locator(oracle.selector)
            )
        return Outcome.failed(signature)


def _briefly(error: Exception) -> str:
    """Playwright's first line, and the last thing in its call log that was in the way."""
    first, _, log = str(error).partition("\nCall log:")
    lines = [line.strip(" -") for line in log.splitlines() if line.strip()]
    telling = [line for line in lines if " is not " in line or "intercepts" in line]
    last = telling[-1] if telling else lines[0] if lines else ""
    return first.strip().splitlines()[0].rstrip(".:") + (f" ({last})" if last else "")
