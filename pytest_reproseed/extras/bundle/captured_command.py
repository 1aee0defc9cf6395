"""Run a command and store it as a bundle, and later check and replay that bundle.

The project's path is stored as /workspace, which is its path in the sandbox. `.venv/bin/pytest`,
`/usr/bin/python3.12` and `uv run pytest` are stored as `pytest`, `python` and `pytest`. If the command is
pytest, `probe.py` records its failures, so the project's Python need not have pytest-reproseed.
"""

import os
import re
import shlex
import shutil
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import Field, field_validator

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.checks import Check, State, machine_checks
from pytest_reproseed.extras.bundle.failures import (
    PROBE,
    SESSION_FILE,
    OutputSignature,
    PytestSession,
    difference,
    probe_source,
    probe_variables,
    session_from,
)
from pytest_reproseed.extras.bundle.format import (
    COMMAND,
    GAP,
    MB,
    STDERR,
    STDOUT,
    STREAM_BYTES,
    Kind,
    Record,
    objection_to,
)
from pytest_reproseed.extras.bundle.reading import Bundle
from pytest_reproseed.extras.bundle.sanitizing import Portable, last_lines, some, uncolored
from pytest_reproseed.extras.bundle.snapshot import take_snapshot
from pytest_reproseed.extras.bundle.source import ProjectSource
from pytest_reproseed.extras.bundle.workspace import (
    Replayed,
    ReplayOptions,
    Verdict,
    dependencies_check,
    missing_program,
    opened_workspace,
)
from pytest_reproseed.extras.bundle.writing import Draft
from pytest_reproseed.extras.processes import TeedRun, run_teed
from pytest_reproseed.extras.sandbox.contents import read_file, write_file
from pytest_reproseed.extras.sandbox.model import RESULTS, WORKSPACE, Execution
from pytest_reproseed.files import scratch_folder
from pytest_reproseed.scrub.redaction import redact, redact_for_replay, redact_random

_RUNNERS = ("uv", "poetry", "pdm", "pipenv")
_PYTEST = re.compile(
    r"(?:env (?:(?!PYTHONPATH=|PYTEST_PLUGINS=)\w+=\S* )*)?"
    r"(?:python[\d.]* (?:-[BbdOsu]+ |-[WX] ?\S+ )*-m ?)?(?:pytest|py\.test) "
)


class Command(Record):
    argv: list[str] = Field(min_length=1)
    cwd: str = Field(default=".", description="From the root of the source.")
    python_path: list[str] = Field(default=[], description="The project's folders that PYTHONPATH named.")
    exit_code: int
    duration_ms: int | None = None
    interrupted: bool = False
    terminal: bool = Field(default=False, description="Its output went to a terminal.")
    truncated: list[str] = Field(default=[], description="The streams that were longer than 10 MB.")
    pytest: PytestSession | None = None
    orders: dict[str, Any] | None = Field(default=None, description="How an exported test must fail.")

    @field_validator("cwd")
    @classmethod
    def _stays_inside(cls, cwd: str) -> str:
        if cwd != "." and (objection := objection_to(cwd)):
            raise ValueError(objection)
        return cwd

    def runtimes(self) -> list[str]:
        program = self.argv[0]
        if program in ("node", "npm", "npx") or "node_modules/" in program:
            return ["node"]
        return ["python"] if program.startswith("py") or self.pytest else []


def takes_the_probe(words: Sequence[str]) -> bool:
    """Tell whether this is pytest, started so that it is sure to find a plugin on PYTHONPATH."""
    words = _without_runner(words)
    with suppress(OSError), open(shutil.which(words[0]) or "", "rb") as script:
        if re.match(rb"#![^\n]* -\w*[EI]", script.read(300)):
            return False
    return bool(_PYTEST.match(" ".join([Path(words[0]).name.removesuffix(".exe"), *words[1:], ""])))


