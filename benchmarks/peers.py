"""The methods that we are compared with. Each gets its replays from a ledger, as our own does."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from itertools import pairwise

from pytest_reproseed.engine.baseline import require_agreement
from pytest_reproseed.engine.events import Phase
from pytest_reproseed.engine.ledger import Ledger
from pytest_reproseed.engine.problem import Problem, Rules, Steps
from pytest_reproseed.engine.proof import Proof
from pytest_reproseed.engine.reduction import controls_for
from pytest_reproseed.engine.result import Unstable
from pytest_reproseed.engine.trials import Trials

Method = Callable[[Problem, Ledger], None]
"""Leaves its verified result in `ledger.best`, or raises `Stop`."""

RULES = Rules(baseline_runs=3, confirm_runs=2, verify_runs=5)
FINISHED = "The peer verified its result."


def ddmin(problem: Problem, ledger: Ledger) -> None:
    """The TypeScript ReproSeed's published method. It has no control, and is charged for none."""
    bug = require_agreement(problem, ledger, RULES).require_a_failure()
    known: dict[Steps, bool] = {}

    def adopts(candidate: Steps, phase: Phase) -> bool:
        if candidate not in known:
            playable = problem.viable(candidate) == candidate
            outcomes = [ledger.replay(phase, candidate) for _ in range(RULES.confirm_runs if playable else 0)]
            known[candidate] = playable and all(map(bug.shown_by, outcomes))
        if known[candidate]:
            ledger.best = candidate
        return known[candidate]

    parts = 2
    while len(steps := ledger.best) > 1:
        parts = min(parts, len(steps))
        cuts = list(pairwise(len(steps) * part // parts for part in range(parts + 1)))
        if any(adopts(steps[start:end], Phase.SEARCH) for start, end in cuts):
            parts = 2
        elif any(adopts(steps[:start] + steps[end:], Phase.SEARCH) for start, end in cuts):
            parts = max(2, parts - 1)
        elif parts == len(steps):
            break
        else:
            parts *= 2
    while any(adopts(candidate, Phase.PROOF) for candidate in _single_deletions(ledger.best)):
        pass
    if not all(bug.shown_by(ledger.replay(Phase.VERIFY, ledger.best)) for _ in range(RULES.verify_runs)):
        raise Unstable("The result of ddmin did not fail in every verifying replay.")


def _single_deletions(steps: Steps) -> Iterator[Steps]:
    return (steps[:place] + steps[place + 1 :] for place in range(len(steps)))


@dataclass(frozen=True)
class Picire:
    """The picire package as the search, with our cache, truncation, control, proof and verification."""

    subsets: str
    complements: str
    subset_first: bool
    split: str
    granularity: int
    repair: bool
    """Delete the steps that lack a declared dependency too, instead of rejecting the candidate."""

    def __call__(self, problem: Problem, ledger: Ledger) -> None:
        baseline = require_agreement(problem, ledger, RULES)
        controls = controls_for(problem, ledger, RULES.control_tries)
        trials = Trials(problem, ledger, baseline.require_a_failure(), RULES, controls)
        trials.truncate(baseline.latest)
        self._search(trials)
        trials.check_controls = True
        if not trials.controlled(trials.current):
            trials.back_off()
            self._search(trials)
        Proof(trials, RULES.confirm_runs).run()
        if not (trials.controlled(trials.current, RULES.confirm_runs) and trials.verify(RULES.verify_runs)):
            raise Unstable("The result of picire did not hold up.")

    def _search(self, trials: Trials) -> None:
        # Imported late, so that ddmin neither needs it nor pays for it.
        import picire

        def test(config: list[int], _name: object) -> object:
            # picire does not hear of the steps that truncation or repair has deleted.
            asked = set(config).intersection(trials.current)
            candidate = trials.problem.viable(asked)
            if len(candidate) < len(asked) and not self.repair:
                return picire.Outcome.PASS
            fails = candidate == trials.current or trials.attempt(candidate, Phase.SEARCH).adopted
            return picire.Outcome.FAIL if fails else picire.Outcome.PASS

        picire.DD(
            test,
            split=getattr(picire.config_splitters, self.split)(self.granularity),
            cache=picire.OutcomeCache(),  # It keeps nothing, since `trials` remembers every replay.
            subset_first=self.subset_first,
            subset_iterator=getattr(picire.config_iterators, self.subsets),
            complement_iterator=getattr(picire.config_iterators, self.complements),
        )(list(trials.current))


# What `python -m benchmarks.picire_settings` ranks first for 10 steps, and for 100.
PICIRE_SHORT = Picire("skip", "backward", subset_first=False, split="balanced", granularity=10, repair=False)
PICIRE_LONG = Picire("skip", "backward", subset_first=False, split="balanced", granularity=5, repair=True)


def best_picire(problem: Problem, ledger: Ledger) -> None:
    (PICIRE_SHORT if problem.size <= 10 else PICIRE_LONG)(problem, ledger)


PEERS: dict[str, Method] = {"ddmin": ddmin, "picire": best_picire}
