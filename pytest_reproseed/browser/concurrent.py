"""Run several functions that use Playwright's sync API at once, on one browser.

A sync call waits by switching to Playwright's event loop, and is resumed in the greenlet that made
it. That is how event handlers run beside a test, and it costs no further thread or browser.
"""

import asyncio
from collections.abc import Callable, Sequence
from typing import TypeVar

import greenlet
from playwright.sync_api import Browser

Value = TypeVar("Value")


def together(
    browser: Browser, tasks: Sequence[Callable[[], Value]], apart: float = 0.0
) -> list[Value | Exception]:
    """Start each task `apart` seconds after the one before, and return what each returned or raised."""
    if not tasks:
        return []
    loop = browser._loop
    futures = [loop.create_future() for _ in tasks]

    def run(number: int) -> None:
        try:
            futures[number].set_result(tasks[number]())
        except Exception as error:
            futures[number].set_result(error)

    async def all_done() -> list[Value | Exception]:
        return [await future for future in futures]

    def start(number: int) -> None:
        # Made inside the loop, so that a greenlet which ends gives control back to it.
        greenlet.greenlet(run).switch(number)

    for number in range(len(tasks)):
        loop.call_later(number * apart, start, number)
    results: list[Value | Exception] = browser._sync(all_done())
    return results


def pause(browser: Browser, seconds: float) -> None:
    """Let one of the tasks sleep. `time.sleep` would stop them all."""
    browser._sync(asyncio.sleep(seconds))
