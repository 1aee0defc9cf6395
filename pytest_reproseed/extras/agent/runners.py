"""Run a recorded command again in a throw-away worktree, in the sandbox or on this machine.

The proxy stays outside the sandbox, behind a Unix socket.

In the sandbox, the user's own run gets their variables without proxies, TMPDIR, XDG_*, CODEX_HOME and
CLAUDE_CONFIG_DIR. It may use 8 GiB of memory, 4,096 processes, 32 GiB of disk and 4 GiB in /tmp. An imported
run has the sandbox's usual Python and limits. Paths into the checkout lead to the worktree, whether they
stand in the command, the replies, the variables or an editable install.
"""

import json
import os
import pwd
import shlex
import shutil
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import replace
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment, relay
from pytest_reproseed.extras.agent.assertions import CommandEnd
from pytest_reproseed.extras.agent.environment import steered
from pytest_reproseed.extras.agent.paths import ROOT, Folders
from pytest_reproseed.extras.agent.proxy import Answer, serving
from pytest_reproseed.extras.agent.run_format import Recording, RunInfo
from pytest_reproseed.extras.agent.sandbox_mounts import (
    can_be_lent,
    installation_of,
    link_into_home,
    mirror,
    outermost,
    programs_in,
)
from pytest_reproseed.extras.agent.secret_files import secret_files_in, secret_files_of_library
from pytest_reproseed.extras.agent.store import AgentSettings, Store
from pytest_reproseed.extras.agent.worktree import Linked, StartingFiles, prepare_worktree, to_hide
from pytest_reproseed.extras.bundle.workspace import ReplayOptions
from pytest_reproseed.extras.processes import Ending, Scratch
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import read_file
from pytest_reproseed.extras.sandbox.host import is_shown
from pytest_reproseed.extras.sandbox.model import MIB, RESULTS, VENV, WORKSPACE, Limits, SandboxError
from pytest_reproseed.runtime.processes import ProcessTree

_DOOR = "/reproseed"
_HOME = f"{RESULTS}/home"
_ORIGIN = f"http://127.0.0.1:{relay.PORT}"
_TAIL_LINES = 30
_OWN_LIMITS = Limits(memory_bytes=8192 * MIB, processes=4096, disk_bytes=32768 * MIB, tmp_bytes=4096 * MIB)


class Runner(ABC):
    def __init__(
        self, run: RunInfo, settings: AgentSettings, root: Path, home: Path, folders: Folders
    ) -> None:
        self.root = root
        """This process sees the worktree here."""
        self.home = home
        """This process sees the agent's home folder here."""
        self.folders = folders
        """The agent sees the two here."""
        self._run = run
        self._settings = settings

    @abstractmethod
    def run_agent(self, answer: Answer, stop: threading.Event) -> CommandEnd:
        """Run the recorded command until it ends or `stop` is set, with `answer` behind its base URLs."""

    @abstractmethod
    def shell(self, command: str) -> CommandEnd: ...


def runs_on_the_host(store: Store, recording: Recording, *, trusted: bool) -> bool:
    """Decide, in this one place, whether a recording's commands run outside the sandbox."""
    if trusted:
        store.require_own_commands(recording)
    return trusted or (environment.trusts_own_runs() and not store.is_foreign(recording))


@contextmanager
def runner_for(
    store: Store,
    recording: Recording,
    tree: StartingFiles,
    *,
    trusted: bool,
    live: bool = False,
    change: Callable[[Path], None] = lambda root: None,
    options: ReplayOptions | None = None,
) -> Iterator[Runner]:
    """Lay out a worktree, and yield what runs commands in it. `options` apply to an imported run."""
    run, checkout, foreign = recording.run, store.root_for(recording), store.is_foreign(recording)
    name = checkout.name or "root"
    with ExitStack() as stack:
        scratch = stack.enter_context(Scratch())
        if runs_on_the_host(store, recording, trusted=trusted):
            prepare_worktree(store, recording, tree, root := scratch / name)
            change(root)
            yield HostRunner(run, store.settings, root, scratch / f"{name}-home", checkout, live=live)
            return
        try:
            # The user's own run gets this Python's environment itself, where the sandbox has room for it.
            has_its_own = not foreign and can_be_lent(environment.OWN_PROGRAMS)
            sandbox = stack.enter_context(Sandbox(packages=() if has_its_own else None))
            root = sandbox.workspace if foreign else sandbox.workspace / name
            linked = prepare_worktree(store, recording, tree, root, alone=True)
            change(root)
            if foreign:
                yield SandboxRunner(run, store.settings, sandbox, root, scratch, options)
            else:
                yield OwnRunSandboxRunner(
                    run, store.settings, sandbox, root, scratch, checkout, linked, live=live
                )
        except SandboxError as error:
            way_out = "add --trust" + f" or set {environment.TRUST}=1" * (not foreign)
            raise ReproseedError(
                f"{error}\nA replay repeats the agent's commands, so {recording.id} was not run outside the sandbox. "
                f"To let them act on this machine all the same, {way_out}."
            ) from None


