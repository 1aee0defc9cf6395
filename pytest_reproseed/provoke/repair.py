"""Find an edit of the original test under which the fault no longer makes it fail, and prove it."""

import tokenize
from dataclasses import dataclass
from pathlib import Path

import pytest

from pytest_reproseed.files import write_atomically
from pytest_reproseed.provoke.provoker import Provoked
from pytest_reproseed.report.folder import REPAIR
from pytest_reproseed.report.model import RepairRecord
from pytest_reproseed.report.patch import holds_a_secret, make_patch
from pytest_reproseed.runner.child import Children
from pytest_reproseed.runner.messages import CheckKind, FileRun, Instructions
from pytest_reproseed.subject.protocol import Repairer

RUNS = 10
_RUNS_WITHOUT_THE_FAULT = 2


@dataclass(frozen=True)
class Repair:
    record: RepairRecord
    has_a_patch: bool
    """There is none if it would hold a secret."""


def repair(
    item: pytest.Item, repairer: Repairer, children: Children, provoked: Provoked, folder: Path
) -> Repair | None:
    """Each candidate runs as a file in a new pytest, with the test's own timeouts and nobody watching."""
    diagnosis, faults = provoked.diagnosis, list(provoked.faults.values())
    if not (diagnosis.point and diagnosis.cured and item.path.is_relative_to(item.config.rootpath)):
        return None
    with tokenize.open(item.path) as file:
        before = file.read().removesuffix("\n") + "\n"
    late = [exchange for fault in faults for exchange in fault.held_in(diagnosis.cured.exchanges)]
    for text in repairer.candidates(diagnosis.point, diagnosis.cured, late):
        added = "\n".join(set(text.splitlines()) - set(before.splitlines()))
        # What the page showed may be this session's own token.
        if holds_a_secret(added):
            continue
        under_the_fault = children.run(
            repairer.as_test(text, faults, RUNS), Instructions(must_pass=True, stays=True)
        )
        if _passes(under_the_fault, RUNS) and _passes_plainly(
            repairer.as_test(text, [], _RUNS_WITHOUT_THE_FAULT), children
        ):
            return _write(item, before, text, folder)
    return None


def _passes_plainly(source: str, children: Children) -> bool:
    told = Instructions(must_pass=True)
    stays = children.has_a_staying_child
    run = children.run_in_the_staying_child(source, told, None) if stays else children.run(source, told)
    children.dismiss()
    return _passes(run, _RUNS_WITHOUT_THE_FAULT)


def _passes(run: FileRun, runs: int) -> bool:
    return not run.complaint() and sum(check.kind is CheckKind.AS_EXPECTED for check in run.checks) >= runs


def _write(item: pytest.Item, before: str, after: str, folder: Path) -> Repair:
    root = item.config.rootpath
    patch = make_patch(root, item.path, before, after, 3)
    if has_a_patch := not holds_a_secret(patch.decode(errors="replace")):
        write_atomically(folder / REPAIR, patch)
    diff = "\n".join(patch.decode(errors="replace").splitlines()[1:])
    return Repair(
        RepairRecord(path=item.path.relative_to(root).as_posix(), diff=diff, runs=RUNS), has_a_patch
    )
