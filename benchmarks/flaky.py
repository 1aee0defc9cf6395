"""Minimize the flaky cases in a real browser, and run each emitted test on the bug and on its fix.

Run it with `python benchmarks/flaky.py [CASE ...]`. It works on temporary copies, and needs npm for the
autocomplete case. The exit code is 1 if any case falls short.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

TESTS = Path(__file__).resolve().parent.parent / "tests"
# A plugin that repeats every test inside one process, which spares a browser start for each run.
REPEATER = """import pytest

@pytest.fixture(autouse=True, params=range({runs}))
def benchmark_run():
    pass
"""


def pytest(folder: Path, *args: str, fixed: bool = False) -> tuple[int, int]:
    """How many tests failed, and how many passed."""
    env = {name: value for name, value in os.environ.items() if name != "FIXED"}
    with (folder / "pytest.log").open("a") as log:
        subprocess.run(
            [sys.executable, "-m", "pytest", "--junitxml=junit.xml", "--tb=line", *args],
            cwd=folder,
            env=env | ({"FIXED": "1"} if fixed else {}),
            stdout=log,
            stderr=subprocess.STDOUT,
            check=False,
        )
    cases = [[part.tag for part in case] for case in ElementTree.parse(folder / "junit.xml").iter("testcase")]
    return cases.count(["failure"]), cases.count([])


def minimize(folder: Path) -> list[dict[str, Any]]:
    pytest(folder, "test_journey.py", "--reproseed-minimize")
    reports = [json.loads(path.read_bytes()) for path in sorted(folder.glob(".reproseed/runs/*/report.json"))]
    for report in reports:
        print(f"{folder.name}: {in_words(report)}", flush=True)
    return reports


def in_words(report: dict[str, Any]) -> str:
    rate = report.get("baselineRate")
    facts = [
        report["status"],
        report["finding"] or "no finding",
        *([f"fails {rate['failures']} of {rate['runs']} by itself"] if rate else []),
        f"{len(report['inputStepIds'])} steps to {len(report['keptStepIds'])}",
        f"{report['counts']['replayExecutions']} replays in {report['elapsedMs'] / 1000:.0f} s",
        *(step["source"] for step in report["steps"] if step["id"].startswith("fault-")),
    ]
    return ", ".join(facts)


def provoked(folder: Path, options: argparse.Namespace) -> bool:
    (report,) = minimize(folder)
    if report["status"] != "verified-one-minimal":
        return False
    (folder / "repeater.py").write_text(REPEATER.format(runs=options.runs))
    args = ("-p", "repeater", report["testPath"])
    red, green = pytest(folder, *args)[0], pytest(folder, *args, fixed=True)[1]
    print(f"  fails {red} of {options.runs} on the bug, passes {green} of {options.runs} fixed", flush=True)
    return red == green == options.runs


def statistical(folder: Path, options: argparse.Namespace) -> bool:
    (report,) = minimize(folder)
    if report["status"] != "verified-flaky":
        return False
    red, lucky = pytest(folder, report["testPath"])
    green = pytest(folder, report["testPath"], fixed=True)[1]
    print(f"  of its {red + lucky} repeats, {red} fail on the bug and {green} pass fixed", flush=True)
    return red > 0 and green == red + lucky


def correct(folder: Path, options: argparse.Namespace) -> bool:
    reports = [report for _ in range(options.probes) for report in minimize(folder)]
    quiet = sum(report["status"] == "no-reproducible-failure" and not report["finding"] for report in reports)
    print(f"  no finding in {quiet} of {len(reports)} runs", flush=True)
    return quiet == len(reports)


CASES: dict[str, tuple[str, Callable[[Path, argparse.Namespace], bool]]] = {
    "autocomplete_stale_response": ("real", provoked),
    "late_script": ("flaky_cases", provoked),
    "slow_cpu": ("flaky_cases", provoked),
    "server_dice": ("flaky_cases", statistical),
    "correct_app": ("flaky_cases", correct),
    "well_written": ("flaky_cases", correct),
}


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="*", metavar="CASE", help=f"of {', '.join(CASES)} (default: all)")
    parser.add_argument("--runs", type=int, default=20, help="runs of an emitted test on each build")
    parser.add_argument("--probes", type=int, default=10, help="runs on each correct app")
    parser.add_argument("--keep", action="store_true", help="keep the copies, with their logs and reports")
    options = parser.parse_args()
    if unknown := set(options.cases) - CASES.keys():
        parser.error(f"no such case: {', '.join(sorted(unknown))}")
    scratch = Path(tempfile.mkdtemp(prefix="reproseed-benchmark-"))
    short = []
    for name in options.cases or CASES:
        parent, measure = CASES[name]
        unwanted = shutil.ignore_patterns("*_minimized.py", "__pycache__", ".reproseed")
        folder = shutil.copytree(TESTS / parent / name, scratch / name, ignore=unwanted)
        if (folder / "setup.sh").exists():
            subprocess.run(["bash", folder / "setup.sh"], check=True)
        if not measure(folder, options):
            short.append(name)
    print(f"Short of the target: {', '.join(short)}." if short else "Every case met its target.")
    if short or options.keep:
        print(f"The logs and reports are in {scratch}.")
    else:
        shutil.rmtree(scratch)
    return 1 if short else 0


if __name__ == "__main__":
    sys.exit(main())
