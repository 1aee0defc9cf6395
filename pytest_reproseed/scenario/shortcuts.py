"""Which shortcuts a scenario's run may take, and what the report says of those it took."""

from collections import Counter
from functools import partial

from pytest_reproseed.browser.skipped_time import SAVED_SECONDS
from pytest_reproseed.engine.events import Pace, Replayed
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.scenario.app_pool import AppPool, obstacle
from pytest_reproseed.scenario.loader import ScenarioFile
from pytest_reproseed.scenario.replays import Replays
from pytest_reproseed.scenario.steps import Click
from pytest_reproseed.subject.contract import Observations, Workbench

# Below this, the extra replay that checks the shortcut costs more than the shortcut saves.
_WORTH_SKIPPING_SECONDS = 0.25


def speed_up(
    file: ScenarioFile, bench: Workbench, ledger: Ledger, replays: Replays, seen: Observations
) -> None:
    speed, isolated = bench.speed, file.scenario.target.isolated
    clicks = sum(isinstance(step, Click) for step in file.scenario.steps)
    saved = replays.idle_seconds(ledger.best) + SAVED_SECONDS * clicks
    if not speed.real_time and saved >= _WORTH_SKIPPING_SECONDS:
        ledger.skipping = replays.skipping
    if speed.instances == 1 or not (speed.instances or isolated):
        return
    if why := obstacle(file, bench, replays.traces[0].run.exchanges if replays.traces else ()):
        seen.notes.append(f"No copies of the app were run side by side, because {why}.")
        return
    ledger.batch = partial(replays.batch, AppPool(file, bench), speed.instances)
    if isolated and not bench.tune:
        ledger.foresee, ledger.wants_artifacts = bench.rehearse, bench.observer is not None


def note_pace(ledger: Ledger, seen: Observations, *, verified: bool) -> None:
    paces = Counter(event.pace for event in ledger.events if isinstance(event, Replayed) and event.outcome)
    if paces[Pace.SKIPPING] > 1:
        claim = (
            "The proof and the verification ran in real time."
            if verified
            else "The steps kept so far may not have been seen to fail in real time."
        )
        seen.notes.append(f"{paces[Pace.SKIPPING]} replays of the search skipped time. {claim}")
    elif paces[Pace.SKIPPING]:
        seen.notes.append("The failure did not come with time skipped, so the search ran in real time.")
    if paces[Pace.PARALLEL]:
        again = (
            f" {ledger.ready.disagreed} disagreed, and those lists were replayed alone."
            if ledger.ready.disagreed
            else ""
        )
        seen.notes.append(f"{paces[Pace.PARALLEL]} replays ran side by side, on copies of the app.{again}")
