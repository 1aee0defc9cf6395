"""Tell whether a command failed in the same way again, from pytest's own reports or from any output.

With pytest, the same tests must fail in the same phase, through the same lines of the project, with the same
message. Values that the message shortens are compared too, up to 20,000 characters, except under
pytest-xdist. Another runner's report must have the same failing tests, errors, expected and actual values,
and lines of the project. In any other output every line counts, apart from durations and the times of log
lines. A new complaint about a missing program, module, file or network is a difference.
"""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from pydantic import Field

from pytest_reproseed.extras.bundle.format import Record, sha256
from pytest_reproseed.extras.bundle.sanitizing import Portable, some, uncolored
from pytest_reproseed.extras.sandbox.model import WORKSPACE
from pytest_reproseed.scrub.redaction import redact, redact_for_replay
from pytest_reproseed.scrub.volatile import steady

PROBE = "_reproseed_probe.py"
SESSION_FILE = "session.json"

# What follows depends on the verbosity, on CI being set, and on timing.
_EXPLANATION = re.compile(r"(?m)(^(?:\w+: )?assert .*)[\s\S]*|^(?:Call log:|Aria snapshot:)[\s\S]*")
_SHORTENED = re.compile(r"(?m)^(?:\w+: )?assert .*\.\.\.")


class PytestFailure(Record):
    test: str
    phase: str
    message: str
    place: str = ""
    """It names the file and line, if those are the project's."""
    compared: list[str] = Field(default=[], description="A hash of each side, if the message shortens them.")
    frames: list[str] = Field(default=[], description="The project's lines that led there, outermost first.")

    def describe(self) -> str:
        phase = "" if self.phase == "call" else f" ({self.phase})"
        return f"{self.test}{phase}: {self.said()}"

    def said(self) -> str:
        return " ".join(self.message.split())[:300] + (f" at {self.place}" if self.place else "")


class PytestSession(Record):
    failures: list[PytestFailure]
    passed: int
    python: str = ""


def probe_source() -> bytes:
    return Path(__file__).with_name("probe.py").read_bytes()


