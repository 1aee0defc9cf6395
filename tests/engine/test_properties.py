"""What `verified` promises, checked against the fake itself on many seeded scenarios."""

from dataclasses import dataclass
from random import Random

import pytest

from pytest_reproseed import Budget, Outcome, minimize
from pytest_reproseed.engine.result import Status

KINDS = ["declared", "hidden", "non-monotone", "misleading"]


@dataclass
class Fake:
    kind: str
    seed: int

    def __post_init__(self):
        random = Random(f"{self.kind} {self.seed}")
        size = random.randint(1, 40)
        # Shuffled, so that a result in sorted order is not mistaken for one in the given order.
        self.steps = random.sample(range(100), size)
        self.needed = set(random.sample(self.steps, random.randint(0, min(size, 5))))
        self.parents = {
            step: random.sample(self.steps[:place], min(place, random.randint(1, 2)))
            for place, step in enumerate(self.steps)
            if place and random.random() < 0.3
        }
        self.declared = self.parents if self.kind == "declared" else {}
        self.blamed = random.choice(self.steps) if self.kind == "misleading" else None
        self.calls = []

    def outcome(self, steps):
        for step in steps:
            if not set(self.parents.get(step, ())) <= set(steps):
                return Outcome.broken(at=step)
        if self.kind == "non-monotone" and steps != self.steps:
            whim = Random(f"{self.seed} {steps}").random()
            if whim < 0.3:
                return [Outcome.passed(), Outcome.failed("other"), Outcome.failed("bug")][int(whim * 10)]
        return Outcome.failed("bug", at=self.blamed) if self.needed <= set(steps) else Outcome.passed()

    def reproduces(self, steps):
        return self.outcome(steps).signature == "bug"

    def minimize(self, max_replays):
        def replay(steps):
            self.calls.append(steps)
            return self.outcome(steps)

        return minimize(self.steps, replay, depends_on=self.declared, budget=Budget(max_replays))

    def assert_one_minimal(self, kept):
        assert self.reproduces(kept), self
        assert kept == [step for step in self.steps if step in kept], self
        for gone in kept:
            assert not self.reproduces([step for step in kept if step != gone]), self


@pytest.mark.parametrize("kind", KINDS)
def test_a_verified_result_reproduces_is_one_minimal_and_keeps_its_order(kind):
    for seed in range(150):
        fake = Fake(kind, seed)
        result = fake.minimize(2000)
        assert result.status is Status.VERIFIED, fake
        fake.assert_one_minimal(result.kept)


@pytest.mark.parametrize("kind", KINDS)
def test_a_tight_budget_is_kept_and_never_yields_a_wrong_verified(kind):
    statuses = set()
    for seed in range(150):
        fake, limit = Fake(kind, seed), 1 + seed % 50
        result = fake.minimize(limit)
        assert result.replays == len(fake.calls) <= limit, fake
        statuses.add(result.status)
        if result.status.verified:
            fake.assert_one_minimal(result.kept)
        elif kind != "misleading":
            assert fake.reproduces(result.kept), fake
    assert statuses == {Status.VERIFIED, Status.BUDGET_EXHAUSTED}


def test_a_subset_that_lacks_a_declared_dependency_is_never_replayed():
    for seed in range(150):
        fake = Fake("declared", seed)
        fake.minimize(2000)
        for steps in fake.calls:
            assert all(set(fake.declared.get(step, ())) <= set(steps) for step in steps), fake
