"""Point a CI service at the evidence: properties in the JUnit file, and GitHub's summary of a step."""

import os
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from xml.etree import ElementTree

import pytest

from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.folder import REPORT
from pytest_reproseed.report.model import Finished
from pytest_reproseed.report.step_summary import MOST_BYTES, step_summary
from pytest_reproseed.report.summary import flags_to_repeat
from pytest_reproseed.runner.child import options_given

_REPORT_PROPERTY = "reproseed_report"
_PROPERTIES = {"Picture": "screenshot"}


class Ci:
    def __init__(self, config: pytest.Config) -> None:
        self._config = config
        self._root = config.rootpath
        junit = getattr(config.option, "xmlpath", None)
        self._junit = Path(os.path.expandvars(junit)).expanduser().absolute() if junit else None
        summary = os.environ.get("GITHUB_STEP_SUMMARY")
        self._summary = Path(summary).absolute() if summary else None

    def announce(self, item: pytest.Item, folder: Path) -> None:
        """Before the item's last report, which is all that JUnit hears of it."""
        if (pair := (_REPORT_PROPERTY, self._shown(folder / REPORT))) not in item.user_properties:
            item.user_properties.append(pair)

    def tell(self, finished: Sequence[Finished]) -> list[str]:
        """Once pytest has written its JUnit file. Returns what went wrong."""
        troubles = []
        for path, write in ((self._junit, self._add_properties), (self._summary, self._add_summary)):
            try:
                if path and finished:
                    write(path, finished)
            except (OSError, ElementTree.ParseError) as error:
                troubles.append(f"reproseed: nothing could be added to {path}: {error}")
        return troubles

    def _add_properties(self, path: Path, finished: Sequence[Finished]) -> None:
        """Which files a run leaves is known only now."""
        by_report = {self._shown(run.folder / REPORT): run for run in finished}
        tree = ElementTree.parse(path)
        for properties in tree.iterfind(".//testcase/properties"):
            anchor = properties.find(f"property[@name='{_REPORT_PROPERTY}']")
            if anchor is None or not (run := by_report.get(anchor.get("value", ""))):
                continue
            values = {"status": run.report.status.value, "fingerprint": run.report.fingerprint}
            for label, file in run.paths.items():
                values[_PROPERTIES.get(label, label.lower())] = self._shown(file)
            for name, value in values.items():
                if value and name != "report":
                    ElementTree.SubElement(properties, "property", name=f"reproseed_{name}", value=value)
        write_atomically(path.resolve(), ElementTree.tostring(tree.getroot(), "utf-8", xml_declaration=True))

    def _add_summary(self, path: Path, finished: Sequence[Finished]) -> None:
        room = MOST_BYTES
        with suppress(FileNotFoundError):
            room -= path.stat().st_size
        runs = [
            (run.report, {label: self._shown(file) for label, file in run.paths.items()}) for run in finished
        ]
        with path.open("ab") as file:
            file.write(step_summary(runs, room, flags_to_repeat(options_given(self._config))))

    def _shown(self, path: Path) -> str:
        return (path.relative_to(self._root) if path.is_relative_to(self._root) else path).as_posix()
