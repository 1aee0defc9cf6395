"""Keep the agents that we know on the proxy. Their own settings files outrank our variables, and flags outrank those."""

import json
import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment
from pytest_reproseed.extras.agent.dialects import OPENAI_PREFIX, inside

_OTHER_ADDRESS = {
    "claude": rf'"(ANTHROPIC_BASE_URL|{"|".join(environment.DETOURS)})"\s*:\s*"?(?!0\b|false)\w',
    "aider": r"(?im)^\s*(?:export\s+|-\s*)?[\"']?((?:AIDER_)?(?:OPENAI|ANTHROPIC)[_-](?:API[_-]BASE|BASE[_-]URL))\b",
    "codex": r"(?m)^\s*(openai_base_url|model_provider)\s*=(?!\s*[\"']openai[\"'])",
}
_PROVIDER = re.compile(r"(?m)^\s*model_provider\s*=\s*[\"']?([\w-]+)")
_CODEX_SANDBOX = re.compile(r"--sandbox(?:=.*)?|-s|--full-auto")

Reader = Callable[[str], bytes]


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
        addresses = environment.base_urls(origin)
        flags = [f"--set-env={variable}={url}" for variable, url in addresses.items()]
        arguments = [*flags, f"--openai-api-base={addresses['OPENAI_API_BASE']}", *arguments]
    elif name == "codex":
        arguments = _for_codex(arguments, origin, folder, in_sandbox=bool(read_in_sandbox))
    return [program, *arguments]


def require_upstream(command: Sequence[str], folder: Path, given: str | None) -> None:
    """Refuse to send to the provider what the agent's settings send to another address."""
    name = Path(command[0]).stem
    for place, text in _settings(name, command, folder) if given is None and name in _OTHER_ADDRESS else ():
        if found := re.search(_OTHER_ADDRESS[name], text):
            raise ReproseedError(
                f"{place} sets {found[1]}, so {name} may not be meant to talk to the usual provider. "
                "Say where its requests go, with --upstream URL."
            )


def _settings(name: str, command: Sequence[str], folder: Path) -> Iterator[tuple[str, str]]:
    """Yield each place where the agent reads settings, and its text."""
    folders = [folder, *folder.parents, Path.home()]
    if name == "claude":
        files = [
            one / ".claude" / file for one in folders for file in ("settings.json", "settings.local.json")
        ]
        files += [Path(own, "settings.json") for own in filter(None, [os.environ.get("CLAUDE_CONFIG_DIR")])]
    elif name == "aider":
        files = [one / file for one in folders for file in (".env", ".aider.conf.yml")]
    else:
        files = [one / ".codex/config.toml" for one in folders]
        files += Path(os.environ.get("CODEX_HOME") or Path.home() / ".codex").glob("*config.toml")
    for path in dict.fromkeys(files):
        with suppress(OSError):
            yield str(path), path.read_text(encoding="utf-8", errors="replace")
    if name == "claude":
        yield "The flag --settings", json.dumps(_given_settings(list(command[1:]), _reader(folder))[0])
    elif name == "codex":
        yield "The command", "\n".join(command)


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
    ours = {"ANTHROPIC_BASE_URL": origin, **dict.fromkeys(environment.DETOURS, "")}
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
