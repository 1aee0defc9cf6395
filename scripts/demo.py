"""Minimize the duplicate-submit example, then run the emitted test on the buggy and the fixed app.

Exits 0 only if all three went as they should in this run.
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_reproseed.subject.standalone import MARK

ROOT = Path(__file__).resolve().parent.parent
SCENARIO = "examples/duplicate_submit/scenario.yaml"
RUNS = Path(".reproseed/demo")
# These would point the demo at another app, or at the fixed one.
NOT_INHERITED = ("FIXED", "PYTEST_ADDOPTS", "REPROSEED_ORIGIN", "REPROSEED_APP_ID")


def require(condition: object, complaint: str) -> None:
    if not condition:
        sys.exit(f"\nThe demo failed: {complaint}.")


def heading(text: str) -> None:
    print(f"\n### {text}\n", flush=True)


def run_pytest(*arguments: str, fixed: bool = False) -> tuple[int, ElementTree.Element]:
    """The exit code, and the JUnit record of the one test that ran."""
    env = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
    print(f"$ {'FIXED=1 ' if fixed else ''}pytest {shlex.join(arguments)}", flush=True)
    with tempfile.TemporaryDirectory() as scratch:
        junit = Path(scratch, "junit.xml")
        quiet = ["-q", "-rN", "--tb=short", "--disable-warnings", "--show-capture=no"]
        code = subprocess.run(
            [sys.executable, "-m", "pytest", *arguments, *quiet, f"--junitxml={junit}"],
            env=env | ({"FIXED": "1"} if fixed else {}),
            check=False,
        ).returncode
        cases = ElementTree.parse(junit).findall(".//testcase") if junit.exists() else []
    require(len(cases) == 1, f"pytest ran {len(cases)} tests instead of one")
    return code, cases[0]


def minimize() -> Path:
    if RUNS.exists():
        shutil.rmtree(RUNS)
    RUNS.mkdir(parents=True)
    began = RUNS.stat().st_mtime_ns  # By the same clock as the test's own time.
    code, _ = run_pytest(SCENARIO, "--reproseed-minimize", f"--reproseed-report-dir={RUNS}")
    require(code == pytest.ExitCode.TESTS_FAILED, f"the scenario should fail, but pytest exited with {code}")
    reports = list(RUNS.glob("*/report.json"))
    require(len(reports) == 1, "no report was written")
    report = json.loads(reports[0].read_text(encoding="utf-8"))
    require(report["status"] == "verified-one-minimal", f"the run ended as {report['status']}")
    require(len(report["keptStepIds"]) < len(report["inputStepIds"]), "no step was removed")
    test = Path(report["testPath"])
    require(test.exists() and test.stat().st_mtime_ns > began, f"{test} was not written by this run")
    return test


def main() -> None:
    os.chdir(ROOT)
    heading("1. Minimize a failing scenario")
    test = minimize()

    heading(f"2. Read {test}")
    print(test.read_text(encoding="utf-8").partition(MARK)[0].rstrip())

    heading("3. Run it on the buggy app: it must fail")
    _, case = run_pytest(str(test))
    failure = case.find("failure")
    require(
        failure is not None and failure.get("message", "").endswith("assert 2 == 1"),
        "the emitted test did not fail at its assertion, with two records",
    )

    heading("4. Run it on the fixed app: it must pass")
    code, case = run_pytest(str(test), fixed=True)
    require(code == pytest.ExitCode.OK and case.find("skipped") is None, "the emitted test did not pass")

    print("\nThe emitted test is red on the buggy app and green on the fixed one.")


if __name__ == "__main__":
    main()