class HostRunner(Runner):
    def __init__(
        self, run: RunInfo, settings: AgentSettings, root: Path, home: Path, checkout: Path, *, live: bool
    ) -> None:
        """Only a live agent gets the user's home, with its login. Any other gets `home`, a new folder."""
        folders = Folders(str(root), str(Path.home() if live else home), str(checkout))
        super().__init__(run, settings, root, home, folders)
        self._checkout = checkout
        self._folder = root / run.folder
        env = environment.inherited(run, settings.secret_variables, live=live)
        self._env = environment.moved(env, checkout, root) | {"PWD": str(self._folder)}
        home.mkdir()
        if not live:
            self._env = environment.away_from_home(self._env) | {"HOME": str(home)}
            link_into_home(settings.lent, home)

    def run_agent(self, answer: Answer, stop: threading.Event) -> CommandEnd:
        program = require_program(self._run, self.root, self._checkout)
        command = [program, *map(self.folders.restore, self._run.command[1:])]
        stdin, seconds = self.folders.restore(self._run.stdin), self._settings.timeout
        with serving(answer) as origin:
            self._env = environment.pointing_at(origin, self._env, self._run.model)
            command = steered(command, origin, self._folder)
            return run_to_its_end(command, self._folder, self._env, seconds, stop=stop, stdin=stdin)

    def shell(self, command: str) -> CommandEnd:
        if not self._folder.is_dir():
            return CommandEnd(1, "The agent removed the folder that it ran in.")
        return run_to_its_end(["/bin/sh", "-c", command], self._folder, self._env, self._settings.timeout)


def find_program(run: RunInfo, worktree: Path, checkout: Path) -> str | None:
    """Find the recorded program. One that git ignores, as in a virtual environment, is only in the checkout."""
    given = run.command[0]
    for root in (worktree, checkout) if "/" in given else ():
        path = root / run.folder / Folders.here(root).restore(given)
        if shutil.which(path):
            return str(path)
    is_the_projects = given.startswith((ROOT, "./")) and "/bin/" not in given and "/.bin/" not in given
    return None if is_the_projects else shutil.which(Path(given).name, path=environment.search_path(run))


def require_program(run: RunInfo, worktree: Path, checkout: Path) -> str:
    if not (program := find_program(run, worktree, checkout)):
        raise ReproseedError(f"The recorded agent, {run.command[0]}, was not found. Install it.")
    return program


def run_to_its_end(
    command: Sequence[str],
    folder: Path,
    env: Mapping[str, str],
    seconds: float,
    *,
    stop: threading.Event | None = None,
    stdin: str = "",
) -> CommandEnd:
    """Run a command on this machine, and end whatever it leaves running."""
    with ExitStack() as stack:
        if stdin:
            (typed := stack.enter_context(Scratch()) / "input").write_bytes(stdin.encode(errors="replace"))
            command = ["/bin/sh", "-c", f'exec "$@" < {shlex.quote(str(typed))}', "sh", *command]
        try:
            tree = ProcessTree(list(command), folder, env)
        except OSError as error:
            raise ReproseedError(f"{command[0]} cannot be started: {error.strerror}.") from None
        try:
            deadline = time.monotonic() + seconds
            while (
                tree.process.poll() is None and time.monotonic() < deadline and not (stop and stop.is_set())
            ):
                with suppress(subprocess.TimeoutExpired):
                    tree.process.wait(0.02)
            return CommandEnd(tree.process.poll(), tree.tail())
        finally:
            tree.stop()


