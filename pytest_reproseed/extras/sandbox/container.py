"""Run the sandbox in Docker or Podman, on machines without bubblewrap.

It has never been run against an engine: its tests put a script in place of the client.

A container has no network, a read-only root, no capabilities, one CPU and a noexec /tmp. Nothing is lent to
it, so pytest is installed at the host's version. Under rootless Docker its user is 0:0, which is the engine's
owner on the host. An engine in a virtual machine may not pass on the Unix socket of the installer's proxy.
"""

import csv
import io
import json
import os
import secrets
import shutil
import subprocess
import sysconfig
from collections.abc import Collection, Sequence
from contextlib import ExitStack
from pathlib import Path

from pytest_reproseed.extras.processes import Afterwards, Ending, ProcessWatch, start_piped
from pytest_reproseed.extras.sandbox.backend import (
    entered,
    execution_of,
    gauges_for,
    hand_over,
    spare_user,
    watched_limits,
)
from pytest_reproseed.extras.sandbox.host import lendable
from pytest_reproseed.extras.sandbox.model import (
    VENV,
    WORKSPACE,
    Boundary,
    Enforced,
    Execution,
    Mount,
    SandboxError,
    SandboxJob,
    last_words,
)

_NODE_IMAGE = "node:20-slim"
# Both engines copy these from the user's settings into every container, passwords included.
_PROXIES = [
    case(f"{kind}_proxy") for kind in ("http", "https", "ftp", "all", "no") for case in (str.upper, str)
]


