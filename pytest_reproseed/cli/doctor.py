"""Check a scenario, its environment, its app and the browser. Resets nothing."""

import argparse
import json
from pathlib import Path


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", metavar="FILE", help="a scenario")
    parser.add_argument(
        "--base-url", metavar="URL", help="the app's origin, if pytest would get it as base_url"
    )
    parser.add_argument("--json", action="store_true", help="print the checks as JSON")


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.scenario.doctor import Checkup, State
    from pytest_reproseed.scrub.redaction import redact

    checks = Checkup(Path(arguments.file), arguments.base_url).run()
    healthy = all(check.state is not State.FAIL for check in checks)
    if arguments.json:
        listed = [
            {"name": check.name, "state": check.state.value, "detail": check.detail} for check in checks
        ]
        print(json.dumps(redact({"ok": healthy, "checks": listed}), indent=2))
    else:
        for check in checks:
            print(redact(f"{check.state.value:<5} {check.name:<12} {check.detail}"))
    return 0 if healthy else 1
