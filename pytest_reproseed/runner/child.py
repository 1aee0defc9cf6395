"""Run a test file in a child pytest, which has this session's command line and follows our instructions."""

import os
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Protocol

import pytest
from pydantic import TypeAdapter

from pytest_reproseed.files import scratch_folder, scratch_module, write_atomically
from pytest_reproseed.runner import CHILD_VARIABLE, listener
from pytest_reproseed.runner.at_start import installing
from pytest_reproseed.runner.item import ItemRun, ItemRunner
from pytest_reproseed.runner.messages import (
    ANSWER,
    HEARD,
    INSTRUCTIONS,
    NEXT,
    POLL_SECONDS,
    End,
    Fence,
    FileRun,
    Instructions,
    secrets_of,
)
from pytest_reproseed.runner.spare_workers import SpareWorkers
from pytest_reproseed.runtime.origins import is_listening
from pytest_reproseed.runtime.processes import ProcessTree
from pytest_reproseed.runtime.target import file_lock
from pytest_reproseed.scrub.secret_values import learn_secret

_LIKE_THE_SCRIPT = "import sys; sys.path[:] = filter(None, sys.path); import pytest; sys.exit(pytest.main())"
# What is left of a secret that pytest has shortened can be too little to be recognized and masked.
_UNCUT = "-o verbosity_assertions=2"
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_VERSION", "GITHUB_STEP_SUMMARY")
_TEARDOWN_SECONDS = 120
# A child that has not ended by then may be waiting for something of this session's.
_BESIDE_SECONDS = 60
_FILE_RUN = TypeAdapter(FileRun)


class Elsewhere(Protocol):
    """A version of the project in another folder."""

    @property
    def folder(self) -> Path: ...

    @property
    def fence(self) -> Fence | None: ...

    def place(self, path: Path) -> Path: ...

    def moved(self, text: str) -> str: ...

    def environment(self, env: Mapping[str, str], scratch: Path) -> dict[str, str]: ...


class Children:
    """Runs test files while a minimization goes on, and keeps this session's servers out of their way."""

    def __init__(self, runner: ItemRunner, own_run: ItemRun, spare_workers: SpareWorkers) -> None:
        self.own_run = own_run
        self.spare_workers = spare_workers
        self._runner = runner
        self._takes_turns = False
        self._starts_beside_us = False
        self._staying: Child | None = None
        self._stay = ExitStack()

    @property
    def has_a_staying_child(self) -> bool:
        return bool(self._staying)

    def run_in_the_staying_child(
        self, source: str, instructions: Instructions, build: Elsewhere | None, seconds: float | None = None
    ) -> FileRun:
        """This spares the start of a pytest and its session's fixtures, but earlier files may have left state."""
        assert self._staying
        with scratch_module(self._folder_in(build), source) as path:
            run = self._staying.ask(replace(instructions, file=str(path)), seconds or self._time_limit())
        if not run.stays:
            self.dismiss()
        return run

    def dismiss(self) -> None:
        """End the child that has stayed, if there is one."""
        self._staying = None
        self._stay.close()

    def _time_limit(self) -> float:
        return 300 + 20 * self.own_run.seconds

    def _folder_in(self, build: Elsewhere | None) -> Path:
        folder = self._runner.item.path.parent
        return build.place(folder) if build else folder

    def run(
        self,
        source: str,
        instructions: Instructions | None = None,
        build: Elsewhere | None = None,
        *,
        seconds: float | None = None,
        command: Callable[[Path], str] | None = None,
    ) -> FileRun:
        """A child that meets this session's servers on a fixed port is run again, with those ended."""

        def attempt(*, may_stay: bool = False) -> FileRun:
            told = instructions or Instructions()
            return self._attempt(
                source, replace(told, stays=told.stays and may_stay), build, seconds, command
            )

        self.dismiss()
        if self._takes_turns:
            self._runner.end_servers()
            return attempt()
        # Under xdist, a child that stayed would keep those of the other workers waiting.
        run = attempt(may_stay=self.spare_workers.is_alone())
        if self._is_crowded(run, source, elsewhere=bool(build or command)) and self._runner.end_servers():
            run = attempt()
            # Ports that still listen belong to somebody else, and taking turns would only cost time.
            self._takes_turns = not run.foreign_ports
            self._starts_beside_us = not self._takes_turns
        return run

    def _is_crowded(self, run: FileRun, source: str, *, elsewhere: bool) -> bool:
        if self._starts_beside_us or not (run.foreign_ports or run.end is End.FIXTURE_FAILED):
            return False
        if run.foreign_ports or not elsewhere:
            return True
        # An old revision's fixture may fail for reasons of its own. Today's tells whether we are in the way.
        self._starts_beside_us = self._attempt(source, Instructions()).end is not End.FIXTURE_FAILED
        return not self._starts_beside_us

    def _attempt(
        self,
        source: str,
        instructions: Instructions,
        build: Elsewhere | None = None,
        seconds: float | None = None,
        command: Callable[[Path], str] | None = None,
    ) -> FileRun:
        config = self._runner.item.config
        with ExitStack() as stack:
            if hasattr(config, "workerinput") and config.option.basetemp:
                # Workers have ports and databases of their own, but their children all have the same.
                (shared := Path(config.option.basetemp).parent).mkdir(parents=True, exist_ok=True)
                stack.enter_context(file_lock(shared / "reproseed-children.lock"))
            child = stack.enter_context(self._started(source, instructions, build, command))
            run = child.wait(seconds or self._time_limit())
            if run.stays and child.owns(_ports_of(run)):
                self._staying = child
                stack.callback(child.dismiss)
                self._stay.push(stack.pop_all())
                self._runner.stack.callback(self.dismiss)
                return run
            run = child.dismiss() if run.stays else run
        return _with_foreign_ports(run)

    def start(self, source: str, instructions: Instructions) -> Callable[[], FileRun] | None:
        """Run a file while other work goes on, and return what waits for it. The children of workers would meet."""
        if not self.spare_workers.is_alone():
            return None
        stack = self._runner.stack.enter_context(ExitStack())
        child = stack.enter_context(self._started(source, instructions, role="beside"))

        def wait() -> FileRun:
            with stack:
                run = child.wait(_BESIDE_SECONDS + self.own_run.seconds)
            return _with_foreign_ports(run)

        return wait

    @contextmanager
    def _started(
        self,
        source: str,
        instructions: Instructions,
        build: Elsewhere | None = None,
        command: Callable[[Path], str] | None = None,
        role: str = "",
    ) -> Iterator["Child"]:
        item = self._runner.item
        with scratch_module(self._folder_in(build), source) as path:
            instructions = replace(
                instructions,
                file=None if command else str(path),
                browser=browser_of(item),
                written_between=(self.own_run.began, time.time()),
                database=database_suffix(item.config, role),
            )
            with started_child(item.config, instructions, build, command(path) if command else None) as child:
                yield child


