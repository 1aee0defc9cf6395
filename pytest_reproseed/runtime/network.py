"""`reproseed_network` puts every context behind the gateway, whoever makes it, and offers the faults."""

import functools
import time
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any, ClassVar

import pytest
from playwright.sync_api import (
    APIRequest,
    Browser,
    BrowserContext,
    BrowserType,
    Error,
    Page,
    Request,
    Response,
)

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.blocking import patch_both_apis
from pytest_reproseed.runtime.browsers import UNPROVEN
from pytest_reproseed.runtime.faults import KINDS, PageFaults
from pytest_reproseed.runtime.gateway import Gateway
from pytest_reproseed.runtime.holds import Hold, Match, require_number
from pytest_reproseed.runtime.origins import Origin, is_loopback
from pytest_reproseed.runtime.timers import finishing_ms

QUIET_SECONDS = 0.05
# How long a request that the gateway does not see as pending is believed to be on its way.
BROWSER_SECONDS = 1.0
# How long to wait for an answer that we are not holding. A long poll never ends.
PATIENCE_SECONDS = 5.0


class GatewayProxy(dict[str, str]):
    """This is Playwright's `proxy` option, of a type that tells a gateway from a proxy of the user's."""


class Network:
    def __init__(self, allow: Iterable[str] = ()) -> None:
        self.app: Origin | None = None
        """Once set, other loopback origins are blocked too."""
        self._contexts: list[BrowserContext] = []
        self.watchers: list[Callable[[BrowserContext], object]] = []
        self._allow = [Origin.parse(text, "reproseed_allow") for text in allow]
        self._requests: dict[Request, float] = {}
        self.refreshes: dict[str, str] = {}
        """The documents at these URLs came with that `Refresh` header, which no script can see."""
        self.page_faults = PageFaults()
        self.gateway = Gateway(self._allows)

    def __repr__(self) -> str:
        return "<reproseed_network>"

    def __getattr__(self, name: str) -> Callable[..., Any]:
        """Each kind of fault is a method, which causes it from now on."""
        if not (kind := KINDS.get(name)):
            raise AttributeError(f"reproseed_network has no {name!r}. Its faults are {', '.join(KINDS)}.")

        def cause(*args: Any, **options: Any) -> Hold | None:
            try:
                # These two are for provoking to set, so a test that passes one is refused.
                fault = kind(*args, **options, id="", early=False)
            except TypeError as error:
                raise TypeError(str(error).replace(f"{kind.__qualname__}.__init__", name)) from None
            return fault.apply(self)

        cause.__doc__ = kind.__doc__
        return cause

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *KINDS]

    def settle(self, *, timers: bool = False) -> None:
        """Wait until no request or held message has been pending for 50 ms. Open streams do not count.

        With `timers`, short timers and animations count too, in the pages of `reproseed_context`.
        """
        traffic = self.gateway.traffic
        began = busy = progress = time.monotonic()

        def is_finishing() -> bool:
            # While the pages are asked, the request of a timer that has just ended may become known.
            return timers and bool(self.finishing_ms() or self.under_way() or traffic.last_change > busy)

        while (is_busy := (now := time.monotonic()) - busy < QUIET_SECONDS) or is_finishing():
            self.pause()
            pending = traffic.pending()
            timed = [hold for hold in self.gateway.faults if isinstance(hold, Hold) and hold.ms is not None]
            # A page that polls may always have another response in a hold.
            awaited = [
                exchange
                for exchange in pending
                if exchange.held and exchange.began < began + PATIENCE_SECONDS
            ]
            if any(hold.match.fits(exchange) for exchange in awaited for hold in timed):
                progress = now
            elif now - began > PATIENCE_SECONDS and pending and all(sent.is_message for sent in pending):
                return  # A socket that never falls silent is a stream.
            elif now - progress > PATIENCE_SECONDS + timers * self.page_faults.extra_ms / 1000:
                last = str((pending or traffic.requests)[-1]) if pending or traffic.requests else "requests"
                last = last if is_busy else "timers or animations"
                message = f"The page was still busy with {last} after {PATIENCE_SECONDS:g} s. Going on."
                warnings.warn(pytest.PytestWarning(message), stacklevel=2)
                return
            if progress == now or self.under_way() or any(not exchange.held for exchange in pending):
                busy = time.monotonic()
            busy = max(busy, traffic.last_change)

    def finishing_ms(self) -> float:
        """Return how much longer the short timers and animations of the pages take."""
        if self.is_leaving():
            return 0
        return finishing_ms(self.pages, QUIET_SECONDS * 1000, self.page_faults.timers_ms)

    def is_leaving(self) -> bool:
        """While its successor is on the way, a document answers no call."""
        return any(sent.navigates and not sent.delivered for sent in self.gateway.traffic.pending())

    def count(
        self, url_includes: str | None = None, *, url: str | None = None, method: str | None = None
    ) -> int:
        """Count the matching requests that the pages have sent so far."""
        return sum(map(self.match(url_includes, url, method, None).fits, self.gateway.traffic.requests))

    def under_way(self) -> int:
        """Count the browser's recent unfinished requests, which the gateway may not know of yet."""
        return sum(time.monotonic() - at < BROWSER_SECONDS for at in self._requests.values())

    def unfinished(self) -> int:
        """Count all of the browser's unfinished requests."""
        return len(self._requests)

    def proxy(self, browser_name: str = "") -> GatewayProxy:
        # Without this rule Chromium goes round a proxy for loopback. With any rule, WebKit on macOS does.
        bypass = {"bypass": "<-loopback>"} if browser_name == "chromium" else {}
        return GatewayProxy(server=f"http://127.0.0.1:{self.gateway.port}", **bypass)

    def pause(self) -> None:
        # Playwright delivers events, and runs the test's own route handlers, only during a call.
        for page in self.pages:
            with suppress(Error):
                page.wait_for_timeout(10)
                return
        time.sleep(0.01)

    @property
    def contexts(self) -> list[BrowserContext]:
        """A test may stop its own Playwright with a context open, and that context never says that it has closed."""
        self._contexts = [context for context in self._contexts if not context._loop.is_closed()]
        return self._contexts

    @property
    def pages(self) -> list[Page]:
        return [page for context in self.contexts for page in context.pages]

    def adopt(self, context: BrowserContext, options: Mapping[str, Any]) -> None:
        """Take on a context that was made with those options."""

        def on_request(request: Request) -> None:
            if request.resource_type != "eventsource":
                self._requests[request] = time.monotonic()

        def on_end(request: Request) -> None:
            self._requests.pop(request, None)
            self.gateway.traffic.last_change = time.monotonic()

        def on_response(response: Response) -> None:
            if header := response.headers.get("refresh"):
                self.refreshes[response.url] = header
            else:
                self.refreshes.pop(response.url, None)

        def on_page(page: Page) -> None:
            for fault in list(self.page_faults.values()):
                fault.set_in_page(page)

        self._contexts.append(context)
        self.gateway.tls.add(context, options)
        context.on("close", lambda _: self.gateway.tls.remove(context))
        context.on("close", lambda _: self._contexts.remove(context) if context in self._contexts else None)
        context.on("page", on_page)
        context.on("request", on_request)
        context.on("response", on_response)
        context.on("requestfinished", on_end)
        context.on("requestfailed", on_end)
        for fault in list(self.page_faults.values()):
            fault.set_in_context(context)
        for watch in self.watchers:
            watch(context)

    def adopt_api(self, context: Any, options: Mapping[str, Any]) -> Any:
        """Take on an `APIRequestContext` and return it. It has no event for its end."""
        dispose = context.dispose

        def forget_and_dispose(**arguments: Any) -> Any:
            self.gateway.tls.remove(context)
            return dispose(**arguments)

        self.gateway.tls.add(context, options)
        context.dispose = forget_and_dispose
        return context

    def unmatched(self) -> list[Match]:
        return [fault.match for fault in self.gateway.faults if not fault.match.used]

    def clear(self) -> None:
        """Lift every fault, also from contexts that outlive the test."""
        self.app = None
        self._requests.clear()
        self.refreshes.clear()
        self.gateway.clear()
        # This comes last, because a document answers no call while its successor is held.
        for fault in list(self.page_faults.values()):
            with suppress(Error):
                fault.lift(self)

    def _allows(self, host: str, port: int) -> bool:
        named = [*self._allow, self.app] if self.app else self._allow
        listed = any((origin.host, origin.port) == (host, port) for origin in named)
        return listed or (not self.app and is_loopback(host))

    def match(self, part: str | None, url: str | None, method: str | None, nth: int | None) -> Match:
        require_number("nth", nth, 1)
        if bool(part) == bool(url) or (url and not url.startswith("/")):
            raise ReproseedError("A fault takes either a part of a URL, or url= with a whole path and query.")
        self.require_readable()
        return Match(part or url or "", method.upper() if method else None, bool(url), nth)

    def require_readable(self) -> None:
        if self.app and self.app.scheme == "https" and (objection := self.gateway.tls.objection()):
            raise ReproseedError(
                f"Requests to {self.app} cannot be picked or counted. They stay encrypted because {objection}."
            )


