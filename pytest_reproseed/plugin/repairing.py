"""--reproseed-repair without --reproseed-minimize: apply the repairs that earlier runs have proven."""

from typing import Any

import pytest

from pytest_reproseed.plugin.options import read_settings
from pytest_reproseed.report.folder import REPAIR, folder_name
from pytest_reproseed.report.patch import apply_patches


class Repairing:
    """No test is run, since their modules were imported before the repair."""

    def __init__(self, config: pytest.Config) -> None:
        self._runs = read_settings(config).report_dir
        self._lines: list[str] = []
        vars(config.option).update(numprocesses=0, dist="no", tx=[])

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtestloop(self, session: pytest.Session) -> bool | None:
        if session.config.option.collectonly or session.testsfailed:
            return None
        patches = {self._runs / folder_name(item.nodeid) / REPAIR: item.nodeid for item in session.items}
        refusals = apply_patches(session.config.rootpath, [patch for patch in patches if patch.is_file()])
        for patch, refusal in refusals.items():
            self._lines.append(
                f"{patches[patch]} was {f'not repaired. {refusal}' if refusal else 'repaired.'}"
            )
        if not refusals:
            self._lines.append("no selected test has a repair. --reproseed-minimize looks for one.")
        session.testsfailed += not refusals or any(refusals.values())
        return True

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        for line in self._lines:
            terminalreporter.write_line(f"reproseed: {line}")
