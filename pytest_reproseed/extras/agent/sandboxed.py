"""Run a recording in the sandbox. The proxy stays outside, behind a Unix socket."""

import json
import os
import pwd
import shutil
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment, lending, relay
from pytest_reproseed.extras.agent.assertions import Ended
from pytest_reproseed.extras.agent.model import Run
from pytest_reproseed.extras.agent.paths import ROOT
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.proxy import Answer, serving
from pytest_reproseed.extras.agent.settings import Settings
from pytest_reproseed.extras.agent.stage import Stage, require_program
from pytest_reproseed.extras.agent.steering import steered
from pytest_reproseed.extras.processes import Ending
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import read_file
from pytest_reproseed.extras.sandbox.host import is_shown
from pytest_reproseed.extras.sandbox.model import MIB, RESULTS, VENV, WORKSPACE, Limits

_DOOR = "/reproseed"
_HOME = f"{RESULTS}/home"
_ORIGIN = f"http://127.0.0.1:{relay.PORT}"
_TAIL_LINES = 30


class Sandboxed(Stage):
    """It gets nothing of the user's but the folders that the settings lend, as befits a stranger's run."""

    def __init__(self, run: Run, settings: Settings, sandbox: Sandbox, root: Path, scratch: Path) -> None:
        """`root` is in the sandbox's workspace. `scratch` is an empty folder that no other user can enter."""
        self._inside = Path(WORKSPACE, root.relative_to(sandbox.workspace))
        super().__init__(run, settings, root, sandbox.results / "home", Places(str(self._inside), _HOME))
        self._sandbox = sandbox
        self._door = scratch / "door"
        self._door.mkdir()
        self._door.chmod(0o755)
        self._put("relay.py", Path(relay.__file__).read_text(encoding="utf-8"))
        for folder in settings.lent:
            if not (folder.exists() and lending.can_be_lent(folder)):
                raise ReproseedError(
                    f"The setting sandbox_folders names {folder}, which is missing or is a place of the "
                    "sandbox's own. Take it out."
                )
        self._mounts = {_DOOR: self._door} | {
            str(folder): folder for folder in lending.outermost(settings.lent)
        }
        self._env = environment.without_keys({}, run.secret_variables)
        self._limits = Limits(seconds=settings.timeout)
        self.home.mkdir()
        lending.link_into_home(settings.lent, self.home)

    def _put(self, name: str, text: str) -> Path:
        (path := self._door / name).write_text(text, encoding="utf-8")
        path.chmod(0o644)
        return path

    @contextmanager
    def serving(self, answer: Answer) -> Iterator[None]:
        door = os.open(self._door, os.O_RDONLY)
        # The path of a socket has at most about 100 bytes, and TMPDIR may be long.
        short = Path(f"/proc/self/fd/{door}")
        try:
            with serving(answer, (short if short.exists() else self._door) / relay.SOCKET):
                (self._door / relay.SOCKET).chmod(0o666)
                yield
        finally:
            os.close(door)

    def run_agent(self, stop: threading.Event) -> Ended:
        command = [self._program(), *map(self.places.restore, self._run.command[1:])]
        command = steered(command, _ORIGIN, self.root / self._run.folder, self._read)
        return self._execute(command, self.places.restore(self._run.stdin), stop)

    def shell(self, command: str) -> Ended:
        return self._execute(["/bin/sh", "-c", command], "", threading.Event())

    def _program(self) -> str:
        program = self._run.command[0]
        # A path on the recording's machine means nothing here, unless it is in the project.
        if program.startswith(("/", "<")) and not program.startswith(ROOT):
            return Path(program).name
        return self.places.restore(program)

    def _read(self, name: str) -> bytes:
        """A file of the worktree, by the name that the agent has for it. Any other is empty."""
        return (
            read_file(self.root, os.path.relpath(self._inside / self._run.folder / name, self._inside)) or b""
        )

    def _execute(self, command: Sequence[str], stdin: str, stop: threading.Event) -> Ended:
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
            raise ReproseedError(
                f"The sandbox stopped {command[0]} at its {done.ending.value.replace('-', ' ')}. "
                "If you trust the run, --trust replays it outside."
            )
        return Ended(done.exit_code, "\n".join((done.stdout + done.stderr).splitlines()[-_TAIL_LINES:]))


class OwnSandboxed(Sandboxed):
    """The user's own run also gets their variables and their programs, as it had when it was recorded."""

    def equip(self, checkout: Path, linked: Sequence[Path], *, live: bool) -> None:
        """`linked` are the folders of the checkout to which the worktree has links."""
        self.places = Places(str(self._inside), _HOME, str(checkout))
        self._checkout = checkout
        self._limits = Limits(
            seconds=self._settings.timeout,
            memory_bytes=8192 * MIB,
            processes=4096,
            disk_bytes=32768 * MIB,
            tmp_bytes=4096 * MIB,
        )
        env = environment.inherited(self._run, self._settings.secret_variables, live=live)
        env = environment.away_from_home(environment.without_this_machine(env))
        if not lending.can_be_lent(environment.OWN_PROGRAMS):
            env["PATH"] = env["PATH"].replace(str(environment.OWN_PROGRAMS), f"{VENV}/bin")
        self._env = environment.moved(env, checkout, self.root, self._inside)
        lent = [*self._settings.lent, *linked]
        # In a container this machine's programs may be built for another system.
        self._has_programs = self._sandbox.backend.startswith("bubblewrap")
        if self._has_programs:
            self._lend([*lent, *self._programs(env)], linked)
            self._keep_login_shell()
        else:
            self._lend(lent, linked)
            del self._env["PATH"]

    def _programs(self, env: dict[str, str]) -> list[Path]:
        program = Path(require_program(self._run, self.root, self._checkout))
        libraries = [*env.get("PYTHONPATH", "").split(os.pathsep), *environment.editable_folders()]
        found = lending.programs_in(env["PATH"].split(os.pathsep), self._checkout)
        found += () if program.is_relative_to(self.root) else lending.installation_of(program)
        return found + [Path(name) for name in libraries if name and not Path.home().is_relative_to(name)]

    def _lend(self, paths: Sequence[Path], linked: Sequence[Path]) -> None:
        checkout = self._checkout
        outside = lending.outermost(path for path in paths if not path.is_relative_to(checkout))
        # What the worktree has must come from there, since it may differ from the checkout's.
        inner = (path for path in paths if checkout in path.parents and path.is_dir())
        lacking = [path for path in inner if not os.path.lexists(self.root / path.relative_to(checkout))]
        within = lending.outermost([*linked, *lacking])
        self._mounts = {_DOOR: self._door} | {str(path): path for path in outside}
        if lending.can_be_lent(checkout):
            mirror = self._door.with_name("checkout")
            lending.mirror(self.root, self._inside, mirror, [path.relative_to(checkout) for path in within])
            self._mounts |= {str(checkout): mirror} | {str(path): path for path in within}
        lending.link_into_home(outside, self.home)

    def _keep_login_shell(self) -> None:
        """Agents run their commands in the shell that /etc/passwd gives the user."""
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
            if lending.can_be_lent(found):
                return str(found)
        return super()._program()
