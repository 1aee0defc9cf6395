"""Tell how each stage of a test ended, by its report as every plugin has left it.

A child pytest loads this, so it must not import Playwright.
"""

from collections.abc import Callable, Generator

import pytest

Reporting = Generator[None, pytest.TestReport, pytest.TestReport]


class RecordedFailure(Exception):
    """This stands for a failure that a plugin has put into a report, as pytest-check does."""


class Endings:
    """Register this pytest plugin after collection, so that its hooks lie around those of every conftest."""

    def __init__(
        self, tell: Callable[[pytest.Item, pytest.CallInfo[None], BaseException | None], object]
    ) -> None:
        self._tell = tell
        self._raised: pytest.ExceptionInfo[BaseException] | None = None

    @pytest.hookimpl(wrapper=True, trylast=True, specname="pytest_runtest_makereport")
    def pytest_before_other_plugins(self, call: pytest.CallInfo[None]) -> Reporting:
        report = yield
        # Only by now does the call have what a unittest method raised.
        self._raised = call.excinfo
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True, specname="pytest_runtest_makereport")
    def pytest_after_other_plugins(self, item: pytest.Item, call: pytest.CallInfo[None]) -> Reporting:
        report = yield
        raised, self._raised = self._raised, None
        error = raised.value if raised else None
        if shows_a_failure(report) and not (raised and raised is call.excinfo):
            error = RecordedFailure(report.longreprtext.strip() or "no reason given")
        self._tell(item, call, error)
        return report


def shows_a_failure(report: pytest.TestReport) -> bool:
    """An expected failure is one. A strict xfail that is reported as failed because it has passed is none."""
    if report.skipped:
        return hasattr(report, "wasxfail")
    return not (report.passed or (isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(")))


def unraised(error: BaseException) -> str:
    """Say why a test with that failure is refused."""
    said = str(error).strip().partition("\n")[0][:200] or type(error).__name__
    return (
        f"A plugin or a decorator failed this test with something that none of its statements raised ({said}). "
        "Only a statement's own failure can be minimized, so write that check with `assert` or `expect`."
    )
