"""One replay of a scenario, on a page that the fixtures have made ready."""

import time
from collections.abc import Sequence
from dataclasses import dataclass, field

from playwright.sync_api import Error, Page, Response

from pytest_reproseed.engine.outcome import Outcome
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.runtime.faults import Hold, Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.complaints import quoted
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.steps import AnyStep, Wait


@dataclass
class Run:
    """What to replay and, afterwards, what happened."""

    file: ScenarioFile
    steps: Sequence[tuple[int, AnyStep]]
    """Each with its index in the file."""
    step_timeout_ms: float
    outcome: Outcome | None = None
    slowest_ms: float = 0.0
    url: str = ""
    exchanges: list[Exchange] = field(default_factory=list)
    blocked: list[str] = field(default_factory=list)
    unmatched: list[Match] = field(default_factory=list)

    @classmethod
    def whole(cls, file: ScenarioFile) -> "Run":
        return cls(file, list(enumerate(file.scenario.steps)), file.scenario.budget.step_timeout_ms)

    def play(self, app: App, page: Page, network: Network) -> Outcome:
        """Raises ReproseedError if the app or the browser died, since that is evidence of nothing."""
        crashes: list[Page] = []
        page.on("crash", lambda crashed: crashes.append(crashed))
        outcome = self._steps_and_oracle(app, page, network)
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
        page.set_default_timeout(timeout := self.step_timeout_ms)
        for index, step in self.steps:
            began = time.monotonic()
            # A step may have to sit out the responses that we hold.
            held_ms = sum(fault.ms or 0 for fault in network.gateway.faults if isinstance(fault, Hold))
            if timeout != self.step_timeout_ms + held_ms:
                page.set_default_timeout(timeout := self.step_timeout_ms + held_ms)
            if began + (step.ms / 1000 if isinstance(step, Wait) else 0) > deadline:
                complaint: str | None = f"the replay would take longer than attemptTimeoutMs ({limit:g})"
            else:
                complaint = _attempt(step, page, network)
            if complaint:
                detail = f"step {quoted(step.id)} ({self.file.at_step(index)}) could not run: {complaint}"
                return Outcome.broken(index, app.scrub(detail))
            if not isinstance(step, Wait):
                self.slowest_ms = max(self.slowest_ms, (time.monotonic() - began) * 1000)
        oracle = self.file.scenario.oracle
        try:
            network.settle()
            began = time.monotonic()
            signature = oracle.judge(oracle.read(app, page))
            self.slowest_ms = max(self.slowest_ms, (time.monotonic() - began) * 1000)
        except (Error, ReproseedError) as error:
            detail = f"the oracle ({self.file.at_oracle}) could not be read: {_briefly(error)}"
            return Outcome.broken(None, app.scrub(detail))
        return Outcome.failed(signature) if signature else Outcome.passed()


def _attempt(step: AnyStep, page: Page, network: Network) -> str | None:
    try:
        result = step.call().make(page, network)
    except Error as error:
        return _briefly(error)
    if isinstance(result, Response) and result.status >= 400:
        return f"the app answered {result.status}"
    return None


def _briefly(error: Exception) -> str:
    """Playwright's first line, and the last thing in its call log that was in the way."""
    first, _, log = str(error).partition("\nCall log:")
    lines = [line.strip(" -") for line in log.splitlines() if line.strip()]
    telling = [line for line in lines if " is not " in line or "intercepts" in line]
    last = telling[-1] if telling else lines[0] if lines else ""
    return first.strip().splitlines()[0].rstrip(".:") + (f" ({last})" if last else "")
