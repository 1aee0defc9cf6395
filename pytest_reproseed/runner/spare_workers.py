"""Lend the xdist workers that have run out of tests to one that is still minimizing.

Each worker has an execnet channel to the controller, which passes the messages on. So this works wherever xdist does.
"""

import threading
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from enum import Enum, auto
from functools import partial
from typing import Any

import pytest

from pytest_reproseed.runner.interrupts import CtrlC

_CHANNEL = "reproseed_channel"
_POLL_SECONDS = 0.2


class _Kind(Enum):
    IDLE = auto()
    """The sender has no test left, and no borrower."""
    BORROW = auto()
    LENT = auto()
    """That worker now belongs to the receiver."""
    ALONE = auto()
    """No other worker has a test left."""
    TASK = auto()
    ANSWER = auto()
    GONE = auto()
    """That worker has ended, and gives no further answer."""
    RETURN = auto()
    """The borrower's minimization is over."""
    LEAVE = auto()


@dataclass(frozen=True)
class _Message:
    kind: _Kind
    worker: str = ""
    text: str = ""

    def send(self, channel: Any) -> None:
        with suppress(OSError):
            channel.send((self.kind.name, self.worker, self.text))

    @classmethod
    def of(cls, received: tuple[str, str, str]) -> "_Message":
        return cls(_Kind[received[0]], *received[1:])


class Lender:
    """This pytest plugin runs in the controller. execnet calls it from one thread for each worker."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._channels: dict[str, Any] = {}
        self._testing: set[str] = set()
        self._idle: list[str] = []
        self._borrowers: dict[str, list[str]] = {}

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        with self._lock:
            self._testing.add(name := node.gateway.id)
            self._channels[name] = node.workerinput[_CHANNEL] = node.gateway.newchannel()
        self._channels[name].setcallback(partial(self._hear, name))

    @pytest.hookimpl(optionalhook=True)
    def pytest_testnodedown(self, node: Any) -> None:
        with self._lock:
            name = node.gateway.id
            self._testing.discard(name)
            self._idle = [other for other in self._idle if other != name]
            self._take_back(name)
            if borrower := self._borrower_of(name):
                self._borrowers[borrower].remove(name)
                self._tell(borrower, _Message(_Kind.GONE, name))
            self._match()

    def _hear(self, sender: str, received: tuple[str, str, str]) -> None:
        message = _Message.of(received)
        with self._lock:
            if message.kind is _Kind.TASK:
                self._tell(message.worker, message)
            elif message.kind is _Kind.ANSWER:
                if borrower := self._borrower_of(sender):
                    self._tell(borrower, _Message(_Kind.ANSWER, sender, message.text))
            else:
                if message.kind is _Kind.IDLE:
                    self._testing.discard(sender)
                    self._idle.append(sender)
                elif message.kind is _Kind.BORROW:
                    self._borrowers[sender] = []
                else:
                    self._take_back(sender)
                    self._tell(sender, message)
                self._match()

    def _match(self) -> None:
        while self._idle and self._borrowers:
            borrower = min(self._borrowers, key=lambda name: len(self._borrowers[name]))
            self._borrowers[borrower].append(spare := self._idle.pop())
            self._tell(borrower, _Message(_Kind.LENT, spare))
        while self._idle and not self._testing:
            self._tell(self._idle.pop(), _Message(_Kind.LEAVE))
        if len(self._testing) == 1 and self._testing <= self._borrowers.keys():
            self._tell(min(self._testing), _Message(_Kind.ALONE))

    def _take_back(self, borrower: str) -> None:
        for spare in self._borrowers.pop(borrower, ()):
            self._tell(spare, _Message(_Kind.RETURN))

    def _borrower_of(self, spare: str) -> str | None:
        return next((name for name, lent in self._borrowers.items() if spare in lent), None)

    def _tell(self, worker: str, message: _Message) -> None:
        message.send(self._channels[worker])


class SpareWorkers:
    """One minimization's view of the workers that it has borrowed. Without xdist there are none."""

    def __init__(self, config: pytest.Config, ctrl_c: CtrlC) -> None:
        self._channel = _channel_of(config)
        self._ctrl_c = ctrl_c
        self._names: list[str] = []
        self._answers: defaultdict[str, deque[str]] = defaultdict(deque)
        self._is_alone = not hasattr(config, "workerinput")

    @property
    def are_possible(self) -> bool:
        return bool(self._channel)

    @contextmanager
    def borrowed(self) -> Iterator[None]:
        if self._channel:
            _Message(_Kind.BORROW).send(self._channel)
        try:
            yield
        finally:
            if self._channel:
                _Message(_Kind.RETURN).send(self._channel)
                # What comes before the receipt is meant for this minimization, and must not reach the next.
                with suppress(KeyboardInterrupt):
                    while _next(self._channel, self._ctrl_c).kind not in (_Kind.RETURN, _Kind.LEAVE):
                        pass

    def names(self) -> list[str]:
        self._catch_up()
        return list(self._names)

    def is_alone(self) -> bool:
        """Return whether no other worker is going to start a child pytest."""
        self._catch_up()
        return self._is_alone

    def send(self, worker: str, task: str) -> None:
        _Message(_Kind.TASK, worker, task).send(self._channel)

    def has_answered(self, worker: str) -> bool:
        self._catch_up()
        return bool(self._answers[worker])

    def answer(self, worker: str) -> str | None:
        """Wait for the answer to its oldest task. Return None if the worker has ended."""
        while worker in self._names and not self._answers[worker]:
            self._take(_next(self._channel, self._ctrl_c))
        return self._answers[worker].popleft() if self._answers[worker] else None

    def _catch_up(self) -> None:
        while self._channel and (message := _receive(self._channel, 0.001)):
            self._take(message)

    def _take(self, message: _Message) -> None:
        if message.kind is _Kind.LENT:
            self._names.append(message.worker)
        elif message.kind is _Kind.ANSWER:
            self._answers[message.worker].append(message.text)
        elif message.kind is _Kind.ALONE:
            self._is_alone = True
        elif message.kind is _Kind.GONE:
            self._names.remove(message.worker)
        else:
            self._names, self._channel = [], None


class Loan:
    """This is an idle worker's time with one borrower."""

    def __init__(self, channel: Any, ctrl_c: CtrlC, first: _Message) -> None:
        self._channel = channel
        self._ctrl_c = ctrl_c
        self._message = first

    def tasks(self) -> Iterator[str]:
        """Yield each task. It must be answered before the next one is taken."""
        while self._message.kind is _Kind.TASK:
            yield self._message.text
            self._message = _next(self._channel, self._ctrl_c)

    def answer(self, text: str) -> None:
        _Message(_Kind.ANSWER, text=text).send(self._channel)


def loans(config: pytest.Config, ctrl_c: CtrlC) -> Iterator[Loan]:
    """Call this in a worker that has no test left. It ends once no other worker has one."""
    while channel := _channel_of(config):
        _Message(_Kind.IDLE).send(channel)
        if (first := _next(channel, ctrl_c)).kind is _Kind.LEAVE:
            return
        yield Loan(channel, ctrl_c, first)


def _channel_of(config: pytest.Config) -> Any:
    return getattr(config, "workerinput", {}).get(_CHANNEL)


def _next(channel: Any, ctrl_c: CtrlC) -> _Message:
    while not (message := _receive(channel, _POLL_SECONDS)):
        ctrl_c.check()
    return message


def _receive(channel: Any, seconds: float) -> _Message | None:
    try:
        return _Message.of(channel.receive(seconds))
    except channel.TimeoutError:
        return None
    except EOFError:
        return _Message(_Kind.LEAVE)
