"""Watch the Playwright calls that a test makes, and shorten their timeouts."""

import functools
import re
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass, field
from datetime import timedelta
from enum import Enum, auto
from typing import Any, Generic, TypeVar, cast
from weakref import WeakKeyDictionary

import pytest
from playwright import sync_api as api
from playwright.sync_api._generated import LocatorAssertions, PageAssertions

from pytest_reproseed.browser.idle import Idleness, Needs
from pytest_reproseed.runtime.blocking import blocking, patch_both_apis, plain

Where = TypeVar("Where")


class CallKind(Enum):
    NAVIGATION = auto()
    TRIGGER = auto()
    """Such an action asks the app to do something."""
    TYPING = auto()
    POINTING = auto()
    CHECK = auto()
    WAIT = auto()
    READ = auto()

    @property
    def acts(self) -> bool:
        return self not in (CallKind.CHECK, CallKind.WAIT, CallKind.READ)


_NAMES = {
    CallKind.NAVIGATION: "goto reload go_back go_forward set_content",
    CallKind.TRIGGER: "click dblclick tap press up drag_to drag_and_drop dispatch_event check uncheck set_checked "
    "select_option",
    CallKind.TYPING: "fill type press_sequentially insert_text clear set_input_files",
    CallKind.POINTING: "hover focus blur move wheel down",
    CallKind.READ: "count all all_inner_texts all_text_contents evaluate_all",
}
_KINDS = {name: kind for kind, names in _NAMES.items() for name in names.split()}
_NEEDS = {
    **dict.fromkeys(
        ("click", "dblclick", "tap", "check", "uncheck", "set_checked"),
        Needs.VISIBLE | Needs.ENABLED | Needs.UNCOVERED,
    ),
    **dict.fromkeys(("fill", "clear", "select_option"), Needs.VISIBLE | Needs.ENABLED),
    **dict.fromkeys(("hover", "drag_to"), Needs.VISIBLE | Needs.UNCOVERED),
}
# These wait and change nothing, so they can be tried again.
_REPEATABLE = re.compile(r"wait_for(_selector|_url|_function)?|(get|is|inner)_\w+|text_content|input_value")
_SET_DEFAULTS = ("set_default_navigation_timeout", "set_default_timeout")
_AWAIT_NAVIGATION = ("expect_navigation", "wait_for_url", "wait_for_load_state")
_USUAL_MS = 30_000.0
# Each task of an async test has its own value.
_IS_OURS = ContextVar("is_ours", default=False)
_ASSERTIONS = (LocatorAssertions, PageAssertions)
_WATCHED = (api.Page, api.Frame, api.Locator, api.ElementHandle, api.Mouse, api.Keyboard, api.BrowserContext)


@dataclass(eq=False)
class WatchedCall(Generic[Where]):
    name: str
    kind: CallKind
    receiver: Any
    args: tuple[Any, ...]
    options: dict[str, Any]
    takes_selector: bool
    place: Where
    timeout_ms: float
    """This is the test's own timeout."""
    began: float = field(default_factory=time.monotonic)
    seconds: float = 0.0
    error: BaseException | None = None
    cut_short: bool = False
    """It ran into its cap, and might have succeeded in the test's own time."""
    is_expected_to_work: bool = False
    """Its element is not looked at first, which on a new document takes as long as many an action."""

    @property
    def locator(self) -> api.Locator | None:
        if isinstance(self.receiver, LocatorAssertions):
            return cast(
                api.Locator, self._of_the_same_api("Locator", self.receiver._impl_obj._actual_locator)
            )
        if self.takes_selector and isinstance(self.receiver, api.Page | api.Frame):
            return self.receiver.locator(self.args[0] if self.args else self.options["selector"])
        return self.receiver if isinstance(self.receiver, api.Locator) else None

    @property
    def selector(self) -> str:
        return selector_of(locator) if (locator := self.locator) else ""

    @property
    def page(self) -> api.Page | None:
        if isinstance(self.receiver, PageAssertions):
            return cast(api.Page, self._of_the_same_api("Page", self.receiver._impl_obj._actual_page))
        owner = self.locator or self.receiver
        return owner if isinstance(owner, api.Page) else getattr(owner, "page", None)

    @property
    def is_async(self) -> bool:
        return plain(self.receiver) is not self.receiver

    def _of_the_same_api(self, kind: str, inner: Any) -> Any:
        return blocking(getattr(sys.modules[type(plain(self.receiver)).__module__], kind)(inner))

    @property
    def typed(self) -> str:
        """Return the text that this call entered or chose."""
        if self.name not in ("fill", "type", "press_sequentially", "insert_text", "select_option"):
            return ""
        given = [*self.args[self.takes_selector :], *map(self.options.get, ("value", "text", "label"))]
        return next((value for value in given if isinstance(value, str)), "")


