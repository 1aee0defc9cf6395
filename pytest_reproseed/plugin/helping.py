"""In an xdist worker that has no test left: replay the candidates of one that another worker is minimizing."""

from collections.abc import Generator, Iterator
from contextlib import ExitStack
from itertools import chain
from typing import Any

import pytest

from pytest_reproseed.marked.failure import Comparisons
from pytest_reproseed.marked.parallel import Task, answer_of_trouble, carry_out
from pytest_reproseed.marked.replay import BodyRunner
from pytest_reproseed.marked.source import locate
from pytest_reproseed.runner.internals import run_out_of_turn
from pytest_reproseed.runner.interrupts import CtrlC
from pytest_reproseed.runner.item import ItemRunner, error_text
from pytest_reproseed.runner.spare_workers import Loan, loans


class Helping:
    def __init__(self, comparisons: Comparisons, allow: tuple[str, ...], ctrl_c: CtrlC) -> None:
        self._comparisons = comparisons
        self._allow = allow
        self._ctrl_c = ctrl_c
        self._work: tuple[Loan, Iterator[Task]] | None = None

    @property
    def is_at_work(self) -> bool:
        return bool(self._work)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtestloop(self, session: pytest.Session) -> Generator[None, Any, Any]:
        done = yield
        with self._ctrl_c.watched():
            for loan in loans(session.config, self._ctrl_c):
                tasks = map(Task.read, loan.tasks())
                if first := next(tasks, None):
                    self._work = loan, chain([first], tasks)
                    item = next(item for item in session.items if item.nodeid == first.node_id)
                    # The hook's wrappers set up assertions and warning filters, as for the test's own run.
                    item.ihook.pytest_runtest_protocol(item=item, nextitem=None)
        return done

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Function) -> bool | None:
        if not self._work:
            return None
        (loan, tasks), self._work, runner = self._work, None, None
        with run_out_of_turn(item), ExitStack() as stack:
            for task in tasks:
                try:
                    runner = runner or BodyRunner(
                        ItemRunner(item, self._ctrl_c, stack), locate(item), self._comparisons, self._allow
                    )
                    loan.answer(carry_out(task, runner))
                except Exception as error:
                    loan.answer(answer_of_trouble(error_text(error)))
        return True
