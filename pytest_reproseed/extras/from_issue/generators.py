"""Where candidates come from: a file, or a program that the user trusts."""

import codecs
import json
import os
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any, Protocol

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.from_issue.judging import brief
from pytest_reproseed.extras.from_issue.model import TEST_BYTES, Candidate, Reason, Rejected
from pytest_reproseed.extras.from_issue.policy import objection_to_symptom
from pytest_reproseed.extras.from_issue.request import REPLY_BYTES, candidate_in
from pytest_reproseed.extras.sandbox.model import Ending, Limits
from pytest_reproseed.extras.sandbox.scratch import Afterwards
from pytest_reproseed.extras.sandbox.watch import Gauge, Watch
from pytest_reproseed.scrub.secret_names import is_secret_variable
from pytest_reproseed.scrub.secret_values import remember_secret

SECONDS = 300


class Generator(Protocol):
    name: str

    def propose(self, request: dict[str, Any]) -> Candidate: ...


class GivenFile:
    name = "file"

    def __init__(self, path: Path, symptom: str, rationale: str) -> None:
        if objection := objection_to_symptom(symptom):
            raise ReproseedError(f"--expected-symptom {objection}.")
        try:
            with path.open("rb") as file:
                content = file.read(8 * TEST_BYTES)
            # Windows PowerShell redirects output as UTF-16.
            wide = content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            text = codecs.getincrementaldecoder("utf-16" if wide else "utf-8")().decode(content)
        except OSError as error:
            raise ReproseedError(f"{path} cannot be read ({error.strerror}). Give the test's file.") from None
        except UnicodeError:
            raise ReproseedError(f"{path} is not UTF-8 text. Save it as UTF-8.") from None
        self._candidate = Candidate.of(text, symptom, rationale)

    def propose(self, request: dict[str, Any]) -> Candidate:
        return self._candidate


class Command:
    """It runs on the host, without a shell, and sees only the variables that were named."""

    name = "command"

    def __init__(self, command: str, passed: Sequence[str], seconds: float = SECONDS) -> None:
        try:
            words = [command] if os.path.isfile(command) else shlex.split(command)
        except ValueError as error:
            raise ReproseedError(f"--generator-command cannot be split into words: {error}.") from None
        if not (words and (program := shutil.which(words[0]))):
            raise ReproseedError(
                f"--generator-command: {words[0] if words else ''!r} is not a program. Check its path and its mode."
            )
        self._words = [program, *words[1:]]
        self._seconds = seconds
        self._env = {"PATH": "/usr/local/bin:/usr/bin:/bin", "LANG": "C.UTF-8"}
        for name in passed:
            if name not in os.environ:
                raise ReproseedError(
                    f"--pass-env takes the name of a variable that is set, and {name.partition('=')[0]} is not."
                )
            self._env[name] = os.environ[name]
            if is_secret_variable(name):
                remember_secret(os.environ[name])

    def propose(self, request: dict[str, Any]) -> Candidate:
        with tempfile.TemporaryFile() as stdin:
            stdin.write(json.dumps(request).encode())
            stdin.seek(0)
            try:
                process = subprocess.Popen(
                    self._words,
                    env=self._env,
                    stdin=stdin,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.PIPE,
                    start_new_session=True,
                )
            except OSError as error:
                raise Rejected(
                    Reason.GENERATOR_FAILED, f"The generator did not start: {error.strerror}."
                ) from None
        with process:
            ending_its_group = Afterwards('kill -s KILL -- "-$1"', str(process.pid))
            try:
                watch = Watch(process, Limits(seconds=self._seconds, output_bytes=REPLY_BYTES))
                ending = watch.until_ended([Gauge(Ending.STOPPED, lambda: watch.stdout.truncated, 0)])
            finally:
                ending_its_group.close()
            watch.drain()
        if watch.stdout.truncated:
            raise Rejected(Reason.INVALID_REPLY, f"The reply is over {REPLY_BYTES // 1024} KiB.")
        if ending is Ending.TIME_LIMIT:
            raise Rejected(
                Reason.GENERATOR_FAILED, f"The generator took over {self._seconds:g} s, and was ended."
            )
        if process.returncode:
            said = brief(watch.stderr.text().strip().rpartition("\n")[2])
            raise Rejected(
                Reason.GENERATOR_FAILED, f"The generator exited with {process.returncode}. {said}".strip()
            )
        return candidate_in(watch.stdout.text())
