"""The kinds of fault. Each is one class here.

A class with a `name` is that method of `reproseed_network`, and its fields are the method's arguments.
"""

import time
from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field, replace
from itertools import combinations
from typing import ClassVar, Protocol

from playwright.sync_api import BrowserContext, Error, Page

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.clues import Clues, NamedRequest
from pytest_reproseed.runtime.gateway import Gateway
from pytest_reproseed.runtime.holds import Hold, Match, Refusal, RequestHold, require_number
from pytest_reproseed.runtime.traffic import MESSAGE_METHODS, Exchange, arrival

HOLD_MS = 1000
DAY_MS = 86_400_000

Suspect = tuple["Fault", ...]
"""These faults are tried together."""
Turns = Iterator[tuple[int, Suspect]]


class Environment(Protocol):
    """A fault may use this much of `reproseed_network`."""

    gateway: Gateway
    page_faults: "PageFaults"

    @property
    def contexts(self) -> list[BrowserContext]: ...

    @property
    def pages(self) -> list[Page]: ...

    def match(self, part: str | None, url: str | None, method: str | None, nth: int | None) -> Match: ...

    def require_readable(self) -> None: ...


@dataclass(frozen=True)
class Timed:
    """A step whose milliseconds can be tuned."""

    name: str
    ms: float
    is_hold: bool


@dataclass(frozen=True, kw_only=True)
class Fault(ABC):
    """A step that disturbs the environment. If provoking tries it, `str` says what it does."""

    id: str = field(default="", compare=False)
    early: bool = False
    """It must be in place before the test's fixtures run."""

    name: ClassVar[str]
    noun: ClassVar[str]
    """This follows a number in the account of what was tried."""
    delays: ClassVar[str | None] = None
    """It makes every activity of this kind last longer, such as "timer"."""
    acts_on_pages: ClassVar[bool] = False
    slows_the_page: ClassVar[bool] = False
    """It is lifted wherever a control lets the page come to rest."""
    breaks_a_request: ClassVar[bool] = False
    """No waiting can help, so a failure under it is put down to an error that the app gave by itself."""

    def __init_subclass__(cls) -> None:
        if "name" in vars(cls):
            KINDS[cls.name] = cls

    @abstractmethod
    def apply(self, network: Environment) -> Hold | None:
        """Cause it from now on."""

    def call(self) -> tuple[str, dict[str, object]]:
        """Return the name of the method, which is also the kind of a scenario's step, and its options."""
        given = {name: value for name, value in vars(self).items() if value is not None}
        return self.name, {name: value for name, value in given.items() if name not in ("id", "early")}

    @property
    def source(self) -> str:
        def spelled(value: object) -> str:
            if isinstance(value, str) and '"' not in value:
                return f'"{repr(value)[1:-1]}"'
            return repr(value).removesuffix(".0")

        name, options = self.call()
        return f"{name}({', '.join(f'{key}={spelled(value)}' for key, value in options.items())})"

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        """Yield the faults of this kind that are worth a try, each with its turn.

        The lowest turn comes first. At 30 come the faults `delaying` what a failing replay raced with.
        """
        yield from ()

    @classmethod
    def delaying(cls, clues: Clues, raced: Collection[NamedRequest | str]) -> Iterator["Fault"]:
        """Yield the faults of this kind that delay those requests, or those kinds of activity."""
        yield from ()

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        return []

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        """Return whether a replay went as this fault's words say."""
        return self.acts_on_pages or bool(self.held_in(exchanges))

    @property
    def reorders(self) -> bool:
        """Return whether the failure may have other values under it than a few plain replays showed."""
        return False

    def timed(self) -> Timed | None:
        """Return None unless its `ms` is to be tuned."""
        return None


KINDS: dict[str, type[Fault]] = {}
"""Each class with a `name` enters itself here."""


def all_delaying(clues: Clues, raced: Collection[NamedRequest | str]) -> Suspect:
    return tuple(fault for kind in KINDS.values() for fault in kind.delaying(clues, raced))


# Faults in the gateway


@dataclass(frozen=True)
class RequestFault(Fault):
    url_includes: str | None = None
    _: KW_ONLY
    method: str | None = None
    url: str | None = None
    nth: int | None = None

    def match(self, network: Environment) -> Match:
        return network.match(self.url_includes, self.url, self.method, self.nth)

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        match = Match(self.url or self.url_includes or "", self.method, bool(self.url), self.nth)
        return [exchange for exchange in exchanges if match.picks(exchange)]

    @property
    def request(self) -> str:
        return f"{self.method} {self.url}" + (f" (request {self.nth})" if self.nth else "")


