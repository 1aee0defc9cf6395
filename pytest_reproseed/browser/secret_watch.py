"""Learn the secrets that pass through a browser context: typed passwords, cookies, storage and headers."""

import functools
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

import pytest
from playwright.sync_api import Browser, BrowserContext, BrowserType, Error, Page, Request, Response

from pytest_reproseed.runtime.blocking import patch_both_apis
from pytest_reproseed.scrub.secret_values import (
    forget_learned,
    learn_cookies,
    learn_headers,
    learn_secret,
    learn_stored,
    learned_secrets,
)

_BINDING = "__reproseedTell"
# The page reports by itself, since a question from here would slow each step and hang on a held navigation.
_WATCH = """(() => {
  const tell = (...what) => { try { window.__reproseedTell(...what).catch(() => {}); } catch {} };
  const typed = new WeakMap();
  const isPassword = (field) => field.type === "password"
    || /password|one-time-code|cc-(number|csc)/.test(field.autocomplete)
    || (field.type === "text" && /pass(word|wd|phrase)$/i.test(field.name || field.id));
  const onInput = (event) => {
    const field = event.composedPath()[0];
    if (!(field instanceof HTMLInputElement && (typed.has(field) || isPassword(field)))) return;
    const before = typed.get(field) ?? "";
    const isOneMoreKey = event.data?.length === 1 && field.value === before + event.data;
    typed.set(field, field.value);
    tell("password", isOneMoreKey ? before : "", field.value);
  };
  const told = new Map();
  const once = (kind, name, value) => {
    if (value && value.length < 1e5 && told.get(kind + name) !== value) tell(kind, name, value);
    told.set(kind + name, value);
  };
  // Later scripts of ours wrap this function to see what the app listens to.
  const listen = EventTarget.prototype.addEventListener.bind(window);
  const look = () => {
    // `document.open` removes the listeners, and adding one twice does nothing.
    listen("input", onInput, true);
    listen("pagehide", look, true);
    // A sandboxed frame may read none of these.
    try {
      once("cookies", "", document.cookie);
      for (const store of [localStorage, sessionStorage]) {
        for (const name of Object.keys(store)) once("stored", name, store.getItem(name));
      }
    } catch {}
  };
  Storage.prototype.setItem = new Proxy(Storage.prototype.setItem, {
    apply(real, store, args) {
      Reflect.apply(real, store, args);
      once("stored", String(args[0]), store.getItem(args[0]));
    },
  });
  new MutationObserver(look).observe(document, { subtree: true, childList: true, characterData: true });
  look();
})()"""
_MAY_SET_COOKIES = ("document", "xhr", "fetch")


class SecretWatch:
    """While `on` is set, this watches every context that is made, whoever makes it."""

    def __init__(self) -> None:
        self.on = False
        self._contexts: list[BrowserContext] = []
        self._newest: str | None = None

    @contextmanager
    def installed(self) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            for owner, name in (
                (Browser, "new_context"),
                (Browser, "new_page"),
                (BrowserType, "launch_persistent_context"),
            ):
                patch_both_apis(patch, owner, name, self._watching)
            yield

    def read_cookies(self) -> None:
        """Learn the cookies that no page can see and no page was sent, such as those of `add_cookies`."""
        for context in list(self._contexts):
            _read_cookies(context)

    def _watching(self, make: Any) -> Any:
        @functools.wraps(make)
        def make_watched(*args: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            made = make(*args, **options)
            if self.on:
                # If the browser has died, the test's own next call says so.
                with suppress(Error):
                    self._watch(made.context if isinstance(made, Page) else made, options)
            return made

        return make_watched

    def _watch(self, context: BrowserContext, options: Mapping[str, Any]) -> None:
        for name in ("http_credentials", "proxy"):
            learn_stored(name, {"password": (options.get(name) or {}).get("password")})
        learn_headers((options.get("extra_http_headers") or {}).items())
        self._contexts.append(context)
        context.on("close", lambda _: self._contexts.remove(context) if context in self._contexts else None)
        context.on("request", _on_request)
        context.on("response", _on_response)
        context.expose_function(_BINDING, lambda *what: self._hear(*map(str, what)))
        context.add_init_script(_WATCH)
        if options.get("storage_state"):
            _read_cookies(context)

    def _hear(self, kind: str, name: str, value: str) -> None:
        if kind == "password":
            self._hear_password(name, value)
        elif kind == "cookies":
            learn_cookies(value)
        else:
            learn_stored(name, value)

    def _hear_password(self, before: str, value: str) -> None:
        """A password that is typed key by key begins as other words, which are no secrets by themselves."""
        if before == self._newest:
            forget_learned(before)
        self._newest = None if value.strip() in learned_secrets() else value
        learn_secret(value)


def _on_request(request: Request) -> None:
    learn_headers(request.headers.items())


def _on_response(response: Response) -> None:
    learn_headers(response.headers.items())
    # Playwright gives this header only when asked, and a sign-out may delete the cookie before the end.
    if response.request.resource_type in _MAY_SET_COOKIES:
        with suppress(Exception):
            learn_headers(("set-cookie", value) for value in response.header_values("set-cookie"))


def _read_cookies(context: BrowserContext) -> None:
    with suppress(Error):
        for cookie in context.cookies():
            learn_stored(cookie.get("name", ""), cookie.get("value"))
