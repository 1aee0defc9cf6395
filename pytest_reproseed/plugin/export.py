"""Write the emitted test and run it. Only a file that ends as it must is allowed to stay."""

import time
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

import pytest

from pytest_reproseed.bundle.recipe import write_recipe
from pytest_reproseed.engine.result import ControlKind, Status
from pytest_reproseed.evidence.files import put_module, write_atomically
from pytest_reproseed.evidence.redaction import redact_known
from pytest_reproseed.evidence.report import Report
from pytest_reproseed.plugin.children import complaint_about, run_child, same_pytest
from pytest_reproseed.plugin.good_build import GoodBuild
from pytest_reproseed.plugin.job import Handover
from pytest_reproseed.plugin.settings import Settings
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.scenario.secrets import remember
from pytest_reproseed.subject.emitted import choose_path, is_untouched, stamp


def export(config: pytest.Config, handover: Handover, report: Report, *, force: bool) -> Path | None:
    """Updates the report. Call it once the suite's fixtures are gone: the child needs their ports."""
    assert handover.source
    began = time.monotonic()
    # The child's output may hold them, and xdist's controller has not read the scenario.
    remember(handover.orders["expect"].get("secrets", ()))
    try:
        path = choose_path(
            Path(handover.test_folder), handover.names, handover.origin, config.rootpath, force=force
        )
        if complaint := _write_and_run(config, handover, report, path):
            report.status, report.message = Status.ERROR, complaint
            return None
        for name, text in handover.files.items():
            write_atomically(Path(handover.folder, name), redact_known(text))
        write_recipe(config, Path(handover.folder), handover.orders)
    except (ReproseedError, OSError) as error:
        report.status, report.message = Status.ERROR, f"The test could not be written: {error}"
        return None
    finally:
        report.elapsed_ms += round((time.monotonic() - began) * 1000)
    if not any(
        fnmatch(path.name, pattern) or path.match(pattern) for pattern in config.getini("python_files")
    ):
        report.warnings.append(
            f"python_files does not match {path.name}, so a plain pytest will not collect it."
        )
    return path


def _write_and_run(config: pytest.Config, handover: Handover, report: Report, path: Path) -> str | None:
    assert handover.source
    before = path.read_bytes() if path.exists() else None
    if before is not None and not is_untouched(path):
        backups = (Path(handover.folder, f"{path.name}.edited-{n}.txt") for n in count(1))
        write_atomically(backup := next(one for one in backups if not one.exists()), before)
        report.notes.append(f"The edited {path.name} was copied to {backup.name} in the run's folder.")
    complaint: str | None = "not run"
    try:
        complaint = _complaint(config, handover, report, path)
        if complaint:
            write_atomically(Path(handover.folder, "minimized.rejected.txt"), handover.source)
        return complaint
    finally:
        if complaint:
            put_module(path, before)


def _complaint(config: pytest.Config, handover: Handover, report: Report, path: Path) -> str | None:
    """Leaves the emitted test at `path`."""
    assert handover.source
    source, orders = handover.source, {**handover.orders, "file": str(path)}
    seconds = 300 + 3 * orders.get("runs", 1) * max(one.ms for one in report.replays) / 1000

    def told(what: str, output: str = "") -> str:
        return (
            f"The result reproduced in every replay, but {what}. "
            f"It was not kept; its text is in the run's folder.\n{output}"
        )

    def run(text: str, name: str, **more: bool) -> str | None:
        put_module(path, stamp(text, handover.origin).encode())
        report.counts.export_runs += 1
        child = run_child(config, lambda scratch: same_pytest(config, scratch), orders | more, seconds)
        complaint = complaint_about(child)
        return complaint and told(f"when {name} was run in a new pytest, {complaint}", child.output)

    # Only a failure shows its reason. So a defect test is first run with the intended behaviour asserted.
    regression = orders.pop("regression", None)
    name = f"{path.name}, written as a regression test," if regression else path.name
    if handover.rehearsed:
        put_module(path, stamp(source, handover.origin).encode())
    elif complaint := run(regression or source, name):
        return complaint
    if not regression:
        return None
    if complaint := run(source, f"the defect test {path.name}", must_pass=True):
        return complaint
    if report.control is ControlKind.GOOD_BUILD and (command := Settings.of(config).control):
        report.counts.export_runs += 1
        if not GoodBuild(config, command, path.parent, lambda _: source).fails(source):
            return told(f"the defect test {path.name} did not fail on the good build")
    return None
