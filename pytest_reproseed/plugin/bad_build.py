"""Minimize a test that passes here in a version of the project where it fails.

A child pytest does all the usual work in a copy of that version, with the working tree as its good build.
"""

import json
import shutil
from contextlib import suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.builds.build import Build
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.files import write_atomically
from pytest_reproseed.plugin.children import browser_of, database_suffix, run_child
from pytest_reproseed.report.folder import FAILED_STATE, REPORT, our_files


def minimized_in(build: Build, item: pytest.Function, folder: Path) -> dict[str, Any]:
    """Return the child's handover as data. Its files are brought into the run's folder."""
    # At the same place in the copy, since a scenario that is written there holds relative paths.
    inside = folder.resolve().is_relative_to(build.home)
    theirs = build.place(folder) if inside else build.folder / ".reproseed" / "runs" / folder.name
    with suppress(OSError):
        write_atomically(theirs / REPORT, (folder / REPORT).read_bytes())
    orders = {
        "file": str(build.place(item.path.parent) / item.path.name),
        "node": item.nodeid.partition("::")[2],
        "browser": browser_of(item),
        "database": database_suffix(item.config, "bad"),
        "fixed": [str(build.folder), str(build.home)],
        "minimize": {
            "reproseed_minimize": True,
            "reproseed_force": True,
            "reproseed_bad": None,
            "reproseed_bisect": False,
            "reproseed_report_dir": str(theirs.parent),
        },
    }
    child = run_child(item.config, orders, None, build)
    if not (handovers := child.testimony.get("handovers")):
        raise ReproseedError(f"The test could not be run in the version that is to fail.\n{child.output}")
    for path in our_files(Path(handovers[0]["folder"])):
        if path.name != FAILED_STATE:
            shutil.copyfile(path, folder / path.name)
    # The copy is about to go, so messages name the user's own files.
    there, here = (json.dumps(str(path))[1:-1] for path in (build.folder, build.home))
    report = json.loads(json.dumps(handovers[0]["report"]).replace(there, here))
    return {**handovers[0], "report": report}
