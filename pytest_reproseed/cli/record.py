"""Open a browser, and write what you do in it as a scenario."""

import argparse
import json
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from pytest_reproseed.errors import ReproseedError

if TYPE_CHECKING:
    from pytest_reproseed.recording.draft import ScenarioDraft
    from pytest_reproseed.recording.saving import AppSetup, Saved

_NOTHING_TO_REPRODUCE = 2
_SHOWN = 5


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "url", metavar="URL", help="where to begin; a path, with --command or REPROSEED_ORIGIN"
    )
    add_shared_arguments(parser, "recorded.scenario.yaml")


def add_shared_arguments(parser: argparse.ArgumentParser, default: str) -> None:
    parser.add_argument("-o", "--output", metavar="OUT", help=f"a .yaml or .json file (default: {default})")
    parser.add_argument("--command", metavar="CMD", dest="launch", help="starts the app, now and for replays")
    parser.add_argument("--force", action="store_true", help="replace OUT if it is there")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.recording.draft import origin_of
    from pytest_reproseed.recording.recorder import NOTHING_TO_REPRODUCE, record_in_a_window, require_display
    from pytest_reproseed.recording.saving import AppSetup, given_origin, launched, require_free

    path = Path(arguments.output or "recorded.scenario.yaml")
    require_free(path, force=arguments.force)
    url = (
        arguments.url
        if arguments.url.startswith("/") or "://" in arguments.url
        else f"http://{arguments.url}"
    )
    given = given_origin()
    if arguments.launch is not None and not url.startswith("/"):
        raise ReproseedError("With --command the app gets a free port, so give a path such as /, not a URL.")
    if arguments.launch is None and not origin_of(url) and not (given and url.startswith("/")):
        raise ReproseedError("Give a URL such as http://127.0.0.1:8000/, or a path and --command.")
    require_display()
    with (
        nullcontext(AppSetup.at(origin_of(url) or given))
        if arguments.launch is None
        else launched(arguments.launch) as setup
    ):
        if setup.app and setup.can_reset:
            setup.app.reset()
            _say("The app was reset, as it will be before each replay.")
        if url.startswith("/"):
            url = f"{setup.app.origin if setup.app else given}{url}"
        recorder = record_in_a_window(
            url, lambda: _say("Recording. Show the bug, then close the window or press Ctrl-C.")
        )
    draft, anomalies = recorder.draft(), recorder.anomalies
    if not draft.origin or (not anomalies and len(draft.actions) < 2):
        print(json.dumps({"path": None, "anomalies": []}) if arguments.json else NOTHING_TO_REPRODUCE)
        return _NOTHING_TO_REPRODUCE
    saved = _save(draft, path, setup if setup.command else None, force=arguments.force)
    seen = [f"Seen: {anomaly.splitlines()[0][:200]}" for anomaly in list(dict.fromkeys(anomalies))[:_SHOWN]]
    if not anomalies:
        seen = [
            f"{NOTHING_TO_REPRODUCE} If the page showed a wrong value, put an oracle for it into the file."
        ]
    report(saved, seen, {"anomalies": anomalies} if arguments.json else None)
    return 0 if anomalies else _NOTHING_TO_REPRODUCE


def report(saved: "Saved", lines: list[str], as_json: dict[str, object] | None) -> None:
    for warning in saved.warnings:
        _say(f"warning: {warning}")
    if as_json is not None:
        print(json.dumps(saved.as_data() | as_json))
    else:
        print(*lines, saved, f"Next: {saved.next_command}", sep="\n")


def _save(draft: "ScenarioDraft", path: Path, setup: "AppSetup | None", *, force: bool) -> "Saved":
    """Save the recording whatever has happened meanwhile, since it is somebody's work."""
    from pytest_reproseed.files import write_atomically
    from pytest_reproseed.recording.saving import Unloadable, save
    from pytest_reproseed.scrub.redaction import redact_known

    def free(wanted: Path) -> Path:
        names = (
            wanted.with_name(f"{number}-" * (number > 1) + wanted.name) for number in range(1, 1_000_000)
        )
        return next(name for name in names if not name.exists())

    try:
        return save(draft, path if force else free(path), setup)
    except Unloadable as error:
        write_atomically(kept := free(path.with_name(f"{path.name}.draft")), redact_known(error.text))
        raise ReproseedError(f"{error}\nThe steps are in {kept}: fix that file, and rename it.") from None


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
