"""Bring each xdist worker's results to the controller, also when the session ends abruptly.

After Ctrl-C the controller no longer listens to its workers, so they also leave their results in a folder.
"""

from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.files import scratch_folder, write_atomically
from pytest_reproseed.pipeline.export import PendingExport
from pytest_reproseed.report.folder import REPORT
from pytest_reproseed.report.model import Report
from pytest_reproseed.runner.child import command_line

_SPOOL, _OUTPUT = "reproseed_spool", "reproseed"


class Workers:
    """This pytest plugin is registered on both sides."""

    def __init__(self, config: pytest.Config) -> None:
        self.is_worker = hasattr(config, "workerinput")
        self._config = config
        self._xdist: Any = config
        """xdist hangs its attributes on the config."""
        self._spool: Path | None = None
        self._received: list[PendingExport] = []

    def leave(self, minimized: PendingExport, *, has_ended: bool) -> None:
        """Call this in a worker when a job begins, and again when it has ended."""
        # A worker on another machine does not have that folder.
        if self.is_worker and (spool := Path(self._xdist.workerinput[_SPOOL])).is_dir():
            with suppress(OSError):
                name = minimized.folder.name + (".ended" if has_ended else ".begun")
                write_atomically(spool / name, minimized.model_dump_json())

    def tell_to_stop(self) -> None:
        """A signal that was sent to the controller alone would reach the workers only seconds later."""
        if self._spool:
            (self._spool / "stop").touch()

    def are_told_to_stop(self) -> bool:
        return self.is_worker and Path(self._xdist.workerinput[_SPOOL], "stop").exists()

    def send(self, results: list[PendingExport]) -> None:
        self._xdist.workeroutput[_OUTPUT] = [minimized.model_dump_json() for minimized in results]

    def gathered(self) -> list[PendingExport]:
        """Call this in the controller once the workers are gone."""
        results = {minimized.folder: minimized for minimized in self._received}
        spool = self._spool
        for path in [*sorted(spool.glob("*.ended")), *sorted(spool.glob("*.begun"))] if spool else ():
            left = PendingExport.model_validate_json(path.read_bytes())
            with suppress(OSError):
                # A job that never ended has its best list so far in its folder.
                if path.suffix == ".begun":
                    left.report = Report.model_validate_json((left.folder / REPORT).read_bytes())
                results.setdefault(left.folder, left)
        return list(results.values())

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._spool:
            stack = ExitStack()
            self._spool = stack.enter_context(scratch_folder())
            self._config.add_cleanup(stack.close)
        node.workerinput.update({"reproseed_command": command_line(self._config), _SPOOL: str(self._spool)})

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._received += map(
            PendingExport.model_validate_json, getattr(node, "workeroutput", {}).pop(_OUTPUT, [])
        )
