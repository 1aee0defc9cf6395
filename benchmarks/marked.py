"""The rows on small marked tests whose good build is in git."""

import ast
import re
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from statistics import median

import psutil

from benchmarks.commands import ROOT, UNRELATED_PLUGINS, Sampling, Unmeasurable, environment, run_pytest
from benchmarks.races import Effort
from benchmarks.results import OURS, Check, Row, Run
from benchmarks.workloads import minimize, warm_up

CORPUS = ROOT / "tests" / "corpus"
SWITCH = 'FIXED = os.environ.get("FIXED") == "1"'
TEST = "test_case.py"
BESIDE_THE_PEERS = "setting_lost"
VALUES = r"(?m)^E +(.*(?:expected|Actual).*)"
# A peer keeps a file that fails with the same values, and passes on the fixed app.
INTERESTING = """#!{python}
import os, re, subprocess, sys
from pathlib import Path

folder, text = Path({folder!r}), Path(sys.argv[1]).read_bytes()
(folder / "test_candidate.py").write_bytes(text)


def run(**env):
    command = [sys.executable, "-m", "pytest", "-q", "test_candidate.py"]
    return subprocess.run(command, cwd=folder, env=os.environ | env, capture_output=True, text=True)


if re.findall({pattern!r}, run().stdout)[:2] != {values!r} or run(FIXED="1").returncode:
    sys.exit(1)
(folder / "work" / "best.py").write_bytes(text)
"""
COUNTER = f"""import os
import time

{SWITCH}


class Counter:
    total = 0

    def add(self, number):
        self.total += number if FIXED else 2 * number

    def wait_for(self, name):
        time.sleep(0.25)
        setattr(self, name, True)
"""


@contextmanager
def _with_history(files: Mapping[str, str]) -> Iterator[Path]:
    """The app is correct in the fourth commit from the top."""
    with tempfile.TemporaryDirectory(prefix="reproseed-bench-") as scratch:
        folder = Path(scratch)

        def commit(changes: Mapping[str, str]) -> None:
            for name, text in changes.items():
                (folder / name).write_text(text, encoding="utf-8")
            git("add", "--all")
            git(
                "-c",
                "user.name=benchmark",
                "-c",
                "user.email=benchmark@example.test",
                "commit",
                "-m",
                "Change",
            )

        def git(*arguments: str) -> None:
            subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=True)

        git("init", "--initial-branch=main")
        good = files["app.py"].replace(SWITCH, "FIXED = True")
        commit({**files, "app.py": good, "pytest.ini": "", ".gitignore": "__pycache__/\n"})
        for changes in ({"app.py": files["app.py"]}, {"NOTES": "1"}, {"NOTES": "2"}):
            commit(changes)
        yield folder


def _files_of(case: str) -> dict[str, str]:
    paths = [*CORPUS.glob("*.py"), *(CORPUS / case).glob("*.py")]
    return {path.name: path.read_text(encoding="utf-8") for path in paths}


def _statements(path: Path) -> int:
    tests = [
        node for node in ast.parse(path.read_bytes()).body if getattr(node, "name", "").startswith("test")
    ]
    return sum(isinstance(node, ast.stmt) for test in tests for node in ast.walk(test)) - len(tests)


def corpus(effort: Effort) -> Row:
    warm_up()
    row = Row(
        "Small suites", table=[["Case", "One plain run", "Minimizing", "Ratio", "Replays", "Statements"]]
    )
    ratios = []
    for case in sorted(path.parent.name for path in CORPUS.glob("*/app.py")):
        with _with_history(_files_of(case)) as folder:
            plain = median(run_pytest(folder, TEST).seconds for _ in range(effort.times(1)))
            ours = minimize(folder, TEST, sampling=Sampling.NONE).require_verified()
            lengths = f"{_statements(folder / TEST)} to {_statements(folder / ours.report['testPath'])}"
        run = ours.as_run(case)
        ratios.append(run.seconds / plain)
        row.table.append(
            [case, f"{plain:.1f} s", f"{run.seconds:.1f} s", f"{ratios[-1]:.1f}x", str(run.replays), lengths]
        )
    row.checks = [Check("a median of at most 8 plain runs", f"{median(ratios):.1f}x", median(ratios) <= 8)]
    return row


