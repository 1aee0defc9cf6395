"""Find the paths that a tool call names, match them to patterns, and mark this machine's folders in them."""

import json
import posixpath
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path
from typing import Any

ROOT, HOME = "<reproseed:root>", "<reproseed:home>"
"""They stand in a recording for the folders of the machine that made it."""
# A path may follow a tag, a redirection, a colour code or an escaped line break, but not another path.
_BEGINS = rf"(?<!{ROOT})(?<!{HOME})(?:(?<![\w.-])|(?<=\\[nrt])|(?<=\dm))"
# In XML, `</root>` is no folder.
_NO_CLOSING_TAG = r"(?!(?<=<)/\w+>)"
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


@dataclass(frozen=True)
class Folders:
    """It replaces the folders of one run of an agent with marks, and back."""

    root: str
    home: str
    checkout: str | None = None
    """In a replay it is the user's own folder, which files and tools may still name."""

    @classmethod
    def here(cls, root: Path, checkout: Path | None = None) -> "Folders":
        return cls(str(root), str(Path.home()), str(checkout) if checkout else None)

    @cached_property
    def _marks(self) -> dict[str, str]:
        """A replay has a home of its own, and the programs that it runs may still lie in the user's."""
        marks = {str(Path.home()): HOME, self.home: HOME, self.checkout or self.root: ROOT, self.root: ROOT}
        return {
            spelling: marks[path]
            for path in sorted(marks, key=len, reverse=True)
            for spelling in (path, json.dumps(path)[1:-1])
            if len(path) > 1
        }

    def hide(self, text: str) -> str:
        if not any(spelling in text for spelling in self._marks):
            return text
        folders = "|".join(map(re.escape, self._marks))
        whole = rf"{_BEGINS}{_NO_CLOSING_TAG}(?:{folders})(?![\w-]|\.\w)"
        return re.sub(whole, lambda found: self._marks[found[0]], text)

    def restore(self, text: str) -> str:
        return text.replace(ROOT, self.root).replace(HOME, self.home)


def named_paths(arguments: Any, key: str = "command") -> Iterator[str]:
    """Yield the paths in a tool's arguments, but not those in text that is only written somewhere."""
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
    """Resolve a path that was named in `folder`. One outside the repository begins with `/`, `~` or `..`."""
    named = named.replace("\\", "/").removeprefix("file://")
    if named.startswith(ROOT):
        return posixpath.normpath("." + named.removeprefix(ROOT))
    named = re.sub(rf"^(?:{HOME}|\$HOME|\$\{{HOME\}})", "~", named)
    return posixpath.normpath(named if named.startswith("~") else posixpath.join(folder, named))


@lru_cache
def glob_pattern(glob: str) -> re.Pattern[str]:
    """Compile a pattern. As in .gitignore, a folder covers all below it, and a bare name counts at any depth.

    pathspec has no braces, and would match nothing for `app/[id]` and less for `src/**.py`.
    """
    glob = glob.replace("\\", "/")
    anywhere = "/" not in glob.rstrip("/")
    glob = glob.removeprefix("./").rstrip("/").removesuffix("/**")
    meanings = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}

    def translate(found: re.Match[str]) -> str:
        token = found[0]
        if len(token) > 2 and token[0] == "{":
            return "(?:" + "|".join(tokens.sub(translate, choice) for choice in token[1:-1].split(",")) + ")"
        if len(token) > 2 and token[0] == "[":
            # Frameworks name folders `[id]`, so the brackets may also be meant as they stand.
            members = re.sub(r"^!", "^", token[1:-1]).replace("[", r"\[")
            return f"(?:[{members}]|{re.escape(token)})"
        return meanings.get(token) or re.escape(token)

    tokens = re.compile(r"\*\*/|\*+|\[[^\]/]+\]|\{[^{}]+\}|.")
    body = tokens.sub(translate, re.sub(r"\*{3,}", "**", glob))
    start = "(?:.*/)?" if anywhere else "/?" if glob.startswith("/") else ""
    return re.compile(f"{start}{body.removeprefix('/')}(?:/.*)?", re.DOTALL)