def run_child(
    config: pytest.Config, instructions: Instructions, seconds: float | None, build: Elsewhere | None = None
) -> FileRun:
    with started_child(config, instructions, build) as child:
        return child.wait(seconds)


def _ports_of(run: FileRun) -> list[int]:
    return sorted({*run.page_ports, *run.client_ports})


def _with_foreign_ports(run: FileRun) -> FileRun:
    """Call this once the child has ended."""
    return replace(run, foreign_ports=[port for port in _ports_of(run) if is_listening("localhost", port)])


def ports_of_others(ports: Iterable[int], pid: int) -> set[int]:
    """Return the ports on which something listens that is not that process or one of its descendants."""
    import psutil

    listening = {port for port in ports if is_listening("localhost", port)}
    with suppress(psutil.Error):
        root = psutil.Process(pid)
        for process in (root, *root.children(recursive=True)):
            with suppress(psutil.Error):
                sockets = process.net_connections("tcp") if listening else ()
                listening -= {socket.laddr.port for socket in sockets if socket.status == psutil.CONN_LISTEN}
    return listening


class Child:
    """A child pytest that has been started."""

    def __init__(self, tree: ProcessTree, scratch: Path, *, may_stay: bool) -> None:
        self._tree = tree
        self._scratch = scratch
        self._may_stay = may_stay
        self._is_waiting = False
        self._began = time.monotonic()

    def wait(self, seconds: float | None) -> FileRun:
        """Wait until it has ended, or has answered and stays."""
        answer, process = self._scratch / ANSWER, self._tree.process
        deadline = time.monotonic() + (seconds or float("inf"))
        while process.poll() is None:
            if self._may_stay and answer.exists() and (run := self._read()).stays:
                answer.unlink()
                self._is_waiting = True
                return run
            if time.monotonic() > deadline:
                return FileRun(End.HUNG, output=self._tree.tail(), seconds=time.monotonic() - self._began)
            time.sleep(POLL_SECONDS)
        return self._read()

    def ask(self, instructions: Instructions, seconds: float) -> FileRun:
        self._is_waiting, self._began = False, time.monotonic()
        write_atomically(self._scratch / NEXT, instructions.as_json())
        return self.wait(seconds)

    def dismiss(self) -> FileRun:
        """Let its fixtures end, unless it is in the middle of a test."""
        return self.ask(Instructions(), _TEARDOWN_SECONDS) if self._is_waiting else FileRun(End.HUNG)

    def owns(self, ports: Iterable[int]) -> bool:
        return not ports_of_others(ports, self._tree.process.pid)

    def _read(self) -> FileRun:
        answer = self._scratch / ANSWER
        run = read_answer(
            answer.read_bytes() if answer.exists() else None, self._tree.process.poll(), self._tree.tail()
        )
        for secret in run.secrets:
            learn_secret(secret)
        # Code that was refused a cache may well pass without it, and so hide the bug.
        if refused := [*listener.heard(str(self._scratch / HEARD), "refused")]:
            refusal = FileRun(End.NOT_RUN, "refused", refused[0], stays=run.stays, page_ports=run.page_ports)
            run = replace(refusal, refused=refused, exit_code=run.exit_code, output=run.output)
        return replace(run, whole_output=self._tree.news(), seconds=time.monotonic() - self._began)


