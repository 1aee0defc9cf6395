"""The paths that a tool call names, and the patterns that they are held against."""

import posixpath
import re
from collections.abc import Iterator
from functools import lru_cache
from typing import Any

ROOT, HOME = "<reproseed:root>", "<reproseed:home>"
"""They stand in a recording for the folders of the machine that made it."""

_PATH_KEY = re.compile(
    r"(?:path|file|filename|dir|directory|folder|cwd|target|source|destination)s?$", re.IGNORECASE
)
_COMMAND_KEY = re.compile(r"commands?|cmd|script|code|args|argv", re.IGNORECASE)
_TEXT_KEY = re.compile(r"content|text|str|body|description|message|prompt|patch|diff", re.IGNORECASE)
_PATCHED = re.compile(r"^(?:\*\*\* (?:\w+ File|Move to): |(?:\+\+\+|---) [ab]/)([^\t\n]+)", re.MULTILINE)
_HERE_DOCUMENT = re.compile(r"(<<-? *['\"]?(\w+)['\"]?[^\n]*\n).*?^\t*\2$", re.MULTILINE | re.DOTALL)
_EXCLUSION = re.compile(r"--(?:exclude|ignore)[\w-]*[= ]\S+")
_WORD = re.compile(rf"(?:{ROOT}|{HOME}|[^\s'\"`;|&<>(),=:])+")
_QUOTED = re.compile(r"\"([^\"\n]+)\"|'([^'\n]+)'")


def named_paths(arguments: Any, key: str = "command") -> Iterator[str]:
    """Text that is only written somewhere may mention a path without touching it."""
    if isinstance(arguments, dict):
        for name, value in arguments.items():
            yield from named_paths(value, name)
    elif isinstance(arguments, list):
        for value in arguments:
            yield from named_paths(value, key)
    elif isinstance(arguments, str):
        yield from _PATCHED.findall(arguments)
        if arguments.startswith("*** Begin Patch"):
            return
        if _COMMAND_KEY.fullmatch(key):
            command = _EXCLUSION.sub("", _HERE_DOCUMENT.sub(r"\1", arguments))
            yield from _WORD.findall(command)
            yield from ("".join(groups) for groups in _QUOTED.findall(command))
        elif "\n" not in arguments and (
            _PATH_KEY.search(key) or not (_TEXT_KEY.search(key) or " " in arguments)
        ):
            yield arguments


def from_root(named: str, folder: str) -> str:
    """`folder` is where the agent ran. A path outside the repository begins with `/`, `~` or `..`."""
    named = named.replace("\\", "/").removeprefix("file://")
    if named.startswith(ROOT):
        return posixpath.normpath("." + named.removeprefix(ROOT))
    named = re.sub(rf"^(?:{HOME}|\$HOME|\$\{{HOME\}})", "~", named)
    return posixpath.normpath(named if named.startswith("~") else posixpath.join(folder, named))


@lru_cache
def glob_pattern(glob: str) -> re.Pattern[str]:
    """As in .gitignore: a folder covers all below it, and a name with no slash counts at any depth."""
    glob = glob.replace("\\", "/")
    anywhere = "/" not in glob.rstrip("/")
    glob = glob.removeprefix("./").rstrip("/").removesuffix("/**")
    meanings = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(found: re.Match[str]) -> str:
        token = found[0]
        if len(token) > 2 and token[0] == "{":
            return "(?:" + "|".join(tokens.sub(translate, one) for one in token[1:-1].split(",")) + ")"
        if len(token) > 2 and token[0] == "[":
            # Frameworks name folders `[id]`, so the brackets may also be meant as they stand.
            members = re.sub(r"^!", "^", token[1:-1]).replace("[", r"\[")
            return f"(?:[{members}]|{re.escape(token)})"
        return meanings.get(token) or re.escape(token)

    tokens = re.compile(r"\*\*/|\*+|\[[^\]/]+\]|\{[^{}]+\}|.")
    body = tokens.sub(translate, re.sub(r"\*{3,}", "**", glob))
    start = "(?:.*/)?" if anywhere else "/?" if glob.startswith("/") else ""
    return re.compile(f"{start}{body.removeprefix('/')}(?:/.*)?", re.DOTALL)
