"""Say what a run found in plain words, for a reader who has not seen the manual."""

import json
import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.outcome import Fact
from pytest_reproseed.engine.result import Status, Why
from pytest_reproseed.report.model import Finding, Report, StepRecord
from pytest_reproseed.report.summary import (
    loop_of,
    plain_selector,
    resume_command,
    why_in_words,
)


@dataclass(frozen=True)
class Box:
    """These stand side by side under the headline."""

    tone: Literal["good", "warn", "bad", "info"]
    title: str
    text: str


_ENDINGS = {
    Status.UNCONFIRMED: "The test fails, but it was not seen to pass",
    Status.ORDER_DEPENDENT: "The test passes alone, and fails after others",
    Status.NO_FAILURE: "There was no failure to minimize",
    Status.FLAKY_BASELINE: "Replays of the whole test disagreed",
    Status.UNSTABLE: "Replays of the same steps disagreed",
    Status.BUDGET_EXHAUSTED: "The budget ran out",
    Status.INTERRUPTED: "The run was interrupted",
    Status.ERROR: "The run ended in an error",
}
_CONTROLS = {
    ControlKind.GOOD_BUILD: Box(
        "good", "Seen to pass without the bug", "The same steps pass on a good build of the app."
    ),
    ControlKind.WITHOUT_FAULT: Box(
        "good",
        "Seen to pass when undisturbed",
        "The same steps pass if the injected delays and errors are left out.",
    ),
    ControlKind.SOMETIMES: Box(
        "good",
        "Seen to pass at times",
        "With no delay or error injected, the same steps passed at least once.",
    ),
    ControlKind.PATIENT: Box(
        "good",
        "Seen to pass if it waits",
        "Under the same delay, the same steps pass if the page may come to rest between them.",
    ),
    ControlKind.CRASH: Box(
        "info",
        "Not seen to pass, which a crash does not need",
        "The app crashed, and the test asserts only that it does not.",
    ),
    ControlKind.NONE: Box(
        "warn",
        "Not seen to pass",
        "Nothing shows that a fix makes this test pass. That takes a run on a build without the bug.",
    ),
}
FINDINGS = {
    Finding.ORDER_DEPENDENT: "Another test leaves something behind",
    Finding.APP_RACE: "The app has a race",
    Finding.ACTED_WHILE_PENDING: "The test acts while the page is busy",
    Finding.IMPATIENT_TEST: "The test does not wait long enough",
    Finding.ERROR_REPLY: "The page does not cope with an error reply",
    Finding.UNDECIDED: "The cause may be in the app or in the test",
}
_ADVICE = {
    Status.UNCONFIRMED: (
        "Name a build without the bug, with `--reproseed-good` or `--reproseed-control`. Or, in a git repository, "
        "fix the bug and run this again, which then gives a short, verified test."
    ),
    Status.ORDER_DEPENDENT: "Clean up the state that the tests share, until this command passes.",
    Status.NO_FAILURE: "If a step could not run, fix it. Otherwise add the delay or error that brings the bug out.",
    Status.FLAKY_BASELINE: (
        "Check that the reset clears everything, and that what is compared holds no time or random id. "
        "For a race in a scenario, set `flaky: true`."
    ),
    Status.UNSTABLE: "Widen the waits and delays, or pin them.",
    Status.BUDGET_EXHAUSTED: "Run this with a higher `--reproseed-max-replays` or `--reproseed-max-seconds`.",
    Status.INTERRUPTED: "This goes on from the best steps so far.",
}
_RAISES = "This raises that limit and goes on from the best steps so far."
FILES = {
    "failure.png": "The page at the failure",
    "network.har": "Requests, with the start of each error reply",
    "minimized.scenario.json": "The kept steps, as a scenario",
    "minimized.rejected.txt": "The test that did not fail as it must",
    "repair.patch": "The repair, as a patch",
}


def headline(report: Report) -> str:
    if budget := report.budget:
        return f"The run reached its limit of {budget.value:g} {budget.limit.value}"
    if not report.status.verified:
        return _ENDINGS[report.status]
    given = set(report.input_step_ids)
    kept = sum(step in given for step in report.kept_step_ids)
    if kept == len(given):
        return f"{counted(kept, 'step')}, with none to remove"
    return f"{len(given)} steps reduced to {kept}"


def status(report: Report) -> Box:
    """A report of an old release may be verified with no control, and is then not shown in green."""
    if not report.status.verified:
        title = "Unconfirmed" if report.status.has_test else "No test was written"
        text = report.message.partition("\n")[0]
        return Box("bad" if report.status is Status.ERROR else "warn", title, text)
    tone: Literal["good", "warn"] = "warn" if report.control is ControlKind.NONE else "good"
    if report.status is Status.VERIFIED_FLAKY:
        rate = report.result_rate
        often = f"in {rate.failures} of {rate.runs} fresh runs" if rate else "in some runs"
        return Box(tone, "Verified: it fails at times", f"The short test failed the same way {often}.")
    return Box(
        tone,
        "Verified: it fails every time",
        "The short test failed the same way in each fresh run.",
    )


def control(report: Report) -> Box | None:
    plain = Box("good", "Seen to pass", report.control.meaning)
    return _CONTROLS.get(report.control, plain) if report.status.has_test else None


def advice(report: Report) -> str | None:
    return _RAISES if report.budget else _ADVICE.get(report.status)


def advised_command(report: Report, flags: Sequence[str]) -> str | None:
    if report.status is Status.UNCONFIRMED:
        return shlex.join(["pytest", report.node_id, *flags, "--reproseed-minimize"])
    return report.order_command or resume_command(report, flags)


def what_a_step_is(report: Report) -> str:
    """Say what was counted, and how to read the ids."""
    file, given = report.node_id.partition("::")[0], set(report.input_step_ids)
    if not given:
        return ""
    rounds = [step for step in (*report.kept_step_ids, *report.input_step_ids) if loop_of(step)]
    if not file.endswith(".py"):
        text = "A step is an entry of the scenario, named by its id."
    elif rounds:
        text = (
            f"A step is a statement, named by its line, or a round of a loop: `{rounds[0]}` is round "
            f"{rounds[0].partition('[')[2][:-1]} of the loop at line {loop_of(rounds[0])}, counting from 0."
        )
    else:
        text = "A step is a statement of the test, named by its line."
    if added := [f"`{step}`" for step in report.kept_step_ids if step not in given]:
        text += f" To bring the failure out, reproseed injected a delay or an error: {' and '.join(added)}."
    return text


def why(step: StepRecord, report: Report) -> str:
    if step.why is Why.CONTROL:
        return "the test cannot pass without it"
    if step.why is Why.PINNED and step.pinned_as:
        return step.pinned_as if step.id in report.input_step_ids else "it brings the failure out"
    named = step.because_of and f"step {step.because_of}"
    return why_in_words(step.model_copy(update={"because_of": named}))


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int) -> str:
    return ", ".join(names[:most]) + f" and {len(names) - most} more" * (len(names) > most)


def duration(ms: float) -> str:
    if ms < 1000:
        return f"{ms:.0f} ms"
    if ms < 120_000:
        return f"{round(ms / 1000, 2 if ms < 10_000 else 1):g} s"
    return "{} min {} s".format(*divmod(round(ms / 1000), 60))


def fact(name: str, value: Fact) -> str:
    """A value is quoted where it could not be seen otherwise."""
    if isinstance(value, str) and value and value == value.strip():
        return plain_selector(value) if name == "locator" else value
    return json.dumps(value, ensure_ascii=False)
