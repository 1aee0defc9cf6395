"""What a test's exception says, and whether an emitted test has raised the expected one.

A child pytest loads this, so it must not import Playwright.
"""

import ast
import linecache
import re
import sys
import sysconfig
import traceback
from collections.abc import Hashable
from dataclasses import dataclass
from pathlib import Path
from types import FrameType

import pytest

from pytest_reproseed.engine.outcome import Signature
from pytest_reproseed.marked.instrument import Place
from pytest_reproseed.marked.operators import Compared, negated_value, reading_of
from pytest_reproseed.marked.outline import Outline
from pytest_reproseed.marked.source import Function, Source
from pytest_reproseed.report.comparison import READING, SEPARATOR, UNCUT, as_read
from pytest_reproseed.runner.messages import ExpectedException
from pytest_reproseed.scrub.patterns import Pattern
from pytest_reproseed.scrub.redaction import redact_learned
from pytest_reproseed.scrub.volatile import normalize, portable
from pytest_reproseed.subject.python_source import span

Facts = dict[str, str]

_EXPECT = re.compile(
    r"(?P<expected>.*?)\nActual value: (?P<actual>.*?) ?(\nError: |\nCall log:|\nAria snapshot:|\Z)",
    re.DOTALL,
)
_UNITTEST = {"assertNotEqual": "!=", "assertAlmostEqual": "about", "assertNotAlmostEqual": "not about"}
# pytest's message leaves out parts of a value that is long, deep or has many items.
_NEVER_CUT = 12
_STANDARD = sysconfig.get_path("stdlib")


@dataclass(frozen=True)
class Failure(Signature):
    """A signature, with the parts that are too bulky to show."""

    place: Place | None = None
    anomalies: frozenset[str] = frozenset()
    typed: str = ""
    """All that the test entered, by which its own random data is known."""

    @property
    def kind(self) -> Hashable:
        return self.place, self.code

    def fact(self, name: str) -> str:
        return str(dict(self.facts).get(name, ""))

    @property
    def message(self) -> str:
        """Fingerprints are made of this and stored in issues, so it has the bare operands."""
        bare = tuple((name, fact) for name, fact in self.facts if name not in (READING, UNCUT))
        return Signature(self.code, bare).message

    def __str__(self) -> str:
        return str(self._as_read())

    def spread_out(self, width: int) -> str:
        return self._as_read().spread_out(width)

    def _as_read(self) -> Signature:
        return Signature(self.code, tuple(as_read(self.facts).items()))


class Comparisons:
    """A pytest plugin that remembers the operands of the last failed `assert`, which its message cuts short."""

    def __init__(self) -> None:
        self._last: tuple[tuple[int, int], dict[int, Compared]] | None = None
        """Where the assertion is, and the operands of each comparison that it made."""
        self._test = ""

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        self._test, self._last = getattr(item, "originalname", ""), None

    def pytest_assertrepr_compare(self, op: str, left: object, right: object) -> None:
        frames = (frame for frame, _ in traceback.walk_stack(sys._getframe(1)))
        asserting = next(frame for frame in frames if not _is_in(frame, "_pytest", "pluggy"))
        where = (id(asserting), asserting.f_lineno)
        if not self._last or self._last[0] != where:
            self._last = (where, {})
        self._last[1][asserting.f_lasti] = Compared(op, _in_full(left), _in_full(right))

    def facts_of(self, error: BaseException) -> Facts:
        facts = self._values_of(error)
        # Playwright's failures are told apart by their locator.
        if not (_is_playwrights(error) or _EXPECT.match(str(error))) and (origin := self._origin_of(error)):
            facts["origin"] = origin
        return facts

    def _origin_of(self, error: BaseException) -> str | None:
        """A helper is one step, but it can fail in several places, and a bare `assert` says nothing else."""
        for frame, line in reversed(list(traceback.walk_tb(error.__traceback__))):
            code = frame.f_code
            if code.co_name == self._test:
                break
            installed = code.co_filename.startswith(("<", _STANDARD)) or "-packages" in code.co_filename
            if not (installed or code.co_name.startswith("<") or _is_in(frame, "pytest_reproseed")):
                return f"{code.co_name}: {linecache.getline(code.co_filename, line).strip()}"
        return None

    def _values_of(self, error: BaseException) -> Facts:
        last = self._last
        frames = list(traceback.walk_tb(error.__traceback__))
        message = str(error)
        if isinstance(error, AssertionError):
            if found := _EXPECT.match(message):
                expected = re.sub(r"^(Locator|Page)( [\w ]+?)? expected ", "", found["expected"])
                return {"expected": expected, "actual": found["actual"]}
            if last and frames and last[0] == (id(frames[-1][0]), frames[-1][1]):
                made = list(last[1].values())
                actual, expected = map(SEPARATOR.join, zip(*(pair.operands for pair in made), strict=True))
                return _operands(actual, expected, reading_of(made, *frames[-1]))
            for frame, _ in frames:
                if _is_in(frame, "unittest") and {"first", "second"} <= set(frame.f_locals):
                    actual, expected = (_in_full(frame.f_locals[name]) for name in ("first", "second"))
                    return _operands(actual, expected, _UNITTEST.get(frame.f_code.co_name, "=="))
            # pytest goes on to print every object involved, with state that has nothing to do with it.
            message = message.partition("\n + ")[0]
            if frames and len(uncut := _in_full(negated_value(*frames[-1]))) > _NEVER_CUT:
                return {"error": message.strip(), UNCUT: uncut}
        elif _is_playwrights(error):
            message = re.split(r"\n(Call log:|=+ logs|\s+at |\s+1\) )", message)[0]
            # Only some versions of Playwright name such a call.
            message = re.sub(r"^\w+\.expect_\w+: ", "", message)
        return {"error": message.strip()}