@dataclass(frozen=True, kw_only=True)
class HeldResponse(RequestFault):
    """Hold matching responses: for `ms`, `until` another has arrived, or until released."""

    name = "delay"
    noun = "held response(s)"

    until: str | None = None
    ms: float | None = None

    def apply(self, network: Environment) -> Hold:
        require_number("ms", self.ms, 0)
        awaited = None
        if until := self.until:
            verb, _, path = ("", "", until) if until.startswith("/") else until.partition(" ")
            if not path.startswith("/"):
                raise ReproseedError(f'until takes a request such as "GET /b" or "/b", not {until!r}.')
            awaited = network.match(None, path, verb, None)
        hold = Hold(self.match(network), network.gateway.traffic, self.ms, awaited)
        network.gateway.faults.append(hold)
        return hold

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        yield from ((20, (cls._on(clues, *pair),)) for pair in clues.stale)
        yield from ((40, (cls._on(clues, *pair),)) for pair in clues.overtakings)
        holds = [cls._on(clues, request) for request in clues.requests]
        yield from ((50, (hold,)) for hold in holds)
        yield from ((90, (cls._on(clues, request),)) for request in clues.styles_and_fonts)
        # Shorter, so that two holds in a row still fit into one of the test's timeouts.
        shorter = [replace(hold, ms=round(min(clues.patience_ms / 2, HOLD_MS))) for hold in holds[:4]]
        for pair in sorted(combinations(shorter, 2), key=lambda pair: shorter.index(pair[1])):
            yield 110, pair

    @classmethod
    def delaying(cls, clues: Clues, raced: Collection[NamedRequest | str]) -> Iterator[Fault]:
        yield from (cls._on(clues, request) for request in raced if isinstance(request, NamedRequest))

    @classmethod
    def _on(cls, clues: Clues, request: NamedRequest, until: NamedRequest | None = None) -> "HeldResponse":
        return cls(
            method=request.method,
            url=request.url,
            nth=request.nth if until and str(request) in clues.repeated else None,
            until=str(until) if until else None,
            ms=round(clues.patience_ms if until else min(clues.patience_ms, HOLD_MS)),
            early=str(request) in clues.early,
        )

    def came_about(self, exchanges: Sequence[Exchange]) -> bool:
        held = self.held_in(exchanges)
        if not self.until:
            return bool(held)
        # A hold also ends if nothing overtakes it.
        method, _, url = self.until.partition(" ")
        awaited = Match(url, method, exact=True)
        return any(
            awaited.fits(other) and late.began < arrival(other) < arrival(late)
            for late in held
            for other in exchanges
        )

    @property
    def reorders(self) -> bool:
        """Which answer comes last decides the value."""
        return bool(self.until)

    def timed(self) -> Timed | None:
        if self.until or self.ms is None:
            return None
        return Timed(f"the hold on {self.method} {self.url}", self.ms, is_hold=True)

    def __str__(self) -> str:
        how = f"arrives after the one to {self.until}" if self.until else f"is {self.ms:g} ms late"
        return f"the answer to {self.request} {how}"


@dataclass(frozen=True, kw_only=True)
class HeldRequest(RequestFault):
    """Hold matching requests before the app sees them: for `ms`, or until released."""

    name = "delay_request"
    noun = "held request(s)"

    ms: float | None = None

    def apply(self, network: Environment) -> Hold:
        require_number("ms", self.ms, 0)
        hold = RequestHold(self.match(network), network.gateway.traffic, self.ms)
        network.gateway.faults.append(hold)
        return hold

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        ms = round(min(clues.patience_ms, HOLD_MS))
        for write in clues.writes:
            yield 70, (cls(method=write.method, url=write.url, ms=ms, early=str(write) in clues.early),)

    def __str__(self) -> str:
        return f"{self.request} reaches the app {self.ms:g} ms late"


@dataclass(frozen=True, kw_only=True)
class FailedRequest(RequestFault):
    """Answer matching requests with `status`, or else drop their connection."""

    name = "fail"
    noun = "repeated error(s)"
    breaks_a_request = True

    status: int | None = None

    def apply(self, network: Environment) -> None:
        require_number("status", self.status, 200, 599)
        network.gateway.faults.append(Refusal(self.match(network), self.status))

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        """An error that was never seen would be another bug, and is not tried."""
        for request, status in clues.errors:
            nth, early = request.nth if str(request) in clues.repeated else None, str(request) in clues.early
            yield 10, (cls(method=request.method, url=request.url, nth=nth, status=status, early=early),)

    def __str__(self) -> str:
        return f"{self.request} is answered with {self.status}"


