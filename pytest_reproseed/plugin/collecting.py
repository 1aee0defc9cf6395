"""Decide which files are scenarios or lists of agent runs, and which folders are bundles. Every run loads this."""

import os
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
    from pytest_reproseed.report.folder import REPORT, SCENARIO
    from pytest_reproseed.scenario.collector import ScenarioModule
    from pytest_reproseed.scenario.loader import looks_like_scenario

    if not named and file_path.name == SCENARIO and file_path.with_name(REPORT).exists():
        return None  # A run's folder inside the test paths.
    if suffixed or (named and bare) or looks_like_scenario(file_path):
        return ScenarioModule.from_parent(parent, path=file_path)
    return None


_NAME = "REPRO.md"


@pytest.hookimpl(tryfirst=True)
def pytest_collection(session: pytest.Session) -> None:
    """`testpaths` names folders of tests, and REPRO.md stands beside them."""
    config = session.config
    path = config.rootpath / _NAME
    if config.args_source is config.ArgsSource.TESTPATHS and _lists_runs(path):
        # Before pytest 9, a file that two arguments cover is collected twice.
        covered = {(config.rootpath / given).resolve() for given in config.args}
        if covered.isdisjoint({path.resolve(), path.resolve().parent}):
            config.args.append(str(path))


@pytest.hookimpl(specname="pytest_collect_file")
def pytest_collect_agent_runs(file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
    if file_path.name != _NAME or not _lists_runs(file_path):
        return None
    from pytest_reproseed.extras.agent.collector import SavedRuns

    return SavedRuns.from_parent(parent, path=file_path)


def _lists_runs(path: Path) -> bool:
    # A pytest that an agent or an assertion starts must not replay that agent in turn.
    if not path.is_file() or os.environ.get("REPROSEED_AGENT"):
        return False
    return b"<!-- reproseed agent" in path.read_bytes() or any(path.parent.glob("agent_runs/*/run.json"))


def pytest_ignore_collect(collection_path: Path) -> bool | None:
    """A bundle's tests may be a stranger's, and run only in the sandbox."""
    marks = ("EVIDENCE_CARD.md", "integrity.json", "manifest.json")
    return True if all(os.path.isfile(collection_path / name) for name in marks) else None
