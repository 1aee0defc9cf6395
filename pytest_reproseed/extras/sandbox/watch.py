"""Wait for a process, keeping a bounded part of its output, until it exits or passes a limit."""

import os
import selectors
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import IO

from pytest_reproseed.extras.sandbox.contents import disk_usage
from pytest_reproseed.extras.sandbox.model import Boundary, Ending, Enforced, Execution, Job, Limits


class Excerpt:
    """The start and the end of a stream: test runners put their verdict last."""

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

    def text(self) -> str:
        gap = f"\n[{self.size - self._limit} bytes left out]\n" if self.truncated else ""
        return (self._head + gap.encode() + self._tail).decode(errors="replace")


class Gauge:
    """Something that is measured now and then, since the kernel offers us no limit on it."""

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


def gauges_for(job: Job) -> list[Gauge]:
    folders: list[Path] = [mount.source for mount in job.mounts if mount.writable]
    disk = Gauge(Ending.DISK_LIMIT, lambda: sum(map(disk_usage, folders)) > job.limits.disk_bytes, 1)
    return [disk, Gauge(Ending.STOPPED, job.stop, 0.05)]


def watched_limits(limits: Limits) -> tuple[Enforced, ...]:
    """Those that hold with every back end."""
    return (
        Enforced("seconds", limits.seconds, "the whole tree, by the clock"),
        Enforced("outputBytes", limits.output_bytes, "each stream; beyond it the middle is dropped"),
        Enforced("diskBytes", limits.disk_bytes, "each file, by the kernel; all files, by sampling"),
    )


class Watch:
    def __init__(
        self, process: "subprocess.Popen[bytes]", limits: Limits, streams: Sequence[IO[bytes]] = ()
    ) -> None:
        self._process = process
        self._start = time.monotonic()
        self._deadline = self._start + limits.seconds
        self.stdout, self.stderr = Excerpt(limits.output_bytes), Excerpt(limits.output_bytes)
        self._selector = selectors.DefaultSelector()
        for pipe, excerpt in zip(
            streams or (process.stdout, process.stderr), (self.stdout, self.stderr), strict=True
        ):
            assert pipe
            self._selector.register(pipe, selectors.EVENT_READ, excerpt)

    def execution(self, ending: Ending, code: int | None, boundary: Boundary) -> Execution:
        truncated = self.stdout.truncated or self.stderr.truncated
        seconds = time.monotonic() - self._start
        return Execution(ending, code, self.stdout.text(), self.stderr.text(), truncated, seconds, boundary)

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
        """Once the writers are dead, what is left in the pipes."""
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