def probe_variables(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """Return the variables that make pytest load the probe from that folder, and write there."""
    additions = {"PYTHONPATH": (folder, os.pathsep), "PYTEST_PLUGINS": (PROBE.removesuffix(".py"), ",")}
    orders = {
        "path": os.path.join(folder, SESSION_FILE),
        "restore": {name: env.get(name) for name in additions},
    }
    joined = {
        name: joint.join(filter(None, [env.get(name), ours])) for name, (ours, joint) in additions.items()
    }
    return {**joined, "REPROSEED_PROBE": json.dumps(orders)}


def session_from(written: bytes | None, portable: Portable) -> PytestSession | None:
    """Read what the probe wrote. Return None if pytest never got as far as a session."""
    try:
        text = json.dumps(json.loads(written or b""), ensure_ascii=False)
        session = PytestSession.model_validate_json(text.encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    for failure in session.failures:
        message = _EXPLANATION.sub(r"\1", uncolored(failure.message))
        failure.message = redact(portable.text(message)).strip()[:2000]
        # The probe writes the sides themselves, which may be long.
        sides = failure.compared[:2] if _SHORTENED.search(message) else []
        failure.compared = [sha256(steady(redact_for_replay(portable.text(side)), 20_000)) for side in sides]
        failure.test = redact(portable.text(failure.test))
        failure.place = _in_project(portable.text(failure.place))
        # A recursion that overflows repeats its lines as often as the machine allows.
        frames = (_in_project(portable.text(frame)) for frame in dict.fromkeys(failure.frames))
        failure.frames = list(filter(None, frames))
    return session


def _in_project(place: str) -> str:
    """Return the place from the project's root, or nothing if it is in a library."""
    is_ours = place.startswith(f"{WORKSPACE}/") and not re.search(r"-packages/|/lib/python3", place)
    return place.removeprefix(f"{WORKSPACE}/") if is_ours else ""


def difference(then: PytestSession, now: PytestSession) -> str | None:
    """Say how two sessions differ, or return None if the same tests failed, each in the same way."""
    lost, new = _unmatched(then, now), _unmatched(now, then)
    instead = {failure.test: failure for failure in new}
    for failure in lost:
        if other := instead.get(failure.test):
            phase = "" if other.phase == failure.phase else f"in {other.phase}, "
            return f"{failure.test} failed in another way: {phase}{other.said()}. When captured: {failure.said()}."
    parts = [f"Did not fail this time: {some([failure.test for failure in lost], 3)}."] if lost else []
    if new:
        parts.append(f"Failed only this time: {some([failure.describe() for failure in new], 3)}.")
    if not parts and (moved := _at_another_line(then, now)):
        parts.append(moved)
    if not parts and (test := _with_other_values(then, now)):
        parts.append(f"{test} compared other values, in the part that pytest shortens. See its output.")
    if not (parts or then.failures) and now.passed != then.passed:
        parts.append(f"{now.passed} passed, but {then.passed} when captured.")
    return " ".join(parts) or None


def _at_another_line(then: PytestSession, now: PytestSession) -> str | None:
    """Tell apart two checks that fail inside one helper, and so have the same place and message."""
    for before in then.failures:
        again = [
            failure.frames
            for failure in now.failures
            if (failure.test, failure.phase) == (before.test, before.phase)
        ]
        if before.frames and before.frames not in again:
            this_time, captured = (" > ".join(frames) for frames in (again[0], before.frames))
            return f"{before.test} failed at another line: {this_time}. When captured: {captured}."
    return None


def _with_other_values(then: PytestSession, now: PytestSession) -> str | None:
    """Find a test that compared other values: long lists that differ in the middle have one message."""
    before = {(failure.test, *failure.compared) for failure in then.failures if failure.compared}
    tests = {test for test, *_ in before}
    again = (failure for failure in now.failures if failure.compared and failure.test in tests)
    return next((failure.test for failure in again if (failure.test, *failure.compared) not in before), None)


def _unmatched(session: PytestSession, other: PytestSession) -> list[PytestFailure]:
    def key(failure: PytestFailure) -> tuple[str, ...]:
        return (failure.test, failure.phase, failure.place, steady(failure.message))

    others = Counter(map(key, other.failures))
    unmatched = []
    for failure in session.failures:
        others[key(failure)] -= 1
        if others[key(failure)] < 0:
            unmatched.append(failure)
    return unmatched


_TEST = re.compile(
    r"not ok \d+ (?:- )?(?!.*# (?:TODO|SKIP))(.+?)(?: # time=.*)?"  # TAP
    r"|[✖✕] (?!failing tests:)(?!.*# TODO)(.+?) \([\d.]+ ?m?s\)"  # node --test
    r"|● (?!Console$)(.+)"  # Jest
    r"|FAIL {2}(.+ > .+)"  # Vitest
    r"|(?:FAILED|ERROR) (\S+(?:\.py|::\S+?(?:\[.*?\])?))(?: - .*)?"  # pytest
    r"|(?:FAIL|ERROR): (\w+ \([\w.]+\)).*"  # unittest
    r"|--- FAIL: (\S+).*"  # go test
)
_ERROR = re.compile(
    r"(?:E +|# |Uncaught )?(?:\w+\.)*((?:[A-Z]\w*)?(?:Error|Exception))(?: \[\w+\])?(?:: ?(.*))?"
)
_TAP_ERROR = re.compile(r"name: '(\w*Error)'")
_COMPLAINT = re.compile(r"(?:error|fatal|panic)(?:\[\w+\])?: .*")
_VALUE = re.compile(r"((?:[Ee]xpected|actual|Received): .*?),?|(\S+_test\.go:\d+: .*)")
# An exception of any name: the first line that pytest marks with E, or the one after Python's frames.
_RAISED = re.compile(r'(?m)^E +(.*)(?:\nE\b.*)*|^  File ".*\n(?:    .*\n)*(\w.*)')
_PLACE = re.compile(
    rf'File "(?:{WORKSPACE}/|(?=<string>|<stdin>))([^"]+)", line (\d+)'
    rf"|(?:{WORKSPACE}/|(?<![^\s('])(?:\./)?)(\w[\w./-]*\.(?:py|[cm]?[jt]sx?|go|rs|rb)):(\d+)"
)
_NOT_OURS = re.compile(r"-packages/|/lib/python3|node_modules/|Warning: ")
# How Python and Node.js begin to tell of an exception that nothing caught.
_CRASH = re.compile(
    r'(?m)^Traceback \(most recent call last\):\n  File ".*, in (?:<module>|_run_module_as_main)\n(?:  .*\n)*'
    r"|^\S+:\d+\n.*\n *\^+\n(?=\n)"
)
# These depend on the runtime's version. The project's own frames are compared as places.
_FRAMES = re.compile(r'(?m)^  File ".*\n(?:    .*\n)*|^    at .*:\d+\)?(?: \{)?$|^Node\.js v[\d.]+$')
_TIMES = re.compile(
    r"(?i)^\W?\d\d:\d\d:\d\d(?:[.,]\d+)?"
    r"|(?:\b(?:in|took|after|elapsed|time|duration):? |\()\d+(?:\.\d+)? ?(?:[mµn]?s|secs?|seconds?)\b"
    r"|\bduration_ms:? [\d.]+"
)
_LACK = re.compile(
    r"(?i)(?:command |: )not found|cannot find (?:module|package)|no module named|no such file|can't open file"
    r"|missing script|permission denied|read-only file system|network is unreachable|could not resolve"
    r"|name resolution|connection refused|not a git repository"
    r"|\b(?:ENOENT|ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|EACCES|EROFS)\b"
)
# Shells word this differently, and only the program's name matters.
_NOT_FOUND = re.compile(r"\S+: (?:line )?(?:\d+: )?([^\s:]+): (?:command )?not found")
_LONGEST_LINE = 2000
_MOST_SIGNS = 5000


@dataclass(frozen=True)
class OutputSignature:
    ending: tuple[str, ...]
    """These are the lines from the last uncaught exception on, or all lines if there is none."""
    places: frozenset[str]
    """It names these files and lines of the project, which tell one bare `assert` from another."""
    tests: frozenset[str]
    error_types: frozenset[str]
    errors: frozenset[str]
    values: frozenset[str]
    complaints: frozenset[str]
    """Compilers and TAP print these lines, such as "error: …"."""
    lacks: frozenset[str]
    """These lines say that a program, a module, a file or the network is not there."""

    @classmethod
    def of(cls, output: str) -> "OutputSignature":
        tests, types, errors, values, complaints, lacks = found = [set[str]() for _ in range(6)]
        places = set()
        output = re.sub(r"error: \|-\n +", "error: ", output)
        for raised in _RAISED.findall(output):
            if not _ERROR.fullmatch(line := "".join(raised)[:_LONGEST_LINE]):
                values.add(line)
        for line in dict.fromkeys(printed.strip()[:_LONGEST_LINE] for printed in output.splitlines()):
            if test := _TEST.fullmatch(line):
                tests.add(test[test.lastindex or 0].replace("\\#", "#"))
            elif error := _ERROR.fullmatch(line):
                types.add(error[1])
                errors.add(f"{error[1]}: {error[2] or ''}")
            elif error := _TAP_ERROR.fullmatch(line):
                types.add(error[1])
            elif value := _VALUE.fullmatch(line):
                values.add(value[value.lastindex or 0])
            elif _COMPLAINT.fullmatch(line):
                complaints.add(line)
            if _LACK.search(line):
                lacks.add(_in_any_shell(line))
            if not _NOT_OURS.search(line):
                places |= {":".join(filter(None, place)) for place in _PLACE.findall(line)}
        masked = (frozenset(map(steady, sorted(lines)[:_MOST_SIGNS])) for lines in found)
        return cls(_ending(output), frozenset(places), *masked)

    def summary(self) -> str:
        """Return the failure that the output names, or an empty text."""
        return some(sorted(self.tests or self.errors or self.complaints or self.lacks or self.error_types), 3)

    def difference_in(self, now: "OutputSignature", *, same_style: bool) -> str | None:
        """Say how `now` differs, if it does. A test runner words its report differently for a terminal."""
        lacks = now.lacks - self.lacks if same_style or not self.lacks else frozenset()
        if lacks:
            return f"Something is missing in the sandbox: {some(sorted(lacks), 2)}"
        pairs = [("failing tests", self.tests, now.tests), ("errors", self.error_types, now.error_types)]
        for name, before, after in (
            ("places", self.places, now.places),
            ("errors", self.complaints, now.complaints),
            ("errors", self.errors, now.errors),
            ("values", self.values, now.values),
        ):
            if same_style or (before and after):
                pairs.insert(1, (name, before, after))
        for name, before, after in pairs:
            if before != after:
                return _differing(name, sorted(before - after), sorted(after - before))
        if self.lacks and not now.lacks:
            return f"It did not say this time: {some(sorted(self.lacks), 2)}"
        # A test runner says which tests failed and why. In any other output, any line may be the reason.
        if self.tests and (self.errors or self.values or self.complaints):
            return None
        return self.other_output_in(now)

    def other_output_in(self, now: "OutputSignature") -> str | None:
        """Return None if both end with the same lines. Their order may differ, as two streams mix freely."""
        then_lines, now_lines = Counter(self.ending), Counter(now.ending)
        # Masking is slow, and most lines are equal without it.
        before, after = (
            Counter(map(_steady_line, lines.elements()))
            for lines in (then_lines - now_lines, now_lines - then_lines)
        )
        return None if before == after else _differing("outputs", list(before - after), list(after - before))


def _in_any_shell(line: str) -> str:
    return f"{lack[1]}: not found" if (lack := _NOT_FOUND.fullmatch(line[:300])) else line


def _steady_line(line: str) -> str:
    return steady(_TIMES.sub("<time>", _in_any_shell(line)), 20_000) + line[20_000:]


def _ending(output: str) -> tuple[str, ...]:
    lines = _FRAMES.sub("", _CRASH.split(output)[-1]).split("\n")
    # A progress bar draws over its line again and again.
    shown = (line.rstrip().rpartition("\r")[2].strip() for line in lines)
    return tuple(filter(None, shown))


def _differing(name: str, before: list[str], after: list[str]) -> str:
    this_time, captured = (some([line[:300] for line in lines], 3) or "none" for lines in (after, before))
    return f"The {name} differ. Only this time: {this_time}. Only when captured: {captured}."
