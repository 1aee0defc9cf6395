"""This pytest plugin does for a marked test what `FEW_RUNS` does for a scenario: it repeats fewer replays.

The search and its result stay the same. The README's tests and most that need no browser keep the usual numbers.
"""

from functools import partialmethod

from pytest_reproseed.engine.problem import Rules

Rules.__init__ = partialmethod(Rules.__init__, confirm_runs=1, verify_runs=2)
