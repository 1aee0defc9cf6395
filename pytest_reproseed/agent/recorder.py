"""Run an agent in the user's own folder, and keep what it and its model say to each other."""

import itertools
import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from datetime import datetime, timezone
from enum import Enum
from pathlib import Path
from typing import IO

from pytest_reproseed.agent import disk, environment
from pytest_reproseed.agent.git import listed, top_of
from pytest_reproseed.agent.model import Call, Reply, Run
from pytest_reproseed.agent.proxy import Outlet, Request, serving
from pytest_reproseed.agent.readiness import snapshot_for
from pytest_reproseed.agent.recording import FORMAT_VERSION, SNAPSHOT, CallLog, Recording, write_run
from pytest_reproseed.agent.scrubbing import (
    Places,
    Scrubber,
    learn_environment,
    learn_headers,
    without_secrets,
)
from pytest_reproseed.agent.start import capture
from pytest_reproseed.agent.store import Store
from pytest_reproseed.agent.upstream import Upstream
from pytest_reproseed.evidence.files import write_atomically
from pytest_reproseed.evidence.redaction import redact, remember_secret
from pytest_reproseed.evidence.secret_shapes import is_secret_name
from pytest_reproseed.runtime.errors import ReproseedError

_TAKE_A_MODEL = ("claude", "aider", "codex", "mini")


class Auth(str, Enum):
    PLAN = "plan"
    CREDITS = "credits"


class Tap:
    """Forwards each request, and hands the call on without its secrets."""

    def __init__(self, upstream: Upstream, places: Places, keep: Callable[[Call], None]) -> None:
        self.errors: list[Exception] = []
        """Each stands for a call that was not kept."""
        self._upstream = upstream
        self._scrubber = Scrubber(places)
        self._keep = keep
        self._numbers = itertools.count(1)

    def answer(
        self, request: Request, outlet: Outlet, seen: Callable[[Reply], None] = lambda reply: None
    ) -> None:
        number, began = next(self._numbers), time.monotonic()
        learn_headers(request.headers)

        def keep(reply: Reply) -> None:
            try:
                seen(reply)
                path, body = self._scrubber.request(request.path), self._scrubber.request(request.body())
                ms = round(1000 * (time.monotonic() - began))
                reply = self._scrubber.reply(reply)
                self._keep(
                    Call(number=number, method=request.method, path=path, request=body, reply=reply, ms=ms)
                )
            except Exception as error:
                self.errors.append(error)

        self._upstream.forward(request, outlet, keep)


def record(
    store: Store,
    command: Sequence[str],
    *,
    name: str | None,
    upstream_url: str | None,
    model: str | None,
    auth: Auth | None,
    say: Callable[[str], None],
) -> tuple[Recording, int]:
    """Also returns the code to exit with."""
    here, root = Path.cwd().resolve(), store.root
    if not top_of(here):
        raise ReproseedError(
            f"{here} is in no git repository, so its files cannot be recorded. Run `git init`."
        )
    env = _authorized(auth) | {"PATH": environment.search_path(None)}
    command, upstream, places = _with_model(list(command), model), Upstream(upstream_url), Places.here(root)
    if not (program := shutil.which(command[0], path=env["PATH"])):
        raise ReproseedError(f"{command[0]} was not found. Install it, or give its path.")
    secret_variables = learn_environment(store.settings.secret_variables)
    _learn_flags(command)
    folder = store.new_folder(name)
    try:
        tree = capture(root)
        own = environment.is_our_neighbour(program)
        run = Run(
            format_version=FORMAT_VERSION,
            recorded_at=datetime.now(timezone.utc).isoformat(timespec="seconds"),
            command=[
                places.hide(word)
                for word in without_secrets([Path(program).name if own else command[0], *command[1:]])
            ],
            folder=here.relative_to(root).as_posix(),
            project=store.project.relative_to(root).as_posix(),
            own_environment=own,
            model=model,
            auth=auth.value if auth else None,
            secret_variables=secret_variables,
            start=tree.start,
        )
        log = CallLog(folder)
        write_atomically(folder / SNAPSHOT, json.dumps(snapshot_for(run, here).as_data(), indent=2) + "\n")
        write_run(folder, run, tree.contents)
        for line in [f"recording {folder.name}", *tree.warnings]:
            say(line)
        before, tap, typed = disk.stamps(root), Tap(upstream, places, log.append), bytearray()
        with serving(tap.answer) as origin:
            say(f"proxy listening on {origin}")
            code, interrupted = _attend(command, environment.pointing_at(origin, env, model), typed)
            upstream.settle()
    except BaseException:
        if not any(path.stat().st_size for path in folder.glob("*.jsonl")):
            shutil.rmtree(folder)
        raise
    if tap.errors:
        raise ReproseedError(
            f"{folder} lacks {len(tap.errors)} calls: {redact(repr(tap.errors[0]))}. Record again."
        )
    if not log.count:
        shutil.rmtree(folder)
        raise ReproseedError(
            f"{command[0]} exited with {code} and made no call through the proxy, so nothing was kept. "
            "It must take its API's address from ANTHROPIC_BASE_URL or OPENAI_BASE_URL."
        )
    changes = disk.changes(before, disk.stamps(root))
    known = set(listed(root, "ls-files", "--cached", "--others", "--exclude-standard"))
    known |= {file.path for file in run.start.files}
    run.changed = without_secrets(list(changes))
    run.changed_ignored = without_secrets([path for path in changes if path in before and path not in known])
    run.stdin = places.hide(without_secrets(typed.decode(errors="replace")))
    run.exit_code, run.calls = None if interrupted or code < 0 else code, log.count
    write_run(folder, run)
    return Recording.read(folder), code if code >= 0 else 128 - code


