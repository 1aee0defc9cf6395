"""What the page says of a run."""

import json

from pytest_reproseed.engine.outcome import Fact
from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.model import Report

_ENDINGS = {
    Status.UNCONFIRMED: "The test fails, but it was not seen to pass",
    Status.ORDER_DEPENDENT: "The test passes alone, and fails after others",
    Status.NO_FAILURE: "There was no failure to minimize",
    Status.FLAKY_BASELINE: "Replays of the whole list disagreed",
    Status.UNSTABLE: "Replays of the same steps disagreed",
    Status.BUDGET_EXHAUSTED: "The budget ran out",
    Status.INTERRUPTED: "The run was interrupted",
    Status.ERROR: "The run ended in an error",
}
ADVICE = {
    Status.UNCONFIRMED: (
        "Fix the bug and, in a git repository, run the same command again: it then gives a short, verified test. "
        "Or name a good build with `--reproseed-good` or `--reproseed-control`."
    ),
    Status.ORDER_DEPENDENT: "Clean up the state that the tests share, until the command above passes.",
    Status.NO_FAILURE: "If a step could not run, mend it. Otherwise add the fault that brings the bug out.",
    Status.FLAKY_BASELINE: (
        "Check that the reset clears everything, and that what is compared holds no time or random id. "
        "For a race in a scenario, set `flaky: true`."
    ),
    Status.UNSTABLE: "Widen the waits and delays, or pin them.",
    Status.BUDGET_EXHAUSTED: (
        "Raise `--reproseed-max-replays` or `--reproseed-max-seconds`, and add `--reproseed-resume`."
    ),
    Status.INTERRUPTED: "Go on with `--reproseed-resume`.",
}
FILES = {
    "failure.png": "The page at the failure",
    "network.har": "Requests, with the start of each error reply",
    "minimized.scenario.json": "The kept steps, as a scenario",
    "minimized.rejected.txt": "The test that did not fail as it must",
}


def headline(report: Report) -> str:
    if not report.status.verified:
        return _ENDINGS[report.status]
    given = set(report.input_step_ids)
    kept = sum(step in given for step in report.kept_step_ids)
    added = len(report.kept_step_ids) - kept
    faults = f" and {counted(added, 'added fault')}" if added else ""
    if kept == len(given):
        return f"{counted(kept, 'step')}{faults}, with none to remove"
    return f"{len(given)} steps reduced to {kept}{faults}"


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def duration(ms: float) -> str:
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 120_000:
        return f"{round(ms / 1000, 2 if ms < 10_000 else 1):g} s"
    return "{} min {} s".format(*divmod(round(ms / 1000), 60))


def fact(value: Fact) -> str:
    """Quoted where it could not be seen otherwise."""
    return (
        value
        if isinstance(value, str) and value and value == value.strip()
        else json.dumps(value, ensure_ascii=False)
    )
