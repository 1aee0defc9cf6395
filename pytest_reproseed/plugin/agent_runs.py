"""Collect the agent runs that REPRO.md lists. Every pytest run loads this, and most have no such file."""

import os
from pathlib import Path

import pytest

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
