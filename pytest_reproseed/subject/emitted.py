"""What every emitted test has: its docstring, its place, and a stamp that tells whether it was edited."""

import hashlib
import json
import os
import re
from collections.abc import Iterable
from itertools import chain, count
from pathlib import Path

import pytest

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.outcome import Signature
from pytest_reproseed.engine.result import Result
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.volatile import fingerprint
from pytest_reproseed.subject.python_source import docstring, literal, without_layout

NOT_NEEDED = "not needed to fail"
"""With no control, this comment marks a step that the shortest failing list does not have."""

_HEADER = re.compile(
    r'^# Written by pytest-reproseed from (".*")\. Checksum ([0-9a-f]{12})\.\n', re.MULTILINE
)
_FAILURE = re.compile(r'"""(?:Fails with|Passes while the app shows) (.*?)\n\n', re.DOTALL)
_NO_CONTROL = f"\nControl: {ControlKind.NONE.value}."
_FINGERPRINT = re.compile(r"^(F|Defect f)ingerprint: ([0-9a-f]{64})$", re.MULTILINE)


def repeats_for(result: Result) -> int:
    return result.rate.repeats() if result.rate else 1


def describe(
    result: Result, route: str, seam: str, finding: str | None = None, *, defect: bool = False
) -> str:
    """Return the docstring of an emitted test."""
    signature = result.signature
    assert isinstance(signature, Signature)
    failure = redact(signature.spread_out(120))
    paragraphs = [f"{'Passes while the app shows' if defect else 'Fails with'} {failure}"]
    if defect:
        paragraphs.append(
            "This is a defect test. It asserts the bug, and so fails once that is fixed. What follows is "
            "about the same steps with the intended behaviour asserted."
        )
    if finding:
        paragraphs.append(finding)
    if result.rate:
        paragraphs.append(
            f"The failure comes only sometimes, so the test runs {repeats_for(result)} times. While the bug "
            "is there, at least one of them fails with a probability of 99% or more."
        )
    if result.shortest not in (None, result.kept):
        paragraphs.append(
            f'It also fails without the lines marked "{NOT_NEEDED}", but a correct app may need them.'
        )
    paragraphs += [result.message, f"Control: {result.control.value}. {result.control.meaning}"]
    digest = fingerprint(route=route, type_=signature.code, message=signature.message, seam=seam)
    return docstring([*paragraphs, f"{'Defect fingerprint' if defect else 'Fingerprint'}: {digest}"])


def bug_of(text: str) -> tuple[str, bool] | None:
    """Return the fingerprint in an emitted test's docstring, and whether it is a defect test."""
    # The app's text comes before ours, so a line that it has forged is never the last.
    found = _FINGERPRINT.findall(text)
    return (found[-1][1], found[-1][0] != "F") if found else None


def xfail_marker(result: Result, raises: str | None, reason: str | None = None) -> str:
    reason = literal(reason or f"known bug: {redact(str(result.signature))[:200]}")
    # Some repeats of a flaky test pass, and a strict marker would fail those.
    strict = f"strict={not result.rate}, "
    return f"@pytest.mark.xfail({strict}{f'raises={raises}, ' if raises else ''}reason={reason})"


def origin_of_item(item: pytest.Item) -> str:
    """Return the node id from the file's name on, so that the folder can be moved."""
    return f"{item.path.name}::{item.nodeid.partition('::')[2]}".removesuffix("[chromium]")


def stamp(source: str, origin: str) -> str:
    # Python reads "coding: x" in a first-line comment as the file's encoding.
    named = json.dumps(origin).replace("coding", "\\u0063oding")
    return (
        f"# Written by pytest-reproseed from {named}. Checksum {_checksum(without_layout(source))}.\n{source}"
    )


def _checksum(source: str) -> str:
    return hashlib.sha256(source.encode()).hexdigest()[:12]


def choose_path(
    folder: Path, names: Iterable[str], origin: str, root: Path, source: str | None = None, *, force: bool
) -> Path:
    """Return the first name that is free, or whose test `source` may replace.

    Raises if that test was edited and `force` is not set.
    """
    plain = list(names)
    numbered = (plain[-1].replace("_minimized.py", f"_{n}_minimized.py") for n in count(2))
    earlier = earlier_tests(folder, origin)
    # A file that we wrote before keeps its name, even if a plainer one has become free.
    for path in earlier:
        if not is_untouched(path):
            if path.name in plain and _may_replace(path, force):
                return path
        elif source is None or _supersedes(source, _read(path)):
            return path
    elsewhere = _emitted_names(root, outside=folder)
    for name in chain(plain, numbered):
        path = folder / name
        if not path.exists():
            if name not in elsewhere:
                return path
        elif _origin_of(path) is None and _may_replace(path, force):
            return path
    raise AssertionError("the numbered names never end")


def earlier_tests(folder: Path, origin: str) -> list[Path]:
    """Return the tests that were emitted for the same original."""
    readable = (path for path in folder.glob("*_minimized.py") if path.is_file() and os.access(path, os.R_OK))
    return sorted(path for path in readable if _origin_of(path) == origin)


def _supersedes(new: str, old: str) -> bool:
    """A test for another failure stays, and so does one that was seen to pass when the new one was not."""
    same_bug = (bug := bug_of(old)) and bug[0] == (bug_of(new) or ("",))[0]
    same_words = (words := _FAILURE.search(old)) and words[1] == (_FAILURE.search(new) or ("", ""))[1]
    return bool(same_bug or same_words) and (_NO_CONTROL in old or _NO_CONTROL not in new)


def _may_replace(path: Path, force: bool) -> bool:
    if not force and not is_untouched(path):
        raise ReproseedError(
            f"{path.name} is there already and was edited by hand. Rename it, or pass --reproseed-force "
            "to replace it (a copy is kept in the run's folder)."
        )
    return True


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise ReproseedError(f"{path.name} is in the way and cannot be read: {error.strerror}.") from None


def _origin_of(path: Path) -> str | None:
    header = _HEADER.search(_read(path))
    try:
        return json.loads(header[1]) if header else None
    except ValueError:
        return None


def is_untouched(path: Path) -> bool:
    header = _HEADER.match(text := _read(path))
    if not header:
        return False
    source = text[header.end() :]
    # Version 0.2.0 summed the text itself.
    return header[2] == _checksum(source) or header[2] == _checksum(without_layout(source))


def _emitted_names(root: Path, outside: Path) -> set[str]:
    """Two modules of one name abort pytest's collection."""
    names: set[str] = set()
    for folder, folders, files in os.walk(root):
        if "pyvenv.cfg" in files:
            folders.clear()
        folders[:] = [
            name for name in folders if name[0] != "." and name not in ("node_modules", "__pycache__")
        ]
        if Path(folder) != outside:
            names.update(name for name in files if name.endswith("_minimized.py"))
    return names
