"""The gateway is a forward proxy on loopback. Everything that a context sends passes it, or goes nowhere.

It reads just enough HTTP/1.1 to know where a message ends, and bodies pass through byte for byte.
"""

import socket
import ssl
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from urllib.parse import urlsplit

from pytest_reproseed.runtime.holds import FAULT_HEADER, Hold, Refusal, RequestHold
from pytest_reproseed.runtime.messages import Channel
from pytest_reproseed.runtime.origins import open_socket
from pytest_reproseed.runtime.tls import TLS_HANDSHAKE, TlsPolicy, decrypt_client, decrypt_server
from pytest_reproseed.runtime.traffic import MESSAGE_METHODS, Exchange, Traffic
from pytest_reproseed.runtime.wire import CHUNK, Head, Wire, first_to_speak

ACCEPT_AGAIN_SECONDS = 0.05


class Gateway:
    def __init__(self, allows: Callable[[str, int], bool]) -> None:
        self.allows = allows
        self.tls = TlsPolicy()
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
                    threading.Thread(target=relay.run, name="reproseed-relay", daemon=True).start()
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
    """A relay serves one connection from the browser, through a connection to the server that mirrors it."""

    def __init__(self, gateway: Gateway, client: Wire) -> None:
        self.gateway = gateway
        self.client = client
        self.server: Wire | None = None
        self.address = ("", 0)
        self.tunnel = ""
        """What a CONNECT named, if HTTP that we can read came through it."""
        self.encrypted = False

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
                self._upgrade(request)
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
            return self._open_tunnel(target, address)
        request.words[1] = target[len(f"{url.scheme}://{url.netloc}") :] or "/"
        exchange = Exchange(
            method, request.words[1], request.get("sec-fetch-mode") == "navigate", server=address
        )
        with traffic.changed:
            traffic.update(exchange)
            faults = [fault for fault in self.gateway.faults if fault.match.picks(exchange)]
            exchange.faulted = bool(faults)
        try:
            if refusal := next((fault for fault in faults if isinstance(fault, Refusal)), None):
                exchange.refused = True
                return self._refuse(request, refusal)
            if early := [fault for fault in faults if isinstance(fault, RequestHold)]:
                self._hold_request(exchange, early, traffic)
            server = self._connect(address)
            response = self._ask(server, request, exchange)
            holds = [
                fault for fault in faults if isinstance(fault, Hold) and not isinstance(fault, RequestHold)
            ]
            return self._deliver(server, response, exchange, holds, traffic)
        finally:
            traffic.update(exchange, ended=time.monotonic(), held=False)

    def _open_tunnel(self, target: str, address: tuple[str, int]) -> bool:
        """Return whether requests follow that we can read. Anything else is passed on until it ends."""
        server = self._connect(address)
        self.client.socket.sendall(b"HTTP/1.1 200 Connection established\r\n\r\n")
        first = self.client.peek() if first_to_speak(self.client, server) is self.client else b""
        # Playwright's own requests, such as `route.fetch()`, are tunnelled even if they are plain HTTP.
        if first.isupper() or (first == TLS_HANDSHAKE and self._decrypt(server)):
            self.tunnel = target
            return True
        self.client.join(self._connect(address))
        return False

    def _decrypt(self, server: Wire) -> bool:
        host = self.address[0]
        if obstacle := self.gateway.tls.obstacle(host):
            self.gateway.traffic.unread[host] = obstacle
            return False
        # The server comes first, so that the browser can still have its tunnel if that fails.
        try:
            decrypt_server(server, host)
        except ssl.SSLError:
            self.gateway.traffic.unread[host] = "it did not agree to HTTP/1.1 over TLS"
            self._disconnect()
            return False
        decrypt_client(self.client)
        self.encrypted = True
        return True

    def _upgrade(self, request: Head) -> None:
        server = self._connect(self.address)
        server.socket.sendall(request.encode())
        if request.get("upgrade") == "websocket":
            with server.read_for(self.client):
                response = server.head()
            self.client.socket.sendall(response.encode())
            if response.words[1] == "101":
                self._pass_messages(server, request.words[1].partition("?")[0])
                return
        self.client.join(server)

    def _pass_messages(self, server: Wire, path: str) -> None:
        traffic, faults = self.gateway.traffic, self.gateway.faults
        inward = Channel(MESSAGE_METHODS["in"], path, traffic, faults)
        outward = Channel(MESSAGE_METHODS["out"], path, traffic, faults)
        back = threading.Thread(target=inward.carry, args=(server, self.client), daemon=True)
        back.start()
        outward.carry(self.client, server)
        back.join()

    def _hold_request(self, exchange: Exchange, holds: list[RequestHold], traffic: Traffic) -> None:
        for hold in holds:
            hold.keep(exchange)
        if traffic.closed:
            raise ConnectionError("The test is over, and its request must not reach the next one's app.")
        traffic.update(exchange, held=False, due=None, forwarded=time.monotonic())
        self._disconnect()  # The server may have closed the idle connection meanwhile.

    def _disconnect(self) -> None:
        self._drop(self.server)
        self.server = None

    def _connect(self, address: tuple[str, int]) -> Wire:
        if not self.server or address != self.address:
            self._drop(self.server)
            self.server, self.address = Wire(open_socket(*address, timeout=10)), address
            self.gateway.wires.add(self.server)
            if self.encrypted:
                decrypt_server(self.server, address[0])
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
                exchange.size = server.pass_body(response, send)
        connection = response.get("connection")
        return "close" not in connection and (response.words[0] == "HTTP/1.1" or "keep-alive" in connection)
