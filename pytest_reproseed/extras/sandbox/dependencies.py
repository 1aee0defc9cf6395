"""Read what a project says that it needs, and make the commands that install it.

The project's files are read as data, so nothing of it runs here.
"""

import configparser
import json
import posixpath
import shlex
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from pytest_reproseed.extras.sandbox import relay
from pytest_reproseed.extras.sandbox.contents import read_file
from pytest_reproseed.extras.sandbox.model import Execution, Limits
from pytest_reproseed.scrub.redaction import redact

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
    """These are requirements files."""
    buildable: bool = False
    """It is a package, whose build may name further requirements."""
    extras: list[str] = field(default_factory=list)
    npm: list[str] = field(default_factory=list)
    """This command installs what package.json asks for."""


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
    """Parse a file. A broken one declares nothing, and the command that needs it will say what is wrong."""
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
    """Expand the extras that a project names of itself, which must not bring in a released copy of it."""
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


HOSTS_VARIABLE = "REPROSEED_SANDBOX_HOSTS"
INSTALL_LIMITS = Limits(
    seconds=900, memory_bytes=4096 * 2**20, disk_bytes=8192 * 2**20, tmp_bytes=4096 * 2**20
)
INSTALL_ENV = {
    "PIP_DISABLE_PIP_VERSION_CHECK": "1",
    "PIP_NO_CACHE_DIR": "1",
    "PIP_NO_INPUT": "1",
    "PIP_PROGRESS_BAR": "off",
    "npm_config_audit": "false",
    "npm_config_fund": "false",
    "GIT_TERMINAL_PROMPT": "0",
}
# A snapshot has no git history to take a version from.
BUILD_ENV = dict.fromkeys(
    ("SETUPTOOLS_SCM_PRETEND_VERSION", "PDM_BUILD_SCM_VERSION", "POETRY_DYNAMIC_VERSIONING_BYPASS"), "9999"
)
_PIP = ["python", "-I", "-m", "pip", "install"]


@dataclass(frozen=True)
class InstallCommand:
    command: list[str]
    builds_project: bool = False
    """Tests often run from a checkout that cannot be built, so this one may fail."""

    def relayed(self) -> list[str]:
        """Return the command with the relay around it, in the language that its image is sure to have."""
        if self.command[0] == "npm":
            return ["node", "-e", relay.FOR_NODE, "--", *self.command]
        return ["python3", "-I", "-S", f"{relay.FOLDER}/relay.py", *self.command]


def install_commands(project: Declared, also: Sequence[str]) -> list[InstallCommand]:
    found = []
    if project.requirements or project.lists or also:
        lists = [word for name in project.lists for word in ("-r", name)]
        found.append(InstallCommand([*_PIP, *lists, *project.requirements, *also]))
    if project.buildable:
        # Editable, so that what runs is the workspace and never a copy of it.
        extras = f"[{','.join(project.extras)}]" if project.extras else ""
        found.append(InstallCommand([*_PIP, "--editable", f".{extras}"], builds_project=True))
    return found + ([InstallCommand(project.npm)] if project.npm else [])


@dataclass(frozen=True)
class Installation:
    done: tuple[tuple[InstallCommand, Execution], ...] = ()
    withheld: bool = False
    refused: tuple[str, ...] = ()
    """The proxy kept an installer from these hosts and ports."""

    @property
    def problem(self) -> str | None:
        """Say why the dependencies are not there."""
        return next(iter(self._failures(builds_project=False)), None)

    @property
    def warning(self) -> str | None:
        """Say why the project itself is not installed, though what it lists is."""
        return next(iter(self._failures(builds_project=True)), None)

    def _failures(self, builds_project: bool) -> list[str]:
        hint = " Credentials for package indexes are not passed in." if self.withheld else ""
        if self.refused:
            hint += (
                f" It was kept from {ascii(', '.join(self.refused[:3]))[1:-1][:300]}, on this machine or its network. "
                f"If you trust the project with that, name it in {HOSTS_VARIABLE}."
            )
        if any(relay.UNREACHABLE in execution.stderr for _, execution in self.done):
            hint += f" If you trust the project with this machine's whole network, set {HOSTS_VARIABLE}=any."
        return [
            f"`{_shown(installer)[:200]}` failed in the sandbox: {_complaint(execution)}{hint}"
            for installer, execution in self.done
            if execution.exit_code != 0 and installer.builds_project == builds_project
        ]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"command": _shown(installer), "ending": ran.ending.value, "exitCode": ran.exit_code}
            for installer, ran in self.done
        ]


def _shown(installer: InstallCommand) -> str:
    return str(redact(shlex.join(installer.command).removeprefix("python -I -m ")))


def _complaint(execution: Execution) -> str:
    if execution.exit_code is None:
        return f"it passed the {execution.ending.in_words}."
    lines = [line.strip() for line in redact(execution.stderr[-100_000:]).splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower() and "complete log" not in line]
    said = " ".join(errors[:3] or lines[-2:])[:400]
    return "".join(filter(str.isprintable, said)) or f"exit code {execution.exit_code}."