def is_the_page(value: object, page: api.Page) -> bool:
    """An assertion has a wrapper of its own around its page."""
    return isinstance(other := blocking(value), api.Page) and other._impl_obj is page._impl_obj


def selector_of(locator: api.Locator) -> str:
    return str(locator._impl_obj._selector)


@dataclass(frozen=True)
class Caps:
    """These are upper limits for timeouts, in milliseconds."""

    action: float
    expect: float
    idleness: Idleness | None = None
    """With this, a wait also ends once the page has nothing left to do."""
    skips_sleeps: bool = False
    """So does `wait_for_timeout`."""
    only_at: object = None
    """If this is given, the calls in other places have their own timeouts."""


class Calls(Generic[Where]):
    def __init__(self) -> None:
        self.made: list[WatchedCall[Where]] = []
        self.caps: Caps | None = None
        self.place: Callable[[], Where | None] = lambda: None
        """This says where in the test we are. Calls made anywhere else are left alone."""
        self.before: Callable[[WatchedCall[Where]], None] = lambda call: None
        self.addresses: list[str] = []
        """`goto` was given these, by fixtures too."""
        self._defaults: WeakKeyDictionary[Any, dict[str, float]] = WeakKeyDictionary()

    @contextmanager
    def installed(self) -> Iterator[None]:
        with pytest.MonkeyPatch.context() as patch:
            for owner in (*_WATCHED, *_ASSERTIONS):
                for name, method in list(vars(owner).items()):
                    if code := getattr(method, "__code__", None):
                        parameters = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
                        if name in _SET_DEFAULTS:
                            patch_both_apis(patch, owner, name, self._noting_default)
                        elif name in _KINDS or "timeout" in parameters:
                            kind = CallKind.CHECK if owner in _ASSERTIONS else _kind_of(name)
                            may_time_out = "timeout" in (method.__kwdefaults__ or {})
                            watching = functools.partial(self._watching, kind, parameters, may_time_out)
                            patch_both_apis(patch, owner, name, watching)
            yield

    def longest_wait(self) -> float:
        """A navigation waits for requests, and those can be seen."""
        return max((call.seconds for call in self.made if call.kind is not CallKind.NAVIGATION), default=0)

    def _noting_default(self, method: Any) -> Any:
        @functools.wraps(method)
        def noted(receiver: Any, timeout: Any) -> None:
            self._defaults.setdefault(receiver, {})[method.__name__] = _milliseconds(timeout)
            method(receiver, timeout)

        return noted

    def _default_for(self, call: WatchedCall[Where]) -> float:
        """As in Playwright, a page's default comes before its context's, and of each, the one for navigation first."""
        page = call.page
        owners = [page, page.context] if page else [call.receiver]
        navigates = call.kind is CallKind.NAVIGATION or call.name in _AWAIT_NAVIGATION
        for owner in owners:
            for setter in _SET_DEFAULTS if navigates else _SET_DEFAULTS[1:]:
                if setter in self._defaults.get(owner, {}):
                    return self._defaults[owner][setter]
        return _USUAL_MS

    def _watching(self, kind: CallKind, parameters: tuple[str, ...], may_time_out: bool, method: Any) -> Any:
        @functools.wraps(method)
        def watched(receiver: Any, *args: Any, **options: Any) -> Any:
            __tracebackhide__ = True
            if method.__name__ == "goto":
                self.addresses.append(str(args[0] if args else options.get("url")))
            if _IS_OURS.get() or (place := self.place()) is None:
                return method(receiver, *args, **options)
            takes_selector = parameters[1:2] == ("selector",)
            call = WatchedCall(
                method.__name__, kind, receiver, args, dict(options), takes_selector, place, _USUAL_MS
            )
            if kind is CallKind.CHECK:
                call.timeout_ms = receiver._impl_obj._timeout or 5000
                # Only the first failure is pursued, and it must be seen where it happens.
                receiver._impl_obj._is_soft = False
            elif self._defaults:
                call.timeout_ms = self._default_for(call)
            if options.get("timeout") is not None:
                call.timeout_ms = _milliseconds(options["timeout"])
            self.made.append(call)
            try:
                with self.unwatched():
                    self.before(call)
                if self.caps and self.caps.skips_sleeps and call.name == "wait_for_timeout":
                    return self.sleep(_milliseconds(args[0] if args else options["timeout"]))
                if not (self.caps and may_time_out and self.caps.only_at in (None, place)):
                    return method(receiver, *args, **options)
                return self._capped(
                    call,
                    self.caps,
                    lambda ms: method(receiver, *args, **{**options, "timeout": _for_playwright(ms)}),
                )
            except BaseException as error:
                call.error = error
                raise
            finally:
                call.seconds = time.monotonic() - call.began

        return watched

    def _capped(self, call: WatchedCall[Where], caps: Caps, attempt: Callable[[float], Any]) -> Any:
        __tracebackhide__ = True
        timeout = capped = min(call.timeout_ms, caps.expect if call.kind is CallKind.CHECK else caps.action)
        cut_by_ms = call.timeout_ms - capped if capped < call.timeout_ms else 0
        try:
            with self.unwatched():
                if (idleness := caps.idleness) and (
                    call.kind is CallKind.CHECK or _REPEATABLE.fullmatch(call.name)
                ):
                    return idleness.in_slices(attempt, timeout, cut_by_ms)
                if idleness and not call.is_expected_to_work and (locator := call.locator):
                    needs = (
                        Needs.NOTHING if call.options.get("force") else _NEEDS.get(call.name, Needs.NOTHING)
                    )
                    timeout = idleness.timeout_for(locator, needs, timeout, cut_by_ms)
            made = attempt(timeout)
        except (api.Error, AssertionError) as error:
            # Playwright's timers go by another clock, and can end a moment early by ours.
            call.cut_short = bool(cut_by_ms) and (time.monotonic() - call.began) * 1000 >= 0.9 * capped
            if isinstance(error, api.TimeoutError):
                raise _with_the_timeout(call, str(error)) from None
            raise
        return (
            self._awaiting(call, made, idleness)
            if idleness and call.name.startswith("expect_") and not call.is_async
            else made
        )

    @contextmanager
    def _awaiting(self, call: WatchedCall[Where], block: Any, idleness: Idleness) -> Iterator[Any]:
        """Stand in for `expect_response` and its kin, which wait at the end of their block."""
        with block as event:
            yield event
            with self.unwatched():
                if not idleness.wait(event.is_done, call.timeout_ms):
                    raise _with_the_timeout(call, f"Timeout 0ms exceeded{_awaited_by(call)}")

    def sleep(self, ms: float) -> None:
        """Sleep until the page has done all that it would do in that time."""
        assert self.caps and self.caps.idleness
        end = time.monotonic() + ms / 1000
        with self.unwatched():
            self.caps.idleness.wait(lambda: time.monotonic() >= end, ms)

    @contextmanager
    def unwatched(self) -> Iterator[None]:
        """Leave the calls inside alone, since they are our own."""
        token = _IS_OURS.set(True)
        try:
            yield
        finally:
            _IS_OURS.reset(token)


def _with_the_timeout(call: WatchedCall[Where], message: str) -> api.TimeoutError:
    """Return the error that the call would have raised in the test's own time."""
    return api.TimeoutError(re.sub(r"(?<=Timeout )[\d.]+(?=ms)", f"{call.timeout_ms:.0f}", message, count=1))


def _awaited_by(call: WatchedCall[Where]) -> str:
    """Return the end of the message with which Playwright gives up on an `expect_` block."""
    name = call.name.removeprefix("expect_").removesuffix("_message").replace("_", "")
    if name == "event":
        name = call.args[0] if call.args else call.options["event"]
    return "." if name == "navigation" else f' while waiting for event "{name}"'


def _kind_of(name: str) -> CallKind:
    return _KINDS.get(name, CallKind.WAIT if name.startswith(("wait_for", "expect_")) else CallKind.READ)


def _milliseconds(timeout: float | timedelta) -> float:
    """To Playwright, 0 means no limit."""
    return (timeout.total_seconds() * 1000 if isinstance(timeout, timedelta) else timeout) or float("inf")


def _for_playwright(ms: float) -> float:
    return 0 if ms == float("inf") else ms
