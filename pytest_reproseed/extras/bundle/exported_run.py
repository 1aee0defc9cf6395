"""Check and replay an exported run. The plugin judges it by the check that its test had when it was written."""

import re
from collections.abc import Iterator
from dataclasses import replace

from pytest_reproseed.extras.bundle.captured_command import Command
from pytest_reproseed.extras.bundle.checks import Check, State, machine_checks
from pytest_reproseed.extras.bundle.export import RUN
from pytest_reproseed.extras.bundle.format import COMMAND, Record
from pytest_reproseed.extras.bundle.reading import Bundle, Damaged
from pytest_reproseed.extras.bundle.sanitizing import last_lines
from pytest_reproseed.extras.bundle.workspace import (
    Replayed,
    ReplayOptions,
    Verdict,
    dependencies_check,
    opened_workspace,
)
from pytest_reproseed.extras.sandbox.contents import read_file, write_file
from pytest_reproseed.extras.sandbox.model import RESULTS, WORKSPACE, Execution
from pytest_reproseed.report.folder import REPORT
from pytest_reproseed.report.model import Report
from pytest_reproseed.runner import CHILD_VARIABLE
from pytest_reproseed.runner.child import read_answer
from pytest_reproseed.runner.messages import ANSWER, Expected, Instructions

_LENT = ("pytest-reproseed", "playwright")
_START_BROWSER = """
import sys
from playwright.sync_api import sync_playwright
from pytest_reproseed.runtime.browsers import patch_launch
with sync_playwright() as playwright:
    try:
        patch_launch(kind := playwright[sys.argv[1]])
        print(kind.launch().version)
    except BaseException as error:
        sys.exit(str(error).partition("\\n")[0])
"""
_NO_APP = re.compile(
    r"ERR_CONNECTION_REFUSED|Connection refused|There is no app to test|ERR_NAME_NOT_RESOLVED"
)


class _TestCheck(Record):
    file: str
    expect: Expected
    browser: str | None = None
    regression: str | None = None


def checks(bundle: Bundle) -> Iterator[Check]:
    yield from machine_checks(bundle.environment, ["python"])


def trials(bundle: Bundle) -> Iterator[Check]:
    command = bundle.record(COMMAND, Command)
    name = _check_of(bundle, command).browser or "chromium"
    with opened_workspace(bundle, command.cwd, _LENT) as workspace:
        yield dependencies_check(workspace)
        # Isolated, or Python would import the bundle's modules in place of ours.
        ran = workspace.sandbox.run(["python", "-I", "-c", _START_BROWSER, name])
    if ran.exit_code == 0:
        yield Check("browser", State.PASS, f"{name} {ran.stdout.strip()} starts in the sandbox")
    else:
        yield Check(
            "browser",
            State.FAIL,
            f"{name} does not start in the sandbox: {''.join(last_lines(ran.stderr, 1))}",
        )


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    options.reserve([CHILD_VARIABLE])
    command = bundle.record(COMMAND, Command)
    check = _check_of(bundle, command)
    signature = bundle.record(RUN + REPORT, Report).signature
    failure = " ".join(signature.signature().spread_out(1000).split()) if signature else "as reported"
    with opened_workspace(bundle, command.cwd, _LENT) as workspace:
        workspace.install(options)
        sandbox = workspace.sandbox
        if check.regression:
            write_file(sandbox.workspace, check.file, check.regression.encode())
            workspace.notes.append(
                "The defect test was run as a regression test, since only a failure shows its reason."
            )
        instructions = Instructions(f"{WORKSPACE}/{check.file}", check.browser, check.expect)
        write_file(sandbox.results, "instructions.json", instructions.as_json().encode())

        def judge(ran: Execution) -> tuple[Verdict, str]:
            try:
                complaint = read_answer(read_file(sandbox.results, ANSWER), ran.exit_code, "").complaint()
            except ValueError:
                complaint = "no test ran"
            if not complaint:
                return Verdict.REPRODUCED, f"{check.file} failed in the same way: {failure}"
            hint = " The app was not reached. A test replays only if it starts its own." * bool(
                _NO_APP.search(ran.stdout)
            )
            return Verdict.NOT_REPRODUCED, f"When {check.file} was run, {complaint}.{hint}"

        # A test that was emitted as an expected failure must show that failure too.
        argv = [*command.argv, "--runxfail"]
        replayed = workspace.run(argv, {CHILD_VARIABLE: f"{RESULTS}/instructions.json"}, options, judge)
    return replace(replayed, details={"expectedExitCode": command.exit_code})


def _check_of(bundle: Bundle, command: Command) -> _TestCheck:
    try:
        return _TestCheck.model_validate(command.orders)
    except ValueError:
        raise Damaged(
            f"{bundle.path}: {COMMAND} does not say how the test must fail. Ask its author for a new bundle."
        ) from None