class SandboxRunner(Runner):
    """It gets nothing of the user's but the folders that the settings lend, as befits a stranger's run."""

    def __init__(
        self,
        run: RunInfo,
        settings: AgentSettings,
        sandbox: Sandbox,
        root: Path,
        scratch: Path,
        options: ReplayOptions | None = None,
    ) -> None:
        """`root` is in the sandbox's workspace. `scratch` is an empty folder that no other user can enter."""
        self._inside = Path(WORKSPACE, root.relative_to(sandbox.workspace))
        super().__init__(run, settings, root, sandbox.results / "home", Folders(str(self._inside), _HOME))
        self._sandbox = sandbox
        self._door = scratch / "door"
        self._door.mkdir()
        self._door.chmod(0o755)
        self._put("relay.py", Path(relay.__file__).read_text(encoding="utf-8"))
        for folder in settings.lent:
            if not (folder.exists() and can_be_lent(folder)):
                raise ReproseedError(
                    f"The setting sandbox_folders names {folder}, which is missing or is a place of the "
                    "sandbox's own. Take it out."
                )
        self._mounts = {_DOOR: self._door} | {str(folder): folder for folder in outermost(settings.lent)}
        self._env = environment.without_keys({}, run.secret_variables)
        self._limits = Limits(seconds=settings.timeout)
        self._options = options
        if options:
            options.reserve([*environment.pointing_at(_ORIGIN, {}, run.model), "HOME"])
            self._env |= options.env
            self._limits = options.limits
        self.home.mkdir()
        link_into_home(settings.lent, self.home)

    def _put(self, name: str, text: str) -> Path:
        (path := self._door / name).write_text(text, encoding="utf-8")
        path.chmod(0o644)
        return path

    def run_agent(self, answer: Answer, stop: threading.Event) -> CommandEnd:
        command = [self._program(), *map(self.folders.restore, self._run.command[1:])]
        command = steered(command, _ORIGIN, self.root / self._run.folder, self._read)
        door = os.open(self._door, os.O_RDONLY)
        # The path of a socket has at most about 100 bytes, and TMPDIR may be long.
        short = Path(f"/proc/self/fd/{door}")
        try:
            with serving(answer, (short if short.exists() else self._door) / relay.SOCKET):
                (self._door / relay.SOCKET).chmod(0o666)
                return self._execute(command, self.folders.restore(self._run.stdin), stop)
        finally:
            os.close(door)

    def shell(self, command: str) -> CommandEnd:
        return self._execute(["/bin/sh", "-c", command], "", threading.Event())

    def _program(self) -> str:
        program = self._run.command[0]
        # A path on the recording's machine means nothing here, unless it is in the project.
        if program.startswith(("/", "<")) and not program.startswith(ROOT):
            return Path(program).name
        return self.folders.restore(program)

    def _read(self, name: str) -> bytes:
        """Read a file of the worktree, by the name that the agent has for it. Any other is empty."""
        return (
            read_file(self.root, os.path.relpath(self._inside / self._run.folder / name, self._inside)) or b""
        )

    def _execute(self, command: Sequence[str], stdin: str, stop: threading.Event) -> CommandEnd:
        job = {
            "command": command,
            "env": environment.pointing_at(_ORIGIN, self._env, self._run.model) | {"HOME": _HOME},
            "programs": [str(folder / "bin") for folder in self._settings.lent],
            "stdin": stdin,
        }
        done = self._sandbox.run(
            ["python", "-IS", f"{_DOOR}/relay.py"],
            cwd=str(self._inside.relative_to(WORKSPACE) / self._run.folder),
            limits=self._limits,
            stdin=json.dumps(job).encode(),
            mounts=self._mounts,
            stop=stop.is_set,
        )
        # We read both folders next, and would follow a link out of the sandbox.
        if self.root.is_symlink() or self.home.is_symlink():
            raise ReproseedError(
                "The replay put a link in place of its worktree or home, so it cannot be judged."
            )
        if done.stderr.startswith(relay.NOT_STARTED):
            raise ReproseedError(
                f"{command[0]} cannot be started in the sandbox: {done.stderr.removeprefix(relay.NOT_STARTED).strip()}. "
                "Install it, and name the folder where it is installed in the setting sandbox_folders."
            )
        if done.ending in (Ending.MEMORY_LIMIT, Ending.DISK_LIMIT):
            way_out = " If you trust the run, --trust replays it outside."
            if self._options:
                # `reproseed replay` has no --trust.
                way_out = " Allow more with --memory." * (done.ending is Ending.MEMORY_LIMIT)
            raise ReproseedError(f"The sandbox stopped {command[0]} at its {done.ending.in_words}.{way_out}")
        return CommandEnd(done.exit_code, "\n".join((done.stdout + done.stderr).splitlines()[-_TAIL_LINES:]))


