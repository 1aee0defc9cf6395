"""The variables that an agent gets: where its model API is, and in a replay no secret."""

import os
import shutil
import site
import sys
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.agent.dialects import OPENAI_PREFIX
from pytest_reproseed.agent.model import Run
from pytest_reproseed.evidence.redaction import MASK

KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
DETOURS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
"""They make an agent go round its base URL, and so round the recording and the budget."""
INSIDE = "REPROSEED_AGENT"
"""Set for the agent, so that a pytest which it starts does not replay saved runs in turn."""

_OWN_PROGRAMS = Path(sys.executable).parent
_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN")


def pointing_at(origin: str, env: Mapping[str, str], model: str | None) -> dict[str, str]:
    direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
    return {
        **env,
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), origin),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), origin + OPENAI_PREFIX),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "*" if direct.startswith("*,") else direct),
        **(dict.fromkeys(("ANTHROPIC_MODEL", "OPENAI_MODEL"), model) if model else {}),
        INSIDE: "1",
    }


def without_keys(env: Mapping[str, str], secret: list[str]) -> dict[str, str]:
    """A secret variable holds the mask, so that an agent which prints it repeats the recording."""
    masked = {**env, **dict.fromkeys(secret, MASK)}
    dummies = dict(zip(KEYS, ("sk-ant-reproseed-replay", "sk-proj-reproseed-replay"), strict=True))
    return {name: value for name, value in masked.items() if name not in _LOGINS} | dummies


def is_our_neighbour(program: str) -> bool:
    found = shutil.which(program, path=search_path(None))
    return found is not None and Path(found).absolute().parent == _OWN_PROGRAMS


def search_path(run: Run | None) -> str:
    folders = [os.environ.get("PATH", os.defpath), str(_OWN_PROGRAMS)]
    return os.pathsep.join(reversed(folders) if run and run.own_environment else folders)


def moved(env: Mapping[str, str], checkout: Path, worktree: Path) -> dict[str, str]:
    """Point at the worktree whatever pointed into the checkout, an editable install included."""

    def move(part: str) -> str:
        if os.path.isabs(part) and Path(part).is_relative_to(checkout):
            there = worktree / Path(part).relative_to(checkout)
            return str(there) if os.path.exists(there) else part
        return part

    result = {name: os.pathsep.join(map(move, value.split(os.pathsep))) for name, value in env.items()}
    if editable := [move(folder) for folder in _added_by_installs() if move(folder) != folder]:
        result["PYTHONPATH"] = os.pathsep.join(filter(None, [result.get("PYTHONPATH"), *editable]))
    return result


def _added_by_installs() -> list[str]:
    lines = []
    for path in (path for folder in site.getsitepackages() for path in sorted(Path(folder).glob("*.pth"))):
        with suppress(OSError, UnicodeError):
            lines += path.read_text(encoding="utf-8").splitlines()
    return lines
