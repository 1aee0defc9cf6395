"""Bring each xdist worker's handovers to the controller, also when the session ends abruptly.

After Ctrl-C the controller no longer listens to its workers, so they also leave their handovers in a folder.
"""

import json
from contextlib import ExitStack, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.files import scratch_folder, write_atomically
from pytest_reproseed.plugin.children import command_line
from pytest_reproseed.plugin.handover import Handover
from pytest_reproseed.report.folder import REPORT

_SPOOL, _OUTPUT = "reproseed_spool", "reproseed"


class Workers:
    """This pytest plugin is registered on both sides."""

    def __init__(self, config: pytest.Config) -> None:
        self.is_worker = hasattr(config, "workerinput")
        self._config = config
        self._spool: Path | None = None
        self._received: list[Handover] = []

    def leave(self, handover: Handover) -> None:
        """Call it in a worker when a job begins, and again when it has ended."""
        # A worker on another machine does not have that folder.
        if self.is_worker and (spool := Path(vars(self._config)["workerinput"][_SPOOL])).is_dir():
            with suppress(OSError):
                write_atomically(spool / f"{Path(handover.folder).name}.json", json.dumps(asdict(handover)))

    def send(self, handovers: list[Handover]) -> None:
        vars(self._config)["workeroutput"][_OUTPUT] = [asdict(handover) for handover in handovers]

    def gathered(self) -> list[Handover]:
        """Call it in the controller once the workers are gone."""
        handovers = list(self._received)
        for path in sorted(self._spool.glob("*.json")) if self._spool else ():
            left = Handover(**json.loads(path.read_text()))
            if all(left.folder != other.folder for other in self._received):
                # A job that never ended has its best list so far in its folder.
                with suppress(OSError):
                    report = left.report or json.loads(Path(left.folder, REPORT).read_bytes())
                    handovers.append(replace(left, report=report))
        return handovers

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        if not self._spool:
            stack = ExitStack()
            self._spool = stack.enter_context(scratch_folder())
            self._config.add_cleanup(stack.close)
        node.workerinput.update({"reproseed_command": command_line(self._config), _SPOOL: str(self._spool)})

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        self._received += [Handover(**data) for data in getattr(node, "workeroutput", {}).pop(_OUTPUT, [])]