class Container:
    def __init__(self, engine: str, folder: Path, packages: Collection[str] | None, browser: bool) -> None:
        program = shutil.which(engine)
        if not program:
            raise SandboxError(
                f"{engine} is not installed, and nothing is run without a sandbox. Install it."
            )
        self._program = program
        self.name = engine
        self._folder = folder
        self._chosen = os.environ.get("REPROSEED_SANDBOX_IMAGE")
        if browser and not self._chosen:
            raise SandboxError(
                "The default images have no browser. Set REPROSEED_SANDBOX_IMAGE to one with Python and Chromium."
            )
        self._images: dict[str, str] = {}
        self._said = ""
        self._as_root = os.geteuid() == 0
        self._user = (spare_user(),) * 2 if self._as_root else (os.geteuid(), os.getegid())
        if engine == "docker" and "name=rootless" in self._ask("info", "--format", "{{.SecurityOptions}}"):
            self._enter_as_owner_of_the_engine()
        (folder / "venv").mkdir()
        self.env = {"PLAYWRIGHT_BROWSERS_PATH": "/ms-playwright"} if browser else {}
        # This machine's packages may be built for another system, so the same versions are installed.
        names = (
            ["pytest", *(["playwright", "pytest-playwright"] if browser else [])]
            if packages is None
            else packages
        )
        here = lendable(names)
        self.needs: Sequence[str] = [f"{name}=={here[name].version}" for name in names if name in here]
        self.before_pip: Sequence[list[str]] = [["python3", "-Im", "venv", "--system-site-packages", VENV]]

    def _enter_as_owner_of_the_engine(self) -> None:
        """Run as root inside, which is rootless Docker's owner and the only user who can write our files."""
        if self._as_root:
            raise SandboxError("This Docker is rootless. Run this as the user who owns it, and not as root.")
        if self._ask("info", "--format", "{{.CgroupDriver}}") == "none":
            raise SandboxError(
                "This rootless Docker has no cgroups, so it would ignore the limits. "
                "Give it cgroup v2 with systemd, or use bubblewrap."
            )
        self._user = (0, 0)

    def execute(self, job: SandboxJob) -> Execution:
        if self._as_root:
            hand_over(self._folder, self._user[0])
        image, name = self._image(job), f"reproseed-{secrets.token_hex(8)}"
        with ExitStack() as stack:
            # Killing the client leaves its container running.
            removal = Afterwards('"$1" rm --force --volumes "$2"', self._program, name, env=dict(os.environ))
            stack.callback(removal.close)
            words = [self._program, "run", "--name", name, *self._options(job), image, *entered(job)]
            process = stack.enter_context(start_piped(words, job.stdin))
            stack.callback(process.kill)
            watch = ProcessWatch(process, job.limits.seconds, job.limits.output_bytes)
            ending, code = watch.until_ended(gauges_for(job)), None
            if ending is Ending.EXITED:
                watch.drain()
                ending, code = self._verdict(name, watch.stderr.text())
        return execution_of(watch, ending, code, self._boundary(job, image))

    def _verdict(self, name: str, stderr: str) -> tuple[Ending, int | None]:
        """Ask the engine how it ended, since the client's exit code may be the client's own failure."""
        state = json.loads(self._ask("container", "inspect", "--format", "{{json .State}}", name) or "{}")
        if state.get("OOMKilled"):
            return Ending.MEMORY_LIMIT, None
        if state.get("Status") not in ("exited", "stopped") or state.get("Error"):
            raise SandboxError(f"{self.name} did not run the container: {last_words(stderr)}")
        return Ending.EXITED, int(state["ExitCode"])

    def _ask(self, *words: str) -> str:
        answer = subprocess.run([self._program, *words], capture_output=True, text=True, check=False)
        self._said = last_words(answer.stderr)
        return answer.stdout.strip() if answer.returncode == 0 else ""

    def _image(self, job: SandboxJob) -> str:
        """Return the image's id, so that the report says exactly what ran. A download is not timed."""
        for_node = job.command[0] in ("node", "npm", "npx")
        tag = self._chosen or (_NODE_IMAGE if for_node else f"python:{sysconfig.get_python_version()}-slim")
        if tag not in self._images:
            question = ("image", "inspect", "--format", "{{.Id}}", "--", tag)
            found = self._ask(*question) or (self._ask("pull", "--quiet", "--", tag) and self._ask(*question))
            if not found:
                raise SandboxError(
                    f"{self.name} could not get the image {tag}: {self._said}\nIs its engine running?"
                )
            self._images[tag] = found
        return self._images[tag]

    def _options(self, job: SandboxJob) -> list[str]:
        limits = job.limits
        words = ["--interactive", "--init", "--log-driver", "none", "--read-only", "--cap-drop", "ALL"]
        words += [] if job.network else ["--network", "none"]
        words += ["--user", "{}:{}".format(*self._user), "--security-opt", "no-new-privileges"]
        # SELinux would deny every mount, and relabelling would change the user's own folders among them.
        words += ["--security-opt", "label=disable"]
        words += ["--userns", "keep-id"] if self.name == "podman" and not self._as_root else []
        words += ["--memory", str(limits.memory_bytes), "--memory-swap", str(limits.memory_bytes)]
        words += ["--cpus", "1.0", "--pids-limit", str(limits.processes), "--shm-size", str(limits.tmp_bytes)]
        words += ["--ulimit", f"fsize={limits.disk_bytes}", "--ulimit", "core=0"]
        # Builds load what they compile in /tmp.
        words += ["--tmpfs", f"/tmp:rw,{'exec' if job.installs else 'noexec'},nosuid,size={limits.tmp_bytes}"]
        words += [word for name in _PROXIES for word in ("--env", f"{name}=")]
        words += [word for mount in job.mounts for word in ("--mount", _mount(mount))]
        return [*words, "--workdir", WORKSPACE, "--entrypoint", "env"]

    def _boundary(self, job: SandboxJob, image: str) -> Boundary:
        by_engine = "the whole tree, by the engine"
        enforced = (
            Enforced("memoryBytes", job.limits.memory_bytes, by_engine),
            Enforced("processes", job.limits.processes, by_engine),
            Enforced("cpus", 1, by_engine),
            Enforced("tmpBytes", job.limits.tmp_bytes, "/tmp and /dev/shm each, by the engine"),
        )
        return Boundary(f"{self.name}, image {image}", job.isolation, watched_limits(job.limits) + enforced)


def _mount(mount: Mount) -> str:
    """Write a mount as the engines read it: as a row of CSV, since a path may hold a comma."""
    row = io.StringIO()
    fields = ["type=bind", f"source={mount.source}", f"target={mount.target}"]
    csv.writer(row, lineterminator="").writerow(fields + ([] if mount.writable else ["readonly"]))
    return row.getvalue()
