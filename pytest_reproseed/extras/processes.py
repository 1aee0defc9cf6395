"""Run child processes: under limits or on the user's terminal, and with a clean-up that outlives us."""

import os
import re
import select
import selectors
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import IO

from pytest_reproseed.errors import ReproseedError

# Neither tool follows links or minds the depth. A sandbox that dies with us may still write for a moment.
_REMOVE = 'for _ in 1 2 3 4 5; do rm -rf -- "$1" && break; chmod -R u+rwx -- "$1" || sleep 1; done'
_ENV = {"PATH": os.environ.get("PATH", "") + os.pathsep + os.defpath}
# A server that the command left running may hold its streams open for good.
_LINGER_SECONDS = 1
_GRACE_SECONDS = 2


def remove(path: Path) -> None:
    subprocess.run(["/bin/sh", "-c", _REMOVE, "sh", path], env=_ENV, stderr=subprocess.DEVNULL, check=False)


class Afterwards:
    """It runs a shell script on `close`, or when this process dies, be it by SIGKILL."""

    def __init__(self, script: str, *arguments: str, env: dict[str, str] | None = None) -> None:
        self._process = subprocess.Popen(
            ["/bin/sh", "-c", f"trap '' INT TERM HUP; read -r _; {script}", "sh", *arguments],
            env=env or _ENV,
            cwd="/",
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    def close(self) -> None:
        if self._process.returncode is None:
            self._process.communicate(b"\n")


class Scratch:
    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="reproseed-sandbox-")).resolve()
        self._removal = Afterwards(_REMOVE, str(self.path))

    def __enter__(self) -> Path:
        return self.path

    def __exit__(self, *_: object) -> None:
        self._removal.close()


class Ending(Enum):
    EXITED = "exited"
    TIME_LIMIT = "time-limit"
    MEMORY_LIMIT = "memory-limit"
    DISK_LIMIT = "disk-limit"
    STOPPED = "stopped"

    @property
    def in_words(self) -> str:
        return self.value.replace("-", " ")


class Excerpt:
    """It keeps the start and the end of a stream, since test runners put their verdict last."""

    def __init__(self, limit: int) -> None:
        self._limit = limit
        self._head = bytearray()
        self._tail = bytearray()
        self.size = 0

    def add(self, chunk: bytes) -> None:
        self.size += len(chunk)
        room = self._limit // 2 - len(self._head)
        self._head += chunk[:room]
        self._tail += chunk[room:]
        del self._tail[: max(0, len(self._head) + len(self._tail) - self._limit)]

    @property
    def truncated(self) -> bool:
        return self.size > self._limit

    def text(self, gap: bytes = b"") -> str:
        """Return what was kept. `gap` stands for the middle if that was dropped, in place of its size."""
        head, tail = self._head, self._tail
        if not self.truncated:
            return (head + tail).decode(errors="replace")
        # Half a secret would not be recognized, so the words at the cut go too.
        head = head[:-1024] + re.sub(rb"\S+\Z", b"", head[-1024:])
        tail = bytearray(re.sub(rb"\A\S{1,1024}", b"", tail))
        gap = gap or f"\n[{self.size - len(head) - len(tail)} bytes left out]\n".encode()
        return (head + gap + tail).decode(errors="replace")


class Gauge:
    """It measures now and then something on which the kernel offers us no limit."""

    def __init__(self, ending: Ending, exceeded: Callable[[], bool], interval: float) -> None:
        self.ending = ending
        self._exceeded = exceeded
        self._interval = interval
        self._due = time.monotonic() + interval

    def trips(self) -> bool:
        start = time.monotonic()
        if start < self._due:
            return False
        exceeded = self._exceeded()
        # Measuring a large tree may take a tenth of the time, and no more.
        self._due = start + max(self._interval, 10 * (time.monotonic() - start))
        return exceeded


def start_piped(
    words: Sequence[str], stdin: bytes, env: Mapping[str, str] | None = None
) -> "subprocess.Popen[bytes]":
    """Start a process in a session of its own, with that input and with pipes for a `ProcessWatch`."""
    with tempfile.TemporaryFile() as file:
        file.write(stdin)
        file.seek(0)
        pipe = subprocess.PIPE
        return subprocess.Popen(words, env=env, stdin=file, stdout=pipe, stderr=pipe, start_new_session=True)


