"""The checks that every kind of bundle gets."""

import hashlib
from collections.abc import Iterator

from pytest_reproseed.extras.bundle.checks import Check, State
from pytest_reproseed.extras.bundle.format import CARD, SOURCE_INDEX, STDERR, STDOUT, VERSION
from pytest_reproseed.extras.bundle.opened import Bundle, Damaged
from pytest_reproseed.extras.bundle.text import some


def content_checks(bundle: Bundle) -> Iterator[Check]:
    """After a FAIL, nothing more in the bundle can be relied on."""
    if damage := bundle.damage():
        yield Check("integrity", State.FAIL, some(damage))
        return
    yield Check("integrity", State.PASS, f"{len(bundle.files) - 1} files match their SHA-256")
    try:
        manifest, index, lockfiles = bundle.manifest, bundle.source_index, bundle.environment.lockfiles
        for name in (CARD, STDOUT, STDERR):
            bundle.read(name)
    except Damaged as error:
        yield Check("format", State.FAIL, str(error))
        return
    yield Check(
        "format", State.PASS, f"version {VERSION}, kind {manifest.kind.value}, by {manifest.created_by}"
    )
    stored = {name: hashlib.sha256(file.content).hexdigest() for name, file in bundle.source.items()}
    if stored != {name: entry.sha256 for name, entry in index.files.items()}:
        yield Check("source", State.FAIL, f"The files under snapshot/ are not those in {SOURCE_INDEX}.")
        return
    gaps = [f"left out: {some(list(index.left_out))}"] if index.left_out else []
    gaps += [f"a secret is masked in: {some(index.redacted)}"] if index.redacted else []
    yield Check("source", State.WARN if gaps else State.PASS, "; ".join([f"{len(stored)} files", *gaps]))
    if altered := [name for name, digest in lockfiles.items() if stored.get(name) != digest]:
        yield Check("lockfiles", State.WARN, f"not stored as they were: {some(altered)}")
    elif lockfiles:
        yield Check("lockfiles", State.PASS, some(list(lockfiles)))
    yield from (Check("note", State.WARN, note) for note in manifest.notes[:20])
    if manifest.obstacle:
        yield Check("replayable", State.FAIL, manifest.obstacle)
