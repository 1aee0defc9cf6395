"""Run a command as the shell would have, and keep a copy of what it prints."""

import os
import re
import select
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass

from pytest_reproseed.extras.bundle.format import GAP, STREAM_BYTES

_HALF = STREAM_BYTES // 2
# A server that the command left running may hold its streams open for good.
_LINGER_SECONDS = 1
_GRACE_SECONDS = 2


@dataclass(frozen=True)
class Finished:
    exit_code: int
    """Death by a signal is 128 plus its number, as in a shell."""
    interrupted: bool
    seconds: float
    stdout: "Stream"
    stderr: "Stream"


class Stream:
    """A terminal stays a terminal, so that the command colors and flushes as it does without us."""

    def __init__(self, ours: int) -> None:
        self.is_terminal = sys.platform != "win32" and os.isatty(ours)
        self.truncated = False
        self._ours = ours
        self._kept = bytearray()
        self._passing_on = False
        self._source, self.theirs = os.openpty() if self.is_terminal else os.pipe()
        if self.is_terminal:
            import tty

            tty.setraw(self.theirs)
            self.resize()
        self._thread = threading.Thread(target=self._copy, daemon=True)
        self._thread.start()

    def resize(self) -> None:
        if self.is_terminal:
            import fcntl
            import termios

            with suppress(OSError):
                fcntl.ioctl(
                    self._source, termios.TIOCSWINSZ, fcntl.ioctl(self._ours, termios.TIOCGWINSZ, bytes(8))
                )

    def _copy(self) -> None:
        # If our reader goes away, so does the command's, as it would have.
        with suppress(OSError):
            while chunk := os.read(self._source, 65536):
                self._passing_on = True
                self._kept += chunk
                if len(self._kept) > 2 * STREAM_BYTES:
                    self._cut()
                self._pass_on(chunk)
                self._passing_on = False
        os.close(self._source)

    def _pass_on(self, chunk: bytes) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self._ours, chunk) :]
            except BlockingIOError:
                select.select([], [self._ours], [])

    def _cut(self) -> None:
        del self._kept[_HALF:-_HALF]
        self.truncated = True

    def drain(self) -> None:
        self._thread.join(_LINGER_SECONDS)
        # A slow reader, such as a pager, still gets what the pipe held when the command ended.
        enough = len(self._kept) + 200_000
        while self._thread.is_alive() and self._passing_on and len(self._kept) < enough:
            self._thread.join(0.2)

    def text(self) -> str:
        kept = bytes(self._kept)
        if self.truncated or len(kept) > STREAM_BYTES:
            self.truncated = True
            # Half a secret would not be recognized, so the words at the cut go too.
            head = re.sub(rb"\S+", b"", kept[_HALF - 1 : _HALF - 1025 : -1], count=1)[::-1]
            tail = re.sub(rb"\S+", b"", kept[-_HALF : -_HALF + 1024], count=1)
            kept = kept[: _HALF - 1024] + head + GAP + tail + kept[-_HALF + 1024 :]
        return kept.decode(errors="replace")


def run_teed(words: Sequence[str], env: Mapping[str, str]) -> Finished:
    """Raises OSError if it cannot be started."""
    stdout, stderr = streams = Stream(1), Stream(2)
    began = time.monotonic()
    try:
        process = subprocess.Popen(
            words, env=env, stdout=stdout.theirs, stderr=stderr.theirs, close_fds=False
        )
    finally:
        for stream in streams:
            os.close(stream.theirs)
    with _signals_passed_on(process, streams) as received:
        code = process.wait()
        seconds = time.monotonic() - began
        for stream in streams:
            stream.drain()
    return Finished(128 - code if code < 0 else code, bool(received), seconds, stdout, stderr)


@contextmanager
def _signals_passed_on(process: "subprocess.Popen[bytes]", streams: Sequence[Stream]) -> Iterator[list[int]]:
    received: list[int] = []

    def end(number: int, _: object) -> None:
        received.append(number)
        process.send_signal(number)

    def interrupt(number: int, _: object) -> None:
        received.append(number)
        # A terminal sends it to the command too, and a second one would cut its clean-up short.
        if not _in_the_foreground():
            timer = threading.Timer(_GRACE_SECONDS, process.send_signal, [number])
            timer.daemon = True
            timer.start()

    def resize(number: int, _: object) -> None:
        for stream in streams:
            stream.resize()
        process.send_signal(number)

    wanted: dict[str, Callable[[int, object], None]] = {
        "SIGINT": interrupt,
        "SIGQUIT": interrupt,
        "SIGTERM": end,
        "SIGHUP": end,
        "SIGWINCH": resize,
    }
    earlier = {
        number: signal.signal(number, handler)
        for name, handler in wanted.items()
        if (number := getattr(signal, name, None)) and signal.getsignal(number) is not signal.SIG_IGN
    }
    try:
        yield received
    finally:
        for number, before in earlier.items():
            signal.signal(number, before)


def _in_the_foreground() -> bool:
    if sys.platform == "win32":
        return True
    with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False
