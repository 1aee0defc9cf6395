"""Define and run `reproseed report`."""

import argparse
import json
import sys
import time
from contextlib import closing
from pathlib import Path

from pytest_reproseed.extras.github.api import Api, Refused, RepositoryIssues
from pytest_reproseed.extras.github.text import Sighting, read_run, sighting_of
from pytest_reproseed.extras.github.tracker import NO_FAILURE, Filed, IssueTracker

_DETAILS = """\
A line of --json has fingerprint, title, body, action, dryRun, issue, url and
count. The action is created, updated, reopened, left-closed, nothing or null.

A run counts once, however often it or a copy of its folder is filed. A bug
whose issue was deleted or moved to another repository gets a new one. Files
are not attached, because the API takes none.

A rate limit is waited out up to three times, for at most 5 minutes each.
"""


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.formatter_class, parser.epilog = argparse.RawDescriptionHelpFormatter, _DETAILS
    parser.add_argument("runs", metavar="RUN_DIR", nargs="+", type=Path, help="a run's folder")
    parser.add_argument(
        "--github", metavar="OWNER/REPO", help="file it there, once a bug, with the token in GITHUB_TOKEN"
    )
    parser.add_argument(
        "--dry-run", action="store_true", help="say what --github would do, and change nothing"
    )
    parser.add_argument("--json", action="store_true", help="print one line of JSON for each run")


def run(arguments: argparse.Namespace) -> int:
    sightings = [sighting_of(*read_run(path)) for path in arguments.runs]
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(encoding="utf-8", errors="backslashreplace")
    if arguments.github is None:
        for sighting in sightings:
            _show(arguments, sighting, None)
        return 0
    code = 0
    with closing(Api.from_environment(_wait)) as api:
        tracker = IssueTracker(RepositoryIssues(api, arguments.github))
        done: dict[str | None, Filed] = {None: NO_FAILURE}
        if arguments.dry_run and not api.token:
            print("GITHUB_TOKEN is not set, so no issue was looked for.", file=sys.stderr)
        for sighting in sightings:
            try:
                if sighting.fingerprint not in done and (api.token or not arguments.dry_run):
                    same = [other for other in sightings if other.fingerprint == sighting.fingerprint]
                    done[sighting.fingerprint] = (tracker.plan if arguments.dry_run else tracker.file)(*same)
            except Refused as error:
                if error.holds_for_all:
                    raise
                print(f"reproseed: {sighting.folder_name}: {error}", file=sys.stderr)
                code = 1
            else:
                _show(arguments, sighting, done.get(sighting.fingerprint))
    return code


def _wait(seconds: float) -> None:
    if seconds > 5:
        print(f"Waiting {seconds:.0f} s for the rate limit.", file=sys.stderr)
    time.sleep(seconds)


def _show(arguments: argparse.Namespace, sighting: Sighting, filed: Filed | None) -> None:
    if arguments.json:
        issue = filed.issue if filed else None
        line = {
            "fingerprint": sighting.fingerprint,
            "title": sighting.title(),
            "body": sighting.body(),
            "action": filed.action.value if filed else None,
            "dryRun": arguments.dry_run,
            "issue": issue.number if issue else None,
            "url": issue.html_url if issue else None,
            "count": filed.count if filed else None,
        }
        print(json.dumps(line))
        return
    if not filed or arguments.dry_run:
        print(sighting.body())
    if filed:
        print(filed.in_words(dry_run=arguments.dry_run))
