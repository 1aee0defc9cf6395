"""Which emitted tests have shown in this session that their bug is gone."""

from collections import defaultdict
from collections.abc import Generator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.subject.emitted import bug_of

# On a test's report, which xdist carries from a worker with all of its attributes.
_NOTE = "reproseed_emitted"


@dataclass
class EmittedFile:
    fingerprint: str | None
    defect: bool
    size: int
    """How many tests it has, whether or not they were selected."""
    browsers: set[str] = field(default_factory=set)
    passed: set[tuple[str, str]] = field(default_factory=set)
    """Node ids, with each stage that went through."""
    doubt: str = ""

    @property
    def passes(self) -> int:
        return sum(stage == "call" and (node, "teardown") in self.passed for node, stage in self.passed)

    def objection(self) -> str | None:
        """Why this file keeps its bug's issue open."""
        if self.defect:
            return "is a defect test, and passes while the bug is there" if self.passes else None
        if self.doubt or self.passes >= self.size:
            return self.doubt or None
        return f"has {self.size} tests, of which {self.passes} ran"


class Passes:
    """A pytest plugin."""

    def __init__(self) -> None:
        self.files: dict[str, EmittedFile] = {}
        self._collected: defaultdict[Path, set[str]] = defaultdict(set)

    # Innermost, since --lf hides tests in this hook. A node id on the command line is applied after it.
    @pytest.hookimpl(wrapper=True, trylast=True)
    def pytest_make_collect_report(self) -> Generator[None, pytest.CollectReport, pytest.CollectReport]:
        report = yield
        for node in report.result:
            if isinstance(node, pytest.Function):
                self._collected[node.path].add(node.nodeid)
        return report

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if not isinstance(item, pytest.Function):
            return report
        bug = bug_of(getattr(item.module, "__doc__", None) or "")
        if bug or item.path.name.endswith("_minimized.py"):
            # A strict xfail is reported as failed just because it has passed.
            strict = str(report.longrepr if report.failed and not call.excinfo else "").startswith("[XPASS(")
            skipped = report.skipped and not hasattr(report, "wasxfail")
            doubt = "" if report.passed or strict else "was skipped" if skipped else "still fails"
            browser = item.callspec.params.get("browser_name") if hasattr(item, "callspec") else None
            vars(report)[_NOTE] = {
                "fingerprint": bug and bug[0],
                "defect": bool(bug and bug[1]),
                "size": len(self._collected[item.path]),
                "browser": str(browser or ""),
                "doubt": doubt,
            }
        return report

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        name = report.nodeid.partition("::")[0]
        note: dict[str, Any] | None = getattr(report, _NOTE, None)
        if not note:
            # So xdist reports a worker that has crashed.
            if name in self.files and report.failed:
                self.files[name].doubt = "still fails"
            return
        file = self.files.setdefault(name, EmittedFile(note["fingerprint"], note["defect"], note["size"]))
        file.browsers.update(filter(None, [note["browser"]]))
        # It stays, so that a test which passes only when it is retried closes nothing.
        file.doubt = file.doubt or note["doubt"]
        if not note["doubt"]:
            file.passed.add((report.nodeid, str(report.when)))

    def by_bug(self) -> dict[str, dict[str, EmittedFile]]:
        bugs: defaultdict[str, dict[str, EmittedFile]] = defaultdict(dict)
        for name, file in sorted(self.files.items()):
            if file.fingerprint:
                bugs[file.fingerprint][name] = file
        return bugs
