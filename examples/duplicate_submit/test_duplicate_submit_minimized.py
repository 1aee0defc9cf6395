# Written by pytest-reproseed from "scenario.yaml::test_duplicate_submit". Checksum a1d5cc534540.
"""Fails with DUPLICATE (email=a@example.com, actual=2, expect=1)

No single step can be deleted without losing the failure or its control; 5 of 5 fresh
replays failed the same way. A shorter reproduction may exist.

Control: passes-without-fault. The same steps pass without their faults.

Fingerprint: d6ec4fae505e334a54f92e8ca7dae3807c12f69fa83ea7b4ae32e95a03a8b0a6
"""

# The fixtures check that this is the app, on loopback, and reset it before the test.
REPROSEED_TARGET = {
    "command": ["python", "app.py"],
    "name": "duplicate-submit",
    "isolated": True,
    "reset": {"records": {"path": "/api/records"}},
}


def test_duplicate_submit(reproseed_app, reproseed_page, reproseed_network):
    page = reproseed_page
    page.goto("/", wait_until="domcontentloaded")
    page.locator("#email").fill("a@example.com")
    reproseed_network.delay("/api/records", method="POST", ms=2000)
    page.locator("#submit").click(no_wait_after=True)
    page.wait_for_timeout(800)
    page.locator("#submit").click(no_wait_after=True)

    reproseed_network.settle()
    actual = reproseed_app.count_records("/api/records", field="email", value="a@example.com")
    assert actual == 1


