"""What any command's output says of its failure. An exit code alone is the same for a bug and a missing module."""

import re
from dataclasses import dataclass

from pytest_reproseed.bundle.steady import steady
from pytest_reproseed.bundle.text import some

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
_VALUE = re.compile(r"(?:E +(assert .*)|((?:[Ee]xpected|actual|Received): .*?),?)")
_LACK = re.compile(
    r"(?i)(?:command |: )not found|cannot find (?:module|package)|no module named|no such file|can't open file"
    r"|missing script|permission denied|read-only file system|network is unreachable|could not resolve"
    r"|name resolution|connection refused|not a git repository"
    r"|\b(?:ENOENT|ENOTFOUND|EAI_AGAIN|ECONNREFUSED|ENETUNREACH|EACCES|EROFS)\b"
)
# Shells word this differently, and only the program's name matters.
_NOT_FOUND = re.compile(r".*?([^\s:]+): (?:command )?not found")
_LONGEST_LINE = 2000
_MOST_SIGNS = 5000


@dataclass(frozen=True)
class Signs:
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
        output = re.sub(r"error: \|-\n +", "error: ", output)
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
                lacks.add(f"{lack[1]}: not found" if (lack := _NOT_FOUND.fullmatch(line[:300])) else line)
        return cls(*(frozenset(map(steady, sorted(one)[:_MOST_SIGNS])) for one in found))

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
            ("errors", self.complaints, now.complaints),
            ("errors", self.errors, now.errors),
            ("values", self.values, now.values),
        ):
            if same_style or (before and after):
                pairs.insert(1, (name, before, after))
        for name, before, after in pairs:
            if before != after:
                this_time, captured = (
                    some(sorted(one), 3) or "none" for one in (after - before, before - after)
                )
                return f"The {name} differ. Only this time: {this_time}. Only when captured: {captured}."
        if self.lacks and not now.lacks:
            return f"It did not say this time: {some(sorted(self.lacks), 2)}"
        return None