@dataclass(frozen=True)
class HeldMessages(Fault):
    """Deliver WebSocket messages `ms` later and in order. "in" is towards the page."""

    name = "delay_messages"
    noun = "direction(s) of WebSocket messages"

    direction: str
    ms: float | None = HOLD_MS
    url_includes: str | None = None

    def apply(self, network: Environment) -> Hold:
        require_number("ms", self.ms, 0)
        if self.direction not in MESSAGE_METHODS:
            raise ReproseedError(f'direction must be "in" (to the page) or "out", not {self.direction!r}.')
        network.require_readable()
        match = Match(self.url_includes or "", MESSAGE_METHODS[self.direction])
        network.gateway.faults.append(hold := Hold(match, network.gateway.traffic, self.ms))
        return hold

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        for direction in MESSAGE_METHODS:
            hold = cls(direction, round(min(clues.patience_ms, HOLD_MS)), early=bool(clues.early))
            if hold.held_in(clues.exchanges):
                yield 60, (hold,)

    def held_in(self, exchanges: Sequence[Exchange]) -> list[Exchange]:
        return [exchange for exchange in exchanges if exchange.method == MESSAGE_METHODS[self.direction]]

    def __str__(self) -> str:
        return f"WebSocket messages {'to' if self.direction == 'in' else 'from'} the page are {self.ms:g} ms late"


# Faults in the pages


class PageFault(Fault):
    """It changes the pages, later ones too, until another of its kind takes its place."""

    acts_on_pages = True

    @abstractmethod
    def lifted(self) -> "PageFault":
        """Return the fault of this kind that changes nothing."""

    def set_in_context(self, context: BrowserContext) -> None:
        pass

    def set_in_page(self, page: Page) -> None:
        pass

    def apply(self, network: Environment) -> None:
        network.page_faults[self.name] = self
        if self == self.lifted():
            del network.page_faults[self.name]
        for context in list(network.contexts):
            self.set_in_context(context)
        for page in network.pages:
            self.set_in_page(page)

    def lift(self, network: Environment) -> None:
        self.lifted().apply(network)


class PageFaults(dict[str, PageFault]):
    """These are in force, by their names."""

    @property
    def timers_ms(self) -> float:
        return sum(
            fault.ms for fault in self.values() if isinstance(fault, Stretch) and fault.delays == "timer"
        )

    @property
    def extra_ms(self) -> float:
        """Return how much longer the pages' activities take, one after the other."""
        return sum(fault.ms for fault in self.values() if isinstance(fault, Stretch))


@dataclass(frozen=True)
class Offline(PageFault):
    name = "offline"
    breaks_a_request = True

    on: bool = True

    def lifted(self) -> PageFault:
        return replace(self, on=False)

    def set_in_context(self, context: BrowserContext) -> None:
        context.set_offline(self.on)


@dataclass(frozen=True)
class SlowCpu(PageFault):
    """Make every page's CPU that many times slower. Chromium only."""

    name = "throttle"
    noun = "slow CPU(s)"
    slows_the_page = True

    cpu: float

    def __post_init__(self) -> None:
        require_number("cpu", self.cpu, 1)

    def lifted(self) -> PageFault:
        return replace(self, cpu=1)

    def set_in_page(self, page: Page) -> None:
        if "_reproseed_cdp" not in vars(page):
            vars(page)["_reproseed_cdp"] = page.context.new_cdp_session(page)
        vars(page)["_reproseed_cdp"].send("Emulation.setCPUThrottlingRate", {"rate": self.cpu})

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        yield from ((100, (cls(cpu, early=bool(clues.early)),)) for cpu in (6, 16) if clues.has_pages)

    def __str__(self) -> str:
        return f"the CPU is {self.cpu:g} times slower"


# A script cannot be taken back in every Playwright, so each one only sets the time that applies.
SET_STRETCH = (
    "(name, stamp, ms, install) => {"
    "  if (!window.__reproseedFaults)"
    "    Object.defineProperty(window, '__reproseedFaults', { value: {}, configurable: true });"
    "  const fault = (window.__reproseedFaults[name] ??= { stamp: -1 });"
    # Playwright promises no order among init scripts, so the newest setting wins by its stamp.
    "  if (stamp < fault.stamp) return;"
    "  Object.assign(fault, { stamp, ms });"
    "  if (ms) fault.review ??= install(fault) ?? (() => {});"
    "  fault.review?.();"
    "}"
)


@dataclass(frozen=True)
class Stretch(PageFault):
    """Make one kind of activity take `ms` longer, with a script that runs in each frame."""

    script: ClassVar[str]
    """This function runs once, and heeds `fault.ms`. It may return one to run whenever that is set."""

    ms: float = 700

    def __post_init__(self) -> None:
        require_number("ms", self.ms, 0, DAY_MS)

    def lifted(self) -> PageFault:
        return replace(self, ms=0)

    def set_in_context(self, context: BrowserContext) -> None:
        script = f"({SET_STRETCH})({self.name!r}, {time.monotonic()}, {self.ms:f}, {self.script})"
        with suppress(Error):  # It may be closing.
            context.add_init_script(script)
        for frame in [frame for page in context.pages for frame in page.frames]:
            # A frame with no URL has not loaded yet, and a lazy one would never answer.
            if frame.url:
                with suppress(Error):
                    frame.evaluate(script)

    @classmethod
    def suspects(cls, clues: Clues) -> Turns:
        if cls.delays in clues.activities:
            yield 80, all_delaying(clues, clues.activities)

    @classmethod
    def delaying(cls, clues: Clues, raced: Collection[NamedRequest | str]) -> Iterator[Fault]:
        if cls.delays in raced:
            yield cls(round(min(clues.patience_ms, cls.ms)), early=bool(clues.early))

    def __str__(self) -> str:
        return f"the page's {self.delays}s take {self.ms:g} ms longer"