def against_reducers(effort: Effort) -> Row:
    """Each peer edits the test's file, and runs pytest on the bug and on the fix for each candidate."""
    warm_up()
    with _with_history(_files_of(BESIDE_THE_PEERS)) as folder:
        ours = minimize(folder, TEST, sampling=Sampling.NONE).require_verified()
        kept = _statements(folder / ours.report["testPath"])
    row = Row("A marked test", [Run(OURS, ours.ran.seconds, kept=kept)], charted=True)
    seconds = min(effort.peer_seconds, 3 * effort.cap_margin * ours.ran.seconds)
    row.runs += [_reduced_by(peer, seconds) for peer in ("picire", "shrinkray")]
    faster = min(row.runs[1:], key=lambda run: run.seconds)
    lengths = ", ".join(f"{run.name} {run.kept}{' when stopped' * run.stopped}" for run in row.runs)
    row.checks = [
        Check("at least 3x the faster peer", row.ratio_in_words(faster), row.ratio(faster) >= 3),
        Check(
            "no more statements than a peer's result",
            lengths,
            all(kept <= (run.kept or 0) for run in row.runs),
        ),
    ]
    return row


def _reduced_by(peer: str, seconds: float) -> Run:
    if not (program := shutil.which(peer) or shutil.which(peer, path=Path(sys.executable).parent)):
        raise Unmeasurable(f"{peer} is not on PATH. shrinkray needs Python 3.12 or newer.")
    with _with_history(_files_of(BESIDE_THE_PEERS)) as folder:
        if not (values := re.findall(VALUES, run_pytest(folder, "-q", TEST).output)[:2]):
            raise Unmeasurable("The long test did not fail at an expect.")
        (work := folder / "work").mkdir()
        best, script = Path(shutil.copy(folder / TEST, work / "case.py")), work / "interesting"
        text = INTERESTING.format(python=sys.executable, folder=str(folder), pattern=VALUES, values=values)
        script.write_text(text, encoding="utf-8")
        script.chmod(0o755)
        arguments = {
            "picire": ["--input", str(best), "--test", str(script), "--out", str(work / "out")],
            "shrinkray": ["--ui=basic", "--parallelism=1", "--timeout=120", str(script), str(best)],
        }[peer]
        began = time.perf_counter()
        with psutil.Popen(
            [program, *arguments],
            cwd=work,
            env=environment(),
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
        ) as process:
            try:
                process.wait(seconds)
                stopped = False
            except psutil.TimeoutExpired:
                stopped = True
                for member in [*process.children(recursive=True), process]:
                    with suppress(psutil.Error):
                        member.kill()
        took = time.perf_counter() - began
        if not (work / "best.py").exists() or (not stopped and process.returncode):
            raise Unmeasurable(f"{peer} did not reduce the test.")
        return Run(peer, took, kept=_statements(work / "best.py"), stopped=stopped)


def _counter_test(lines: list[str], needed: list[str]) -> dict[str, str]:
    half = len(lines) // 2
    body = ["counter = Counter()", *lines[:half], *needed, *lines[half:], "assert counter.total == 1"]
    head = "import pytest\nfrom app import Counter\n\n\n@pytest.mark.reproseed\ndef test_total():\n"
    return {"app.py": COUNTER, TEST: head + "".join(f"    {line}\n" for line in body)}


def length(effort: Effort) -> Row:
    row = Row("Plain statements, two of them needed")
    for size in (100, 1000):
        with _with_history(
            _counter_test([f"counter.note = {n}" for n in range(size - 3)], ["counter.add(1)"])
        ) as folder:
            ours = minimize(folder, TEST, sampling=Sampling.NONE).require_verified()
        row.runs.append(ours.as_run(f"{size:,} statements"))
    row.checks = [
        Check("at most 5 times as long", row.ratio_in_words(row.runs[1]), row.ratio(row.runs[1]) <= 5)
    ]
    return row


def two_workers(effort: Effort) -> Row:
    waits = [f'counter.wait_for("step_{n}")' for n in range(10)]
    files = _counter_test(waits[:4], [*waits[4:], "counter.add(counter.is_ready())"])
    ready = " and ".join(f'hasattr(self, "step_{n}")' for n in range(4, 10))
    files["app.py"] += f"\n    def is_ready(self):\n        return int({ready})\n"
    row = Row("A test that mostly waits")
    for name, flags in (("-n 2", ["-n2"]), ("one process", [])):
        with _with_history(files) as folder:
            env = {
                "PYTEST_ADDOPTS": " ".join(
                    f"-p no:{name}" for name in UNRELATED_PLUGINS if "xdist" not in name
                )
            }
            ours = minimize(folder, TEST, *flags, env=env, sampling=Sampling.NONE).require_verified()
        row.runs.append(ours.as_run(name))
    row.checks = [
        Check("at least 1.5x with -n 2", row.ratio_in_words(row.runs[1]), row.ratio(row.runs[1]) >= 1.5)
    ]
    return row
