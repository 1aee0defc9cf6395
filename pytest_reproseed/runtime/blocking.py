"""Let code that was written for Playwright's sync API serve async tests too.

Such code runs in a greenlet of its own, and gets stand-ins for the async objects. A call of a stand-in hands its
coroutine to the task outside, which awaits it and resumes the greenlet with the result.
"""

import asyncio
import functools
import inspect
import sys
from collections.abc import Awaitable, Callable
from importlib import import_module
from typing import Any

import greenlet
import pytest

ASYNC_CLASSES = "playwright.async_api._generated"


class Bridge(greenlet.greenlet):  # type: ignore[misc]
    """Calls of stand-ins can block in here."""


async def unblocked(work: Callable[[], Any]) -> Any:
    """Run blocking work without stopping the event loop."""
    __tracebackhide__ = True
    bridge = Bridge(work)
    bridge.gr_context = greenlet.getcurrent().gr_context
    return await see_through(bridge, bridge.switch())


async def see_through(bridge: Bridge, handed: Any) -> Any:
    __tracebackhide__ = True
    while not bridge.dead:
        try:
            result = await handed
        except BaseException as error:  # noqa: BLE001, RUF100
            handed = bridge.throw(type(error), error, error.__traceback__)
        else:
            handed = bridge.switch(result)
    return handed


def result_of(value: Any, loop: asyncio.AbstractEventLoop) -> Any:
    """Wait for a coroutine in whichever way is possible here. Return anything else as it is."""
    __tracebackhide__ = True
    if not inspect.iscoroutine(value):
        return value
    if isinstance(bridge := greenlet.getcurrent(), Bridge):
        return bridge.parent.switch(value)
    if loop.is_closed():
        value.close()
        raise import_module("playwright.sync_api").Error("The event loop has been closed.")
    # An async test has called us without `await`, so the work has to go on beside it.
    return in_the_background(value, loop) if loop.is_running() else loop.run_until_complete(value)


def in_the_background(work: Awaitable[Any], loop: asyncio.AbstractEventLoop) -> None:
    asyncio.ensure_future(work, loop=loop).add_done_callback(
        lambda task: task.cancelled() or task.exception()
    )


class StandIn:
    """This looks like the sync twin of an object of the async API, also to `isinstance`."""

    def __init__(self, target: Any) -> None:
        self._target = target
        self._handlers: dict[Any, Callable[[Any], None]] = {}

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return getattr(import_module("playwright.sync_api._generated"), type(self._target).__name__)

    def __getattr__(self, name: str) -> Any:
        if not inspect.isroutine(value := getattr(self._target, name)):
            return blocking(value)
        if name in ("on", "once", "remove_listener"):
            return lambda event, handler: value(event, self._bridged(handler))
        return lambda *args, **options: blocking(result_of(value(*plain(args), **plain(options)), self._loop))

    def _bridged(self, handler: Callable[[Any], object]) -> Callable[[Any], None]:
        def heard(event: Any) -> None:
            bridge = Bridge(lambda: handler(blocking(event)))
            handed = bridge.switch()
            if not bridge.dead:
                in_the_background(see_through(bridge, handed), self._loop)

        return self._handlers.setdefault(handler, heard)


def blocking(value: Any) -> Any:
    """Put stand-ins in the place of async objects. Each object has one stand-in."""
    if type(value) in (list, tuple):
        return type(value)(map(blocking, value))
    if type(value).__module__ != ASYNC_CLASSES:
        return value
    return vars(value).get("_reproseed_stand_in") or vars(value).setdefault(
        "_reproseed_stand_in", StandIn(value)
    )


def plain(value: Any) -> Any:
    """Put the async objects back in the place of their stand-ins."""
    if type(value) in (list, tuple):
        return type(value)(map(plain, value))
    if type(value) is dict:
        return {name: plain(inner) for name, inner in value.items()}
    return value._target if type(value) is StandIn else value


def patch_both_apis(patch: pytest.MonkeyPatch, owner: type, name: str, wrap: Callable[[Any], Any]) -> None:
    """Wrap a method of the sync API, and its async twin if the suite has imported that."""
    patch.setattr(owner, name, wrap(getattr(owner, name)))
    if not (twin := getattr(sys.modules.get(ASYNC_CLASSES), owner.__name__, None)):
        return
    method = getattr(twin, name)

    @functools.wraps(method)
    def as_sync(receiver: Any, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return blocking(result_of(method(plain(receiver), *args, **options), receiver._loop))

    wrapped = wrap(as_sync)

    @functools.wraps(method)
    def called(receiver: Any, *args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return plain(wrapped(blocking(receiver), *args, **options))

    @functools.wraps(method)
    async def awaited(*args: Any, **options: Any) -> Any:
        __tracebackhide__ = True
        return await unblocked(lambda: called(*args, **options))

    patch.setattr(twin, name, awaited if inspect.iscoroutinefunction(method) else called)
