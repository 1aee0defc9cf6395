"""A peer that gave wrong results, or was charged for too much, would make every ratio meaningless."""

from collections import Counter
from xml.etree import ElementTree

import pytest

from benchmarks import results
from benchmarks.chart import chart
from benchmarks.fakes import solve_family
from benchmarks.peers import PEERS, ddmin
from benchmarks.results import OURS, Check, Row, Run
from benchmarks.simulated import Family
from benchmarks.tables import markdown
from pytest_reproseed import Outcome
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger, Limits
from pytest_reproseed.engine.problem import Problem
from pytest_reproseed.engine.result import Unstable
from pytest_reproseed.scenario.loader import load
from tests.project import ROOT


@pytest.fixture(params=PEERS)
def peer(request):
    if request.param == "picire":
        pytest.importorskip("picire", reason="it comes with the bench extra")
    return PEERS[request.param]


def run(method, problem, fails):
    played = []

    def replay(steps, phase):
        played.append((phase, steps))
        return Outcome.failed("bug") if fails(set(steps), phase) else Outcome.passed()

    ledger = Ledger(problem.everything, replay, Limits(10_000, 600), lambda: 0)
    method(problem, ledger)
    return ledger.best, played


@pytest.mark.parametrize("family", Family)
@pytest.mark.parametrize("size", [10, 30])
def test_a_peer_keeps_exactly_the_needed_steps(peer, family, size):
    assert all(solved.exact for solved in solve_family(peer, family, size, repeats=1))


def test_a_peer_never_plays_a_step_without_its_declared_dependency(peer):
    kept, played = run(peer, Problem(9, {6: frozenset([1])}), lambda steps, _: {4, 6} <= steps)
    assert kept == (1, 4, 6)
    assert all(1 in steps for _, steps in played if 6 in steps)


def test_a_peer_whose_result_fails_verification_does_not_finish(peer):
    with pytest.raises(Unstable):
        run(peer, Problem(6), lambda steps, phase: 2 in steps and phase is not Phase.VERIFY)


def test_ddmin_pays_for_three_baselines_each_subset_twice_and_five_verifications():
    _, played = run(ddmin, Problem(12), lambda steps, _: {2, 7, 8} <= steps)
    phases = Counter(phase for phase, _ in played)
    subsets = Counter(steps for phase, steps in played if phase in (Phase.SEARCH, Phase.PROOF))
    assert (phases[Phase.BASELINE], set(subsets.values()), phases[Phase.VERIFY]) == (3, {2}, 5)


def test_the_control_keeps_picire_from_a_list_that_fails_with_no_bug():
    pytest.importorskip("picire", reason="it comes with the bench extra")
    problem = Problem(12, faults=frozenset([3]))
    kept, _ = run(PEERS["picire"], problem, lambda steps, _: 1 in steps and (3 in steps or 8 not in steps))
    assert kept == (1, 3, 8)


def test_the_journey_has_a_hundred_steps_and_declares_no_dependency():
    steps = load(ROOT / "examples" / "long_journey" / "scenario.yaml", "scenario.yaml").scenario.steps
    assert len(steps) == 100
    assert not any(step.depends_on for step in steps)
    assert sum(step.is_fault for step in steps) == 1


def test_a_stopped_peer_is_shown_as_a_lower_bound(tmp_path):
    runs = [Run(OURS, 2, 20, 6, 300), Run("ddmin", 22, 90, 40, 300, stopped=True)]
    results.write(
        tmp_path / "speed.json", {"race": Row("a < b", runs, [Check("x", "y", False)], charted=True)}
    )
    rows = list(results.read(tmp_path / "speed.json").values())
    assert "at least 11.0x" in markdown(rows) and "**no**" in markdown(rows)
    assert "stopped at 22.0 s (at least 11.0x)" in ElementTree.fromstring(chart(rows)).itertext()
