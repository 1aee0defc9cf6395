"""Break into a running replay without wrecking Playwright.

Its sync API waits in a second greenlet. An exception raised in there kills that greenlet, and every
later call then hangs, the closing of the browser included.
"""

import asyncio
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import FrameType

import greenlet

from pytest_reproseed.errors import Overdue

# Code that swallows the first exception, or hangs again while cleaning up, gets another.
_AGAIN_SECONDS = 2.0


def _raise_in(home: greenlet.greenlet, error: BaseException) -> None:
    if greenlet.getcurrent() is home:
        raise error
    asyncio.get_running_loop().call_soon_threadsafe(home.throw, error)


def _may_handle_signals() -> bool:
    return threading.current_thread() is threading.main_thread()


@contextmanager
def deadline(seconds: float | None) -> Iterator[None]:
    if not seconds or not hasattr(signal, "setitimer") or not _may_handle_signals():
        yield
        return
    home = greenlet.getcurrent()
    overdue = Overdue(f"still running after {seconds:.3g} s")
    before = signal.signal(signal.SIGALRM, lambda *_: _raise_in(home, overdue))
    signal.setitimer(signal.ITIMER_REAL, seconds, _AGAIN_SECONDS)
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
        signal.signal(signal.SIGALRM, before)


class CtrlC:
    """This remembers the key too, since a replay may swallow the exception."""

    def __init__(self, pressed_elsewhere: Callable[[], bool] = lambda: False) -> None:
        self.pressed = False
        self._pressed_elsewhere = pressed_elsewhere

    @contextmanager
    def watched(self) -> Iterator[None]:
        if not _may_handle_signals() or signal.getsignal(signal.SIGINT) is not signal.default_int_handler:
            yield
            return
        home = greenlet.getcurrent()

        def on_signal(number: int, frame: FrameType | None) -> None:
            again, self.pressed = self.pressed, True
            if again:
                raise KeyboardInterrupt
            _raise_in(home, KeyboardInterrupt())

        signal.signal(signal.SIGINT, on_signal)
        try:
            yield
        finally:
            signal.signal(signal.SIGINT, signal.default_int_handler)

    def check(self) -> None:
        self.pressed = self.pressed or self._pressed_elsewhere()
        if self.pressed:
            raise KeyboardInterrupt
