"""Run the agent that is being recorded as the user would have: on their terminal, with their input."""

import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from typing import IO

from pytest_reproseed.errors import ReproseedError


def attend(command: Sequence[str], env: dict[str, str], typed: bytearray) -> tuple[int, bool]:
    """Returns its code, and whether it was interrupted. Piped input is added to `typed`."""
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
    for stream in (0, 1, 2):
        with suppress(OSError):
            return os.tcgetpgrp(stream) == os.getpgrp()
    return False
