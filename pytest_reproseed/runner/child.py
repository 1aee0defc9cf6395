"""Run a test file in a child pytest, which has this session's command line and follows our instructions."""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Protocol

import pytest
from pydantic import TypeAdapter

from pytest_reproseed.files import scratch_folder, scratch_module
from pytest_reproseed.runner import CHILD_VARIABLE
from pytest_reproseed.runner.item import ItemRun, ItemRunner
from pytest_reproseed.runner.messages import ANSWER, INSTRUCTIONS, End, FileRun, Instructions, secrets_of
from pytest_reproseed.runtime.origins import is_listening
from pytest_reproseed.runtime.processes import ProcessTree
from pytest_reproseed.runtime.target import file_lock
from pytest_reproseed.scrub.secret_values import learn_secret

_LIKE_THE_SCRIPT = "import sys; sys.path[:] = filter(None, sys.path); import pytest; sys.exit(pytest.main())"
# What is left of a secret that pytest has shortened can be too little to be recognized and masked.
_UNCUT = "-o verbosity_assertions=2"
_NOT_INHERITED = ("PYTEST_CURRENT_TEST", "PYTEST_XDIST_", "PYTEST_VERSION", "GITHUB_STEP_SUMMARY")
_FILE_RUN = TypeAdapter(FileRun)


class Elsewhere(Protocol):
    """A version of the project in another folder."""

    def place(self, path: Path) -> Path: ...

    def moved(self, text: str) -> str: ...

    def environment(self, env: Mapping[str, str], scratch: Path) -> dict[str, str]: ...


class Children:
    """Runs test files while a minimization goes on, and keeps this session's servers out of their way."""

    def __init__(self, runner: ItemRunner, own_run: ItemRun) -> None:
        self.own_run = own_run
        self._runner = runner
        self._takes_turns = False
        self._starts_beside_us = False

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

        def attempt() -> FileRun:
            return self._attempt(source, instructions or Instructions(), build, seconds, command)

        if self._takes_turns:
            self._runner.end_servers()
            return attempt()
        run = attempt()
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
        item = self._runner.item
        config, folder = item.config, item.path.parent
        with ExitStack() as stack:
            if hasattr(config, "workerinput") and config.option.basetemp:
                # Workers have ports and databases of their own, but their children all have the same.
                (shared := Path(config.option.basetemp).parent).mkdir(parents=True, exist_ok=True)
                stack.enter_context(file_lock(shared / "reproseed-children.lock"))
            path = stack.enter_context(scratch_module(build.place(folder) if build else folder, source))
            instructions = replace(
                instructions,
                file=None if command else str(path),
                browser=browser_of(item),
                written_between=(self.own_run.began, time.time()),
                database=database_suffix(config),
            )
            limit = seconds or 300 + 5 * self.own_run.seconds
            return run_child(config, instructions, limit, build, command(path) if command else None)


def run_child(
    config: pytest.Config,
    instructions: Instructions,
    seconds: float | None,
    build: Elsewhere | None = None,
    command: str | None = None,
) -> FileRun:
    with started_child(config, instructions, build, command) as wait:
        run = wait(seconds)
    ports = sorted({*run.page_ports, *run.client_ports})
    return replace(run, foreign_ports=[port for port in ports if is_listening("localhost", port)])


@contextmanager
def started_child(
    config: pytest.Config,
    instructions: Instructions,
    build: Elsewhere | None = None,
    command: str | None = None,
) -> Iterator[Callable[[float | None], FileRun]]:
    """Start this session's pytest again, or the user's command. Yield a function that waits for its end."""
    with scratch_folder() as scratch:
        # Whatever a child in another revision starts is in another revision too.
        if instructions_of(config).minimize and not instructions.database:
            instructions = replace(instructions, database=database_suffix(config))
        (scratch / "instructions.json").write_text(instructions.as_json())
        env = {key: value for key, value in os.environ.items() if not key.startswith(_NOT_INHERITED)}
        env = build.environment(env, scratch) if build else env
        env[CHILD_VARIABLE] = str(scratch / "instructions.json")
        # The `pytest` in a command is this session's, also if its environment was never activated.
        env["PATH"] = os.pathsep.join([os.path.dirname(sys.executable), env.get("PATH", os.defpath)])
        if secrets_of(instructions.expected):
            env["PYTEST_ADDOPTS"] = f"{env.get('PYTEST_ADDOPTS', '')} {_UNCUT}"
        start = config.invocation_params.dir
        folder = build.place(start) if build and not command else start
        began = time.monotonic()
        tree = ProcessTree(command or _same_pytest(config, scratch, build), folder, env)

        def wait(seconds: float | None) -> FileRun:
            try:
                code = tree.process.wait(seconds)
            except subprocess.TimeoutExpired:
                return FileRun(End.HUNG, output=tree.tail(), seconds=time.monotonic() - began)
            answer = (scratch / ANSWER).read_bytes() if (scratch / ANSWER).exists() else None
            run = read_answer(answer, code, tree.tail())
            for secret in run.secrets:
                learn_secret(secret)
            return replace(run, seconds=time.monotonic() - began)

        try:
            yield wait
        finally:
            tree.stop()


def read_answer(answer: bytes | None, exit_code: int | None, output: str) -> FileRun:
    """Return what a child has answered. If it gave no answer, the last line of its output tells why."""
    last_line = output.strip().rpartition("\n")[2].removeprefix("E ").strip()
    run = _FILE_RUN.validate_json(answer) if answer else FileRun(End.NOT_RUN, message=last_line)
    return replace(run, exit_code=exit_code, output=output)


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