def portable_words(words: Sequence[str], folder: Path, root: Path, stored: Collection[str]) -> list[str]:
    """Reword a command so that it means the same elsewhere. `stored` are the paths in the source."""
    program, *rest = _without_runner(words)
    portable = Portable.of_project(root)
    if os.path.dirname(program):
        place = Path(os.path.realpath(folder / os.path.dirname(program)), os.path.basename(program))
        name = Path(os.path.relpath(place, root)).as_posix()
        is_installed = place.parent.name in ("bin", "Scripts") or not place.is_relative_to(root)
        if name not in stored and is_installed:
            program = place.name.removesuffix(".exe")
        elif os.path.isabs(program):
            program = f"./{Path(os.path.relpath(place, folder)).as_posix()}"
    # The sandbox has one Python, and `verify` says if its version is another.
    return [re.sub(r"^python\d\.\d+$", "python", program), *map(portable.text, rest)]


def _without_runner(words: Sequence[str]) -> Sequence[str]:
    """Drop a runner such as `uv run`, since the sandbox builds the project's environment by itself."""
    if Path(words[0]).name not in _RUNNERS or list(words[1:2]) != ["run"]:
        return words
    rest = list(words[2:])
    while rest and rest[0] in ("--", "--frozen", "--locked", "--no-sync", "-q", "--quiet"):
        del rest[0]
    return rest if rest and not rest[0].startswith("-") and not rest[0].endswith(".py") else words


_SILENT = (
    "The command failed without printing anything, so a replay cannot tell its failure from another. "
    "Make it say why it fails, and capture it again."
)
_STEERING = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "DJANGO_SETTINGS_MODULE", "NODE_OPTIONS", "NODE_ENV")


class NotStarted(ReproseedError):
    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        why = "command not found" if missing else f"cannot be run ({error.strerror})"
        hint = " For a line of shell, write: -- sh -c '…'" if re.search(r"[\s=]", program) else ""
        super().__init__(f"{redact(program)}: {why}. No bundle was written.{hint}")
        self.exit_code = 127 if missing else 126


def capture(words: Sequence[str], root: Path, source: ProjectSource) -> tuple[Draft, Command]:
    """Run the command in the current folder. `source` was taken before, since the run may change it."""
    folder, portable = Path.cwd(), Portable.of_project(root)
    environment = take_snapshot(folder, root)
    if environment.workdir != "." and (objection := objection_to(environment.workdir)):
        raise ReproseedError(f"{environment.workdir!a} {objection}. Run this in another folder.")
    plain = [
        word.encode(errors="replace").decode() for word in portable_words(words, folder, root, source.files)
    ]
    finished, written = _run(words)
    streams = {STDOUT: finished.stdout.kept, STDERR: finished.stderr.kept}
    stdout, stderr = (portable.text(uncolored(stream.text(GAP))) for stream in streams.values())
    command = Command(
        argv=redact_for_replay(plain),
        cwd=environment.workdir,
        python_path=list(_own_python_path(root)),
        exit_code=finished.exit_code,
        duration_ms=round(finished.seconds * 1000),
        interrupted=finished.interrupted,
        terminal=finished.stdout.is_terminal or finished.stderr.is_terminal,
        truncated=[name for name, stream in streams.items() if stream.truncated],
        pytest=session_from(written, portable),
    )
    if command.pytest and command.pytest.python != environment.runtimes["python"]:
        environment.runtimes["python"] = command.pytest.python

    draft = Draft(Kind.COMMAND, shlex.join(command.argv), environment, source)
    draft.add_json(COMMAND, command.as_data())
    draft.add_output(stdout, stderr)
    draft.manifest.notes += _notes(command, plain)
    if command.exit_code and not (command.pytest or (stdout + stderr).strip()):
        draft.manifest.notes.append(_SILENT)
    if command.interrupted:
        draft.manifest.obstacle = "The command was interrupted, so there is no ending to compare with."
    _describe(draft, command)
    return draft, command


def _run(words: Sequence[str]) -> tuple[TeedRun, bytes | None]:
    env = dict(os.environ)
    with scratch_folder() as scratch:
        if takes_the_probe(words):
            (scratch / PROBE).write_bytes(probe_source())
            env |= probe_variables(str(scratch), env)
        try:
            finished = run_teed(words, env, STREAM_BYTES)
        except OSError as error:
            raise NotStarted(words[0], error) from None
        written = scratch / SESSION_FILE
        return finished, written.read_bytes() if written.exists() else None


