"""What a fault showed, told apart by controls under that same fault."""

import time
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from functools import partial

from pytest_reproseed.browser.activity import Activity
from pytest_reproseed.browser.idle import Idleness
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.outcome import Verdict
from pytest_reproseed.engine.problem import Steps
from pytest_reproseed.provoke.suspects import activities_of, as_activity
from pytest_reproseed.report.model import Finding
from pytest_reproseed.runtime.faults import Fault, PageFault
from pytest_reproseed.runtime.holds import OVERTAKE_SECONDS, Hold, Match
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.runtime.traffic import Exchange, arrival
from pytest_reproseed.subject.protocol import Replay, Treatment, WaitPoint
from pytest_reproseed.subject.replays import Replays

# Under a slow CPU it is the page, not the network, that needs time.
_CPU_REST_SECONDS = 1.0
# A request that the server has left open for longer is taken for a long poll, which nothing queues behind.
_ANSWER_SECONDS = 1.5
_MOST_POINTS = 4


_DECIDE = "If a user could do the same, the app should cope with that. If not, the test should wait first."


@dataclass(frozen=True)
class Diagnosis:
    finding: Finding
    text: str
    point: WaitPoint | None = None
    """The test gets through if it waits here."""
    cured: Replay | None = None
    """This replay got through, by waiting at that point or everywhere."""
    raced_with: str = ""


def patience(failure: Hashable, faults: Sequence[Fault] = ()) -> Treatment:
    """Let the page come to rest before each read and each action."""
    slow = [fault for fault in faults if isinstance(fault, PageFault) and fault.slows_the_page]
    return Treatment(failure, None, _leave_alone, partial(_come_to_rest, slow=slow))


def diagnose(replays: Replays, steps: Steps, faults: Sequence[Fault], failing: Replay) -> Diagnosis | None:
    """Return None if the fault is merely too harsh: it took more time than the test allows, and no more."""
    if any(fault.breaks_a_request for fault in faults):
        text = (
            "The app gave that reply by itself in the replays that failed. The emitted test passes once the page "
            "copes with it. If the fix is that the reply no longer comes, delete the line with the fault."
        )
        return Diagnosis(Finding.ERROR_REPLY, text)
    return _Examination(replays, steps, faults, failing).diagnose() if failing.reads else None


def is_forced(failing: Replay, faults: Sequence[Fault], diagnosis: Diagnosis) -> bool:
    """Return whether, at the point where waiting helps, the only things under way were those that the faults delay.

    Then the failure owes nothing to luck, however often it comes by itself.
    """
    key = diagnosis.point and diagnosis.point.key
    if not (
        point := next(
            (point for point in [*failing.action_points, *failing.reads] if key and point.key == key), None
        )
    ):
        return False
    under_way = {
        activity for activity in activities_of(failing) if activity.began < point.moment < activity.ended
    }
    return bool(under_way) and under_way <= set(_late_in(failing, faults))


