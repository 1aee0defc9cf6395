"""The rows that time a whole minimization: against the peers, or against a plain run of the test."""

import subprocess
import sys
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cache
from statistics import median

from benchmarks.commands import ROOT, Ran, Sampling, Unmeasurable, environment, run_pytest
from benchmarks.peers import PEERS
from benchmarks.results import OURS, Check, Row, Run
from benchmarks.workloads import (
    SCENARIO,
    Minimized,
    copy_of,
    example_copy,
    minimize,
    passes_when_fixed,
    started_by_hand,
    warm_up,
    with_peer_plugin,
)

UNCAPPED_SECONDS = 24 * 3600


@dataclass(frozen=True)
class Effort:
    runs: int | None = None
    """Replaces each row's own number of repetitions."""
    cap_margin: float = 1.1
    peer_seconds: float = UNCAPPED_SECONDS

    def times(self, usual: int) -> int:
        return self.runs or usual


def against_peers(
    title: str,
    example: str,
    targets: dict[str, float],
    effort: Effort,
    *,
    by_hand: bool = False,
    capped: bool = False,
) -> Row:
    """`targets` says how many times faster than each peer we must be."""
    warm_up()
    # A second of noise counts for more in the short runs.
    runs = [_ours(example, by_hand) for _ in range(effort.times(1 if by_hand or capped else 3))]
    ours = sorted(runs, key=lambda run: run.ran.seconds)[len(runs) // 2]
    row = Row(title, [ours.as_run(OURS)], charted=True)
    results = {OURS: ours}
    for peer in PEERS:
        cap = effort.cap_margin * targets[peer] * ours.ran.seconds if capped else UNCAPPED_SECONDS
        results[peer] = _peer(example, peer, min(cap, effort.peer_seconds))
        row.runs.append(run := results[peer].as_run(peer))
        if target := targets.get(peer):
            holds = row.ratio(run) >= target
            row.checks.append(
                Check(f"at least {target:g}x faster than {peer}", row.ratio_in_words(run), holds)
            )
    lengths = ", ".join(f"{run.name} {run.kept}{' when stopped' if run.stopped else ''}" for run in row.runs)
    shortest = min(len(result.kept) for result in results.values())
    row.checks.append(Check("a result no longer than a peer's", lengths, len(ours.kept) == shortest))
    # A result that has slid to another failure is cheaper or dearer to find, and the race would be void.
    finished = {tuple(result.kept) for result in results.values() if result.verified}
    passing = sum(passes_when_fixed(example, list(kept)) for kept in finished)
    measured = f"{passing} of {len(finished)} distinct"
    row.checks.append(Check("each finished result passes with FIXED=1", measured, passing == len(finished)))
    return row


def _ours(example: str, by_hand: bool) -> Minimized:
    with example_copy(example) as folder, started_by_hand(folder) if by_hand else nullcontext({}) as env:
        return minimize(folder, SCENARIO, env=env).require_verified()


@cache
def _peer(example: str, peer: str, seconds: float) -> Minimized:
    """A peer uses one app, so it is spared the launch, and its run serves however we get our own app."""
    with example_copy(example) as folder, started_by_hand(folder) as env:
        result = with_peer_plugin(folder, f"--peer={peer}", f"--reproseed-max-seconds={seconds}", env=env)
    return result if result.report["status"] == "budget-exhausted" else result.require_verified()


def third_party(title: str, case: str, most_runs: int, effort: Effort) -> Row:
    source = ROOT / "tests" / "real" / case
    setup = subprocess.run(
        ["bash", str(source / "setup.sh")],
        env=environment({"PYTHON": sys.executable}),
        capture_output=True,
        text=True,
        check=False,
    )
    if setup.returncode:
        raise Unmeasurable(f"The setup.sh of {case} failed.\n{setup.stderr[-3000:]}")
    warm_up()
    with copy_of(source) as folder:
        plain = [
            run_pytest(folder, "test_journey.py", sampling=Sampling.LIGHT) for _ in range(effort.times(3))
        ]
        if others := [ran for ran in plain if not _failed(ran)]:
            raise Unmeasurable(f"The long test did not fail.\n{others[0].output[-3000:]}")
        ours = minimize(folder, "test_journey.py", "--reproseed-control=FIXED=1 pytest {}").require_verified()
        test, tries = ours.report["testPath"], effort.times(5)
        failures = sum(_failed(run_pytest(folder, test)) for _ in range(tries))
        passes = run_pytest(folder, test, env={"FIXED": "1"}).code == 0
    once = Run(
        "one plain run", median(ran.seconds for ran in plain), peak_mb=max(ran.peak_mb for ran in plain)
    )
    row = Row(title, [once, run := ours.as_run(OURS)])
    row.checks = [
        Check(f"at most {most_runs} plain runs", row.ratio_in_words(run), row.ratio(run) <= most_runs),
        Check("the emitted test fails every time", f"{failures} of {tries}", failures == tries),
        Check("it passes with FIXED=1", "passed" if passes else "failed", passes),
    ]
    return row


def _failed(ran: Ran) -> bool:
    """An error in a fixture has the same exit code."""
    return ran.code == 1 and " 1 failed" in ran.output
