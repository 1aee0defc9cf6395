"""Where a recorded command runs again: a throw-away worktree, on this machine or in the sandbox."""

import shlex
import shutil
import subprocess
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment, lending
from pytest_reproseed.extras.agent.assertions import Ended
from pytest_reproseed.extras.agent.model import Run
from pytest_reproseed.extras.agent.paths import ROOT
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.proxy import Answer, serving
from pytest_reproseed.extras.agent.settings import Settings
from pytest_reproseed.extras.agent.steering import steered
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.runtime.processes import ProcessTree


class Stage(ABC):
    def __init__(self, run: Run, settings: Settings, root: Path, home: Path, places: Places) -> None:
        self.root = root
        """The worktree, as this process sees it."""
        self.home = home
        """The agent's home folder, likewise."""
        self.places = places
        """As the agent sees them."""
        self._run = run
        self._settings = settings

    @abstractmethod
    def serving(self, answer: Answer) -> AbstractContextManager[None]:
        """Within it, what is run finds the proxy at its base URLs."""

    @abstractmethod
    def run_agent(self, stop: threading.Event) -> Ended: ...

    @abstractmethod
    def shell(self, command: str) -> Ended: ...


class Host(Stage):
    def __init__(
        self, run: Run, settings: Settings, root: Path, home: Path, checkout: Path, *, live: bool
    ) -> None:
        """Only a live agent gets the user's home, with its login. Any other gets `home`, a new folder."""
        places = Places(str(root), str(Path.home() if live else home), str(checkout))
        super().__init__(run, settings, root, home, places)
        self._checkout = checkout
        self._folder = root / run.folder
        env = environment.inherited(run, settings.secret_variables, live=live)
        self._env = environment.moved(env, checkout, root) | {"PWD": str(self._folder)}
        home.mkdir()
        if not live:
            self._env = environment.away_from_home(self._env) | {"HOME": str(home)}
            lending.link_into_home(settings.lent, home)

    @contextmanager
    def serving(self, answer: Answer) -> Iterator[None]:
        with serving(answer) as origin:
            self._origin = origin
            self._env = environment.pointing_at(origin, self._env, self._run.model)
            yield

    def run_agent(self, stop: threading.Event) -> Ended:
        program = require_program(self._run, self.root, self._checkout)
        command = [program, *map(self.places.restore, self._run.command[1:])]
        command = steered(command, self._origin, self._folder)
        stdin = self.places.restore(self._run.stdin)
        return run_to_its_end(
            command, self._folder, self._env, self._settings.timeout, stop=stop, stdin=stdin
        )

    def shell(self, command: str) -> Ended:
        if not self._folder.is_dir():
            return Ended(1, "The agent removed the folder that it ran in.")
        return run_to_its_end(["/bin/sh", "-c", command], self._folder, self._env, self._settings.timeout)


def find_program(run: Run, worktree: Path, checkout: Path) -> str | None:
    """A program that git ignores, as in a virtual environment, is only in the checkout."""
    given = run.command[0]
    for root in (worktree, checkout) if "/" in given else ():
        path = root / run.folder / Places.here(root).restore(given)
        if shutil.which(path):
            return str(path)
    is_the_projects = given.startswith((ROOT, "./")) and "/bin/" not in given and "/.bin/" not in given
    return None if is_the_projects else shutil.which(Path(given).name, path=environment.search_path(run))


def require_program(run: Run, worktree: Path, checkout: Path) -> str:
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
) -> Ended:
    """Whatever the command leaves running is ended too."""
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
            return Ended(tree.process.poll(), tree.tail())
        finally:
            tree.stop()