class Routing:
    """While it is installed, a routing patches Playwright so that each new context uses its network."""

    current: ClassVar["Routing | None"] = None

    def __init__(self, network: Network) -> None:
        self.network = network
        self.on = True
        self.always = False
        self.overrides: dict[str, Any] = {}

    @classmethod
    @contextmanager
    def overriding(cls, options: dict[str, Any]) -> Iterator[None]:
        """Force options on new contexts, as `new_context` refuses one that `browser_context_args` has too."""
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(cls.current, "overrides", options)
            yield

    @classmethod
    @contextmanager
    def installed(cls, allow: list[str]) -> Iterator["Routing"]:
        routing = cls(Network(allow))
        outer, cls.current = cls.current, routing
        try:
            with pytest.MonkeyPatch.context() as patch:
                for owner, name in (
                    (Browser, "new_context"),
                    (Browser, "new_page"),
                    (BrowserType, "launch_persistent_context"),
                ):
                    patch_both_apis(patch, owner, name, routing._wrap)
                patch.setattr(APIRequest, "new_context", RoutedApi(routing, APIRequest.new_context))
                yield routing
        finally:
            cls.current, routing.on = outer, False  # Someone may have kept a wrapped method.
            routing.network.gateway.stop()

    @classmethod
    @contextmanager
    def for_every_test(cls, allow: list[str]) -> Iterator[Network]:
        """Route a whole minimization. A test that asks for `reproseed_network` shares its gateway."""
        with nullcontext(cls.current) if cls.current else cls.installed(allow) as routing:
            routing.always = True
            try:
                yield routing.network
            finally:
                routing.always = False

    def _wrap(self, make: Any) -> Any:
        @functools.wraps(make)
        def make_routed(maker: Browser | BrowserType, *args: Any, **options: Any) -> Any:
            if not (self.on or self.always):
                return make(maker, *args, **options)
            options |= self.overrides
            # A copy of the app has a gateway of its own.
            if not isinstance(options.get("proxy"), GatewayProxy):
                if isinstance(maker, Browser):
                    require_reach(maker, make)
                browser_type = maker.browser_type if isinstance(maker, Browser) else maker
                options["proxy"] = self.network.proxy(browser_type.name)
            if self.network.app:
                options["base_url"] = str(self.network.app)
            made: Page | BrowserContext = make(maker, *args, **options)
            self.network.adopt(made.context if isinstance(made, Page) else made, options)
            return made

        return make_routed

    def wrap_api(self, make: Any) -> Any:
        @functools.wraps(make)
        def make_routed(*args: Any, **options: Any) -> Any:
            if self.on or self.always:
                options["proxy"] = self.network.proxy()
                if app := self.network.app:
                    options["base_url"] = str(app)
                    if app.scheme == "https":
                        options["ignore_https_errors"] = True
                return self.network.adopt_api(make(*args, **options), options)
            return make(*args, **options)

        return make_routed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """While registered as a plugin, leave alone the tests of a class that did not ask for this."""
        self.on = "reproseed_network" in getattr(item, "fixturenames", ())


