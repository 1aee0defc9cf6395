"""Write the emitted test and run it. Only a file that ends as it must is allowed to stay."""

import time
from fnmatch import fnmatch
from itertools import count
from pathlib import Path

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.recipe import write_recipe
from pytest_reproseed.files import put_module, scratch_module, write_atomically
from pytest_reproseed.plugin.children import complaint_about, run_child
from pytest_reproseed.plugin.handover import Handover
from pytest_reproseed.report.model import Report
from pytest_reproseed.scenario.secrets import remember, with_variables
from pytest_reproseed.scrub.redaction import redact_learned
from pytest_reproseed.subject.emitted import choose_path, earlier_tests, is_untouched, stamp


def export(config: pytest.Config, handover: Handover, report: Report, *, force: bool) -> Path | None:
    """Updates the report. Call it once the suite's fixtures are gone: the child needs their ports."""
    assert handover.source
    began = time.monotonic()
    # The child's output may hold them, and xdist's controller has not read the scenario.
    remember(handover.orders["expect"].get("secrets", ()))
    try:
        folder = Path(handover.test_folder)
        path = choose_path(
            folder, handover.names, handover.origin, config.rootpath, handover.source, force=force
        )
        if not handover.checked and (complaint := _complaint(config, handover, report, path)):
            write_atomically(Path(handover.folder, "minimized.rejected.txt"), redact_learned(handover.source))
            report.status, report.message = Status.ERROR, complaint
            return None
        _put_in_place(handover, report, path)
        for name, text in handover.files.items():
            text, variables = with_variables(text)
            write_atomically(Path(handover.folder, name), text)
            if variables:
                report.notes.append(f"{name} holds no secret. To run it, set {', '.join(variables)}.")
        write_recipe(config, Path(handover.folder), handover.orders, folder)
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


def _put_in_place(handover: Handover, report: Report, path: Path) -> None:
    """The file gets its name in one step, so that a kill leaves either the old test or the checked new one."""
    assert handover.source
    text = stamp(handover.source, handover.origin).encode()
    if path.exists() and (before := path.read_bytes()) != text:
        kind = "edited" if not is_untouched(path) else "" if report.status.verified else "earlier"
        if kind:
            backups = (Path(handover.folder, f"{path.name}.{kind}-{n}.txt") for n in count(1))
            write_atomically(backup := next(one for one in backups if not one.exists()), before)
            report.notes.append(f"The {kind} {path.name} was copied to {backup.name} in the run's folder.")
    put_module(path, text)
    for other in earlier_tests(path.parent, handover.origin):
        if other != path:
            report.notes.append(f"{other.name} stays, since this is no verified result for its failure.")


def _complaint(config: pytest.Config, handover: Handover, report: Report, path: Path) -> str | None:
    assert handover.source
    source, orders = handover.source, dict(handover.orders)
    seconds = 300 + 3 * orders.get("runs", 1) * max(one.ms for one in report.replays) / 1000

    def run(text: str, name: str, **more: bool) -> str | None:
        report.counts.export_runs += 1
        with scratch_module(path.parent, stamp(text, handover.origin)) as draft:
            child = run_child(config, {**orders, **more, "file": str(draft)}, seconds)
        if not (complaint := complaint_about(child)):
            return None
        return (
            f"The result reproduced in every replay, but when {name} was run in a new pytest, {complaint}. "
            "It may rest on state that leaks from other tests. It was not kept; its text is in the run's folder.\n"
            + child.output.replace(draft.stem, path.stem)
        )

    # Only a failure shows its reason. So a defect test is first run with the intended behaviour asserted.
    regression = orders.pop("regression", None)
    name = f"{path.name}, written as a regression test," if regression else path.name
    if not handover.rehearsed and (complaint := run(regression or source, name)):
        return complaint
    return run(source, f"the defect test {path.name}", must_pass=True) if regression else None