class OwnRunSandboxRunner(SandboxRunner):
    """The user's own run also gets their variables and their programs, as it had when it was recorded."""

    def __init__(
        self,
        run: RunInfo,
        settings: AgentSettings,
        sandbox: Sandbox,
        root: Path,
        scratch: Path,
        checkout: Path,
        linked: Linked,
        *,
        live: bool,
    ) -> None:
        super().__init__(run, settings, sandbox, root, scratch)
        self.folders = Folders(str(self._inside), _HOME, str(checkout))
        self._checkout = checkout
        self._limits = replace(_OWN_LIMITS, seconds=settings.timeout)
        env = environment.inherited(run, settings.secret_variables, live=live)
        env = environment.away_from_home(environment.without_this_machine(env))
        if not can_be_lent(environment.OWN_PROGRAMS):
            env["PATH"] = env["PATH"].replace(str(environment.OWN_PROGRAMS), f"{VENV}/bin")
        self._env = environment.moved(env, checkout, self.root, self._inside)
        lent = [*self._settings.lent, *linked]
        # In a container this machine's programs may be built for another system.
        self._has_programs = self._sandbox.backend.startswith("bubblewrap")
        if self._has_programs:
            libraries = self._libraries(env)
            self._lend([*lent, *self._programs(env), *libraries], linked)
            for folder in outermost(path for path in libraries if not path.is_relative_to(checkout)):
                secrets = to_hide(folder, secret_files_of_library(folder))
                # The checkout may lie in such a folder, and has its own stand-ins.
                kept = (checkout, *settings.lent)
                self._cover([path for path in secrets if not any(map(path.is_relative_to, kept))])
            self._keep_login_shell()
        else:
            self._lend(lent, linked)
            del self._env["PATH"]

    def _programs(self, env: dict[str, str]) -> list[Path]:
        program = Path(require_program(self._run, self.root, self._checkout))
        found = programs_in(env["PATH"].split(os.pathsep), self._checkout)
        found += () if program.is_relative_to(self.root) else installation_of(program)
        return found

    def _libraries(self, env: dict[str, str]) -> list[Path]:
        names = [*env.get("PYTHONPATH", "").split(os.pathsep), *environment.editable_folders()]
        return [Path(name) for name in names if name and not Path.home().is_relative_to(name)]

    def _lend(self, paths: Sequence[Path], linked: Linked) -> None:
        checkout = self._checkout
        outside = outermost(path for path in paths if not path.is_relative_to(checkout))
        # What the worktree has must come from there, since it may differ from the checkout's.
        inner = (path for path in paths if checkout in path.parents and path.is_dir())
        lacking = [path for path in inner if not os.path.lexists(self.root / path.relative_to(checkout))]
        within = outermost([*linked, *lacking])
        self._mounts = {_DOOR: self._door} | {str(path): path for path in outside}
        if can_be_lent(checkout):
            links = self._door.with_name("checkout")
            mirror(self.root, self._inside, links, [path.relative_to(checkout) for path in within])
            self._mounts |= {str(checkout): links} | {str(path): path for path in within}
            for folder in (folder for folder in within if folder not in self._settings.lent):
                self._cover(linked[folder] if folder in linked else self._secrets_in(folder))
        link_into_home(outside, self.home)

    def _secrets_in(self, folder: Path) -> list[Path]:
        name = folder.relative_to(self._checkout).as_posix()
        return to_hide(self._checkout, secret_files_in(self._checkout, name))

    def _cover(self, secrets: Sequence[Path]) -> None:
        """Hide these, whose folder is mounted whole at its own path."""
        empty_file, empty_folder = self._put("empty", ""), self._door / "nothing"
        empty_folder.mkdir(exist_ok=True)
        empty_folder.chmod(0o755)
        # A mount would follow a link, and what that leads to is covered or absent by itself.
        for path in (path for path in secrets if not path.is_symlink()):
            self._mounts[str(path)] = empty_folder if path.is_dir() else empty_file

    def _keep_login_shell(self) -> None:
        """Give the sandbox's user the same shell in /etc/passwd, since agents run their commands in it."""
        shell = next((user.pw_shell for user in pwd.getpwall() if user.pw_uid == os.getuid()), "")
        shell = shell or os.environ.get("SHELL", "")
        if shell != "/bin/sh" and shutil.which(shell) and is_shown(Path(shell)):
            account = self._sandbox.run(["cat", "/etc/passwd"]).stdout.split(":")[:5]
            self._mounts["/etc/passwd"] = self._put("passwd", ":".join([*account, _HOME, shell]) + "\n")

    def _program(self) -> str:
        if self._has_programs:
            found = Path(require_program(self._run, self.root, self._checkout))
            if found.is_relative_to(self.root):
                return str(self._inside / found.relative_to(self.root))
            if can_be_lent(found):
                return str(found)
        return super()._program()
