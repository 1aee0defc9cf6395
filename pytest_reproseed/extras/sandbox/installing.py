"""The commands that install a project's dependencies, and what came of them."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from pytest_reproseed.extras.sandbox import relay
from pytest_reproseed.extras.sandbox.declared import Declared
from pytest_reproseed.extras.sandbox.model import Execution, Limits
from pytest_reproseed.scrub.redaction import redact

HOSTS_VARIABLE = "REPROSEED_SANDBOX_HOSTS"
LIMITS = Limits(seconds=900, memory_bytes=4096 * 2**20, disk_bytes=8192 * 2**20, tmp_bytes=4096 * 2**20)
ENV = {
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
class Task:
    command: list[str]
    builds_project: bool = False
    """Tests often run from a checkout that cannot be built, so this one may fail."""

    def relayed(self) -> list[str]:
        """Return the command with the relay around it, in the language that its image is sure to have."""
        if self.command[0] == "npm":
            return ["node", "-e", relay.FOR_NODE, "--", *self.command]
        return ["python3", "-I", "-S", f"{relay.FOLDER}/relay.py", *self.command]


def tasks(project: Declared, also: Sequence[str]) -> list[Task]:
    found = []
    if project.requirements or project.lists or also:
        lists = [word for name in project.lists for word in ("-r", name)]
        found.append(Task([*_PIP, *lists, *project.requirements, *also]))
    if project.buildable:
        # Editable, so that what runs is the workspace and never a copy of it.
        extras = f"[{','.join(project.extras)}]" if project.extras else ""
        found.append(Task([*_PIP, "--editable", f".{extras}"], builds_project=True))
    return found + ([Task(project.npm)] if project.npm else [])


@dataclass(frozen=True)
class Installation:
    done: tuple[tuple[Task, Execution], ...] = ()
    withheld: bool = False
    refused: tuple[str, ...] = ()
    """The hosts and ports that the proxy kept an installer from."""

    @property
    def problem(self) -> str | None:
        """Why the dependencies are not there."""
        return next(iter(self._failures(builds_project=False)), None)

    @property
    def warning(self) -> str | None:
        """Why the project itself is not installed, though what it lists is."""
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
            f"`{_shown(task)[:200]}` failed in the sandbox: {_complaint(execution)}{hint}"
            for task, execution in self.done
            if execution.exit_code != 0 and task.builds_project == builds_project
        ]

    def to_json(self) -> list[dict[str, Any]]:
        return [
            {"command": _shown(task), "ending": ran.ending.value, "exitCode": ran.exit_code}
            for task, ran in self.done
        ]


def _shown(task: Task) -> str:
    return str(redact(shlex.join(task.command).removeprefix("python -I -m ")))


def _complaint(execution: Execution) -> str:
    if execution.exit_code is None:
        return f"it passed the {execution.ending.value.replace('-', ' ')}."
    lines = [line.strip() for line in redact(execution.stderr[-100_000:]).splitlines() if line.strip()]
    errors = [line for line in lines if "error" in line.lower() and "complete log" not in line]
    said = " ".join(errors[:3] or lines[-2:])[:400]
    return "".join(filter(str.isprintable, said)) or f"exit code {execution.exit_code}."
