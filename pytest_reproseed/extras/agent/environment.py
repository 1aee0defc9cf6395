"""The variables that an agent gets: where its model API is, and in a replay no secret."""

import json
import os
import shutil
import site
import sys
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pytest_reproseed.extras.agent.dialects import OPENAI_PREFIX, inside
from pytest_reproseed.extras.agent.model import Run
from pytest_reproseed.extras.agent.scrubbing import learn_environment
from pytest_reproseed.git import unlocated
from pytest_reproseed.scrub.redaction import MASK

KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
DETOURS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
"""They make an agent go round its base URL, and so round the recording and the budget."""
INSIDE = "REPROSEED_AGENT"
"""Set for the agent, so that a pytest which it starts does not replay saved runs in turn."""
TRUST = "REPROSEED_TRUST"
"""Set to 1, it lets the user's own runs replay outside the sandbox."""

OWN_PROGRAMS = Path(sys.executable).parent
_LOGINS = ("CLAUDE_CODE_OAUTH_TOKEN", "ANTHROPIC_AUTH_TOKEN", "CODEX_ACCESS_TOKEN")
_DUMMY_KEYS = {
    "ANTHROPIC_API_KEY": "sk-ant-reproseed-replay",
    **dict.fromkeys(("OPENAI_API_KEY", "CODEX_API_KEY"), "sk-proj-reproseed-replay"),
}
_SETTINGS_FOLDERS = ("XDG_", "CLAUDE_CONFIG_DIR", "CODEX_HOME")
_OF_THIS_MACHINE = ("TMPDIR", "TMP", "TEMP", "PWD", "OLDPWD", "HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY")


def trusts_own_runs() -> bool:
    return os.environ.get(TRUST) == "1"


def has_login() -> bool:
    return any(map(os.environ.get, _LOGINS))


def inherited(run: Run, further_secrets: list[str], *, live: bool) -> dict[str, str]:
    """Return the user's variables for their own run. Only a live agent keeps their keys."""
    unwanted = ("PYTEST_XDIST", "PYTEST_CURRENT", *DETOURS)
    env = {name: value for name, value in unlocated(os.environ).items() if not name.startswith(unwanted)}
    env["PATH"] = search_path(run)
    secret = learn_environment(further_secrets)
    if not live:
        return without_keys(env, secret + run.secret_variables)
    return {name: value for name, value in env.items() if run.auth != "plan" or name not in KEYS}


def away_from_home(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that would lead an agent to its settings and its login."""
    return {name: value for name, value in env.items() if not name.startswith(_SETTINGS_FOLDERS)}


def without_this_machine(env: Mapping[str, str]) -> dict[str, str]:
    """Drop the variables that name a place which the sandbox lacks."""
    return {name: value for name, value in env.items() if name.upper() not in _OF_THIS_MACHINE}


def base_urls(origin: str) -> dict[str, str]:
    return {
        **dict.fromkeys(("ANTHROPIC_BASE_URL", "ANTHROPIC_API_BASE"), origin),
        **dict.fromkeys(("OPENAI_BASE_URL", "OPENAI_API_BASE"), origin + OPENAI_PREFIX),
    }


def pointing_at(origin: str, env: Mapping[str, str], model: str | None) -> dict[str, str]:
    direct = ",".join(filter(None, [env.get("no_proxy") or env.get("NO_PROXY"), "127.0.0.1"]))
    return {
        **env,
        **base_urls(origin),
        **dict.fromkeys(("NO_PROXY", "no_proxy"), "*" if direct.startswith("*,") else direct),
        **(dict.fromkeys(("ANTHROPIC_MODEL", "OPENAI_MODEL"), model) if model else {}),
        INSIDE: "1",
    }


def without_keys(env: Mapping[str, str], secret: list[str]) -> dict[str, str]:
    """A secret variable holds the mask, so that an agent which prints it repeats the recording."""
    masked = {**env, **dict.fromkeys(secret, MASK)}
    return {name: value for name, value in masked.items() if name not in _LOGINS} | _DUMMY_KEYS


def is_our_neighbour(program: str) -> bool:
    found = shutil.which(program, path=search_path(None))
    return found is not None and Path(found).absolute().parent == OWN_PROGRAMS


def search_path(run: Run | None) -> str:
    folders = [os.environ.get("PATH", os.defpath), str(OWN_PROGRAMS)]
    return os.pathsep.join(reversed(folders) if run and run.own_environment else folders)


def moved(
    env: Mapping[str, str], checkout: Path, worktree: Path, seen_as: Path | None = None
) -> dict[str, str]:
    """Point at the worktree whatever pointed into the checkout, an editable install included."""

    def move(part: str) -> str:
        if os.path.isabs(part) and Path(part).is_relative_to(checkout):
            below = Path(part).relative_to(checkout)
            return str((seen_as or worktree) / below) if os.path.exists(worktree / below) else part
        return part

    result = {name: os.pathsep.join(map(move, value.split(os.pathsep))) for name, value in env.items()}
    if editable := [move(folder) for folder in editable_folders() if move(folder) != folder]:
        result["PYTHONPATH"] = os.pathsep.join(filter(None, [result.get("PYTHONPATH"), *editable]))
    return result


def editable_folders() -> list[str]:
    """Return the folders from which this environment imports its editable installs."""
    folders: list[str] = []
    for path in (path for folder in site.getsitepackages() for path in sorted(Path(folder).glob("*.pth"))):
        with suppress(OSError, UnicodeError):
            folders += filter(os.path.isabs, path.read_text(encoding="utf-8").splitlines())
    # An install that uses an import hook names only its project.
    for installed in metadata.distributions(path=site.getsitepackages()):
        with suppress(ValueError):
            origin = json.loads(installed.read_text("direct_url.json") or "{}")
            project = unquote(urlsplit(origin.get("url", "")).path)
            named = any(Path(folder).is_relative_to(project) for folder in folders)
            folders += [project] * bool(inside(origin, "dir_info", "editable") and not named)
    return folders
