"""With `reset: none`, notice state on the server that one replay leaves to the next.

The search would delete a step whose effect is still there from an earlier replay, and the result
would fail only on a server in that state.

A leak is a page or a fetched reply that differs between replays of the same steps, and then stays the same
over six more fetches. Markup, long tokens and times are not compared. A write is any request other than
GET, HEAD or OPTIONS that is not refused with a 4xx.
"""

import re
from collections.abc import Callable, Hashable, Iterable
from contextlib import suppress
from urllib.parse import urlsplit

from playwright.sync_api import BrowserContext, Error, Request

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.origins import Origin, is_loopback
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.model import Scenario
from pytest_reproseed.scenario.replay import Plan
from pytest_reproseed.scrub.volatile import mask_tokens_and_times, normalize
from pytest_reproseed.subject.protocol import Replay

_MOST_BYTES = 500_000
# Markup holds nonces and CSRF tokens. Of a tag, only what a user would see as its state is kept.
_MARKUP = re.compile(r"<(script|style)\b.*?(?:</\1>|\Z)|<[^<>]*>", re.DOTALL | re.IGNORECASE)
_STATE = re.compile(r"\s(?:checked|selected|disabled)\b")


class LeakWatch:
    """Replays of the same steps, each in a new context, must get the same answers from a server."""

    def __init__(self, scenario: Scenario, *, minimizing: bool) -> None:
        self._on = minimizing and scenario.reset == "none"
        self._size = len(scenario.steps)
        self._first: dict[Hashable, str] = {}
        self._restless: set[str] = set()
        self._wrote = False
        self._found: str | None = None

    def around(self, play: Callable[[], Replay], plan: Plan, app: App, context: BrowserContext) -> Replay:
        steps = tuple(index for index, _ in plan.steps)
        # Where nothing is written, the baseline tells enough and the search is left at full speed.
        if not self._on or app.own_reset or not (self._wrote or len(steps) == self._size):
            return play()
        self._refuse_a_leak()
        answers = _Answers(context)
        replay = play()
        self._wrote |= bool(accepted_writes(replay.exchanges))
        self._compare(steps, dict(answers.texts))
        self._refuse_a_leak()
        return replay

    def _refuse_a_leak(self) -> None:
        if self._found:
            raise ReproseedError(
                f"reset is none, but the server keeps state from one replay to the next: with the same "
                f"steps, GET {self._found} gave another answer than before. Give the scenario a reset, such "
                "as reset.command. If the change is harmless, define a reproseed_reset fixture that does nothing.",
                "reset",
            )

    def _compare(self, steps: tuple[int, ...], texts: dict[tuple[str, int], str]) -> None:
        for (url, writes), text in texts.items():
            if self._first.setdefault((steps, url, writes), text) == text or url in self._restless:
                continue
            if _is_steady(url):
                self._found = _target(url)
                return
            self._restless.add(url)


class _Answers:
    """This keeps the first answer to each GET, by its URL and the number of writes that ended before it."""

    def __init__(self, context: BrowserContext) -> None:
        self.texts: dict[tuple[str, int], str] = {}
        self._asked: dict[Request, tuple[str, int]] = {}
        self._writes = 0
        context.on("request", self._begins)
        context.on("requestfinished", self._ends)

    def _begins(self, request: Request) -> None:
        is_data = request.method == "GET" and request.resource_type in ("document", "xhr", "fetch")
        key = (request.url, self._writes)
        if is_data and is_loopback(urlsplit(request.url).hostname or "") and key not in self._asked.values():
            self._asked[request] = key

    def _ends(self, request: Request) -> None:
        self._writes += request.method not in ("GET", "HEAD", "OPTIONS")
        # The body is gone if the page has moved on.
        with suppress(Error):
            if request in self._asked and (response := request.response()) and response.status == 200:
                self.texts[self._asked[request]] = gist(response.body())


def gist(body: bytes) -> str:
    """Return what an answer says, without what changes by itself."""
    text = body[:_MOST_BYTES].decode(errors="replace")
    text = _MARKUP.sub(lambda tag: " " if tag[1] else "".join(_STATE.findall(tag[0])) + " ", text)
    return " ".join(mask_tokens_and_times(text).split())


def _is_steady(url: str) -> bool:
    """An answer that differs with no replay in between, such as a random tip, is evidence of nothing."""
    server = App(Origin.parse("://".join(urlsplit(url)[:2]), "A request's URL"), None, "", "none")
    return len({gist(server.request("GET", _target(url))[1]) for _ in range(6)}) == 1


def _target(url: str) -> str:
    parts = urlsplit(url)
    return parts.path + (f"?{parts.query}" if parts.query else "")


def accepted_writes(exchanges: Iterable[Exchange]) -> list[str]:
    """List the writes that the server did not refuse. One that failed halfway may have written, too."""
    writes = (sent for sent in exchanges if sent.is_write and sent.status and sent.status // 100 != 4)
    return list(dict.fromkeys(normalize(f"{sent.method} {sent.target.partition('?')[0]}") for sent in writes))
