"""A forward proxy on loopback. Everything that a context sends passes it, or goes nowhere."""

import socket
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from pytest_reproseed.runtime.faults import FAULT_HEADER, Hold, Refusal
from pytest_reproseed.runtime.origins import open_socket
from pytest_reproseed.runtime.traffic import Exchange, Traffic
from pytest_reproseed.runtime.wire import CHUNK, Head, Wire, first_to_speak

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
