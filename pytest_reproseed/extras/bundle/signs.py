"""What any command's output says of its failure. An exit code alone is the same for a bug and a missing module."""

import re
from collections import Counter
from dataclasses import dataclass

from pytest_reproseed.extras.bundle.text import some
from pytest_reproseed.extras.sandbox.model import WORKSPACE
from pytest_reproseed.scrub.volatile import steady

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
class Signs:
    ending: tuple[str, ...]
    """The lines from the last uncaught exception on, or all lines if there is none."""
    places: frozenset[str]
    """The project's files and lines that it names, which tell one bare `assert` from another."""
    tests: frozenset[str]
    error_types: frozenset[str]
    errors: frozenset[str]
    values: frozenset[str]
    complaints: frozenset[str]
    """Lines such as "error: …", of compilers and TAP."""
    lacks: frozenset[str]
    """Lines that say that a program, a module, a file or the network is not there."""

    @classmethod
    def of(cls, output: str) -> "Signs":
        tests, types, errors, values, complaints, lacks = found = [set[str]() for _ in range(6)]
        places = set()
        output = re.sub(r"error: \|-\n +", "error: ", output)
        for raised in _RAISED.findall(output):
            if not _ERROR.fullmatch(line := "".join(raised)[:_LONGEST_LINE]):
                values.add(line)
        for line in dict.fromkeys(one.strip()[:_LONGEST_LINE] for one in output.splitlines()):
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
        masked = (frozenset(map(steady, sorted(one)[:_MOST_SIGNS])) for one in found)
        return cls(_ending(output), frozenset(places), *masked)

    def summary(self) -> str:
        """Empty if the output names no failure."""
        return some(sorted(self.tests or self.errors or self.complaints or self.lacks or self.error_types), 3)

    def difference_in(self, now: "Signs", *, same_style: bool) -> str | None:
        """None if `now` shows the same failure. A test runner words its report differently for a terminal."""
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

    def other_output_in(self, now: "Signs") -> str | None:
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
