"""Turn another tool's recording into a scenario file."""

from collections.abc import Iterator
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.devtools import Conversion
from pytest_reproseed.recording.devtools_export import Exported, read_export
from pytest_reproseed.recording.draft import Draft, origin_of
from pytest_reproseed.recording.hosting import Host, given_origin
from pytest_reproseed.recording.markup import field_kinds
from pytest_reproseed.recording.saving import Saved, save
from pytest_reproseed.recording.trace import draft_from_trace


def import_recording(source: Path, path: Path, host: Host | None = None) -> Saved:
    if _is_archive(source):
        draft = draft_from_trace(source)
    else:
        steps = read_export(source)
        draft = Draft(f"Imported from the Chrome recording {source.name}.")
        draft.origin = next(
            filter(None, (origin_of(one.url) for one in steps if one.type == "navigate")), None
        )
        host = host or Host.at(given_origin() or draft.origin)
        forms = filter(None, map(draft.path_of, _pages_with_fields(steps)))
        Conversion(draft, field_kinds(host.app, forms) if host.app else {}).convert(steps)
    if not draft.actions:
        raise ReproseedError(
            " ".join([f"{source}: nothing in it can be written as a step.", *draft.warnings[:1]])
        )
    if not any(action.step["kind"] == "goto" for action in draft.actions):
        draft.warn(f"{source}: it opens no page. Add a goto as the first step.")
    return save(draft, path, host)


def _pages_with_fields(steps: list[Exported]) -> Iterator[str]:
    """No others are fetched, since a GET may do something, as /logout does."""
    shown = ""
    for step in steps:
        if step.type == "change":
            yield step.target if ":" in step.target else shown
        if ":" not in step.target and not step.frame:
            shown = step.leads_to or step.url or shown


def _is_archive(source: Path) -> bool:
    """By content, since a download may have any name."""
    if source.is_dir():
        raise ReproseedError(
            f"{source} is a folder. Give a trace.zip, or a JSON export of Chrome's Recorder."
        )
    try:
        with source.open("rb") as file:
            return file.read(2) == b"PK"
    except OSError as error:
        raise ReproseedError(f"{source}: cannot be read: {error.strerror}.") from None
