"""Bundles that are made without running anything, and commands that are run in this process."""

import json
import os
import subprocess
from pathlib import Path

from pytest_reproseed import cli
from pytest_reproseed.extras.bundle.captured_command import Command
from pytest_reproseed.extras.bundle.format import COMMAND, Kind, SourceFile
from pytest_reproseed.extras.bundle.snapshot import Snapshot, this_platform
from pytest_reproseed.extras.bundle.source import ProjectSource
from pytest_reproseed.extras.bundle.writing import Draft

# Put together here, so that no scanner takes this file for a leak.
TOKEN = "ghp" + "_" + "a1B2" * 9


def draft_of(*argv: str, exit_code: int = 0, stdout: str = "", files: dict[str, str] | None = None) -> Draft:
    stored = {name: SourceFile(text.encode()) for name, text in (files or {"a.txt": "a"}).items()}
    draft = Draft(Kind.COMMAND, " ".join(argv), Snapshot(platform=this_platform()), ProjectSource(stored))
    draft.add_json(COMMAND, Command(argv=list(argv), exit_code=exit_code).as_data())
    draft.add_output(stdout, "")
    return draft


def as_json(capsys, *words: object) -> tuple[int, dict]:
    capsys.readouterr()
    code = cli.main([*map(str, words), "--json"])
    return code, json.loads(capsys.readouterr().out)


def states(result: dict) -> dict[str, str]:
    return {check["name"]: check["state"] for check in result["checks"]}


def write(root: Path, files: dict[str, str]) -> None:
    for name, text in files.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)


def git(root: Path, *words: str) -> str:
    settings = ["-c", "user.name=Test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    return subprocess.check_output(["git", *settings, *words], cwd=root, env=env, text=True).strip()