class _Examination:
    def __init__(self, replays: Replays, steps: Steps, faults: Sequence[Fault], failing: Replay) -> None:
        self._replays = replays
        self._steps = steps
        self._faults = faults
        self._failing = failing
        self._late = _late_in(failing, faults)
        self._slow = any(fault.slows_the_page for fault in faults)

    def diagnose(self) -> Diagnosis | None:
        failing = self._failing
        settled = self._waiting_at(last := failing.reads[-1])
        if _passed(settled):
            return None if failing.timed_out else self._impatient(last, settled)
        for read in self._hasty_reads():
            if _passed(replay := self._waiting_at(read)):
                return self._impatient(read, replay)
        if not settled:
            return None
        if self._was_overtaken() and all(_passed(self._waiting_at(last, in_order=True)) for _ in range(2)):
            text = "This is a race in the app: with the same delay, the test passes if the answers keep their order."
            return Diagnosis(Finding.APP_RACE, text, raced_with=self._late[-1].name)
        for point in [*self._hasty_actions(), None]:
            if failing.actions and _passed(replay := self._waiting_at(point)):
                late = self._under_way_at(point)
                acts = f"At {point.where} the test acts" if point else "In several places the test acts"
                text = f"{acts} while {late} is under way, and it gets through if it waits. {_DECIDE}"
                return Diagnosis(Finding.ACTED_WHILE_PENDING, text, point, replay, late)
        if failing.timed_out and any(activity.ended > failing.failed_at for activity in self._late):
            return None
        late = self._under_way_at(last)
        text = (
            f"The test races with {late}, and no waiting between its steps helps. It is undecided whether the app "
            "or the test is at fault."
        )
        return Diagnosis(Finding.UNDECIDED, text, raced_with=late)

    def _waiting_at(self, point: WaitPoint | None, *, in_order: bool = False) -> Replay | None:
        """Return None if the replay shows nothing. Another flaky failure may get in the way, so there are two tries."""
        treatment = patience(self._failing.outcome.signature, self._faults)
        treatment = replace(treatment, point=point, before_replay=keep_in_order if in_order else _leave_alone)
        for _ in range(2):
            replay = self._replays.run(Phase.PROVOKE, self._steps, treatment=treatment)
            too_soon = any(
                late.began < replay.failed_at < late.ended for late in _late_in(replay, self._faults)
            )
            if _passed(replay) or (
                replay.outcome.verdict is Verdict.FAILED and not (too_soon and replay.timed_out)
            ):
                return replay
        return None

    def _hasty_reads(self) -> list[WaitPoint]:
        """A wait before an action would calm that action too, and so put the blame on the wrong line."""
        failing = self._failing
        acted = [
            action[1]
            for action in failing.actions
            if self._slow or _came_while_pending(action, self._late, failing)
        ]
        hasty = [
            read
            for read in reversed(failing.reads[:-1])
            if read.moment > max(acted, default=0)
            and (self._slow or any(read.moment < late.ended for late in self._late))
        ]
        return list(dict.fromkeys([*hasty[: _MOST_POINTS - 1], *hasty[-1:]]))

    def _hasty_actions(self) -> list[WaitPoint]:
        """Return the latest first, since a wait there is the closest to where it is needed."""
        points = [
            point
            for point in reversed(self._failing.action_points)
            if self._slow or any(late.began < point.moment < late.ended for late in self._late)
        ]
        return list(dict.fromkeys([*points[: _MOST_POINTS - 1], *points[-1:]]))

    def _was_overtaken(self) -> bool:
        exchanges = self._failing.exchanges
        held = [exchange for fault in self._faults for exchange in fault.held_in(exchanges)]
        return any(
            other.began > late.began and arrival(other) < arrival(late)
            for late in held
            for other in exchanges
        )

    def _impatient(self, read: WaitPoint, cured: Replay | None) -> Diagnosis:
        late = self._under_way_at(read)
        text = f"The test reads too early, at {read.where}, while {late} is under way. It gets through if it waits there."
        return Diagnosis(Finding.IMPATIENT_TEST, text, read, cured, late)

    def _under_way_at(self, point: WaitPoint | None) -> str:
        then = [late for late in self._late if point and late.began < point.moment < late.ended]
        # Of each kind, the one that ends last is the one to wait for.
        names = {
            late.kind: late.name for late in sorted(then or self._late[-1:], key=lambda late: late.ended)
        }
        return " or ".join(names.values()) or "the page's own work"


def _passed(replay: Replay | None) -> bool:
    return bool(replay and replay.outcome.verdict is Verdict.PASSED)


def _late_in(replay: Replay, faults: Sequence[Fault]) -> list[Activity]:
    """Return what those faults have delayed in that replay."""
    late: list[Activity] = []
    for fault in faults:
        late += map(as_activity, fault.held_in(replay.exchanges))
        late += (activity for activity in replay.activities if activity.kind == fault.delays)
    return late


def _came_while_pending(action: tuple[float, float], held: Sequence[Activity], replay: Replay) -> bool:
    """A click returns after the request that it causes has begun, and that request does not count."""
    began, ended = action
    previous = max((other for other, _ in replay.actions if other < began), default=began)

    def has_another_cause(request: Activity) -> bool:
        return request.began < began or any(
            (previous if other.navigates else began) < arrival(other) < request.began
            for other in replay.exchanges
        )

    return any(late.began < ended < late.ended and has_another_cause(late) for late in held)


def _come_to_rest(network: Network, *, slow: Sequence[PageFault]) -> None:
    (idleness := Idleness(network, quiet_ms=0)).come_to_rest()
    if slow:
        # Speeding up at once would decide a race that is still on, and make it look like mere slowness.
        time.sleep(_CPU_REST_SECONDS)
        for fault in slow:
            fault.lift(network)
        time.sleep(_CPU_REST_SECONDS)
        idleness.come_to_rest()


def _leave_alone(network: Network) -> None:
    pass


def keep_in_order(network: Network) -> None:
    """Make later responses and messages queue behind a held one."""
    for method in (None, "WS-IN"):
        network.gateway.faults.append(_InOrder(Match("", method, seen=1), network.gateway.traffic, ms=4000))


class _InOrder(Hold):
    def keep(self, exchange: Exchange) -> None:
        ahead = [sent for sent in self.traffic.pending() if sent.began < exchange.began]

        def is_next() -> bool:
            now = time.monotonic()
            return not any(
                sent.pending and (sent.held or now - sent.began < _ANSWER_SECONDS) for sent in ahead
            )

        if not is_next():
            self.wait_for(is_next, self.ms)
            self.wait_for(lambda: False, OVERTAKE_SECONDS * 1000)
