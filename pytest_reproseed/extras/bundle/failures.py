"""How the tests of a pytest session failed, and whether they failed so again."""

import hashlib
import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pydantic import Field

from pytest_reproseed.extras.bundle.portable import Portable
from pytest_reproseed.extras.bundle.snapshot import Record
from pytest_reproseed.extras.bundle.text import some, uncolored
from pytest_reproseed.extras.sandbox.model import WORKSPACE
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.volatile import steady

PROBE = "_reproseed_probe.py"
TESTIMONY = "session.json"

# What follows depends on the verbosity, on CI being set, and on timing.
_EXPLANATION = re.compile(r"(?m)(^(?:\w+: )?assert .*)[\s\S]*|^(?:Call log:|Aria snapshot:)[\s\S]*")
_SHORTENED = re.compile(r"(?m)^(?:\w+: )?assert .*\.\.\.")


class Failure(Record):
    test: str
    phase: str
    message: str
    place: str = ""
    """File and line, if those are the project's."""
    compared: list[str] = Field(default=[], description="A hash of each side, if the message shortens them.")
    frames: list[str] = Field(default=[], description="The project's lines that led there, outermost first.")

    def describe(self) -> str:
        phase = "" if self.phase == "call" else f" ({self.phase})"
        return f"{self.test}{phase}: {self.said()}"

    def said(self) -> str:
        return " ".join(self.message.split())[:300] + (f" at {self.place}" if self.place else "")


class Session(Record):
    failures: list[Failure]
    passed: int
    python: str = ""


def probe_source() -> bytes:
    return Path(__file__).with_name("probe.py").read_bytes()


def probe_variables(folder: str, env: Mapping[str, str]) -> dict[str, str]:
    """What makes pytest load the probe from that folder, and write there."""
    additions = {"PYTHONPATH": (folder, os.pathsep), "PYTEST_PLUGINS": (PROBE.removesuffix(".py"), ",")}
    orders = {"path": os.path.join(folder, TESTIMONY), "restore": {name: env.get(name) for name in additions}}
    joined = {
        name: joint.join(filter(None, [env.get(name), ours])) for name, (ours, joint) in additions.items()
    }
    return {**joined, "REPROSEED_PROBE": json.dumps(orders)}


def session_from(testimony: bytes | None, portable: Portable) -> Session | None:
    """None if pytest never got as far as a session."""
    try:
        text = json.dumps(json.loads(testimony or b""), ensure_ascii=False)
        session = Session.model_validate_json(text.encode(errors="replace"))
    except (ValueError, RecursionError):
        return None
    for failure in session.failures:
        message = _EXPLANATION.sub(r"\1", uncolored(failure.message))
        failure.message = redact(portable.text(message)).strip()[:2000]
        # The probe writes the sides themselves, which may be long.
        sides = failure.compared[:2] if _SHORTENED.search(message) else []
        failure.compared = [
            hashlib.sha256(steady(redact(portable.text(side)), 20_000).encode()).hexdigest() for side in sides
        ]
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


def difference(then: Session, now: Session) -> str | None:
    """None if the same tests failed, each in the same way."""
    lost, new = _unmatched(then, now), _unmatched(now, then)
    instead = {one.test: one for one in new}
    for one in lost:
        if other := instead.get(one.test):
            phase = "" if other.phase == one.phase else f"in {other.phase}, "
            return f"{one.test} failed in another way: {phase}{other.said()}. When captured: {one.said()}."
    parts = [f"Did not fail this time: {some([one.test for one in lost], 3)}."] if lost else []
    if new:
        parts.append(f"Failed only this time: {some([one.describe() for one in new], 3)}.")
    if not parts and (moved := _at_another_line(then, now)):
        parts.append(moved)
    if not parts and (test := _with_other_values(then, now)):
        parts.append(f"{test} compared other values, in the part that pytest shortens. See its output.")
    if not (parts or then.failures) and now.passed != then.passed:
        parts.append(f"{now.passed} passed, but {then.passed} when captured.")
    return " ".join(parts) or None


def _at_another_line(then: Session, now: Session) -> str | None:
    """Two checks that fail inside one helper or library have the same place, and may have the same message."""
    for before in then.failures:
        again = [one.frames for one in now.failures if (one.test, one.phase) == (before.test, before.phase)]
        if before.frames and before.frames not in again:
            this_time, captured = (" > ".join(frames) for frames in (again[0], before.frames))
            return f"{before.test} failed at another line: {this_time}. When captured: {captured}."
    return None


def _with_other_values(then: Session, now: Session) -> str | None:
    """Two long lists that differ in the middle have the same message."""
    before = {(one.test, *one.compared) for one in then.failures if one.compared}
    tests = {test for test, *_ in before}
    again = (one for one in now.failures if one.compared and one.test in tests)
    return next((one.test for one in again if (one.test, *one.compared) not in before), None)


def _unmatched(session: Session, other: Session) -> list[Failure]:
    def key(one: Failure) -> tuple[str, ...]:
        return (one.test, one.phase, one.place, steady(one.message))

    others = Counter(map(key, other.failures))
    unmatched = []
    for one in session.failures:
        others[key(one)] -= 1
        if others[key(one)] < 0:
            unmatched.append(one)
    return unmatched