def _own_python_path(root: Path) -> Iterator[str]:
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep)):
        if (path := Path(entry).resolve()).is_relative_to(root):
            yield path.relative_to(root).as_posix()


def _notes(command: Command, unredacted: list[str]) -> Iterator[str]:
    if command.argv != unredacted:
        yield "A secret in the arguments was masked, and a replay passes the mask."
    for word in command.argv[1:]:
        path = word.partition("=")[2] if word.startswith("-") else word
        is_outside = path.startswith(("/", "~/")) and not path.startswith(
            (WORKSPACE, "/dev/", "/usr/", "/bin/")
        )
        if is_outside and os.path.exists(os.path.expanduser(path)):
            yield f"{path} is outside the project, and a replay will not find it."
    for name in filter(os.environ.get, _STEERING):
        yield f"{name} was set, and values are not stored. If it matters, capture `env {name}=… COMMAND`."


def _describe(draft: Draft, command: Command) -> None:
    draft.facts |= {
        "Folder": command.cwd,
        "Exit code": f"{command.exit_code}, after {(command.duration_ms or 0) / 1000:.1f} s",
    }
    outputs = {name: draft.added(name).decode() for name in (STDOUT, STDERR)}
    if command.pytest:
        draft.sections["Failures"] = "\n".join(failure.describe() for failure in command.pytest.failures[:50])
    elif command.exit_code and (summary := OutputSignature.of("\n".join(outputs.values())).summary()):
        draft.facts["Failure"] = summary
    for name, text in outputs.items():
        draft.sections[f"The end of {name}"] = "\n".join(last_lines(text, 30))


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


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    command = bundle.record(COMMAND, Command)
    python_path = ":".join(f"{WORKSPACE}/{folder}" for folder in command.python_path)
    env = {**({"PYTHONPATH": python_path} if python_path else {}), **options.env}
    with opened_workspace(bundle, command.cwd) as workspace:
        workspace.install(options)
        results = workspace.sandbox.results
        if command.pytest:
            write_file(results, PROBE, probe_source())
            env |= probe_variables(RESULTS, env)

        def judge(ran: Execution) -> tuple[Verdict, str]:
            session = session_from(read_file(results, SESSION_FILE, 100 * MB), Portable({}))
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
    command: Command, then: PytestSession, ran: Execution, now: PytestSession | None
) -> tuple[Verdict, str]:
    if now:
        differs = difference(PytestSession.model_validate(redact_random(then.as_data())), now) or ""
    else:
        differs = f"pytest ran no session: {' '.join(last_lines(redact(ran.stderr or ran.stdout), 1))}"
    if reason := (_exit_codes(command, ran) + differs).strip():
        return Verdict.NOT_REPRODUCED, reason
    if not then.failures:
        return Verdict.REPRODUCED, f"Exit code {ran.exit_code} again: {then.passed} passed, and none failed."
    failures = some([failure.describe() for failure in then.failures], 3)
    return Verdict.REPRODUCED, f"Exit code {ran.exit_code} again, and the same failures: {failures}"


def _judge_output(command: Command, stored: str, ran: Execution) -> tuple[Verdict, str]:
    output = redact(uncolored(f"{ran.stdout}\n{ran.stderr}"))
    then, now = OutputSignature.of(redact_random(stored)), OutputSignature.of(output)
    # A command that exits with 0 can show its bug only in what it prints.
    failed = command.exit_code or ran.exit_code
    differs = (
        then.difference_in(now, same_style=not command.terminal) if failed else then.other_output_in(now)
    )
    if reason := (_exit_codes(command, ran) + (differs or "")).strip():
        return Verdict.NOT_REPRODUCED, reason
    again = f"Exit code {ran.exit_code} again"
    if failed and not stored.strip():
        return Verdict.ERROR, f"{again}. {_SILENT}"
    if failed and then.summary():
        return Verdict.REPRODUCED, f"{again}, and the same failure: {then.summary()}"
    return Verdict.REPRODUCED, f"{again}, and the same output."