class StretchedTimers(Stretch):
    """Every `setTimeout` of 15 ms or more takes `ms` longer."""

    name = "stretch_timers"
    noun = "stretch(es) of the timers"
    delays = "timer"
    script = (
        "(fault) => {"
        "  const longest = 2 ** 31 - 1;"
        "  const isPlaywright = () => /new UtilityScript|^UtilityScript@|platformOriginals/m.test(Error().stack);"
        "  window.setTimeout = new Proxy(window.setTimeout, {"
        "    apply(real, self, args) {"
        "      const asked = Number(args[1]);"
        "      if (!(fault.ms && asked >= 15 && asked <= longest)) return Reflect.apply(real, self, args);"
        "      const ms = Math.min(asked + fault.ms, longest);"
        "      const id = Reflect.apply(real, self, [args[0], ms, ...args.slice(2)]);"
        # A wrapper around this one saw only the delay that was asked for, and finds the true one here.
        "      window.__reproseedFaults.lastTimer = { id, ms };"
        "      return id;"
        "    },"
        # Playwright binds a copy for its own polling and for its clock. That copy is not stretched.
        "    get: (real, key) => (key === 'bind' && isPlaywright() ? real.bind.bind(real) : real[key]),"
        "  });"
        "}"
    )


class SlowAnimations(Stretch):
    """Every finite transition and animation that starts from now on lasts `ms` longer."""

    name = "slow_animations"
    noun = "slowing(s) of the animations"
    delays = "animation"
    script = (
        "(fault) => {"
        "  const seen = new WeakSet(), rates = new WeakMap(), watched = new WeakSet();"
        "  const slow = (animation) => {"
        "    if (!fault.ms || seen.has(animation)) return animation;"
        "    seen.add(animation);"
        "    const rate = animation.playbackRate;"
        "    const end = animation.effect?.getComputedTiming().endTime;"
        # One that follows scrolling has a percentage for an end.
        "    if (rate && Number.isFinite(end) && end > 0) {"
        "      rates.set(animation, rate);"
        "      animation.playbackRate = (rate * end) / (end + fault.ms * Math.abs(rate));"
        "    }"
        "    return animation;"
        "  };"
        "  const sweep = (nodes) => {"
        "    if (!fault.ms) return;"
        "    const roots = new Set(nodes.flatMap((node) => [node.getRootNode?.(), node.shadowRoot]));"
        "    for (const root of roots) if (watched.has(root)) root.getAnimations().forEach(slow);"
        "  };"
        # An animation's own events come a frame late, when a short one may be over. So its causes are watched too.
        "  const events = ['transitionrun', 'animationstart', 'pointerover', 'pointerout', 'pointerdown',"
        "    'pointerup', 'focusin', 'focusout', 'change'];"
        # Asking for animations computes styles. Before the style sheets are there, that would start transitions.
        "  const observer = new MutationObserver((records) =>"
        "    document.readyState === 'loading' || sweep(records.map((record) => record.target)));"
        "  const watch = (root) => {"
        "    if (watched.has(root)) return root;"
        "    watched.add(root);"
        "    observer.observe(root, { subtree: true, childList: true, attributes: true });"
        "    for (const name of events) root.addEventListener(name, (event) => sweep([event.target]), true);"
        "    return root;"
        "  };"
        "  for (const [name, then] of [['animate', slow], ['attachShadow', watch]])"
        "    Element.prototype[name] = new Proxy(Element.prototype[name], {"
        "      apply: (real, self, args) => then(Reflect.apply(real, self, args)),"
        "    });"
        # What runs already is left as it is, unless the fault is being lifted.
        "  const review = (root) => {"
        "    for (const animation of watch(root).getAnimations()) {"
        "      seen.add(animation);"
        "      if (fault.ms || !rates.has(animation)) continue;"
        "      animation.playbackRate = rates.get(animation);"
        "      rates.delete(animation);"
        "    }"
        "    for (const element of root.querySelectorAll('*')) if (element.shadowRoot) review(element.shadowRoot);"
        "  };"
        "  return () => review(document);"
        "}"
    )

    @property
    def reorders(self) -> bool:
        """What is read from a slowed animation is not what was read from the plain one."""
        return True
