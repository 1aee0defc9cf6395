"""Offer a workspace and run commands in it, whichever back end confines them."""

import os
import posixpath
import shutil
import sys
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Protocol

from pytest_reproseed.extras.processes import Scratch, remove
from pytest_reproseed.extras.sandbox import relay
from pytest_reproseed.extras.sandbox.contents import unlock
from pytest_reproseed.extras.sandbox.dependencies import (
    BUILD_ENV,
    HOSTS_VARIABLE,
    INSTALL_ENV,
    INSTALL_LIMITS,
    Installation,
    InstallCommand,
    declared,
    install_commands,
)
from pytest_reproseed.extras.sandbox.indexes import Indexes
from pytest_reproseed.extras.sandbox.model import (
    RESULTS,
    VENV,
    WORKSPACE,
    Execution,
    Limits,
    Mount,
    SandboxError,
    SandboxJob,
    Support,
    last_words,
)
from pytest_reproseed.extras.sandbox.proxy import InstallerProxy, Reach

_ENV = {
    "PATH": f"{VENV}/bin:/sandbox/bin:/usr/local/bin:/usr/bin:/bin",
    "HOME": "/tmp/home",
    "LANG": "C.UTF-8",
    "PYTHONDONTWRITEBYTECODE": "1",
    "npm_config_update_notifier": "false",
    "REPROSEED_SANDBOXED": "1",
}


class Backend(Protocol):
    name: str
    env: dict[str, str]
    needs: Sequence[str]
    """It cannot lend these Python requirements, so they must be installed."""
    before_pip: Sequence[list[str]]
    """These commands provide pip."""

    def execute(self, job: SandboxJob) -> Execution: ...


def _backend_name() -> str:
    name = os.environ.get("REPROSEED_SANDBOX")
    if not name and sys.platform != "linux":
        return next(filter(shutil.which, ("docker", "podman")), "docker")
    return name or "bubblewrap"


def _backend(
    folder: Path, packages: Collection[str] | None, spare: Collection[str], browser: bool
) -> Backend:
    # Imported late: they need modules that Windows lacks.
    from pytest_reproseed.extras.sandbox.bubblewrap import Bubblewrap
    from pytest_reproseed.extras.sandbox.container import Container

    name = _backend_name()
    if name in ("docker", "podman"):
        return Container(name, folder, packages, browser)
    if name != "bubblewrap":
        raise SandboxError(f"REPROSEED_SANDBOX is {name!r}. Set it to bubblewrap, docker or podman.")
    lent = None if packages is None else {*packages, *spare}
    return Bubblewrap(folder, lent, browser or "playwright" in spare)


