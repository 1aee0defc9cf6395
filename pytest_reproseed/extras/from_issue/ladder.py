"""Take a candidate up the ladder of claims, as far as the evidence goes."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Literal

from pytest_reproseed.extras.from_issue import judging
from pytest_reproseed.extras.from_issue.bench import Bench, Run
from pytest_reproseed.extras.from_issue.judging import Failure
from pytest_reproseed.extras.from_issue.model import Candidate, Claim, Reason, Rejected
from pytest_reproseed.extras.from_issue.policy import Shape, examine


@dataclass
class Trial:
    """One run, and what was made of it."""

    commit: str
    run: Run
    outcome: Literal["failed", "passed", "rejected"] = "rejected"
    failure: Failure | None = None


@dataclass
class Attempt:
    candidate: Candidate | None
    claim: Claim = Claim.REJECTED
    rejection: Rejected | None = None
    """Why the claim is not the highest that was asked for."""
    failure: Failure | None = None
    trials: list[Trial] = field(default_factory=list)


@dataclass(frozen=True)
class Ladder:
    base: Bench
    fixed: Bench | None
    path: str
    runs: int
    say: Callable[[str], None]

    def climb(self, candidate: Candidate) -> Attempt:
        attempt = Attempt(candidate)
        try:
            shape = examine(candidate)
            attempt.failure = self._fail_on_base(attempt, candidate, shape)
            try:
                judging.check_not_own_fault(attempt.trials[0].run)
                attempt.claim = Claim.REPEATABLE
            except Rejected:
                # A pass on the fix would show that the test is not at fault.
                if not self.fixed:
                    raise
            if self.fixed:
                self._pass_on_fix(self.fixed, attempt, candidate, shape)
                attempt.claim = Claim.DIFFERENTIAL
        except Rejected as rejection:
            attempt.rejection = rejection
        return attempt

    def _fail_on_base(self, attempt: Attempt, candidate: Candidate, shape: Shape) -> Failure:
        failures: list[Failure] = []
        for number in range(1, self.runs + 1):
            trial = self._try(self.base, attempt, candidate, number)
            attempt.claim = Claim.COLLECTED
            try:
                failures.append(self._failure_in(trial, candidate, shape))
            except Rejected as rejection:
                if failures and rejection.reason in (Reason.PASSES_ON_BASE, Reason.UNRELATED_FAILURE):
                    detail = f"Run {number} was not like the first. {rejection.detail}"
                    raise Rejected(Reason.INCONSISTENT_FAILURE, detail) from None
                raise
            if failures[-1].fingerprint != failures[0].fingerprint:
                detail = f"Run 1 failed with {failures[0].text}, but run {number} with {failures[-1].text}"
                raise Rejected(Reason.INCONSISTENT_FAILURE, detail)
        return failures[0]

    def _failure_in(self, trial: Trial, candidate: Candidate, shape: Shape) -> Failure:
        failed = judging.failed_calls(trial.run, self.base, shape, self.path)
        trial.outcome = "failed" if failed else "passed"
        if not failed:
            raise Rejected(Reason.PASSES_ON_BASE, f"The test passes at {trial.commit[:12]}.")
        trial.failure = judging.declared_failure(failed, candidate.symptom, shape, self.path)
        judging.check_project_used(trial.run, self.base, shape)
        return trial.failure

    def _pass_on_fix(self, fixed: Bench, attempt: Attempt, candidate: Candidate, shape: Shape) -> None:
        place = f"At the fixed commit {fixed.tree.commit[:12]}"
        for number in range(1, self.runs + 1):
            try:
                trial = self._try(fixed, attempt, candidate, number)
                failed = judging.failed_calls(trial.run, fixed, shape, self.path)
            except Rejected as rejection:
                detail = f"{place} it could not be judged ({rejection.reason.value}). {rejection.detail}"
                raise Rejected(Reason.NOT_PASSING_ON_FIX, detail) from None
            trial.outcome = "failed" if failed else "passed"
            if failed:
                said = judging.brief(failed[0].error.text) if failed[0].error else "no exception"
                raise Rejected(
                    Reason.NOT_PASSING_ON_FIX, f"{place} the test fails too, in run {number}: {said}"
                )
            # A case that failed may simply be gone, if the cases come from the project.
            if missing := set(attempt.trials[0].run.seen.collected or ()) - set(
                trial.run.seen.collected or ()
            ):
                raise Rejected(
                    Reason.NOT_PASSING_ON_FIX, f"{place} there is no {judging.brief(min(missing))}."
                )

    def _try(self, bench: Bench, attempt: Attempt, candidate: Candidate, number: int) -> Trial:
        bench.prepare()
        if number == 1:
            self.say(f"Running the test {self.runs} times at {bench.tree.commit[:12]}")
        trial = Trial(bench.tree.commit, bench.run(self.path, candidate.content, number))
        attempt.trials.append(trial)
        judging.check_collected(trial.run, self.path)
        return trial
