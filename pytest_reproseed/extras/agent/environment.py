"""Give an agent the variables and flags that keep it on the proxy, and in a replay no secret.

The settings files of the agents that we know outrank our variables, and flags outrank those files.
"""

import json
import os
import re
import shutil
import site
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from itertools import pairwise
from pathlib import Path
from urllib.parse import unquote, urlsplit

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model_calls import OPENAI_PREFIX, inside
from pytest_reproseed.extras.agent.run_format import RunInfo
from pytest_reproseed.extras.agent.scrubbing import learn_environment
from pytest_reproseed.git import unlocated
from pytest_reproseed.scrub.redaction import MASK

KEYS = ("ANTHROPIC_API_KEY", "OPENAI_API_KEY")
DETOURS = ("CLAUDE_CODE_USE_BEDROCK", "CLAUDE_CODE_USE_VERTEX", "CLAUDE_CODE_USE_FOUNDRY")
"""They make an agent go round its base URL, and so round the recording and the budget."""
INSIDE = "REPROSEED_AGENT"
"""It is set for the agent, so that a pytest which it starts does not replay saved runs in turn."""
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
_OTHER_ADDRESS = {
    "claude": rf'"(ANTHROPIC_BASE_URL|{"|".join(DETOURS)})"\s*:\s*"?(?!0\b|false)\w',
    "aider": r"(?im)^\s*(?:export\s+|-\s*)?[\"']?((?:AIDER_)?(?:OPENAI|ANTHROPIC)[_-](?:API[_-]BASE|BASE[_-]URL))\b",
    "codex": r"(?m)^\s*(openai_base_url|model_provider)\s*=(?!\s*[\"']openai[\"'])",
}
_OFF = ("", "0", "false", "no", "off")
_PROVIDER = re.compile(r"(?m)^\s*model_provider\s*=\s*[\"']?([\w-]+)")
_CODEX_SANDBOX = re.compile(r"--sandbox(?:=.*)?|-s|--full-auto")
Reader = Callable[[str], bytes]


def trusts_own_runs() -> bool:
    return os.environ.get(TRUST) == "1"


def has_login() -> bool:
    return any(map(os.environ.get, _LOGINS))


def inherited(run: RunInfo, further_secrets: list[str], *, live: bool) -> dict[str, str]:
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
    """Put in dummy keys. A secret variable holds the mask, so that an agent which prints it repeats the recording."""
    masked = {**env, **dict.fromkeys(secret, MASK)}
    return {name: value for name, value in masked.items() if name not in _LOGINS} | _DUMMY_KEYS


def is_our_neighbour(program: str) -> bool:
    found = shutil.which(program, path=search_path(None))
    return found is not None and Path(found).absolute().parent == OWN_PROGRAMS


def search_path(run: RunInfo | None) -> str:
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


def steered(
    command: Sequence[str], origin: str, folder: Path, read_in_sandbox: Reader | None = None
) -> list[str]:
    """Return the command with the flags that send its calls to `origin`.

    It will run in `folder`. If that is in the sandbox, no file is read but through `read_in_sandbox`.
    """
    program, *arguments = command
    name = Path(program).stem
    if name == "claude":
        arguments = _for_claude(arguments, origin, read_in_sandbox or _reader(folder))
    elif name == "aider":
        addresses = base_urls(origin)
        flags = [f"--set-env={variable}={url}" for variable, url in addresses.items()]
        arguments = [*flags, f"--openai-api-base={addresses['OPENAI_API_BASE']}", *arguments]
    elif name == "codex":
        arguments = _for_codex(arguments, origin, folder, in_sandbox=bool(read_in_sandbox))
    return [program, *arguments]


def require_upstream(command: Sequence[str], folder: Path, given: str | None) -> None:
    """Refuse to send to the provider what the agent's variables or settings send to another address."""
    name = Path(command[0]).stem
    for place, setting in _other_addresses(name, command, folder) if given is None else ():
        raise ReproseedError(
            f"{place} sets {setting}, so {name} may not be meant to talk to the usual provider. "
            "Say where its requests go, with --upstream URL."
        )