class Sandbox:
    """Use it in a `with` block. Whatever it holds is removed afterwards, even if we are killed.

    `packages` names the distributions of this Python's environment that can be imported inside,
    with what they require; None lends all. `browser` adds the browsers that lie outside system folders.
    `spare` packages are added only where they can be lent, and need not be installed.
    """

    def __init__(
        self, *, packages: Collection[str] | None = None, spare: Collection[str] = (), browser: bool = False
    ) -> None:
        if sys.platform == "win32":
            raise SandboxError("There is no sandbox for Windows, and nothing is run without one. Use WSL 2.")
        with ExitStack() as stack:
            self._folder = stack.enter_context(Scratch())
            self.workspace = self._folder / "workspace"
            """Once a command has run, touch it only through `sandbox.contents`."""
            self.results = self._folder / "results"
            self.clear()
            self._backend = _backend(self._folder, packages, spare, browser)
            self._cleanup = stack.pop_all()

    def __enter__(self) -> "Sandbox":  # noqa: PYI034
        return self

    def __exit__(self, *_: object) -> None:
        self._cleanup.close()

    @property
    def backend(self) -> str:
        return self._backend.name

    def clear(self) -> None:
        """Empty the workspace and the results. Installed Python packages stay."""
        for folder in (self.workspace, self.results):
            if folder.exists():
                remove(folder)
            folder.mkdir()

    def fill(self, source: Path) -> None:
        """Make the workspace a fresh copy of a folder. Links stay links."""
        self.clear()
        try:
            shutil.copytree(source, self.workspace, symlinks=True, dirs_exist_ok=True)
        except OSError as error:
            raise SandboxError(f"{source} cannot be copied into the sandbox: {error}") from None
        unlock(self.workspace)

    def run(
        self,
        command: Sequence[str],
        *,
        env: Mapping[str, str] | None = None,
        cwd: str = ".",
        limits: Limits | None = None,
        stdin: bytes = b"",
        mounts: Mapping[str, Path] | None = None,
        stop: Callable[[], bool] = bool,
    ) -> Execution:
        """Run without a network. `mounts` shows files or folders of the host, read-only, by path inside.

        A Unix socket among them can be connected to, if its mode lets any user do so.
        `stop` is asked now and then whether to end the command early.
        """
        shown = [Mount(self._folder / "venv", VENV), *_read_only(mounts or {})]
        return self._execute(
            SandboxJob(command, env or {}, cwd, shown, limits or Limits(), stdin=stdin, stop=stop)
        )

    def install(
        self,
        cwd: str = ".",
        also: Sequence[str] = (),
        npm: bool = True,
        starting: Callable[[], object] = bool,
    ) -> Installation:
        """Install what the workspace declares in that folder, and `also` these Python requirements.

        This alone reaches the internet. Call it before any secret or result is put into the sandbox.
        `starting` is called if there is anything to install.
        """
        installers = install_commands(declared(self.workspace, cwd), [*self._backend.needs, *also])
        installers = [installer for installer in installers if npm or installer.command[0] != "npm"]
        if not installers:
            return Installation()
        starting()
        indexes = Indexes(self._folder / "certificates")
        if any(installer.command[0] == "npm" for installer in installers):
            indexes.add_npm()
        if any(installer.command[0] == "python" for installer in installers):
            indexes.add_pip()
            installers = [*map(InstallCommand, self._backend.before_pip), *installers]
        mounts = [Mount(self._folder / "venv", VENV, writable=True), *indexes.mounts]
        hosts = os.environ.get(HOSTS_VARIABLE, "").replace(",", " ").split()
        reach = Reach(indexes.addresses(), hosts)
        done, refused = [], set[str]()
        for installer in installers:
            env = {**INSTALL_ENV, **(BUILD_ENV if installer.builds_project else {})}
            job = SandboxJob(installer.command, env, cwd, mounts, INSTALL_LIMITS, installs=True)
            if hosts == ["any"]:
                execution = self._execute(replace(job, env=env | indexes.env, network=True))
            else:
                proxy = InstallerProxy(reach, indexes.proxies(installer.command[0]))
                env |= indexes.env_through(f"http://127.0.0.1:{relay.PORT}")
                shown = [*mounts, Mount(self._folder / "proxy", relay.FOLDER)]
                with proxy.serving(self._folder / "proxy"):
                    execution = self._execute(
                        replace(job, command=installer.relayed(), env=env, mounts=shown)
                    )
                refused |= proxy.refused
            done.append((installer, execution))
            if execution.exit_code != 0 and not installer.builds_project:
                break
        return Installation(tuple(done), indexes.withheld, tuple(sorted(refused)))

    def _execute(self, job: SandboxJob) -> Execution:
        words = [*job.command, *job.env, *job.env.values(), job.cwd]
        if not job.command or any("\0" in word for word in words) or any(not k or "=" in k for k in job.env):
            raise SandboxError(
                "The command is empty, or it or a variable has a character that none can have."
            )
        own = [Mount(self.workspace, WORKSPACE, writable=True), Mount(self.results, RESULTS, writable=True)]
        env = {**_ENV, **self._backend.env, **job.env}
        job = replace(job, env=env, cwd=posixpath.join(WORKSPACE, job.cwd), mounts=[*own, *job.mounts])
        try:
            execution = self._backend.execute(job)
            for mount in own:
                unlock(mount.source)
        except OSError as error:
            raise SandboxError(f"The sandbox failed: {error}") from None
        return execution


def _read_only(mounts: Mapping[str, Path]) -> list[Mount]:
    for target in mounts:
        # A command could have left a link there, which the next mount would follow.
        inside = (f"{folder}/" for folder in (WORKSPACE, RESULTS, VENV))
        if not target.startswith("/") or f"{posixpath.normpath(target)}/".startswith(tuple(inside)):
            raise ValueError(f"{target} must be an absolute path outside the writable folders")
    return [Mount(source.resolve(), target) for target, source in mounts.items()]


def check() -> Support:
    """Find out by trying whether this machine can sandbox."""
    backend = _backend_name()
    try:
        with Sandbox(packages=()) as sandbox:
            backend = sandbox.backend
            tried = sandbox.run(["python3", "-c", "pass"], limits=Limits(seconds=120))
    except SandboxError as error:
        return Support(backend, str(error))
    if tried.exit_code != 0:
        said = last_words(tried.stderr) or tried.ending.value
        return Support(backend, f"Python does not start in the sandbox: {said}")
    return Support(backend)
