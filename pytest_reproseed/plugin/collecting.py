"""Decide which files are scenarios. Every pytest run loads this."""

from pathlib import Path

import pytest


def pytest_collect_file(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.suffix.lower() not in (".json", ".yaml", ".yml"):
        return None
    named = parent.session.isinitpath(file_path)
    bare = file_path.stem.lower() == "scenario"
    suffixed = file_path.stem.lower().endswith(".scenario")
    if not (named or bare or suffixed):
        return None
    from pytest_reproseed.scenario.collector import ScenarioModule
    from pytest_reproseed.scenario.loader import looks_like_scenario
    from pytest_reproseed.scenario.subject import MINIMIZED_NAME

    if not named and file_path.name == MINIMIZED_NAME and file_path.with_name("report.json").exists():
        return None  # A run's folder inside the test paths.
    if suffixed or (named and bare) or looks_like_scenario(file_path):
        return ScenarioModule.from_parent(parent, path=file_path)
    return None