# ---- Support code from pytest-reproseed follows. The test ends here. ----
def _reproseed_support():
    import functools
    import http.client
    import ipaddress
    import json
    import os
    import re
    import secrets
    import selectors
    import shutil
    import signal
    import socket
    import sqlite3
    import ssl
    import subprocess
    import sys
    import tempfile
    import threading
    import time
    import warnings
    from collections.abc import Callable, Iterable, Iterator, Mapping
    from contextlib import (
        ExitStack,
        closing,
        contextmanager,
        nullcontext,
        suppress,
    )
    from dataclasses import dataclass, field
    from functools import partial
    from pathlib import Path
    from typing import Any, ClassVar
    from urllib.parse import quote, unquote, unquote_plus, urlsplit

    import pytest
    from playwright.sync_api import (
        APIRequest,
        Browser,
        BrowserContext,
        BrowserType,
        Error,
        Page,
        Playwright,
        Request,
    )

    HEADLESS_NAMES = ("chromium-headless-shell", "chrome-headless-shell")
    FULL_NAMES = ("chromium", "chromium-browser", "google-chrome", "google-chrome-stable")
    # An attribute of a browser that was connected to, and has not yet been seen to reach a gateway.
    UNPROVEN = "_reproseed_unproven"

    def say_on_stderr(text: str) -> None:
        print(text, file=sys.stderr)

    class Notices:
        """A pytest plugin that says each text once, at the end. A warning would fail a suite under -W error."""

        def __init__(self, config: pytest.Config) -> None:
            self._config = config
            self._texts: list[str] = []

        def say(self, text: str) -> None:
            if text in self._texts:
                return
            self._texts.append(text)
            if hasattr(self._config, "workerinput"):  # An xdist worker has no summary, but shares stderr.
                self._config.add_cleanup(lambda: say_on_stderr(f"\nreproseed: {text}"))
            elif not self._config.pluginmanager.is_registered(self):
                self._config.pluginmanager.register(self)

        def pytest_terminal_summary(self, terminalreporter: Any) -> None:
            for text in self._texts:
                terminalreporter.write_line(f"reproseed: {text}")

    def teach_to_find(
        browser_type: BrowserType, explain: bool = True, say: Callable[[str], object] = say_on_stderr
    ) -> None:
        """Wrap `launch` itself, so that no fixture which the user overrides has to be replaced.

        Without `explain`, a launch that cannot be saved raises what Playwright raised.
        """
        if browser_type.name != "chromium" or "launch" in vars(browser_type):
            return
        launch = browser_type.launch

        def launch_found(**options: Any) -> Browser:
            if options.get("executable_path"):
                return launch(**options)
            headed = options.get("headless") is False
            displays = [(options.get("env") or os.environ).get(name) for name in ("DISPLAY", "WAYLAND_DISPLAY")]
            if explain and headed and sys.platform == "linux" and not any(displays):
                complaint = "There is no display for a window. Leave out --headed, or use xvfb-run."
                pytest.fail(complaint, pytrace=False)
            if (named := os.environ.get("REPROSEED_BROWSER")) and not options.get("channel"):
                complaint = f"REPROSEED_BROWSER is {named}, which is not a program. Correct or unset it."
                return launch_at(shutil.which(named), options, complaint)
            try:
                return launch(**options)
            except Error as error:
                if "Executable doesn't exist" not in error.message:
                    raise
                missing = error
            path = next(
                filter(None, map(shutil.which, FULL_NAMES if headed else HEADLESS_NAMES + FULL_NAMES)), None
            )
            complaint = (
                f"No browser {'with a window ' if headed else ''}was found. Run `playwright install "
                "chromium`, or install your system's Chromium, or set REPROSEED_BROWSER."
            )
            try:
                browser = launch_at(path, options, complaint)
            except pytest.fail.Exception:
                if explain:
                    raise
                raise missing from None
            say(f"Playwright's own Chromium is not installed, so {path} was launched instead.")
            return browser

        def launch_at(path: str | None, options: dict[str, Any], complaint: str) -> Browser:
            if path:
                try:
                    return launch(**{**options, "executable_path": path})
                except Error as error:
                    complaint = f"The browser {path} did not start: {error.message[:1000]}"
            pytest.fail(complaint, pytrace=False)

        vars(browser_type)["launch"] = launch_found

    def prepare_fixture(value: object, config: pytest.Config, *, in_use: bool) -> None:
        """Prepare pytest-playwright's `playwright` or `browser_type`. If we are not in use, only save a launch."""
        if isinstance(value, BrowserType):
            teach_to_find(value, explain=in_use, say=Notices(config).say)
            if in_use:
                # A terminal sends Ctrl-C to Playwright's driver too. If that exits, every teardown fails.
                vars(value)["launch"] = partial(value.launch, handle_sigint=False)
        elif isinstance(value, Playwright) and in_use:
            for browser_type in (value.chromium, value.firefox, value.webkit):
                for name in ("connect", "connect_over_cdp"):
                    vars(browser_type)[name] = partial(connect_unproven, getattr(browser_type, name))

    def connect_unproven(connect: Callable[..., Browser], *args: Any, **options: Any) -> Browser:
        browser = connect(*args, **options)
        vars(browser)[UNPROVEN] = True
        return browser

    class ReproseedError(Exception):
        """Something that the user can mend. The message gives the place, the cause and the way out."""

        def __init__(self, message: str, about: str = "") -> None:
            super().__init__(message)
            self.about = about
            """The scenario's key that is concerned, such as target.appId."""

    class Secret(str):
        """pytest prints the arguments and locals of every frame in a traceback."""

        def __repr__(self) -> str:
            return "<credential>"

    def is_secret(credential: str) -> bool:
        """A very short value occurs in ordinary text, where hiding it would only garble that text."""
        return len(credential) >= 8

    # A body of unknown length that is still open after this long is taken for a stream.
    STREAM_SECONDS = 1.0

    @dataclass(eq=False)
    class Exchange:
        method: str
        target: str
        """Path and query."""
        navigates: bool = False
        began: float = field(default_factory=time.monotonic)
        status: int | None = None
        content_type: str = ""
        answered: float | None = None
        delivered: float | None = None
        ended: float | None = None
        held: bool = False
        faulted: bool = False
        """It was held or refused, whether or not that is over."""
        refused: bool = False
        due: float | None = None
        open_ended: bool = False
        error_reply: bytes = field(default=b"", repr=False)
        """The start of a response of 400 and above, as it was sent."""

        def __str__(self) -> str:
            return f"{self.method} {self.target}"

        @property
        def is_write(self) -> bool:
            return self.method not in ("GET", "HEAD", "OPTIONS")

        @property
        def pending(self) -> bool:
            if self.ended or self.content_type.startswith("text/event-stream"):
                return False
            return not (self.open_ended and self.delivered and time.monotonic() - self.delivered > STREAM_SECONDS)

    class Traffic:
        def __init__(self) -> None:
            self.changed = threading.Condition()
            self.exchanges: list[Exchange] = []
            self.blocked: list[str] = []
            self.last_change = time.monotonic()
            self.closed = False
            self.skipped = 0.0

        def now(self) -> float:
            """The clock that holds go by. A search may move it on."""
            return time.monotonic() + self.skipped

        def update(self, exchange: Exchange, **values: object) -> None:
            with self.changed:
                if not values:
                    self.exchanges.append(exchange)
                vars(exchange).update(values)
                self.last_change = time.monotonic()
                self.changed.notify_all()

        def pending(self) -> list[Exchange]:
            with self.changed:
                return [exchange for exchange in self.exchanges if exchange.pending]

        def close(self) -> None:
            with self.changed:
                self.closed = True
                self.changed.notify_all()

    # Time for the page to act on one response before the held one follows.
    OVERTAKE_SECONDS = 0.05
    # Marks an answer that is ours and not the app's.
    FAULT_HEADER = "x-reproseed-fault"

    @dataclass
    class Match:
        text: str
        method: str | None = None
        exact: bool = False
        """The whole path and query, where `*` stands for any one part of it."""
        nth: int | None = None
        seen: int = 0

        def __str__(self) -> str:
            return f"{self.method} {self.text}" if self.method else self.text

        def fits(self, exchange: Exchange) -> bool:
            if self.method not in (None, exchange.method):
                return False
            if self.exact:
                pattern = "^" + "[^/?&]*".join(map(re.escape, self.text.split("*"))) + "$"
            else:
                # The boundary keeps q=alpha from matching q=alphabet.
                pattern = re.escape(self.text) + ("($|[&#?])" if exchange.method == "GET" else "")
            spellings = (exchange.target, unquote(exchange.target), unquote_plus(exchange.target))
            return any(re.search(pattern, spelling) for spelling in spellings)

        def picks(self, exchange: Exchange) -> bool:
            if not self.fits(exchange):
                return False
            self.seen += 1
            return self.nth in (None, self.seen)

        @property
        def used(self) -> bool:
            return self.seen >= (self.nth or 1)

    @dataclass
    class Refusal:
        """The request never reaches the server. Without a status, the page sees a network error."""

        match: Match
        status: int | None

    @dataclass
    class Hold:
        """The request reaches the server at once, and its response waits in the gateway."""

        match: Match
        traffic: Traffic = field(repr=False)
        ms: float | None = None
        until: Match | None = None
        released: bool = False

        def release(self) -> None:
            """Deliver what is being held, and hold nothing more."""
            with self.traffic.changed:
                self.released = True
                self.traffic.changed.notify_all()

        def keep(self, exchange: Exchange) -> None:
            """Return when the response may be delivered."""
            due = None if self.ms is None else self.traffic.now() + self.ms / 1000
            self.traffic.update(exchange, held=True, due=due)
            if self._wait(lambda: self.overtaken(exchange), due) and self.until:
                self.traffic.update(exchange, held=False)  # It is on its way, so settling waits for it.
                self.wait_for(lambda: False, OVERTAKE_SECONDS * 1000)

        def wait_for(self, condition: Callable[[], bool], ms: float | None) -> bool:
            return self._wait(condition, None if ms is None else self.traffic.now() + ms / 1000)

        def _wait(self, condition: Callable[[], bool], due: float | None) -> bool:
            deadline = due or float("inf")
            with self.traffic.changed:
                while not (self.released or self.traffic.closed) and (left := deadline - self.traffic.now()) > 0:
                    if condition():
                        return True
                    # A stream stops being pending by the clock alone, with nothing to wake us.
                    self.traffic.changed.wait(min(left, 0.25))
            return False

        def overtaken(self, held: Exchange) -> bool:
            others = [other for other in self.traffic.exchanges if other is not held]
            until = self.until
            return bool(
                until
                and any(until.fits(other) and (other.delivered or 0) > held.began for other in others)
                and not any(other.pending and not other.held for other in others)
            )

    DEFAULT_PORTS = {"http": 80, "https": 443}
    # A server that listens on every interface prints this address, and connecting to it reaches this machine.
    ANY_HOST = "0.0.0.0"
    APP_HOSTS = ("127.0.0.1", "localhost", "::1", ANY_HOST)

    @dataclass(frozen=True)
    class Origin:
        scheme: str
        host: str
        port: int

        @classmethod
        def parse(cls, text: str, source: str) -> "Origin":
            try:
                parts = urlsplit(text.strip())
                usual = DEFAULT_PORTS[parts.scheme]
                bare = "@" not in parts.netloc and parts.path in ("", "/") and not parts.query
                if parts.hostname and bare and parts.port != 0:
                    return cls(parts.scheme, parts.hostname, parts.port or usual)
            except (KeyError, ValueError):
                pass
            # User info may hold a password, so it is not echoed.
            shown = "a URL with user info" if "@" in text else repr(text)
            raise ReproseedError(f"{source} must be an origin such as http://127.0.0.1:8000, not {shown}.")

        @classmethod
        def of_app(cls, text: str, source: str) -> "Origin":
            origin = cls.parse(text, source)
            if not is_loopback(origin.host):
                raise ReproseedError(
                    f"{source} is {origin}, which is not a loopback origin. The app is reset before "
                    "every replay, so it must be a test copy on 127.0.0.1, [::1], localhost or NAME.localhost."
                )
            return origin

        def __str__(self) -> str:
            host = f"[{self.host}]" if ":" in self.host else self.host
            port = "" if self.port == DEFAULT_PORTS[self.scheme] else f":{self.port}"
            return f"{self.scheme}://{host}{port}"

    def is_loopback(host: str) -> bool:
        try:
            return host == ANY_HOST or ipaddress.ip_address(host).is_loopback
        except ValueError:
            return host == "localhost" or host.endswith(".localhost")

    def open_socket(host: str, port: int, timeout: float) -> socket.socket:
        """Connect. A name for this machine is never looked up, so no resolver can send it elsewhere."""
        if host not in ("localhost", ANY_HOST) and not host.endswith(".localhost"):
            return socket.create_connection((host, port), timeout)
        try:
            return socket.create_connection(("127.0.0.1", port), timeout)
        except OSError as refusal:
            try:
                return socket.create_connection(("::1", port), timeout)
            except OSError:
                raise refusal from None

    def is_listening(host: str, port: int) -> bool:
        try:
            open_socket(host, port, 2).close()
        except OSError:
            return False
        return True

    CHUNK = 65536

    @dataclass
    class Head:
        words: list[str]
        """The request or status line."""
        lines: list[str]

        def get(self, name: str) -> str:
            pairs = (line.partition(":") for line in self.lines)
            return ",".join(value.strip().lower() for key, _, value in pairs if key.lower() == name)

        def encode(self) -> bytes:
            return "\r\n".join([" ".join(self.words), *self.lines, "", ""]).encode("latin-1")

        @property
        def chunked(self) -> bool:
            return "chunked" in self.get("transfer-encoding")

        @property
        def length(self) -> int | None:
            text = self.get("content-length")
            return int(text.split(",")[0]) if text and not self.chunked else None

    class Wire:
        """One end of a connection. Reading past the end of the stream raises ConnectionError."""

        def __init__(self, connection: socket.socket) -> None:
            connection.settimeout(None)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
            self.socket = connection
            self.buffer = b""
            self._reader: Wire | None = None

        @contextmanager
        def read_for(self, reader: "Wire") -> Iterator[None]:
            """Inside, a wait for data ends with ConnectionError once `reader`, whom they are for, has closed."""
            self._reader = reader
            try:
                yield
            finally:
                self._reader = None

        def fill(self) -> None:
            while self._reader and self not in readable(self, self._reader):
                self._reader.fill()
            data = self.socket.recv(CHUNK)
            if not data:
                raise ConnectionError("closed")
            self.buffer += data

        def peek(self) -> bytes:
            """Return the next byte, and leave it to be read."""
            if not self.buffer:
                self.fill()
            return self.buffer[:1]

        def take(self, at_most: int = CHUNK) -> bytes:
            if not self.buffer:
                self.fill()
            data, self.buffer = self.buffer[:at_most], self.buffer[at_most:]
            return data

        def line(self) -> bytes:
            while b"\n" not in self.buffer:
                if len(self.buffer) > 16 * CHUNK:
                    raise ConnectionError("not HTTP")
                self.fill()
            return self.take(self.buffer.index(b"\n") + 1)

        def head(self) -> Head:
            lines: list[str] = []
            while (line := self.line().rstrip(b"\r\n")) or not lines:
                lines += [line.decode("latin-1")] if line else []
            return Head(lines[0].split(" ", 2), lines[1:])

        def pass_body(self, head: Head, send: Callable[[bytes], object]) -> None:
            """Pass on a body whose end the head declares."""
            if not head.chunked:
                self._pass_bytes(head.length or 0, send)
                return
            while True:
                send(line := self.line())
                if not (size := int(line.split(b";")[0], 16)):
                    break
                self._pass_bytes(size + 2, send)
            while line.strip():
                send(line := self.line())

        def _pass_bytes(self, count: int, send: Callable[[bytes], object]) -> None:
            while count > 0:
                send(data := self.take(count))
                count -= len(data)

        def offer(self, data: bytes) -> None:
            """Send, unless the other end has stopped listening."""
            with suppress(OSError):
                self.socket.sendall(data)

        def join(self, other: "Wire") -> None:
            """Pass bytes both ways until either end closes."""
            # One thread would deadlock as soon as both ends send more than the sockets hold.
            back = threading.Thread(target=other._pour, args=(self,), daemon=True)
            back.start()
            self._pour(other)
            back.join()

        def _pour(self, other: "Wire") -> None:
            with suppress(OSError):
                while True:
                    other.offer(self.take())
            self.hang_up()
            other.hang_up()

        def hang_up(self) -> None:
            # Unlike close, this wakes a thread that is blocked on the socket.
            with suppress(OSError):
                self.socket.shutdown(socket.SHUT_RDWR)

    def first_to_speak(*wires: Wire) -> Wire:
        """Wait until one has data or has closed. The earlier argument wins a tie."""
        return min([wire for wire in wires if wire.buffer] or readable(*wires), key=wires.index)

    def readable(*wires: Wire) -> list[Wire]:
        """Wait until a socket can be read, and return those that can."""
        with selectors.DefaultSelector() as selector:
            for wire in wires:
                selector.register(wire.socket, selectors.EVENT_READ, wire)
            return [key.data for key, _ in selector.select()]

    ACCEPT_AGAIN_SECONDS = 0.05

    class Gateway:
        def __init__(self, allows: Callable[[str, int], bool]) -> None:
            self.allows = allows
            self.traffic = Traffic()
            self.faults: list[Hold | Refusal] = []
            self.wires: set[Wire] = set()
            self._listener = socket.create_server(("127.0.0.1", 0), backlog=128)
            self._stopped = False
            self.port: int = self._listener.getsockname()[1]
            threading.Thread(target=self._accept, name="reproseed-gateway", daemon=True).start()

        def _accept(self) -> None:
            with self._listener:
                while not self._stopped:
                    try:
                        relay = Relay(self, Wire(self._listener.accept()[0]))
                        threading.Thread(target=relay.run, daemon=True).start()
                    except (OSError, RuntimeError):
                        # A lack of file descriptors or of threads lasts until other connections have ended.
                        time.sleep(ACCEPT_AGAIN_SECONDS)

        def clear(self) -> None:
            """Forget the faults and the traffic, and drop every connection."""
            traffic, self.traffic, self.faults = self.traffic, Traffic(), []
            for wire in self.wires.copy():
                wire.hang_up()
            traffic.close()

        def stop(self) -> None:
            self._stopped = True
            with suppress(OSError):
                open_socket("127.0.0.1", self.port, 1).close()  # Wakes the thread that accepts.
            self.clear()

    class Relay:
        """One connection from the browser, and the connection to the server that mirrors it."""

        def __init__(self, gateway: Gateway, client: Wire) -> None:
            self.gateway = gateway
            self.client = client
            self.server: Wire | None = None
            self.address = ("", 0)
            self.tunnel = ""
            """What a CONNECT named, if plain HTTP came through it."""

        def run(self) -> None:
            self.gateway.wires.add(self.client)
            # Every refusal and error ends in a closed connection, never in an answer of ours:
            # Chromium treats any response as a successful navigation.
            with suppress(OSError, ValueError, IndexError):
                while self._serve():
                    pass
            self._drop(self.client)
            self._drop(self.server)

        def _drop(self, wire: Wire | None) -> None:
            if wire:
                self.gateway.wires.discard(wire)
                wire.socket.close()

        def _serve(self) -> bool:
            # A server that closes an idle connection must be seen to, or Chromium will not retry.
            if self.server and first_to_speak(self.server, self.client) is self.server:
                return False
            request = self.client.head()
            method, target = request.words[:2]
            if self.tunnel:
                if request.get("upgrade"):
                    server = self._connect(self.address)
                    server.socket.sendall(request.encode())
                    self.client.join(server)
                    return False
                target = f"http://{self.tunnel}{target}"
            url = urlsplit(f"//{target}" if method == "CONNECT" else target)
            address = (url.hostname or "", url.port or 80)
            traffic = self.gateway.traffic
            if not self.gateway.allows(*address):
                scheme = url.scheme or ("https" if address[1] == 443 else "http")
                traffic.blocked.append(f"{scheme}://{url.netloc.removesuffix(':443')}")
                return False
            if method == "CONNECT":
                server = self._connect(address)
                self.client.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
                # Playwright's own requests, such as `route.fetch()`, are tunnelled even if they are plain HTTP.
                if first_to_speak(self.client, server) is self.client and self.client.peek().isupper():
                    self.tunnel = target
                    return True
                self.client.join(server)
                return False
            request.words[1] = target[len(f"{url.scheme}://{url.netloc}") :] or "/"
            exchange = Exchange(method, request.words[1], request.get("sec-fetch-mode") == "navigate")
            with traffic.changed:
                traffic.update(exchange)
                faults = [fault for fault in self.gateway.faults if fault.match.picks(exchange)]
                exchange.faulted = bool(faults)
            try:
                if refusal := next((fault for fault in faults if isinstance(fault, Refusal)), None):
                    exchange.refused = True
                    return self._refuse(request, refusal)
                server = self._connect(address)
                response = self._ask(server, request, exchange)
                holds = [fault for fault in faults if isinstance(fault, Hold)]
                return self._deliver(server, response, exchange, holds, traffic)
            finally:
                traffic.update(exchange, ended=time.monotonic(), held=False)

        def _connect(self, address: tuple[str, int]) -> Wire:
            if not self.server or address != self.address:
                self._drop(self.server)
                self.server, self.address = Wire(open_socket(*address, timeout=10)), address
                self.gateway.wires.add(self.server)
            return self.server

        def _refuse(self, request: Head, refusal: Refusal) -> bool:
            # Closing with the body unread would reset the connection before the answer is seen.
            self.client.pass_body(request, lambda _: None)
            lines = ["Content-Length: 0", "Cache-Control: no-store", "Connection: close", f"{FAULT_HEADER}: 1"]
            if not refusal.status:
                # If a used connection just closes, Chromium sends the request again and the page sees
                # nothing. Two lengths are a network error that it does not retry.
                lines.append("Content-Length: 1")
            self.client.socket.sendall(Head(["HTTP/1.1", str(refusal.status or 502), "Fault"], lines).encode())
            return False

        def _ask(self, server: Wire, request: Head, exchange: Exchange) -> Head:
            # Proxy-Connection is how Chromium says Connection to a proxy.
            request.lines = [
                line[len("proxy-") :] if line.lower().startswith("proxy-connection:") else line
                for line in request.lines
            ]
            server.socket.sendall(request.encode())
            # A server may answer and close before an upload has ended, and that answer counts.
            self.client.pass_body(request, server.offer)
            while True:
                # A read that the page gave up is over. A write stays pending until the server has done it.
                if exchange.method == "GET" and first_to_speak(server, self.client) is self.client:
                    self.client.fill()
                response = server.head()
                if not 100 <= int(response.words[1]) < 200 or response.words[1] == "101":
                    return response
                self.client.socket.sendall(response.encode())

        def _deliver(
            self, server: Wire, response: Head, exchange: Exchange, holds: list[Hold], traffic: Traffic
        ) -> bool:
            status = int(response.words[1])
            traffic.update(exchange, status=status, answered=time.monotonic(), held=bool(holds))
            for hold in holds:
                hold.keep(exchange)

            def send(data: bytes) -> None:
                if status >= 400 and len(exchange.error_reply) < CHUNK:
                    exchange.error_reply += data
                self.client.socket.sendall(data)

            send(response.encode())
            traffic.update(
                exchange,
                delivered=time.monotonic(),
                held=False,
                open_ended=response.length is None,
                content_type=response.get("content-type"),
            )
            if exchange.method != "HEAD" and status not in (204, 304):
                if response.length is None and not response.chunked:
                    self.client.join(server)
                    return False
                with server.read_for(self.client):
                    server.pass_body(response, send)
            connection = response.get("connection")
            return "close" not in connection and (response.words[0] == "HTTP/1.1" or "keep-alive" in connection)

    QUIET_SECONDS = 0.05
    # How long a request that the gateway does not see as pending is believed to be on its way.
    BROWSER_SECONDS = 1.0
    # How long to wait for an answer that we are not holding. A long poll never ends.
    PATIENCE_SECONDS = 5.0

    def require_number(name: str, value: object, least: float, most: float = float("inf")) -> None:
        """A wrong value would otherwise show only in the gateway's thread, as a lost request."""
        if value is not None and not (isinstance(value, int | float) and least <= value <= most):
            span = f"of {least} or more" if most == float("inf") else f"from {least} to {most}"
            raise ReproseedError(f"{name} must be a number {span}, not {value!r}.")

    class GatewayProxy(dict[str, str]):
        """Playwright's `proxy` option, of a type that tells a gateway from a proxy of the user's."""

    class Network:
        def __init__(self, allow: Iterable[str] = ()) -> None:
            self.app: Origin | None = None
            """Once set, other loopback origins are blocked too."""
            self.contexts: list[BrowserContext] = []
            self.watchers: list[Callable[[BrowserContext], None]] = []
            self._allow = [Origin.parse(text, "reproseed_allow") for text in allow]
            self._requests: dict[Request, float] = {}
            self._offline = False
            self._slowdown = 1.0
            self.gateway = Gateway(self._allows)

        def __repr__(self) -> str:
            return "<reproseed_network>"

        def delay(
            self,
            url_includes: str | None = None,
            *,
            url: str | None = None,
            method: str | None = None,
            nth: int | None = None,
            ms: float | None = None,
            until: str | None = None,
        ) -> Hold:
            """From now on, hold matching responses: for `ms`, `until` another has arrived, or until released."""
            require_number("ms", ms, 0)
            awaited = None
            if until:
                verb, _, path = ("", "", until) if until.startswith("/") else until.partition(" ")
                if not path.startswith("/"):
                    raise ReproseedError(f'until takes a request such as "GET /b" or "/b", not {until!r}.')
                awaited = self._match(None, path, verb, None)
            hold = Hold(self._match(url_includes, url, method, nth), self.gateway.traffic, ms, awaited)
            self.gateway.faults.append(hold)
            return hold

        def fail(
            self,
            url_includes: str | None = None,
            *,
            url: str | None = None,
            method: str | None = None,
            nth: int | None = None,
            status: int | None = None,
        ) -> None:
            """From now on, answer matching requests with `status`, or else drop their connection."""
            require_number("status", status, 200, 599)
            self.gateway.faults.append(Refusal(self._match(url_includes, url, method, nth), status))

        def offline(self, on: bool = True) -> None:
            self._offline = on
            for context in self.contexts:
                context.set_offline(on)

        def throttle(self, cpu: float) -> None:
            """Make every page's CPU that many times slower. Chromium only."""
            require_number("cpu", cpu, 1)
            self._slowdown = cpu
            for page in self.pages:
                self._slow(page)

        def settle(self) -> None:
            """Wait until no request has been pending for 50 ms. Open streams do not count."""
            traffic = self.gateway.traffic
            began = busy = progress = time.monotonic()
            while (now := time.monotonic()) - busy < QUIET_SECONDS:
                self.pause()
                pending = traffic.pending()
                timed = [hold for hold in self.gateway.faults if isinstance(hold, Hold) and hold.ms is not None]
                # A page that polls may always have another response in a hold.
                awaited = [one for one in pending if one.held and one.began < began + PATIENCE_SECONDS]
                if any(hold.match.fits(one) for one in awaited for hold in timed):
                    progress = now
                elif now - progress > PATIENCE_SECONDS:
                    last = str((pending or traffic.exchanges)[-1]) if traffic.exchanges else "requests"
                    message = f"The page was still busy with {last} after {PATIENCE_SECONDS:g} s. Going on."
                    warnings.warn(pytest.PytestWarning(message), stacklevel=2)
                    return
                if progress == now or self.under_way() or any(not one.held for one in pending):
                    busy = time.monotonic()
                busy = max(busy, traffic.last_change)

        def count(
            self, url_includes: str | None = None, *, url: str | None = None, method: str | None = None
        ) -> int:
            """How many matching requests the pages have sent so far."""
            return sum(map(self._match(url_includes, url, method, None).fits, self.gateway.traffic.exchanges))

        def under_way(self) -> int:
            """Requests that the browser has lately begun and not ended, which the gateway may not know of yet."""
            return sum(time.monotonic() - at < BROWSER_SECONDS for at in self._requests.values())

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
        def pages(self) -> list[Page]:
            return [page for context in self.contexts for page in context.pages]

        def adopt(self, context: BrowserContext) -> None:
            def on_request(request: Request) -> None:
                if request.resource_type != "eventsource":
                    self._requests[request] = time.monotonic()

            def on_end(request: Request) -> None:
                self._requests.pop(request, None)
                self.gateway.traffic.last_change = time.monotonic()

            self.contexts.append(context)
            context.on("close", lambda _: self.contexts.remove(context) if context in self.contexts else None)
            context.on("page", lambda page: self._slow(page) if self._slowdown > 1 else None)
            context.on("request", on_request)
            context.on("requestfinished", on_end)
            context.on("requestfailed", on_end)
            if self._offline:
                context.set_offline(True)
            for watch in self.watchers:
                watch(context)

        def unmatched(self) -> list[Match]:
            return [fault.match for fault in self.gateway.faults if not fault.match.used]

        def clear(self) -> None:
            """Lift every fault, also from contexts that outlive the test."""
            with suppress(Error):
                if self._offline:
                    self.offline(False)
                if self._slowdown > 1:
                    self.throttle(1)
            self.app = None
            self._requests.clear()
            self.gateway.clear()

        def _slow(self, page: Page) -> None:
            if "_reproseed_cdp" not in vars(page):
                vars(page)["_reproseed_cdp"] = page.context.new_cdp_session(page)
            vars(page)["_reproseed_cdp"].send("Emulation.setCPUThrottlingRate", {"rate": self._slowdown})

        def _allows(self, host: str, port: int) -> bool:
            named = [*self._allow, self.app] if self.app else self._allow
            listed = any((origin.host, origin.port) == (host, port) for origin in named)
            return listed or (not self.app and is_loopback(host))

        def _match(self, part: str | None, url: str | None, method: str | None, nth: int | None) -> Match:
            require_number("nth", nth, 1)
            if bool(part) == bool(url) or (url and not url.startswith("/")):
                raise ReproseedError("A fault takes either a part of a URL, or url= with a whole path and query.")
            if self.app and self.app.scheme == "https":
                raise ReproseedError(
                    f"Requests to {self.app} are encrypted, so a fault cannot pick one, nor can they be counted. Use HTTP."
                )
            return Match(part or url or "", method.upper() if method else None, bool(url), nth)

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

    ABSENT = object()
    MISSING = "<missing>"

    def find_records(reply: Any, within: str | None, path: str) -> list[Any]:
        if within:
            records = look_up(reply, within)
            if not isinstance(records, list):
                raise ReproseedError(f"The reply to GET {path} has no list at {within!r}.")
            return records
        found = dict(lists_in(reply, ""))
        if len(found) == 1:
            return found.popitem()[1]
        if not found:
            raise ReproseedError(f"The reply to GET {path} holds no list of records.")
        raise ReproseedError(
            f"The reply to GET {path} holds several lists ({', '.join(found)}). Name one with the key `list`."
        )

    def lists_in(value: Any, place: str) -> Iterator[tuple[str, list[Any]]]:
        if isinstance(value, list):
            yield place, value
        elif isinstance(value, dict):
            for key, inner in value.items():
                yield from lists_in(inner, f"{place}.{key}" if place else key)

    def look_up(value: Any, dotted: str) -> Any:
        if not isinstance(value, dict):
            return ABSENT
        first, _, rest = dotted.partition(".")
        return value[dotted] if dotted in value else look_up(value.get(first), rest)

    def count_matching(records: list[Any], field: str, value: object) -> int:
        """A form sends 3 as "3", so values are compared as text."""

        def as_text(thing: object) -> str:
            whole = int(thing) if isinstance(thing, float) and thing.is_integer() else thing
            return whole if isinstance(whole, str) else json.dumps(whole)

        values = (look_up(record, field) for record in records)
        return sum(found is not ABSENT and as_text(found) == as_text(value) for found in values)

    def point_at(value: Any, pointer: str) -> Any:
        """By RFC 6901. A reply that lacks the value is as wrong as one that has another."""
        for token in pointer.split("/")[1:]:
            members = {str(index): one for index, one in enumerate(value)} if isinstance(value, list) else value
            key = token.replace("~1", "/").replace("~0", "~")
            if not isinstance(members, dict) or key not in members:
                return MISSING
            value = members[key]
        return value

    IDENTITY_PATH = "/__reproseed/identity"
    RESET_PATH = "/__reproseed/reset"
    OTHER_WAYS = (
        "Or override the reproseed_reset fixture, give the scenario a reset.command, "
        "or write `reset: none` if all state is in the browser."
    )

    def require_header_text(value: str, name: str) -> None:
        if not (value.isascii() and value.isprintable() and value == value.strip()):
            raise ReproseedError(f"{name} must be one line of printable ASCII, with no space at either end.")

    def json_of(path: str, status: int, body: bytes) -> Any:
        if not 200 <= status < 300:
            raise ReproseedError(f"GET {path} answered {status}, not 200.")
        try:
            return json.loads(body)
        except ValueError:
            raise ReproseedError(f"GET {path} did not answer with JSON.") from None

    class App:
        def __init__(
            self,
            address: Origin,
            app_id: str | None,
            credential: str,
            reset: Mapping[str, Any] | str,
            explain: Callable[[], str] = lambda: "Start the app, or correct its origin.",
        ) -> None:
            self.address = address
            self.origin = str(address)
            self.own_reset: Callable[[], object] | None = None
            """Set when `reproseed_reset` is overridden. The app then needs no endpoints of ours."""
            self.command_reset: Callable[[], object] | None = None
            self.context: BrowserContext | None = None
            """Whose cookies `get_json` sends."""
            self._app_id = app_id
            self._credential = credential
            self._never_reset = reset == "none"
            self._reset = {} if isinstance(reset, str) else reset
            self._seeded: int | None = None
            self._explain = explain
            self._peer = address.host

        def __repr__(self) -> str:
            return f"<reproseed_app at {self.origin}>"

        def reset(self) -> None:
            """Check that this is the right app, reset it, and check that it is clean."""
            self.context = None
            if self.own_reset:
                self.own_reset()
            if self.command_reset:
                self.command_reset()
            elif self._never_reset:
                self.require_alive()
            elif not self.own_reset:
                self.confirm_identity()
                self._ask_for_reset()
            if check := self._reset.get("verify") or (not self.own_reset and self._reset.get("records")):
                self._require_clean(check["path"], check.get("list"), asked_for="verify" in self._reset)

        def _require_clean(self, path: str, within: str | None, *, asked_for: bool) -> None:
            status, body = self.request("GET", path)
            if not asked_for and (status in (401, 403) or status // 100 == 3):
                return  # The oracle's list is only for those who have signed in.
            left = len(find_records(json_of(path, status, body), within, path))
            # A command may well leave seed data in the oracle's list, but the same every time.
            if self.command_reset and not asked_for and self._seeded is None:
                self._seeded = left
            if left != (self._seeded or 0):
                first = f", and listed {self._seeded} after the first" if self._seeded else ""
                raise ReproseedError(
                    f"The app is not clean after its reset: GET {path} still lists {left} record(s){first}. "
                    "Make the reset clear them, or set reset.verify to none if they belong there.",
                    "reset.verify",
                )

        def variables(self) -> dict[str, str]:
            """What tells a command which copy of the app is meant."""
            return {
                "REPROSEED_ORIGIN": self.origin,
                "REPROSEED_APP_ID": self._app_id or "",
                "REPROSEED_RESET_AUTHORIZATION": self._credential,
            }

        def confirm_identity(self) -> None:
            if not self._app_id:
                raise ReproseedError(
                    "No app id is set, so the app cannot be told from one that must not be reset. "
                    f"Set REPROSEED_APP_ID or target.appId. {OTHER_WAYS}"
                )
            require_header_text(self._app_id, "The app id")
            self._peer = self.address.host
            status, body = self.request("GET", IDENTITY_PATH)
            try:
                found = json.loads(body)["appId"] if 200 <= status < 300 else None
            except (ValueError, LookupError, TypeError):
                found = None
            if found is None:
                raise ReproseedError(
                    f'GET {self.origin}{IDENTITY_PATH} answered {status}, not 200 with {{"appId": ...}}. '
                    "Add that endpoint or pytest_reproseed.middleware to the app, and start it with "
                    f"REPROSEED_APP_ID and REPROSEED_RESET_AUTHORIZATION. {OTHER_WAYS}"
                )
            if found != self._app_id:
                raise ReproseedError(
                    f"The app at {self.origin} has the id {self.scrub(json.dumps(found))}, not "
                    f"{json.dumps(self._app_id)}, so it was not reset. Correct the origin or the app id.",
                    "target.appId",
                )

        def require_credential(self) -> str:
            if not self._credential:
                raise ReproseedError(
                    "REPROSEED_RESET_AUTHORIZATION is not set. Set it to the value that the app was started with."
                )
            require_header_text(self._credential, "REPROSEED_RESET_AUTHORIZATION")
            return self._credential

        def _ask_for_reset(self) -> None:
            method, path = self._reset.get("method", "POST"), self._reset.get("path", RESET_PATH)
            headers = {
                "x-reproseed-app-id": self._app_id or "",
                "x-reproseed-reset-authorization": self.require_credential(),
            }
            status, _ = self.request(method, path, headers)
            if not 200 <= status < 300:
                hint = {
                    3: "Redirects are not followed, because the request carries the credential.",
                    403: "Give the app and the tests the same REPROSEED_RESET_AUTHORIZATION.",
                    404: "Start the app with its reset endpoint enabled.",
                }.get(3 if status // 100 == 3 else status, "See the app's log.")
                raise ReproseedError(
                    f"The app refused the reset: {method} {path} answered {status}. {hint}", "reset"
                )

        def get_json(self, path: str) -> Any:
            cookies = self._cookies_for(path)
            return json_of(path, *self.request("GET", path, {"cookie": cookies} if cookies else None))

        def _cookies_for(self, path: str) -> Secret:
            # Browsers send Secure cookies to loopback over HTTP too.
            jar = self.context.cookies(f"https://{self.origin.partition('://')[2]}{path}") if self.context else []
            return Secret("; ".join(f"{one['name']}={one['value']}" for one in jar).encode().decode("latin-1"))

        def read_json(self, path: str, pointer: str = "") -> Any:
            """The value that a JSON pointer, such as /items/0/price, names in the reply from `path`."""
            return point_at(self.get_json(path), pointer)

        def count_records(self, path: str, *, field: str, value: object, within: str | None = None) -> int:
            """How many records at `path` have that value. `field` and `within` may be dotted paths."""
            return count_matching(find_records(self.get_json(path), within, path), field, value)

        def require_alive(self) -> None:
            if not is_listening(self.address.host, self.address.port):
                raise ReproseedError(f"The app at {self.origin} has stopped answering. {self._explain()}")

        def request(self, method: str, path: str, headers: Mapping[str, str] | None = None) -> tuple[int, bytes]:
            """http.client follows no redirect and reads no proxy variable."""
            try:
                with closing(http.client.HTTPConnection(self.address.host, self.address.port)) as connection:
                    connection.sock = open_socket(self._peer, self.address.port, 30)
                    # "localhost" is two addresses. The credential goes to the one whose identity matched.
                    self._peer = connection.sock.getpeername()[0]
                    if self.address.scheme == "https":
                        # A test app signs its own certificate, and the peer is this machine.
                        tls = ssl.create_default_context()
                        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
                        connection.sock = tls.wrap_socket(connection.sock, server_hostname=self.address.host)
                    connection.request(method, quote(path, safe="%/:?&=@+,;$!*'()[]~"), headers=headers or {})
                    response = connection.getresponse()
                    # An app may echo the credential, and `pytest -l` prints every local.
                    return response.status, self.scrub(response.read().decode("latin-1")).encode("latin-1")
            except (OSError, http.client.HTTPException) as error:
                cause = self.scrub(str(error) or type(error).__name__)
                message = f"The app at {self.origin} did not answer {method} {path} ({cause}). {self._explain()}"
                raise ReproseedError(message) from None

        def scrub(self, text: str) -> str:
            return text.replace(self._credential, "<credential>") if is_secret(self._credential) else text

    # Its input closes when we end, however we end.
    WATCHDOG = "import os, sys; sys.stdin.read(); os.killpg(int(sys.argv[1]), 9)"

    def with_windows_program(command: str | list[str], folder: Path, env: Mapping[str, str]) -> str | list[str]:
        """Without a shell, Windows finds no `npm.cmd` for `npm`, and looks in our folder, not the child's."""
        if isinstance(command, str):
            return command
        program, *words = command
        wanted = str(folder / program) if os.path.dirname(program) else program
        return [shutil.which(wanted, path=env.get("PATH")) or program, *words]

    class ProcessTree:
        def __init__(self, command: str | list[str], folder: Path, env: Mapping[str, str]) -> None:
            """A command given as one string goes through the shell."""
            self._output = tempfile.TemporaryFile("a+b")  # noqa: SIM115
            self._watchdog = None
            try:
                self.process = subprocess.Popen(
                    with_windows_program(command, folder, env) if sys.platform == "win32" else command,
                    shell=isinstance(command, str),
                    cwd=folder,
                    env=env,
                    stdin=subprocess.DEVNULL,
                    stdout=self._output,
                    stderr=subprocess.STDOUT,
                    start_new_session=True,
                )
            except (OSError, ValueError):
                self._output.close()
                raise
            if sys.platform != "win32":
                self._watchdog = subprocess.Popen(
                    [sys.executable, "-IS", "-c", WATCHDOG, str(self.process.pid)],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.DEVNULL,
                    stderr=subprocess.DEVNULL,
                    start_new_session=True,
                )

        def tail(self, lines: int = 30) -> str:
            self._output.seek(max(0, os.fstat(self._output.fileno()).st_size - 20_000))
            return "\n".join(self._output.read().decode(errors="replace").splitlines()[-lines:])

        def stop(self) -> None:
            try:
                if sys.platform == "win32":
                    kill = ["taskkill", "/F", "/T", "/PID", str(self.process.pid)]
                    subprocess.run(kill, capture_output=True, check=False)
                else:
                    with suppress(OSError, subprocess.TimeoutExpired):
                        os.killpg(self.process.pid, signal.SIGTERM)
                        self.process.wait(3)
            finally:
                if self._watchdog:
                    self._watchdog.communicate()
                self.process.wait()
                self._output.close()

    START_SECONDS = 60
    RESET_MS = 60_000

    def start_command(command: list[str], folder: Path, port: int, variables: Mapping[str, str]) -> ProcessTree:
        words = [word.replace("{port}", str(port)) for word in command]
        return ProcessTree(
            [sys.executable, *words[1:]] if words[0] == "python" else words,
            folder,
            {"PYTHONUNBUFFERED": "1", **os.environ, "PORT": str(port), **variables},
        )

    def run_reset(reset: Mapping[str, Any], folder: Path, app: App) -> None:
        shown, seconds = " ".join(reset["command"]), reset.get("timeout_ms", RESET_MS) / 1000
        try:
            tree = start_command(reset["command"], folder, app.address.port, app.variables())
        except (OSError, ValueError) as error:
            raise ReproseedError(
                f"The reset (`{shown}`) could not be started: {error}", "reset.command"
            ) from None
        try:
            with suppress(subprocess.TimeoutExpired):
                tree.process.wait(seconds)
            if (code := tree.process.poll()) != 0:
                late = f"was stopped after {seconds:g} s. Raise reset.timeoutMs if it needs longer"
                output = app.scrub(tree.tail())
                raise ReproseedError(
                    f"The reset (`{shown}`) {late if code is None else f'exited with code {code}'}."
                    + (f" Its output:\n{output}" if output else ""),
                    "reset.command",
                )
        finally:
            tree.stop()

    class Launched:
        def __init__(self, command: list[str], folder: Path, app_id: str, origin: Origin | None) -> None:
            if origin and is_listening(origin.host, origin.port):
                raise ReproseedError(
                    f"The app cannot be launched, because {origin} is in use. Stop what runs there, "
                    "or set REPROSEED_ORIGIN to use it."
                )
            self.origin = origin or Origin("http", "127.0.0.1", free_port())
            self.app_id = app_id
            self.credential = Secret(secrets.token_urlsafe(24))
            self._shown = " ".join(command)
            variables = {"REPROSEED_APP_ID": app_id, "REPROSEED_RESET_AUTHORIZATION": self.credential}
            try:
                self.tree = start_command(command, folder, self.origin.port, variables)
            except (OSError, ValueError) as error:
                raise ReproseedError(
                    f"The app (`{self._shown}`) could not be started: {error}", "target.command"
                ) from None

        def wait_until_listening(self) -> None:
            deadline = time.monotonic() + START_SECONDS
            while not is_listening(self.origin.host, self.origin.port):
                # Some servers take "localhost" to mean IPv6 only.
                if self.origin.host == "127.0.0.1" and is_listening("::1", self.origin.port):
                    self.origin = Origin(self.origin.scheme, "::1", self.origin.port)
                elif self.tree.process.poll() is not None or time.monotonic() > deadline:
                    hint = "It must listen on $PORT, or on {port} in its command."
                    raise ReproseedError(
                        f"The app did not start listening. {hint} {self.state()}", "target.command"
                    )
                time.sleep(0.01)

        def state(self) -> str:
            code = self.tree.process.poll()
            state = "is still running" if code is None else f"exited with code {code}"
            output = self.tree.tail().replace(self.credential, "<credential>")
            return f"`{self._shown}` {state}" + (f". Its output:\n{output}" if output else ", with no output.")

    def free_port() -> int:
        with socket.create_server(("127.0.0.1", 0)) as probe:
            return int(probe.getsockname()[1])

    def agreed(variable: str, key: str, written: Any, read: Callable[[str, str], Any]) -> Any:
        """The environment's value or the file's. If both are given they must be the same."""
        theirs = read(os.environ[variable], variable) if os.environ.get(variable) else None
        ours = read(written, key) if written else None
        if theirs and ours and theirs != ours:
            raise ReproseedError(
                f"{key} is {ours}, but {variable} is {theirs}. Remove or correct one of them.", key
            )
        return theirs or ours

    @contextmanager
    def opened_app(
        target: Mapping[str, Any], folder: Path, base_url: Callable[[], str | None], locks: Path | None = None
    ) -> Iterator[App]:
        """`locks` is a folder shared with other processes that must take turns on an app."""
        origin = agreed("REPROSEED_ORIGIN", "target.origin", target.get("origin"), Origin.of_app)
        app_id = app_id_of(target)
        ours = target.get("command") and not os.environ.get("REPROSEED_ORIGIN")
        if not (origin or ours):
            if not (url := base_url()):
                raise ReproseedError(
                    "There is no app to test. Set REPROSEED_ORIGIN or --base-url, "
                    "or give the scenario a target.command or target.origin."
                )
            origin = Origin.of_app("://".join(urlsplit(str(url))[:2]), "base_url")
        with ExitStack() as stack:
            if origin and locks:
                stack.enter_context(turn_on(locks / f"reproseed-{origin.port}.lock"))
            # Nothing shows which commands share a database, so all take turns that do not promise otherwise.
            if locks and (shares_reset(target) or (ours and not target.get("isolated"))):
                stack.enter_context(turn_on(locks / "reproseed-commands.lock"))
            if ours:
                launched = launch(target, folder, origin)
                stack.callback(launched.tree.stop)
                yield app_of(launched, target, folder)
            else:
                credential = Secret(os.environ.get("REPROSEED_RESET_AUTHORIZATION", ""))
                yield with_reset(App(origin, app_id, credential, target.get("reset", {})), target, folder)

    def shares_reset(target: Mapping[str, Any]) -> bool:
        """A command that is not told the port resets something that all copies of the app use."""
        reset = target.get("reset", {})
        return "command" in reset and not any("{port}" in word for word in reset["command"])

    def with_reset(app: App, target: Mapping[str, Any], folder: Path) -> App:
        if "command" in target.get("reset", {}):
            app.command_reset = lambda: run_reset(target["reset"], folder / target.get("cwd", "."), app)
        return app

    def app_id_of(target: Mapping[str, Any]) -> Any:
        return agreed("REPROSEED_APP_ID", "target.appId", target.get("app_id"), lambda text, _: text)

    def launch(target: Mapping[str, Any], folder: Path, origin: Origin | None) -> Launched:
        app_id = app_id_of(target) or quote(target.get("name", "app"))  # It travels in a header.
        return Launched(target["command"], folder / target.get("cwd", "."), app_id, origin)

    def app_of(launched: Launched, target: Mapping[str, Any], folder: Path) -> App:
        launched.wait_until_listening()
        app = App(launched.origin, launched.app_id, launched.credential, target.get("reset", {}), launched.state)
        return with_reset(app, target, folder)

    @contextmanager
    def turn_on(lock: Path) -> Iterator[None]:
        """SQLite's file lock works everywhere, and ends with its process."""
        with closing(sqlite3.connect(lock, timeout=0.2)) as database:
            # Time spent in the queue must not count against pytest-timeout's alarm.
            alarm = signal.setitimer(signal.ITIMER_REAL, 0) if hasattr(signal, "setitimer") else None
            while not database.in_transaction:
                try:
                    database.execute("begin exclusive")
                except sqlite3.OperationalError as error:
                    if "locked" not in str(error):
                        raise
            if alarm:
                signal.setitimer(signal.ITIMER_REAL, *alarm)
            yield

    def context_options(target: Mapping[str, Any], folder: Path, app: Origin) -> dict[str, Any]:
        options = {"viewport": target["viewport"]} if "viewport" in target else {}
        if app.scheme == "https":
            options["ignore_https_errors"] = True  # A test app signs its own certificate.
        if name := target.get("storage_state"):
            allowed = [str(Origin.parse(text, "target.allow")) for text in target.get("allow", ())]
            options["storage_state"] = moved_to(app, read_state(folder, name), allowed)
        return options

    def read_state(folder: Path, name: str) -> dict[str, Any]:
        def hidden(entry: dict[str, Any]) -> dict[str, Any]:
            return entry | {"value": Secret(entry["value"])} if isinstance(entry.get("value"), str) else entry

        try:
            state = json.loads((folder / name).read_bytes(), object_hook=hidden)
            cookies, origins = state.get("cookies", []), state.get("origins", [])
            entries = [*cookies, *(entry for one in origins for entry in one["localStorage"])]
            texts = [one[key] for one in entries for key in ("name", "value")]
            texts += [one.get("domain", "") for one in cookies] + [one["origin"] for one in origins]
            if state.keys() & {"cookies", "origins"} and all(isinstance(text, str) for text in texts):
                return {**state, "cookies": cookies, "origins": origins}
            cause = "is not a storage state"
        except OSError as error:
            cause = f"cannot be read ({error.strerror})"
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            cause = "is not a storage state"
        raise ReproseedError(
            f"storageState {name} {cause}. Save it with `playwright codegen --save-storage=FILE URL`.",
            "storageState",
        )

    def moved_to(app: Origin, state: dict[str, Any], allowed: list[str]) -> dict[str, Any]:
        """It may have been saved when the app had another port, or another name for this machine."""
        host = f"[{app.host}]" if ":" in app.host else app.host
        local = [one for one in state["cookies"] if one.get("domain", "").strip(".[]") in APP_HOSTS]
        if all(one["domain"] != host for one in local):
            state["cookies"] += [one | {"domain": host} for one in local]
        if all(one["origin"] != str(app) for one in state["origins"]):
            saved = [
                one for one in state["origins"] if urlsplit(one["origin"]).hostname in (*APP_HOSTS, app.host)
            ]
            saved = [one for one in saved if one["origin"] not in allowed]
            if len(saved) > 1:
                raise ReproseedError(
                    f"storageState has storage for {' and '.join(one['origin'] for one in saved)}. "
                    "List those that are not the app in target.allow, or remove them.",
                    "storageState",
                )
            for one in saved:
                one["origin"] = str(app)
        return state

    @contextmanager
    def without_traceback(request: pytest.FixtureRequest) -> Iterator[None]:
        try:
            yield
        except ReproseedError as error:
            line = getattr(request.module, "_REPROSEED_LINES", {}).get(error.about)
            place = f"{request.path.name}:{line}" if line else request.path.name
            raise pytest.fail.Exception(f"{place}: {error}", pytrace=False) from None

    def target_of(request: pytest.FixtureRequest) -> dict[str, Any]:
        return getattr(request.module, "REPROSEED_TARGET", {})

    def optional_fixture(request: pytest.FixtureRequest, name: str, default: Any) -> Any:
        try:
            return request.getfixturevalue(name)
        except pytest.FixtureLookupError as error:
            if error.argname != name:
                raise
            return default

    # A wider scope is set up earlier, and this must come before a plain `page` wherever that is listed.
    @pytest.fixture(scope="class")
    def _reproseed_routing(request: pytest.FixtureRequest) -> Iterator["Network"]:
        if Routing.current and Routing.current.always:
            yield Routing.current.network
            return
        allow = list(target_of(request).get("allow", ()))
        with suppress(ValueError):  # The key is unknown without the plugin.
            allow += request.config.getini("reproseed_allow")
        with without_traceback(request), Routing.installed(allow) as routing:
            request.config.pluginmanager.register(routing)
            yield routing.network
            request.config.pluginmanager.unregister(routing)

    @pytest.fixture
    def reproseed_network(_reproseed_routing: "Network") -> Iterator["Network"]:
        """Faults: delay, fail, offline and throttle. Puts every context of the test behind the gateway."""
        yield _reproseed_routing
        unmatched = _reproseed_routing.unmatched()
        _reproseed_routing.clear()
        for match in unmatched:
            message = f"The fault on {match} matched no request. (HTTPS requests cannot be matched.)"
            warnings.warn(pytest.PytestWarning(message), stacklevel=1)

    @pytest.fixture(scope="module")
    def _reproseed_target(request: pytest.FixtureRequest) -> Iterator["App"]:
        locks = None
        if hasattr(request.config, "workerinput"):
            locks = request.getfixturevalue("tmp_path_factory").getbasetemp().parent
        with (
            without_traceback(request),
            opened_app(
                target_of(request),
                request.path.parent,
                lambda: optional_fixture(request, "base_url", None),
                locks,
            ) as app,
        ):
            yield app

    @pytest.fixture
    def reproseed_app(request: pytest.FixtureRequest, _reproseed_target: "App") -> "App":
        """The app under test, just reset."""
        own = optional_fixture(request, "reproseed_reset", NotImplemented)
        # An override either returns a function that resets, or has done the reset by now.
        _reproseed_target.own_reset = None if own is NotImplemented else own if callable(own) else lambda: None
        with without_traceback(request):
            if (
                own is not NotImplemented
                and not callable(own)
                and request._fixture_defs["reproseed_reset"].scope != "function"
            ):
                raise ReproseedError(
                    "reproseed_reset would reset only once. Give it function scope, or return a function."
                )
            _reproseed_target.reset()
        return _reproseed_target

    @pytest.fixture
    def reproseed_context(
        request: pytest.FixtureRequest,
        reproseed_app: "App",
        reproseed_network: "Network",
        browser: "Browser",
        new_context: Callable[[], "BrowserContext"],
    ) -> "BrowserContext":
        """A fresh context that can reach only the app."""

        if not browser.is_connected():
            pytest.fail("The browser crashed or was closed. See whether it ran out of memory.", pytrace=False)
        reproseed_network.app = reproseed_app.address
        with (
            without_traceback(request),
            Routing.overriding(context_options(target_of(request), request.path.parent, reproseed_app.address)),
        ):
            reproseed_app.context = new_context()
        return reproseed_app.context

    @pytest.fixture
    def reproseed_page(reproseed_context: "BrowserContext") -> "Page":
        """A page of `reproseed_context`."""
        return reproseed_context.new_page()

    @pytest.fixture(scope="session", autouse=True)
    def _reproseed_browser(browser_type: BrowserType, pytestconfig: pytest.Config) -> None:
        teach_to_find(browser_type, say=Notices(pytestconfig).say)

    return (
        _reproseed_browser,
        _reproseed_routing,
        reproseed_network,
        _reproseed_target,
        reproseed_app,
        reproseed_context,
        reproseed_page,
    )


(
    _reproseed_browser,
    _reproseed_routing,
    reproseed_network,
    _reproseed_target,
    reproseed_app,
    reproseed_context,
    reproseed_page,
) = _reproseed_support()