def _operands(actual: str, expected: str, reading: str) -> Facts:
    is_plain = set(reading.split(SEPARATOR)) == {"=="}
    return {"actual": actual, "expected": expected} | ({} if is_plain else {READING: reading})


def first_failure(error: BaseException) -> BaseException:
    """pytest-playwright groups soft failures, and puts a hard one, which came last, in front."""
    group = getattr(error, "exceptions", None)
    if not group or "oft assertion" not in str(error):
        return error
    first: BaseException = group[1] if str(error).startswith("Test and") else group[0]
    return first


def statement_key(text: str) -> str:
    """A shortened loop is still the same statement."""
    return text.partition(" in ")[0] if text.startswith("for ") else text


def line_in_the_test(item: pytest.Item, error: BaseException) -> int | None:
    """A soft assertion has none, since it is raised after the test has returned."""
    test = (item.path, getattr(item, "originalname", ""))
    frames = traceback.walk_tb(error.__traceback__)
    return next(
        (line for frame, line in frames if (Path(frame.f_code.co_filename), frame.f_code.co_name) == test),
        None,
    )


def failing_statement(file: Path, line: int) -> tuple[str, int]:
    """Return the key of the test's statement on that line, and how many earlier ones have the same key."""
    source = Source(file.read_text(encoding="utf-8"))
    functions = (node for node in ast.walk(source.tree) if isinstance(node, Function))
    outline = Outline(source, next(node for node in functions if line in span(node)))
    if not (statement := outline.at_line(line)):
        return "", 0
    key = statement_key(statement.text)
    return key, sum(
        statement_key(other.text) == key for other in outline.statements if other.line < statement.line
    )


def difference_from(
    expected: ExpectedException, item: pytest.Item, error: BaseException, comparisons: Comparisons
) -> str | None:
    """Return None if an emitted test failed at the same statement, with the same exception and values."""
    line = line_in_the_test(item, error)
    if line and expected.statement not in _plain_and_masked(failing_statement(item.path, line)[0]):
        return f"it failed at another statement, on line {line}"
    if type(error).__name__ != expected.type:
        return f"it failed with {type(error).__name__}, not with {expected.type}"
    facts = comparisons.facts_of(error)
    for name, variants in expected.values.items():
        texts = _plain_and_masked(portable(facts.get(name, "")))
        if name != READING and not any(Pattern(tuple(variants)).accepts(text, any_id=True) for text in texts):
            return f"the {name} value was {facts.get(name)!r}, not {variants[0]!r}"
    return None


def _plain_and_masked(text: str) -> tuple[str, str]:
    """A bundle has what is expected with its secrets masked."""
    return text, redact_learned(text)


def anomaly(text: str) -> str:
    return normalize(portable(text.strip().partition("\n")[0]))


def _is_playwrights(error: BaseException) -> bool:
    return type(error).__module__.startswith("playwright.")


def _is_in(frame: FrameType, *packages: str) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in packages


def _in_full(value: object, depth: int = 0) -> str:
    """Its repr, but with sets in order, since theirs changes from process to process."""
    try:
        if depth < 20 and isinstance(value, set | frozenset) and value:
            return "{" + ", ".join(sorted(_in_full(item, depth + 1) for item in value)) + "}"
        if depth < 20 and type(value) is list:
            return "[" + ", ".join(_in_full(item, depth + 1) for item in value) + "]"
        if depth < 20 and type(value) is tuple:
            return f"({', '.join(_in_full(item, depth + 1) for item in value)}{',' * (len(value) == 1)})"
        if depth < 20 and type(value) is dict:
            return (
                "{" + ", ".join(f"{key!r}: {_in_full(item, depth + 1)}" for key, item in value.items()) + "}"
            )
        return repr(value)
    except Exception as error:
        return f"<{type(value).__name__}, whose repr raises {type(error).__name__}>"