def _authorized(auth: Auth | None) -> dict[str, str]:
    if auth is Auth.CREDITS and not any(map(os.environ.get, environment.KEYS)):
        raise ReproseedError(f"--auth credits needs a key. Set {' or '.join(environment.KEYS)}.")
    return {
        name: value
        for name, value in os.environ.items()
        if auth is not Auth.PLAN or name not in environment.KEYS
    }


def _with_model(command: list[str], model: str | None) -> list[str]:
    if not model:
        return command
    if any("{model}" in word for word in command):
        return [word.replace("{model}", model) for word in command]
    named = any(word.partition("=")[0] in ("--model", "-m") for word in command)
    return (
        [command[0], "--model", model, *command[1:]]
        if Path(command[0]).stem in _TAKE_A_MODEL and not named
        else command
    )


def _learn_flags(command: Sequence[str]) -> None:
    for word, following in zip(command, [*command[1:], ""], strict=True):
        flag, joined, value = word.partition("=")
        if (
            flag.startswith("--")
            and is_secret_name(flag)
            and not (value if joined else following).startswith("-")
        ):
            remember_secret(value if joined else following)


def _attend(command: Sequence[str], env: dict[str, str], typed: bytearray) -> tuple[int, bool]:
    """The agent shares our terminal. Returns its code, and whether it was interrupted."""
    piped = sys.stdin is not None and not sys.stdin.isatty()
    try:
        process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE if piped else None, bufsize=0)
    except OSError as error:
        raise ReproseedError(f"{command[0]} cannot be started: {error.strerror}.") from None
    if process.stdin:
        threading.Thread(target=_pass_input, args=(process.stdin, typed), daemon=True).start()
    with _signals_passed_to(process) as received:
        return process.wait(), bool(received)


def _pass_input(pipe: IO[bytes], typed: bytearray) -> None:
    with suppress(OSError), pipe:
        while piece := os.read(0, 4096):
            typed += piece
            pipe.write(piece)


@contextmanager
def _signals_passed_to(process: "subprocess.Popen[bytes]") -> Iterator[list[int]]:
    """We must outlive the agent, to finish the recording."""
    received: list[int] = []

    def handle(number: int, _: object) -> None:
        received.append(number)
        # A terminal has sent Ctrl-C to the agent itself.
        if number != signal.SIGINT or not _in_the_foreground():
            process.send_signal(number)

    earlier = {
        number: signal.signal(number, handle) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
    }
    try:
        yield received
    finally:
        for number, handler in earlier.items():
            signal.signal(number, handler)


def _in_the_foreground() -> bool:
    return any(os.isatty(stream) and os.tcgetpgrp(stream) == os.getpgrp() for stream in (0, 1, 2))