@contextmanager
def started_child(
    config: pytest.Config,
    instructions: Instructions,
    build: Elsewhere | None = None,
    command: str | None = None,
) -> Iterator[Child]:
    """Start this session's pytest again, or the user's command."""
    with scratch_folder() as scratch:
        # Whatever a child in another revision starts is in another revision too.
        if instructions_of(config).minimize and not instructions.database:
            instructions = replace(instructions, database=database_suffix(config))
        (scratch / "instructions.json").write_text(instructions.as_json())
        env = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        env = build.environment(env, scratch) if build else env
        (record := scratch / HEARD).touch()
        if instructions.written_between:
            fence = {**asdict(build.fence), "folder": str(build.folder)} if build and build.fence else None
            env |= installing(listener, [str(record), *instructions.written_between, fence], env, scratch)
        env[CHILD_VARIABLE] = str(scratch / "instructions.json")
        # The `pytest` in a command is this session's, also if its environment was never activated.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", os.defpath)])
        if secrets_of(instructions.expected):
            env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {_UNCUT}"
        start = config.invocation_params.dir
        folder = build.place(start) if build and not command else start
        tree = ProcessTree(command or _same_pytest(config, scratch, build), folder, env)
        try:
            yield Child(tree, scratch, may_stay=instructions.stays)
        finally:
            tree.stop()


def read_answer(answer: bytes | None, exit_code: int | None, output: str) -> FileRun:
    """Return what a child has answered. If it gave no answer, the last line of its output tells why."""
    last_line = output.strip().rpartition("\n")[2].removeprefix("E ").strip()
    run = _FILE_RUN.validate_json(answer) if answer else FileRun(End.NOT_RUN, message=last_line)
    return replace(run, exit_code=exit_code, output=output)


def options_given(config: pytest.Config) -> list[str]:
    """Return the user's command line without the tests that it names."""
    words = [*map(str, config.invocation_params.args)]
    for path in map(str, reversed(config.option.file_or_dir)):
        if path in words:
            del words[len(words) - 1 - words[::-1].index(path)]
    return words


def instructions_of(config: pytest.Config) -> Instructions:
    """Return what this process was told, if it is a child."""
    return config.stash.get(INSTRUCTIONS, Instructions())


def database_suffix(config: pytest.Config, role: str = "") -> str:
    """It is the same in every session, so that the next one replaces a database that a kill has left."""
    own = instructions_of(config).database or getattr(config, "workerinput", {}).get("workerid")
    return "_".join(filter(None, [own, role, "reproseed"]))


def browser_of(item: pytest.Function) -> str | None:
    browser = item.callspec.params.get("browser_name") if hasattr(item, "callspec") else None
    return str(browser) if browser else None


def command_line(config: pytest.Config) -> list[str]:
    """Return how this session was started. An xdist worker has been told by its controller."""
    if told := getattr(config, "workerinput", {}).get("reproseed_command"):
        return list(told)
    # `python -m pytest` can import from the current folder and `pytest` cannot. A child must agree.
    as_module = getattr(sys.modules["__main__"].__spec__, "name", "") == "pytest.__main__"
    return [
        *(["-m", "pytest"] if as_module else ["-c", _LIKE_THE_SCRIPT]),
        *map(str, config.invocation_params.args),
    ]


def _same_pytest(config: pytest.Config, scratch: Path, build: Elsewhere | None) -> list[str]:
    """Return the command line for a child, which then swaps the selection for one file."""
    ours = ["--no-cov"] if config.pluginmanager.has_plugin("pytest_cov") else []
    if config.pluginmanager.has_plugin("cacheprovider"):
        ours += ["-o", f"cache_dir={scratch / 'cache'}"]
    given = command_line(config)
    if build:
        given = [_moved(word, config, build) for word in given]
    end = given.index("--") if "--" in given else len(given)
    return [sys.executable, *given[:end], *ours, *given[end:]]


def _moved(word: str, config: pytest.Config, build: Elsewhere) -> str:
    """The paths that were given decide the rootdir and the first conftests, so they must lead into the build."""
    if word in config.option.file_or_dir and not config.option.pyargs:
        path, colons, node = word.partition("::")
        return f"{build.place(config.invocation_params.dir / path)}{colons}{node}"
    return build.moved(word)