class RoutedApi:
    """This stands for `APIRequest.new_context`, and also wraps what an instance has put in its place.

    Under --tracing, pytest-playwright gives the instance a method of its own, which would hide a plain patch.
    """

    def __init__(self, routing: Routing, plain: Any) -> None:
        self._routing = routing
        self._plain = plain

    def __get__(self, api: APIRequest | None, owner: type) -> Any:
        own = vars(api).get("new_context") if api else None
        return self._routing.wrap_api(own or self._plain.__get__(api, owner))

    def __set__(self, api: APIRequest, method: Any) -> None:
        vars(api)["new_context"] = method


def require_reach(browser: Browser, make: Any) -> None:
    """Fail the test if the browser was connected to, and its 127.0.0.1 turns out not to be ours."""
    if not vars(browser).get(UNPROVEN):
        return
    probe = Network()
    probe.app = Origin("http", "localhost", 0)  # So nothing is allowed, and the request ends at the gateway.
    try:
        with closing(make(browser, proxy=probe.proxy(browser.browser_type.name))) as made, suppress(Error):
            (made if isinstance(made, Page) else made.new_page()).goto(probe.proxy()["server"])
        vars(browser)[UNPROVEN] = not probe.gateway.traffic.blocked
    finally:
        probe.gateway.stop()
    if vars(browser)[UNPROVEN]:
        pytest.fail(
            "The connected browser cannot reach reproseed's gateway on this machine's 127.0.0.1, so launch "
            "a browser here instead of using connect_options, or run its server on this machine's network.",
            pytrace=False,
        )
