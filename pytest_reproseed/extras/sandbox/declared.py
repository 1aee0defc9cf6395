"""What a project says that it needs. Its files are read as data: nothing of it runs here."""

import configparser
import json
import posixpath
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pytest_reproseed.extras.sandbox.contents import read_file

if sys.version_info >= (3, 11):
    import tomllib
else:
    import tomli as tomllib

_FOR_TESTS = ("test", "tests", "testing")
_LISTS = ("requirements-{}.txt", "requirements_{}.txt", "{}-requirements.txt", "{}_requirements.txt")
_LISTS_IN_FOLDERS = ("requirements/{}.txt", "{}/requirements.txt")


@dataclass
class Declared:
    requirements: list[str] = field(default_factory=list)
    lists: list[str] = field(default_factory=list)
    """Requirements files."""
    buildable: bool = False
    """It is a package, whose build may name further requirements."""
    extras: list[str] = field(default_factory=list)
    npm: list[str] = field(default_factory=list)
    """The command that installs what package.json asks for."""


def declared(root: Path, folder: str = ".") -> Declared:
    def text(name: str) -> str | None:
        content = read_file(root, posixpath.normpath(posixpath.join(folder, name)))
        return None if content is None else content.decode("utf-8-sig", errors="replace")

    def lists(*purposes: str) -> list[str]:
        names = (form.format(purpose) for purpose in purposes for form in _LISTS + _LISTS_IN_FOLDERS)
        return [name for name in names if text(name) is not None]

    pyproject = _parsed(tomllib.loads, text("pyproject.toml"))
    project, groups = _table(pyproject, "project"), _table(pyproject, "dependency-groups")
    extras = _table(project, "optional-dependencies")
    needs = _strings(project.get("dependencies"))
    setup = _parsed(_ini, text("setup.cfg"))
    if not project:
        needs = _table(setup, "options").get("install_requires", "").splitlines()
        extras = {name: value.splitlines() for name, value in _table(setup, "options.extras_require").items()}

    found = Declared(lists=[name for name in ("requirements.txt",) if text(name) is not None])
    # The tools for development are many, and only wanted when nothing is declared for tests alone.
    specific = any(name in extras or name in groups for name in _FOR_TESTS) or lists(*_FOR_TESTS)
    purposes = _FOR_TESTS if specific else ("dev",)
    found.lists += lists(*purposes)
    for purpose in purposes:
        needs += _strings(extras.get(purpose)) + list(_group(groups, purpose, set()))
    found.requirements = _expanded(needs, str(project.get("name", "")), extras)
    script = text("setup.py")
    poetry = _table(_table(pyproject, "tool"), "poetry")
    found.buildable = bool(project or poetry or "metadata" in setup or script is not None)
    if "optional-dependencies" in _strings(project.get("dynamic")) or "extras_require" in (script or ""):
        found.extras = list(_FOR_TESTS)

    package = _parsed(json.loads, text("package.json"))
    if any(
        package.get(key) for key in ("dependencies", "devDependencies", "optionalDependencies", "workspaces")
    ):
        locked = any(text(name) is not None for name in ("package-lock.json", "npm-shrinkwrap.json"))
        found.npm = ["npm", "ci"] if locked else ["npm", "install", "--no-package-lock"]
    return found


def _ini(text: str) -> dict[str, dict[str, str]]:
    parser = configparser.ConfigParser(interpolation=None, inline_comment_prefixes=("#",))
    parser.read_string(text)
    return {name: dict(parser[name]) for name in parser.sections()}


def _parsed(parse: Any, text: str | None) -> dict[str, Any]:
    """A broken file declares nothing. The command that needs it will say what is wrong with it."""
    try:
        data = parse(text or "")
    except (ValueError, RecursionError, configparser.Error):
        return {}
    return data if isinstance(data, dict) else {}


def _table(data: dict[str, Any], key: str) -> dict[str, Any]:
    return inner if isinstance(inner := data.get(key), dict) else {}


def _strings(value: object) -> list[str]:
    return [item for item in value if isinstance(item, str)] if isinstance(value, list) else []


def _group(groups: dict[str, Any], name: str, seen: set[str]) -> Iterator[str]:
    if name not in seen and isinstance(groups.get(name), list):
        seen.add(name)
        for item in groups[name]:
            if isinstance(item, dict):
                yield from _group(groups, str(item.get("include-group")), seen)
            elif isinstance(item, str):
                yield item


def _expanded(needs: list[str], own_name: str, extras: dict[str, Any]) -> list[str]:
    """A project may name its own extras, which must not bring in a released copy of it."""
    found = []
    seen: set[str] = set()
    for need in needs:
        try:
            requirement = Requirement(need)
        except InvalidRequirement:
            continue
        if canonicalize_name(requirement.name) != canonicalize_name(own_name):
            found.append(need.strip())
            continue
        for extra in sorted(requirement.extras - seen):
            seen.add(extra)
            needs += _strings(extras.get(extra))
    return list(dict.fromkeys(found))
