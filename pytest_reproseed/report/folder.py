"""A run's folder: its name, the files in it that are ours, and their removal when they are old."""

import hashlib
import json
import re
import time
from contextlib import suppress
from pathlib import Path

REPORT = "report.json"
PAGE = "report.html"
TRACE = "trace.zip"
SCREENSHOT = "failure.png"
HAR = "network.har"
RECIPE = "replay.json"
SCENARIO = "minimized.scenario.json"
FAILED_STATE = "failed-state.json"
REPAIR = "repair.patch"
BACKUPS = ".reproseed/backups"
"""Copies of replaced tests lie here, below the rootdir. They are not masked, and a run's folder gets uploaded."""

_BESIDE_THE_REPORT = re.compile(
    r"report\.html|trace(?:-\d+)?\.zip|failure\.png|network\.har|replay\.json"
    r"|repair\.patch|failed-state\.json|minimized\.(?:scenario\.json|rejected\.txt)"
)
_DAY_SECONDS = 24 * 60 * 60


def folder_name(node_id: str) -> str:
    name = node_id.replace("/", "__").replace("::", "--").replace("[", "-").removesuffix("]")
    safe = re.sub(r"[^A-Za-z0-9_.-]+", "-", name).lstrip(".")[:150]
    return safe if safe == name else f"{safe}-{hashlib.sha256(ascii(node_id).encode()).hexdigest()[:8]}"


def our_files(folder: Path) -> list[Path]:
    """All but `report.json`."""
    return sorted(path for path in folder.iterdir() if _BESIDE_THE_REPORT.fullmatch(path.name))


def prune(runs: Path, days: float) -> None:
    """Remove the runs that ended longer ago than that. With 0, none."""
    if not days:
        return
    with suppress(OSError):
        for folder in list(runs.iterdir()):
            # A folder that holds anything else stays, for that thing's sake.
            with suppress(OSError, ValueError, RecursionError):
                if _is_old_run(folder, time.time() - days * _DAY_SECONDS):
                    for path in [*our_files(folder), folder / REPORT]:
                        path.unlink()
                    folder.rmdir()


def _is_old_run(folder: Path, before: float) -> bool:
    """A folder that was renamed or copied is no longer ours. One that awaits its fix has the only failing state."""
    if folder.is_symlink() or (folder / FAILED_STATE).exists() or (folder / REPORT).stat().st_mtime >= before:
        return False
    report = json.loads((folder / REPORT).read_bytes())
    if not (isinstance(report, dict) and {"formatVersion", "nodeId", "keptStepIds"} <= report.keys()):
        return False
    # A secret in a node id is masked in the report, and such a run is left alone.
    return folder.name == folder_name(str(report["nodeId"]))
