"""Write REPRO.md and the settings into this folder. Overwrites nothing."""

import argparse
from pathlib import Path

from pytest_reproseed.cli.agent_commands import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(arguments: argparse.Namespace) -> int:
    from pytest_reproseed.extras.agent.store import Store

    store = Store(Path.cwd().resolve())
    written = [str(path.relative_to(store.project)) for path in store.init()]
    done = f"Wrote {', '.join(written)}." if written else "Everything is there already."
    show([done, "Record a run with: reproseed agent record -- COMMAND"])
    return 0
