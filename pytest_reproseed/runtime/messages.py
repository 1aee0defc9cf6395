"""Carry what a WebSocket sends after its handshake, and let faults hold it."""

import queue
import threading
import time
from collections.abc import Sequence
from contextlib import suppress

from pytest_reproseed.runtime.holds import Hold, Refusal
from pytest_reproseed.runtime.traffic import Exchange, Traffic
from pytest_reproseed.runtime.wire import Wire

# With more chunks than this waiting, the sender has to wait too.
MOST_WAITING = 20_000


class Frames:
    """This follows the frames of one direction, since a chunk may begin in the middle of one."""

    def __init__(self) -> None:
        self._header = b""
        self._left = 0
        self._is_data = False

    def has_data(self, chunk: bytes) -> bool:
        """Take the next chunk, and return whether it holds more than ping, pong and close."""
        found, at = False, 0
        while at < len(chunk):
            if self._left:
                passed = min(self._left, len(chunk) - at)
                self._left -= passed
                at += passed
            else:
                self._read_header(chunk[at : at + 1])
                at += 1
            found |= self._is_data
        return found

    def _read_header(self, byte: bytes) -> None:
        header = self._header = self._header + byte
        self._is_data = not header[0] & 0x08
        if len(header) < 2:
            return
        length, mask = header[1] & 0x7F, 4 if header[1] & 0x80 else 0
        if len(header) == 2 + {126: 2, 127: 8}.get(length, 0):
            self._left = mask + (int.from_bytes(header[2:], "big") if header[2:] else length)
            self._header = b""


class Channel:
    """A channel is one direction of a socket. It reads on while it holds, so that delays do not add up."""

    def __init__(self, method: str, path: str, traffic: Traffic, faults: Sequence[Hold | Refusal]) -> None:
        self._method = method
        self._path = path
        self._traffic = traffic
        self._faults = faults
        self._waiting: queue.Queue[tuple[bytes, Exchange | None, list[Hold]] | None] = queue.Queue(
            MOST_WAITING
        )

    def carry(self, source: Wire, destination: Wire) -> None:
        """Return when the source has closed and all that it sent has been delivered."""
        threading.Thread(target=self._read, args=(source,), daemon=True).start()
        for chunk, message, holds in iter(self._waiting.get, None):
            if not message:
                destination.offer(chunk)
                continue
            for hold in holds:
                hold.keep(message)
            self._traffic.update(message, held=False, delivered=time.monotonic())
            destination.offer(chunk)
            self._traffic.update(message, ended=time.monotonic())
        source.hang_up()
        destination.hang_up()

    def _read(self, source: Wire) -> None:
        frames = Frames()
        with suppress(OSError):
            while chunk := source.take():
                # A close frame queues too, or it would overtake the last messages.
                self._waiting.put((chunk, *self._record()) if frames.has_data(chunk) else (chunk, None, []))
        self._waiting.put(None)

    def _record(self) -> tuple[Exchange, list[Hold]]:
        message = Exchange(self._method, self._path, arrived=self._traffic.now())
        message.answered = message.began
        with self._traffic.changed:
            holds = [
                fault for fault in self._faults if isinstance(fault, Hold) and fault.match.picks(message)
            ]
            message.held = message.faulted = bool(holds)
            self._traffic.update(message)
        return message, holds
