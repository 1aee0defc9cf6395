"""Learn secrets while a test that we minimize runs, and keep them out of what pytest says about it."""

import json
from collections.abc import Callable, Generator
from contextlib import ExitStack
from dataclasses import is_dataclass
from typing import Any

import pytest

from pytest_reproseed.browser.secret_watch import SecretWatch
from pytest_reproseed.errors import Overdue
from pytest_reproseed.scrub.redaction import redact_learned
from pytest_reproseed.scrub.secret_values import learn_secret, learned_secrets

_FROM_A_WORKER = "reproseed_secrets"
# These parts of a traceback are pytest's own, and a password such as "long" must not change them.
_NOT_TEXT = ("style", "path")


class Secrets:
    """This pytest plugin covers a test's own run and all of its replays."""

    def __init__(self, config: pytest.Config, is_watched: Callable[[pytest.Item], object]) -> None:
        self._config = config
        self._is_watched = is_watched
        self._watch = SecretWatch()
        # Other patches of the same methods outlast a test, so this one lies under them for the whole session.
        stack = ExitStack()
        stack.enter_context(self._watch.installed())
        config.add_cleanup(stack.close)

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_protocol(self, item: pytest.Item) -> Generator[None, Any, Any]:
        self._watch.on = bool(self._is_watched(item))
        try:
            return (yield)
        finally:
            self._watch.on = False

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        # A replay that ran past its deadline may have a browser that no longer answers.
        is_overdue = call.excinfo and call.excinfo.errisinstance(Overdue)
        if self._watch.on and call.when == "call" and not is_overdue:
            self._watch.read_cookies()
        report = yield
        if self._watch.on:
            report.longrepr, report.sections = _masked([report.longrepr, report.sections])
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_sessionfinish(self) -> Generator[None, None, None]:
        if (output := getattr(self._config, "workeroutput", None)) is not None:
            output[_FROM_A_WORKER] = json.dumps(learned_secrets())
        return (yield)

    @pytest.hookimpl(optionalhook=True, tryfirst=True)
    def pytest_testnodedown(self, node: Any) -> None:
        for secret in json.loads(getattr(node, "workeroutput", {}).pop(_FROM_A_WORKER, "[]")):
            learn_secret(secret)


def _masked(part: Any) -> Any:
    if isinstance(part, str):
        return redact_learned(part)
    if isinstance(part, list | tuple):
        return type(part)(map(_masked, part))
    if is_dataclass(part):
        vars(part).update(
            {name: _masked(inner) for name, inner in vars(part).items() if name not in _NOT_TEXT}
        )
    return part
