"""How the tests of a pytest session failed, and whether they failed so again."""

import json
import os
import re
from collections import Counter
from collections.abc import Mapping
from pathlib import Path

from pytest_reproseed.bundle.portable import Portable
from pytest_reproseed.bundle.text import some, uncolored
from pytest_reproseed.evidence.redaction import redact
from pytest_reproseed.evidence.snapshot import Record
from pytest_reproseed.evidence.volatile import normalize
from pytest_reproseed.sandbox.model import WORKSPACE

PROBE = "_reproseed_probe.py"
TESTIMONY = "session.json"

# What follows depends on the verbosity, on CI being set, and on timing.
_EXPLANATION = re.compile(r"(?m)(^(?:\w+: )?assert .*)[\s\S]*|^(?:Call log:|Aria snapshot:)[\s\S]*")
_OF_THE_MACHINE = [
    (r"[^\s'\"]{0,200}/pytest-of-[^/\s]+/pytest-\d+(?:/popen-gw\d+)?", "<tmp>"),
    (r"(?:(?:/private)?/var/folders/[\w+/-]+/T|/tmp)/tmp\w{8}", "<tmp>"),
    (
        r"[^\s'\"(]{0,200}/(?:(?:site|dist)-packages|sandbox/lent|sandbox/site/\d+|lib/python3\.\d+)/",
        "<library>/",
    ),
    # Whether pytest names the type depends on quotes in the explanation.
    (r"^AssertionError: (?=assert )", ""),
    (r"/tmp/home\b", "~"),
    # pytest shortens a long value in the middle, which leaves the ends of an address or a path.
    (r"\.\.\.[\w ]{0,30}?(?:0?x)?[0-9a-f]{6,}>", "...>"),
    (r"\b(pid[ =:]+)\d+", r"\1<pid>"),
]
_SET = re.compile(r"\{([^{}:]{1,2000})\}")


class Failure(Record):
    test: str
    phase: str
    message: str
    place: str = ""
    """File and line, if those are the project's."""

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
        failure.test = redact(portable.text(failure.test))
        place = portable.text(failure.place)
        is_ours = place.startswith(f"{WORKSPACE}/") and "-packages/" not in place
        failure.place = place.removeprefix(f"{WORKSPACE}/") if is_ours else ""
    return session


def steady(text: str) -> str:
    """Without what differs between two runs of one failure."""
    text = text[:2000]
    for pattern, mask in _OF_THE_MACHINE:
        text = re.sub(pattern, mask, text)
    # The order of a set changes from process to process.
    text = _SET.sub(lambda found: "{" + ", ".join(sorted(found[1].split(", "))) + "}", text)
    return " ".join(normalize(text).split())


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
    if not (parts or then.failures) and now.passed != then.passed:
        parts.append(f"{now.passed} passed, but {then.passed} when captured.")
    return " ".join(parts) or None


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