def _other_addresses(name: str, command: Sequence[str], folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each place and setting that names a provider which `Upstream` would not follow."""
    # A program that we do not know may start Claude Code.
    for variable in DETOURS if name not in ("aider", "codex") else ():
        if os.environ.get(variable, "").strip().lower() not in _OFF:
            yield "The environment", variable
    for place, text in _settings(name, command, folder) if name in _OTHER_ADDRESS else ():
        if found := re.search(_OTHER_ADDRESS[name], text):
            yield place, found[1]


def _settings(name: str, command: Sequence[str], folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each place where the agent reads settings, and its text."""
    folders = [folder, *folder.parents, Path.home()]
    if name == "claude":
        files = [
            place / ".claude" / file for place in folders for file in ("settings.json", "settings.local.json")
        ]
        files += [Path(own, "settings.json") for own in filter(None, [os.environ.get("CLAUDE_CONFIG_DIR")])]
    elif name == "aider":
        files = [place / file for place in folders for file in (".env", ".aider.conf.yml")]
        named = [os.environ.get("AIDER_ENV_FILE"), *_values_of(command, "--env-file", "--config", "-c")]
        files += [folder / file for file in named if file]
    else:
        files = [place / ".codex/config.toml" for place in folders]
        files += Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").glob("*config.toml")
    for path in dict.fromkeys(files):
        with suppress(OSError):
            yield str(path), path.read_text(encoding="utf-8", errors="replace")
    if name == "claude":
        yield "The flag --settings", json.dumps(_given_settings(list(command[1:]), _reader(folder))[0])
    elif name == "aider":
        # It reads each of its flags from a variable too.
        if os.environ.get("AIDER_OPENAI_API_BASE"):
            yield "The environment", "AIDER_OPENAI_API_BASE"
        yield "AIDER_SET_ENV", re.sub(r"[\[,]", "\n", os.environ.get("AIDER_SET_ENV", ""))
        yield "The command", "\n".join(_values_of(command, "--set-env"))
        if _values_of(command, "--openai-api-base"):
            yield "The command", "openai-api-base"
    elif name == "codex":
        yield "The command", "\n".join(command)


def _values_of(command: Sequence[str], *flags: str) -> list[str]:
    """Return what the command gives those flags, as `--flag VALUE` or as `--flag=VALUE`."""
    joined = [word.partition("=")[::2] for word in command if "=" in word]
    return [value for flag, value in [*pairwise(command), *joined] if flag in flags]


def _reader(folder: Path) -> Reader:
    return lambda name: (folder / name).read_bytes()


def _given_settings(arguments: list[str], read: Reader) -> tuple[dict[str, object], list[str]]:
    """Return what Claude Code's flag --settings holds, and the other arguments."""
    for at, word in enumerate(arguments):
        flag, joined, value = word.partition("=")
        if flag == "--settings" and (joined or arguments[at + 1 :]):
            value = value if joined else arguments[at + 1]
            try:
                given = json.loads(value if value.lstrip().startswith("{") else read(value))
                return dict(given), arguments[:at] + arguments[at + (1 if joined else 2) :]
            except (OSError, ValueError, TypeError):
                raise ReproseedError(
                    "--settings names no JSON object that can be read. Correct it."
                ) from None
    return {}, arguments


def _for_claude(arguments: list[str], origin: str, read: Reader) -> list[str]:
    # It takes the flag only once.
    given, others = _given_settings(arguments, read)
    theirs = inside(given, "env")
    ours = {"ANTHROPIC_BASE_URL": origin, **dict.fromkeys(DETOURS, "")}
    env = (theirs if isinstance(theirs, dict) else {}) | ours
    return ["--settings", json.dumps(given | {"env": env}), *others]


def _for_codex(arguments: list[str], origin: str, folder: Path, *, in_sandbox: bool) -> list[str]:
    url = json.dumps(origin + OPENAI_PREFIX)
    texts = [] if in_sandbox else [text for _, text in _settings("codex", arguments, folder)]
    providers = {name for text in [*texts, *arguments] for name in _PROVIDER.findall(text)} - {"openai"}
    keys = [
        f"openai_base_url={url}",
        *(f"model_providers.{name}.base_url={url}" for name in sorted(providers)),
    ]
    # With a ChatGPT login it would compress its requests with zstd, which the proxy cannot read.
    keys.append("features.enable_request_compression=false")
    end = arguments.index("--") if "--" in arguments else len(arguments)
    flags = arguments[:end]
    if in_sandbox:
        # Its own sandbox needs a user namespace, which ours forbids, so ours alone confines its commands.
        keys.append('sandbox_mode="danger-full-access"')
        flags = [
            word
            for before, word in zip(["", *flags], flags, strict=False)
            if not _CODEX_SANDBOX.fullmatch(word) and before not in ("--sandbox", "-s")
        ]
    return [*flags, *(word for key in keys for word in ("-c", key)), *arguments[end:]]
