"""A command's run as a bundle."""

import os
import re
import shlex
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.command import Command, portable_words, takes_the_probe
from pytest_reproseed.extras.bundle.draft import Draft
from pytest_reproseed.extras.bundle.failures import (
    PROBE,
    TESTIMONY,
    probe_source,
    probe_variables,
    session_from,
)
from pytest_reproseed.extras.bundle.format import COMMAND, STDERR, STDOUT, Kind, objection_to
from pytest_reproseed.extras.bundle.portable import Portable
from pytest_reproseed.extras.bundle.signs import Signs
from pytest_reproseed.extras.bundle.snapshot import take_snapshot
from pytest_reproseed.extras.bundle.source import Source
from pytest_reproseed.extras.bundle.tee import Finished, run_teed
from pytest_reproseed.extras.bundle.text import last_lines, uncolored
from pytest_reproseed.extras.sandbox.model import WORKSPACE
from pytest_reproseed.scrub.redaction import redact

_STEERING = ("PYTEST_ADDOPTS", "PYTEST_PLUGINS", "DJANGO_SETTINGS_MODULE", "NODE_OPTIONS", "NODE_ENV")


class NotStarted(ReproseedError):
    def __init__(self, program: str, error: OSError) -> None:
        missing = isinstance(error, FileNotFoundError)
        why = "command not found" if missing else f"cannot be run ({error.strerror})"
        hint = " For a line of shell, write: -- sh -c '…'" if re.search(r"[\s=]", program) else ""
        super().__init__(f"{redact(program)}: {why}. No bundle was written.{hint}")
        self.exit_code = 127 if missing else 126


def capture(words: Sequence[str], root: Path, source: Source) -> tuple[Draft, Command]:
    """Runs the command in the current folder. `source` was taken before, since the run may change it."""
    folder, portable = Path.cwd(), Portable.of_project(root)
    environment = take_snapshot(folder, root)
    if environment.workdir != "." and (objection := objection_to(environment.workdir)):
        raise ReproseedError(f"{environment.workdir!a} {objection}. Run this in another folder.")
    plain = [
        word.encode(errors="replace").decode() for word in portable_words(words, folder, root, source.files)
    ]
    finished, testimony = _run(words)
    streams = {STDOUT: finished.stdout, STDERR: finished.stderr}
    stdout, stderr = (portable.text(uncolored(stream.text())) for stream in streams.values())
    command = Command(
        argv=redact(plain),
        cwd=environment.workdir,
        python_path=list(_own_python_path(root)),
        exit_code=finished.exit_code,
        duration_ms=round(finished.seconds * 1000),
        interrupted=finished.interrupted,
        terminal=finished.stdout.is_terminal or finished.stderr.is_terminal,
        truncated=[name for name, stream in streams.items() if stream.truncated],
        pytest=session_from(testimony, portable),
    )
    if command.pytest and command.pytest.python != environment.runtimes["python"]:
        environment.runtimes["python"] = command.pytest.python

    draft = Draft(Kind.COMMAND, shlex.join(command.argv), environment, source)
    draft.add_json(COMMAND, command.as_data())
    draft.add_output(stdout, stderr)
    draft.manifest.notes += _notes(command, plain)
    if command.interrupted:
        draft.manifest.obstacle = "The command was interrupted, so there is no ending to compare with."
    _describe(draft, command)
    return draft, command


def _run(words: Sequence[str]) -> tuple[Finished, bytes | None]:
    env = dict(os.environ)
    with tempfile.TemporaryDirectory(prefix="reproseed-", ignore_cleanup_errors=True) as scratch:
        if takes_the_probe(words):
            Path(scratch, PROBE).write_bytes(probe_source())
            env |= probe_variables(scratch, env)
        try:
            finished = run_teed(words, env)
        except OSError as error:
            raise NotStarted(words[0], error) from None
        testimony = Path(scratch, TESTIMONY)
        return finished, testimony.read_bytes() if testimony.exists() else None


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
        draft.sections["Failures"] = "\n".join(one.describe() for one in command.pytest.failures[:50])
    elif command.exit_code and (summary := Signs.of("\n".join(outputs.values())).summary()):
        draft.facts["Failure"] = summary
    for name, text in outputs.items():
        draft.sections[f"The end of {name}"] = "\n".join(last_lines(text, 30))
