"""The rows on the engine alone, on memory, on start-up, and on a busy machine."""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from statistics import fmean, median

from benchmarks.commands import Sampling, Unmeasurable, run_pytest
from benchmarks.fakes import ours, solve_family
from benchmarks.peers import PEERS
from benchmarks.races import Effort
from benchmarks.results import OURS, Check, Row
from benchmarks.simulated import Family, Score
from benchmarks.workloads import NO_REPLAY_LIMIT, SCENARIO, example_copy, minimize, scenario_of, warm_up

# Fewer scenarios of the large sizes, on which ddmin takes thousands of replays.
REPEATS = {10: 5, 30: 5, 100: 5, 300: 2, 1000: 1}
# It ends by itself if the benchmark is killed.
SPIN = "import os\nparent = os.getppid()\nwhile os.getppid() == parent: sum(range(100_000))"


def thousand_steps(effort: Effort) -> Row:
    row = Row("1,000 steps, fake replays", table=[["Dependencies", "Mean replays", "Slowest engine time"]])
    means, slowest, exact = [], [], []
    for family in Family:
        solved = solve_family(ours, family, 1000, effort.times(15))
        means.append(fmean(run.replays for run in solved))
        slowest.append(max(run.engine_seconds for run in solved))
        exact += [run.exact for run in solved]
        row.table.append([family.value, f"{means[-1]:.1f}", f"{slowest[-1]:.3f} s"])
    row.checks = [
        Check("at most 65 replays on average, in the worst family", f"{max(means):.1f}", max(means) <= 65),
        Check("engine time under 1 s, in the slowest run", f"{max(slowest):.3f} s", max(slowest) < 1),
        Check("exactly the needed steps", f"{sum(exact)} of {len(exact)}", all(exact)),
    ]
    return row


def simulated(effort: Effort) -> Row:
    methods = {**PEERS, OURS: ours}
    row = Row("Mean fake replays (exact results)", table=[["Dependencies", "Steps", "Scenarios", *methods]])
    for family in Family:
        for size, repeats in REPEATS.items():
            solved = [
                solve_family(method, family, size, effort.times(repeats)) for method in methods.values()
            ]
            scores = [
                Score(fmean(run.replays for run in runs), fmean(run.exact for run in runs)) for runs in solved
            ]
            row.table.append([family.value, f"{size:,}", str(len(solved[0])), *map(str, scores)])
    return row


def memory(effort: Effort) -> Row:
    """Whole runs that differ only in how often they verify a failure which needs no waiting."""
    warm_up()
    steps = [
        step for step in scenario_of("duplicate_submit")["steps"] if step["id"] in ("open", "email", "submit")
    ]
    oracle = {"id": "dom-text", "selector": "#status", "expect": "Stored"}
    row, verify_runs = Row("Memory, browser included"), effort.times(30)
    for count in (verify_runs, 10 * verify_runs):
        with example_copy(
            "duplicate_submit", steps=steps, oracle=oracle, budget={"verifyRuns": count}
        ) as folder:
            limits = (NO_REPLAY_LIMIT, "--reproseed-max-seconds=3600")
            result = minimize(folder, SCENARIO, *limits, sampling=Sampling.DENSE).require_a_test()
        row.runs.append(result.as_run(f"{count} verifying replays"))
    few, many = (run.peak_mb or 0 for run in row.runs)
    measured = f"{few:.0f} MB to {many:.0f} MB ({many / few - 1:+.0%})"
    row.checks = [Check("flat: within 10% at ten times the replays", measured, many <= 1.1 * few)]
    return row


def start_up(effort: Effort) -> Row:
    flags = {"with": (), "without": ("-p", "no:reproseed")}
    times: dict[str, list[float]] = {name: [] for name in flags}
    with tempfile.TemporaryDirectory() as scratch:
        Path(scratch, "pytest.ini").touch()
        Path(scratch, "test_nothing.py").write_text("def test_nothing():\n    pass\n", encoding="utf-8")
        # Taking turns spreads any drift over both. The first pair fills the caches.
        for turn in range(1 + effort.times(30)):
            for name in sorted(flags, reverse=bool(turn % 2)):
                ran = run_pytest(Path(scratch), "-q", *flags[name])
                if ran.code:
                    raise Unmeasurable(f"pytest failed {name} the plugin.\n{ran.output[-3000:]}")
                times[name] += [ran.seconds * 1000] if turn else []
    more = median(ours - bare for ours, bare in zip(times["with"], times["without"], strict=True))
    table = [["pytest on one empty test", "Median", "Fastest"]]
    table += [
        [f"{name} the plugin", f"{median(ms):.0f} ms", f"{min(ms):.0f} ms"] for name, ms in times.items()
    ]
    check = Check(
        "at most 20 ms more", f"{more:+.0f} ms, the median of {len(times['with'])} pairs", more <= 20
    )
    return Row("pytest start-up, plugin unused", checks=[check], table=table)


def steady(effort: Effort) -> Row:
    row = Row("Every core kept busy", table=[["Example", "Runs", "Result"]])
    runs = effort.times(10)
    with _cores_busy():
        for example in ("duplicate_submit", "stale_search"):
            name, endings = scenario_of(example)["id"], Counter[tuple[bool, str]]()
            for _ in range(runs):
                with example_copy(example) as folder:
                    result = minimize(folder, SCENARIO, sampling=Sampling.NONE)
                why = f"{result.report['status']}: {result.report['message']}".splitlines()[0]
                endings[result.verified, ", ".join(result.kept) if result.verified else why] += 1
            row.table += [[name, str(count), words] for (_, words), count in endings.most_common()]
            same = max((count for (verified, _), count in endings.items() if verified), default=0)
            row.checks.append(Check(f"the same kept steps for {name}", f"{same} of {runs}", same == runs))
    return row


@contextmanager
def _cores_busy() -> Iterator[None]:
    with ExitStack() as stack:
        for _ in range(cores()):
            spinner = stack.enter_context(subprocess.Popen([sys.executable, "-c", SPIN]))
            stack.callback(spinner.kill)
        yield


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