class ProcessWatch:
    """It waits for a process until it exits or passes a limit, and keeps a bounded part of its output."""

    def __init__(
        self,
        process: "subprocess.Popen[bytes]",
        seconds: float,
        most_bytes: int,
        pipes: Sequence[IO[bytes]] = (),
    ) -> None:
        self._process = process
        self.began = time.monotonic()
        self._deadline = self.began + seconds
        self.stdout, self.stderr = excerpts = Excerpt(most_bytes), Excerpt(most_bytes)
        self._selector = selectors.DefaultSelector()
        for pipe, excerpt in zip(pipes or (process.stdout, process.stderr), excerpts, strict=True):
            assert pipe
            self._selector.register(pipe, selectors.EVENT_READ, excerpt)

    def until_ended(self, gauges: Sequence[Gauge] = ()) -> Ending:
        while self._process.poll() is None:
            self._read(0.05 if self._selector.get_map() else 0.005)
            if time.monotonic() > self._deadline:
                return Ending.TIME_LIMIT
            for gauge in gauges:
                if gauge.trips():
                    return gauge.ending
        return Ending.EXITED

    def drain(self) -> None:
        """Read what is left in the pipes, once the writers are dead."""
        deadline = time.monotonic() + 2
        while self._read(0) and time.monotonic() < deadline:
            pass

    def _read(self, timeout: float) -> bool:
        ready = self._selector.select(timeout)
        for key, _ in ready:
            if chunk := os.read(key.fd, 65536):
                key.data.add(chunk)
            else:
                self._selector.unregister(key.fileobj)
        return bool(ready)


class Tee:
    """It passes one stream of a command on to ours, and keeps a copy.

    A terminal stays a terminal, so that the command colors and flushes as it does without us.
    """

    def __init__(self, ours: int, most_bytes: int) -> None:
        self.is_terminal = sys.platform != "win32" and os.isatty(ours)
        self._ours = ours
        self.kept = Excerpt(most_bytes)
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
                self.kept.add(chunk)
                self._pass_on(chunk)
                self._passing_on = False
        os.close(self._source)

    def _pass_on(self, chunk: bytes) -> None:
        while chunk:
            try:
                chunk = chunk[os.write(self._ours, chunk) :]
            except BlockingIOError:
                select.select([], [self._ours], [])

    def drain(self) -> None:
        self._thread.join(_LINGER_SECONDS)
        # A slow reader, such as a pager, still gets what the pipe held when the command ended.
        enough = self.kept.size + 200_000
        while self._thread.is_alive() and self._passing_on and self.kept.size < enough:
            self._thread.join(0.2)


@dataclass(frozen=True)
class TeedRun:
    exit_code: int
    """Death by a signal is 128 plus its number, as in a shell."""
    interrupted: bool
    seconds: float
    stdout: Tee
    stderr: Tee


def run_teed(words: Sequence[str], env: Mapping[str, str], most_bytes: int) -> TeedRun:
    """Run a command as the shell would, and keep what it prints. Raise OSError if it cannot be started."""
    stdout, stderr = streams = Tee(1, most_bytes), Tee(2, most_bytes)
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
    return TeedRun(128 - code if code < 0 else code, bool(received), seconds, stdout, stderr)


def attend(command: Sequence[str], env: dict[str, str], typed: bytearray) -> tuple[int, bool]:
    """Run a command on the user's terminal, and return its code and whether it was interrupted.

    Piped input is passed on, and added to `typed`.
    """
    piped = sys.stdin is not None and not sys.stdin.isatty()
    try:
        process = subprocess.Popen(command, env=env, stdin=subprocess.PIPE if piped else None, bufsize=0)
    except OSError as error:
        raise ReproseedError(f"{command[0]} cannot be started: {error.strerror}.") from None
    if process.stdin:
        threading.Thread(target=_pass_input, args=(process.stdin, typed), daemon=True).start()
    with _signals_passed_on(process) as received:
        return process.wait(), bool(received)


def _pass_input(pipe: IO[bytes], typed: bytearray) -> None:
    with suppress(OSError), pipe:
        while piece := os.read(0, 4096):
            typed += piece
            pipe.write(piece)


@contextmanager
def _signals_passed_on(
    process: "subprocess.Popen[bytes]", streams: Sequence[Tee] = ()
) -> Iterator[list[int]]:
    """Let the process end in its own way while we live on to store its run, and list the signals that came."""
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
