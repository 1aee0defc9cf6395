"""Check and replay a captured command."""

from collections.abc import Iterator
from dataclasses import replace

from pytest_reproseed.extras.bundle.checks import Check, State, machine_checks
from pytest_reproseed.extras.bundle.command import Command
from pytest_reproseed.extras.bundle.failures import (
    PROBE,
    TESTIMONY,
    Session,
    difference,
    probe_source,
    probe_variables,
    session_from,
)
from pytest_reproseed.extras.bundle.format import COMMAND, MB, STDERR, STDOUT
from pytest_reproseed.extras.bundle.opened import Bundle
from pytest_reproseed.extras.bundle.portable import Portable
from pytest_reproseed.extras.bundle.replayed import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.bundle.signs import Signs
from pytest_reproseed.extras.bundle.text import last_lines, some, uncolored
from pytest_reproseed.extras.bundle.workspace import Workspace, missing_program, opened_workspace
from pytest_reproseed.extras.sandbox.contents import read_file, write_file
from pytest_reproseed.extras.sandbox.model import RESULTS, WORKSPACE, Execution
from pytest_reproseed.scrub.redaction import redact


def checks(bundle: Bundle) -> Iterator[Check]:
    yield from machine_checks(bundle.environment, bundle.record(COMMAND, Command).runtimes())


def trials(bundle: Bundle) -> Iterator[Check]:
    command = bundle.record(COMMAND, Command)
    program = command.argv[0]
    with opened_workspace(bundle, command.cwd) as workspace:
        yield dependencies_check(workspace)
        if workspace.has(program):
            yield Check("program", State.PASS, program)
        elif workspace.declared_in():
            yield Check("program", State.UNKNOWN, f"{program} is not there, unless the dependencies bring it")
        else:
            yield Check("program", State.FAIL, missing_program(program))


def dependencies_check(workspace: Workspace) -> Check:
    if workspace.declared_in():
        return Check(
            "dependencies", State.UNKNOWN, "declared; a replay installs them first, from the network"
        )
    return Check("dependencies", State.PASS, "none are declared")


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    command = bundle.record(COMMAND, Command)
    env = (
        {"PYTHONPATH": ":".join(f"{WORKSPACE}/{one}" for one in command.python_path)}
        if command.python_path
        else {}
    )
    env |= options.env
    with opened_workspace(bundle, command.cwd) as workspace:
        workspace.install(options)
        results = workspace.sandbox.results
        if command.pytest:
            write_file(results, PROBE, probe_source())
            env |= probe_variables(RESULTS, env)

        def judge(ran: Execution) -> tuple[Verdict, str]:
            session = session_from(read_file(results, TESTIMONY, 100 * MB), Portable({}))
            if command.pytest:
                return _judge_pytest(command, command.pytest, ran, session)
            return _judge_output(command, f"{bundle.text(STDOUT)}\n{bundle.text(STDERR)}", ran)

        replayed = workspace.run(command.argv, env, options, judge)
    return replace(replayed, details={"expectedExitCode": command.exit_code})


def _exit_codes(command: Command, ran: Execution) -> str:
    if ran.exit_code == command.exit_code:
        return ""
    return f"The exit code was {ran.exit_code}, but {command.exit_code} when captured. "


def _judge_pytest(
    command: Command, then: Session, ran: Execution, now: Session | None
) -> tuple[Verdict, str]:
    if now:
        differs = difference(then, now) or ""
    else:
        differs = f"pytest ran no session: {' '.join(last_lines(redact(ran.stderr or ran.stdout), 1))}"
    if reason := (_exit_codes(command, ran) + differs).strip():
        return Verdict.NOT_REPRODUCED, reason
    if not then.failures:
        return Verdict.REPRODUCED, f"Exit code {ran.exit_code} again: {then.passed} passed, and none failed."
    failures = some([one.describe() for one in then.failures], 3)
    return Verdict.REPRODUCED, f"Exit code {ran.exit_code} again, and the same failures: {failures}"


def _judge_output(command: Command, stored: str, ran: Execution) -> tuple[Verdict, str]:
    output = redact(uncolored(f"{ran.stdout}\n{ran.stderr}"))
    then, now = Signs.of(stored), Signs.of(output)
    # A command that exits with 0 can show its bug only in what it prints.
    failed = command.exit_code or ran.exit_code
    differs = (
        then.difference_in(now, same_style=not command.terminal) if failed else then.other_output_in(now)
    )
    if reason := (_exit_codes(command, ran) + (differs or "")).strip():
        return Verdict.NOT_REPRODUCED, reason
    again = f"Exit code {ran.exit_code} again"
    if failed and then.summary():
        return Verdict.REPRODUCED, f"{again}, and the same failure: {then.summary()}"
    return Verdict.REPRODUCED, f"{again}, and the same output."
