"""Forward an agent's requests, and hand each finished call on without its secrets."""

import itertools
import time
from collections.abc import Callable

from pytest_reproseed.extras.agent.model import Call, Reply
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.proxy import Outlet, Request
from pytest_reproseed.extras.agent.scrubbing import Scrubber, learn_headers
from pytest_reproseed.extras.agent.upstream import Upstream


class Tap:
    def __init__(self, upstream: Upstream, places: Places, keep: Callable[[Call], None]) -> None:
        self.errors: list[Exception] = []
        """Each stands for a call that was not kept."""
        self._upstream = upstream
        self._scrubber = Scrubber(places)
        self._keep = keep
        self._numbers = itertools.count(1)

    def answer(
        self, request: Request, outlet: Outlet, seen: Callable[[Reply], None] = lambda reply: None
    ) -> None:
        number, began = next(self._numbers), time.monotonic()
        learn_headers(request.headers)

        def keep(reply: Reply) -> None:
            try:
                seen(reply)
                path, body = self._scrubber.request(request.path), self._scrubber.request(request.body())
                ms = round(1000 * (time.monotonic() - began))
                reply = self._scrubber.reply(reply)
                self._keep(
                    Call(number=number, method=request.method, path=path, request=body, reply=reply, ms=ms)
                )
            except Exception as error:
                self.errors.append(error)

        self._upstream.forward(request, outlet, keep)
