"""What a child pytest is told, and what it answers.

A run starts many children, so this imports nothing that is slow to load.
"""

import json
import re
from dataclasses import asdict, dataclass, field
from enum import Enum
from typing import Any, Literal

import pytest

ANSWER = "answer.json"
"""The child writes its `FileRun` to this file, beside its instructions."""
HEARD = "heard.jsonl"
"""The listener of each Python in the child writes to this file."""
NEXT = "next.json"
"""A child that stays finds its next instructions in this file. If they name no test file, it ends."""
POLL_SECONDS = 0.005
WEB_ELSEWHERE = (":80", ":443")
"""A browser reaches the CDNs that it is allowed on these ports."""
_ON_THIS_MACHINE = re.compile(r"(?:(?:::ffff:)?127[.\d]+|0\.0\.0\.0|::1?|[\w.-]*localhost):(\d+)(?:,|$)")


@dataclass(frozen=True)
class ExpectedException:
    """A marked test must raise this, at this statement."""

    statement: str
    type: str
    values: dict[str, list[str]]
    """For each fact of the failure, these are the patterns of which one must fit."""
    path: list[str] = field(default_factory=list)
    """These are the names of the test's classes, and then its own."""
    kind: Literal["marked"] = "marked"


@dataclass(frozen=True)
class ExpectedValue:
    """A scenario's test must fail at its assertion, on one of these values."""

    actuals: list[Any]
    oracle: str | None = None
    secrets: list[str] = field(default_factory=list)
    """These are the environment variables that its steps read."""
    kind: Literal["scenario"] = "scenario"


Expected = ExpectedException | ExpectedValue


def secrets_of(expected: Expected | None) -> list[str]:
    return expected.secrets if isinstance(expected, ExpectedValue) else []


@dataclass(frozen=True)
class MinimizeThere:
    """The child runs in a version of the project where the test fails, and minimizes it there."""

    node: str
    home: str
    """This is the user's tree, which serves as the good build."""
    folder: str
    report_dir: str
    result_file: str
    resume: bool
    scene: tuple[str, str] | None = None
    """The failure already has a fingerprint, with this route and seam."""


@dataclass(frozen=True)
class Selection:
    """The child collects `arguments` and runs `tests` in that order. It answers how the last of them ended."""

    arguments: list[str]
    tests: list[str]
    """Each is as `address_of` gives it."""


@dataclass(frozen=True)
class Fence:
    """Within this, a child reaches no server that ran before it, and changes only its own files."""

    ports: list[int]
    """Those servers listen on these ports of this machine."""
    permitted: list[str]
    """It may change these files, and reach the servers whose names end so."""


def port_of(server: str) -> int | None:
    """Return the port in one of a `FileRun`'s servers, if that is on this machine."""
    found = _ON_THIS_MACHINE.match(server)
    return int(found[1]) if found else None


def address_of(node: pytest.File | pytest.Item) -> str:
    """Return the argument by which pytest finds that node from any folder."""
    inside = (link for link in node.listchain() if link.path == node.path)
    return "::".join([str(node.path), *(link.name for link in inside if not isinstance(link, pytest.File))])


@dataclass(frozen=True)
class Instructions:
    """With no `file`, the child runs what its command line says, and only keeps off the parent's files."""

    file: str | None = None
    browser: str | None = None
    expected: Expected | None = None
    must_pass: bool = False
    written_between: tuple[float, float] | None = None
    """Note the servers that the test uses, and the files that it reads which were written in this time."""
    caps: tuple[float, float] | None = None
    """These are the most milliseconds for an action and for an assertion."""
    gateway_allows: tuple[str, ...] | None = None
    """If this is given, pages go through a gateway, and a wait ends once they have nothing left to do."""
    longest_wait: float | None = None
    """A page that may get news at any time is at rest once it has had none for well over so many seconds."""
    stays: bool = False
    """If the test passes, the child keeps its session's fixtures and waits for further files."""
    database: str | None = None
    """Django's test databases get this suffix."""
    minimize: MinimizeThere | None = None
    selection: Selection | None = None
    """These tests of the suite are run in place of `file`."""

    def as_json(self) -> str:
        return json.dumps(asdict(self))

    @classmethod
    def from_json(cls, text: bytes) -> "Instructions":
        data = json.loads(text)
        if expected := data["expected"]:
            data["expected"] = (ExpectedException if expected["kind"] == "marked" else ExpectedValue)(
                **expected
            )
        if selection := data.get("selection"):
            data["selection"] = Selection(**selection)
        return cls(**data | {"minimize": data["minimize"] and MinimizeThere(**data["minimize"])})


