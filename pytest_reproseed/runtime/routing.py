"""Send every context that is made from now on through the gateway, whoever makes it."""

import functools
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any, ClassVar

import pytest
from playwright.sync_api import APIRequest, Browser, BrowserContext, BrowserType, Page

from pytest_reproseed.runtime.network import NO_BYPASS, Network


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
                    (APIRequest, "new_context"),
                ):
                    patch.setattr(owner, name, routing._wrap(getattr(owner, name)))
                yield routing
        finally:
            cls.current = outer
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
        def make_routed(*args: Any, **options: Any) -> Any:
            if not (self.on or self.always):
                return make(*args, **options)
            options |= self.overrides
            # An emitted test brings a gateway of its own, which its faults must keep.
            if (options.get("proxy") or {}).get("bypass") != NO_BYPASS:
                options["proxy"] = self.network.proxy
            if self.network.app:
                options["base_url"] = str(self.network.app)
            made = make(*args, **options)
            if isinstance(made, Page | BrowserContext):
                self.network.adopt(made.context if isinstance(made, Page) else made)
            return made

        return make_routed

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_setup(self, item: pytest.Item) -> None:
        """While registered as a plugin, leave alone the tests of a class that did not ask for this."""
        self.on = "reproseed_network" in getattr(item, "fixturenames", ())
