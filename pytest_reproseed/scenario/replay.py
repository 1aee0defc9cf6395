"""One replay of a scenario, on a page that the fixtures have made ready."""

from collections.abc import Callable, Container, Sequence
from dataclasses import dataclass, field
from typing import Any

from playwright.sync_api import Page

from pytest_reproseed.browser.liveness import Liveness
from pytest_reproseed.browser.observer import Observer
from pytest_reproseed.engine.outcome import Outcome, Verdict
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.anomalies import Anomaly
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.faults import Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.runtime.user import User
from pytest_reproseed.scenario.errors import quoted
from pytest_reproseed.scenario.expressions import Scope
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.player import Player, Span
from pytest_reproseed.scenario.secrets import conceal
from pytest_reproseed.scenario.steps import AnyStep, Role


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
    impatient: Container[str] | None = None
    """As for `script`."""
    liveness: Liveness = field(default_factory=Liveness)
    is_whole: bool = True
    before_steps: Callable[[Network], None] = lambda network: None
    before_oracle: Callable[[Network], None] = lambda network: None
    observer: Observer | None = None
    outcome: Outcome | None = None
    actual: Any = None
    spans: dict[int, Span] = field(default_factory=dict)
    """Of each step that began, by `time.monotonic`."""
    slowest_ms: float = 0.0
    url: str = ""
    exchanges: list[Exchange] = field(default_factory=list)
    """Since the setup."""
    blocked: list[str] = field(default_factory=list)
    unmatched: list[Match] = field(default_factory=list)
    landed: set[str] = field(default_factory=set)
    """The ids of the clicks that landed on a page that was leaving."""
    unanswered: set[str] = field(default_factory=set)
    """The ids of the clicks and keys whose page did not come in time, after which the steps went on."""
    anomaly: Anomaly | None = None
    breakage: Outcome | None = None
    """A step that could not run. With an anomaly, the outcome is a failure all the same."""
    cut_short: bool = False
    """If a step broke: it had a shortened timeout, and the page was not seen to be done."""
    doubt: str | None = None
    """A sign that the oracle, and not the app, is wrong."""

    @classmethod
    def whole(cls, file: ScenarioFile, *, watched: bool) -> "Run":
        return cls(file, list(enumerate(file.scenario.steps)), file.scenario.budget.step_timeout_ms, watched)

    def spans_of(self, *roles: Role) -> list[Span]:
        return [self.spans[n] for n, step in self.steps if step.role in roles and n in self.spans]

    def where_seen(self) -> str | None:
        if not (self.anomaly and self.outcome and (index := self.outcome.index) is not None):
            return None
        source = f" It came from {self.anomaly.source}." if self.anomaly.source else ""
        return conceal(
            f"Seen at step {quoted(dict(self.steps)[index].id)} ({self.file.at_step(index)}).{source}"
        )

    def play(self, app: App, page: Page, network: Network) -> Outcome:
        """Raises ReproseedError if the app, the browser or the setup failed, which is evidence of nothing."""
        crashes: list[Page] = []
        page.on("crash", lambda crashed: crashes.append(crashed))
        app.context = page.context
        if self.observer:
            self.observer.attach(network)
        player = Player(self, Scope(page, app, network, User(page, network), self.file.path.parent))
        player.set_up()
        earlier = len(network.gateway.traffic.exchanges)
        outcome = player.steps_and_oracle()
        if self.observer:
            self.observer.ends(player.looked_at)
        browser = page.context.browser
        if crashes or (browser and not browser.is_connected()):
            raise ReproseedError("The browser crashed or was closed during a replay.")
        app.require_alive()
        if self.watched and outcome.verdict is not Verdict.PASSED:
            sent = list(network.gateway.traffic.exchanges)
            if trouble := self.liveness.trouble([app.address], sent, outcome.detail, is_whole=self.is_whole):
                raise ReproseedError(trouble)
        self.url = player.looked_at.url
        if anomaly := self.anomaly:
            self.url = anomaly.page_url if anomaly.page_url.startswith("http") else anomaly.url
        self.exchanges = network.gateway.traffic.exchanges[earlier:]
        self.blocked = list(network.gateway.traffic.blocked)
        self.unmatched = network.unmatched()
        self.outcome = outcome
        return outcome
