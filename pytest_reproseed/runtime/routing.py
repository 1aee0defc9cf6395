"""Send every context that is made from now on through the gateway, whoever makes it."""

import functools
from collections.abc import Iterator
from contextlib import closing, contextmanager, nullcontext, suppress
from typing import Any, ClassVar

import pytest
from playwright.sync_api import APIRequest, Browser, BrowserContext, BrowserType, Error, Page

from pytest_reproseed.runtime.browsers import UNPROVEN
from pytest_reproseed.runtime.network import GatewayProxy, Network
from pytest_reproseed.runtime.origins import Origin


class Routing:
    current: ClassVar["Routing | None"] = None

    def __init__(self, network: Network) -> None:
        self.network = network
        self.on = True
        self.always = False
        self.overrides: dict[str, Any] = {}

    @classmethod
    @contextmanager
    def overriding(cls, options: dict[str, Any]) -> Iterator[None]:
        """pytest-playwright's `new_context` refuses an option that `browser_context_args` has too."""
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
                    patch.setattr(owner, name, routing._wrap(getattr(owner, name)))
                patch.setattr(APIRequest, "new_context", RoutedApi(routing, APIRequest.new_context))
                yield routing
        finally:
            cls.current, routing.on = outer, False  # Someone may have kept a wrapped method.
            routing.network.gateway.stop()

    @classmethod
    @contextmanager
    def for_every_test(cls, allow: list[str]) -> Iterator[Network]:
        """For a minimization, which shares its gateway with a test that asks for `reproseed_network`."""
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
            self.network.adopt(made.context if isinstance(made, Page) else made)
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
            return make(*args, **options)

        return make_routed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """While registered as a plugin, leave alone the tests of a class that did not ask for this."""
        self.on = "reproseed_network" in getattr(item, "fixturenames", ())


class RoutedApi:
    """Stands for `APIRequest.new_context`, and also wraps what an instance has put in its place.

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