INSTRUCTIONS = pytest.StashKey[Instructions]()
"""The config of a child has this."""


class End(str, Enum):
    PASSED = "passed"
    FAILED = "failed"
    FIXTURE_FAILED = "fixture-failed"
    NOT_RUN = "not-run"
    """pytest did not start, the file could not be imported, or the test was skipped."""
    HUNG = "hung"


class CheckKind(str, Enum):
    AS_EXPECTED = "as-expected"
    MISSED = "missed"
    """The test passed or failed differently, as some repeats of a flaky one may."""
    ERROR = "error"


@dataclass(frozen=True)
class CheckResult:
    """This says whether one test of a file ended as it was expected to."""

    kind: CheckKind
    complaint: str = ""


@dataclass(frozen=True)
class FileRun:
    """How a test file ended when another pytest ran it. The fields from `exit_code` on are the parent's."""

    end: End
    error: str = ""
    """This is the type of the first exception."""
    message: str = ""
    facts: dict[str, str] = field(default_factory=dict)
    statement: str = ""
    """This statement of the test raised it."""
    repeat: int = 0
    """So many earlier statements have the same text."""
    at_expected_statement: bool = False
    file: str = ""
    """The test was in this file."""
    stays: bool = False
    cut_short: bool = False
    """A call ran into its cap, and might have succeeded in the test's own time."""
    longest_wait: float | None = None
    """So many seconds went into its slowest call that was no navigation, if its calls were watched."""
    is_reordered: bool = False
    """Left to itself, pytest would have run the tests that its arguments name in another order."""
    checks: list[CheckResult] = field(default_factory=list)
    page_ports: list[int] = field(default_factory=list)
    """The test's pages and its base URL have these ports on loopback."""
    client_ports: list[int] = field(default_factory=list)
    """Python sent requests to these."""
    servers: list[str] = field(default_factory=list)
    """These may keep data. Each is an address, perhaps with a database, or "behind" and a driver or a command."""
    leftovers: list[str] = field(default_factory=list)
    """It read these files, which an earlier run of this session had written."""
    changed: list[str] = field(default_factory=list)
    """It changed these files, which it had not made."""
    has_an_unheard_app: bool = False
    """The tests started a web server in which no listener ran, so nothing tells which files it uses."""
    secrets: list[str] = field(default_factory=list, repr=False)
    """The child's session had cookies of its own, which its output and its values may hold."""
    exit_code: int | None = None
    foreign_ports: list[int] = field(default_factory=list)
    """These of its ports still listened after it had ended."""
    refused: list[str] = field(default_factory=list)
    """Its fence kept it away from these."""
    output: str = ""
    """These are its last lines."""
    whole_output: str = field(default="", repr=False)
    seconds: float = 0.0

    @property
    def has_run(self) -> bool:
        """The child sees no test under xdist, and gives no answer where the plugin is missing."""
        return self.end not in (End.NOT_RUN, End.HUNG) or bool(self.error)

    @property
    def as_expected(self) -> bool:
        return any(check.kind is CheckKind.AS_EXPECTED for check in self.checks)

    @property
    def used_a_running_app(self) -> bool:
        return bool(self.page_ports) and set(self.page_ports) <= set(self.foreign_ports)

    def complaint(self) -> str | None:
        """Return None if one of the file's tests ended as it must, and none had an error."""
        if self.end is End.HUNG:
            return "it did not end"
        if errors := [check for check in self.checks if check.kind is CheckKind.ERROR]:
            return errors[0].complaint
        if self.as_expected:
            return None
        return self.checks[0].complaint if self.checks else "no test ran"

    def __str__(self) -> str:
        cause = (
            f" ({': '.join(filter(None, [self.error, self.message]))})" if self.error or self.message else ""
        )
        return {
            End.PASSED: "the test passes",
            End.FAILED: "the test fails too" if self.at_expected_statement else f"it fails elsewhere{cause}",
            End.FIXTURE_FAILED: f"a fixture fails{cause}",
            End.NOT_RUN: f"the test cannot run{cause}",
            End.HUNG: "the test did not end",
        }[self.end]
