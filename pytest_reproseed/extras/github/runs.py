"""Read a run's folder, of this version or of an earlier one."""

import json
from datetime import datetime, timezone
from pathlib import Path

from pydantic import ValidationError

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.github.text import Sighting
from pytest_reproseed.report.folder import REPORT, our_files
from pytest_reproseed.report.model import Report
from pytest_reproseed.scrub.redaction import redact


def sighting_of(report: Report, folder: Path, otherwise: datetime) -> Sighting:
    """`otherwise` is the time, if the report gives none."""
    when = report.started_at or otherwise
    when = when.replace(microsecond=0, tzinfo=when.tzinfo or timezone.utc)
    # Again, since this process may know secrets that the run did not, such as the token.
    return Sighting(Report.model_validate(report.as_data()), when, redact(folder.resolve().name))


def read_run(given: Path) -> tuple[Report, Path, datetime]:
    """`given` is the folder or a file of ours in it. Also returns the folder, and when the report was written."""
    path = given if given.is_file() else given / REPORT
    try:
        if given.is_file() and given in our_files(given.parent):
            path = given.with_name(REPORT)
        written = datetime.fromtimestamp(path.stat().st_mtime, timezone.utc)
        data = json.loads(path.read_bytes())
    except FileNotFoundError:
        if any(given.glob("*/report.json")):
            raise ReproseedError(
                f"{given} holds runs and is not one. Name one, or all with {given / '*'}."
            ) from None
        raise ReproseedError(
            f"{path}: no such file. Name a run's folder, which is under .reproseed/runs by default."
        ) from None
    except OSError as error:
        raise ReproseedError(f"{path} cannot be read: {error.strerror}.") from None
    except (ValueError, RecursionError) as error:
        raise ReproseedError(f"{path} is not JSON ({error}). Minimize again to write it anew.") from None
    version = data.get("formatVersion") if isinstance(data, dict) else None
    if isinstance(version, int) and version > 1:
        raise ReproseedError(f"{path} has format version {version}. Upgrade pytest-reproseed to read it.")
    try:
        return Report.model_validate(data), path.parent, written
    except ValidationError as error:
        first = error.errors()[0]
        where = ".".join(map(str, first["loc"])) or "the whole"
        raise ReproseedError(f"{path} is not a report of ours ({where}: {first['msg']}).") from None
