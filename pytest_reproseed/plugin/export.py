"""Write the emitted test and run it. Only a file that fails as it must is allowed to stay."""

import time
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.evidence.files import put_module, write_atomically
from pytest_reproseed.evidence.redaction import redact_known
from pytest_reproseed.evidence.report import Report
from pytest_reproseed.plugin.children import complaint_about, run_child, same_pytest
from pytest_reproseed.plugin.job import Handover
from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.subject.emitted import choose_path, is_untouched, stamp


def export(config: pytest.Config, handover: Handover, report: Report, *, force: bool) -> Path | None:
    """Updates the report. Call it once the suite's fixtures are gone: the child needs their ports."""
    assert handover.source
    began = time.monotonic()
    try:
        path = choose_path(
            Path(handover.test_folder), handover.names, handover.origin, config.rootpath, force=force
        )
        if complaint := _write_and_run(config, handover, report, path):
            report.status, report.message = Status.ERROR, complaint
            return None
        for name, text in handover.files.items():
            write_atomically(Path(handover.folder, name), redact_known(text))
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
        put_module(path, stamp(handover.source, handover.origin).encode())
        if handover.rehearsed:
            complaint = None
            return None
        report.counts.export_runs += 1
        seconds = 300 + 3 * handover.orders.get("runs", 1) * max(one.ms for one in report.replays) / 1000
        child = run_child(
            config,
            lambda scratch: same_pytest(config, scratch),
            {**handover.orders, "file": str(path)},
            seconds,
        )
        if complaint := complaint_about(child):
            write_atomically(Path(handover.folder, "minimized.rejected.txt"), handover.source)
            return (
                f"The result reproduced in every replay, but when {path.name} was run in a new pytest, "
                f"{complaint}. It was not kept; its text is in the run's folder.\n{child.output}"
            )
        return None
    finally:
        if complaint:
            put_module(path, before)
