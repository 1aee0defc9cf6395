"""Open the TLS of a loopback app, so that the gateway can read its requests like plain ones."""

import functools
import importlib
import socket
import ssl
import threading
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from pytest_reproseed.runtime.origins import is_loopback
from pytest_reproseed.runtime.wire import CHUNK, Wire

# The first byte that a TLS client sends.
TLS_HANDSHAKE = b"\x16"


class TlsPolicy:
    """The gateway cannot tell whose connection it serves, so every context must accept its certificate."""

    def __init__(self) -> None:
        self._objections: dict[object, str | None] = {}

    def add(self, context: object, options: Mapping[str, Any]) -> None:
        self._objections[context] = None
        if options.get("client_certificates"):
            self._objections[context] = "a context has client certificates"
        elif not options.get("ignore_https_errors"):
            self._objections[context] = "a context was made without ignore_https_errors=True"

    def remove(self, context: object) -> None:
        self._objections.pop(context, None)

    def obstacle(self, host: str) -> str | None:
        """Return why a connection to that host must stay encrypted, if it must."""
        if not is_loopback(host):
            return "it is not on this machine"
        return self.objection() if self._objections else "no context is open"

    def objection(self) -> str | None:
        """Return what the user would have to change before any connection can be opened."""
        if objection := next(filter(None, self._objections.copy().values()), None):
            return objection
        return None if own_certificate() else "trustme is not installed (pip install trustme)"


@functools.cache
def own_certificate() -> ssl.SSLContext | None:
    try:
        # A standalone test has its import statements moved to the top, and must load without trustme.
        trustme = importlib.import_module("trustme")
    except ImportError:
        return None
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost", "127.0.0.1", "::1").configure_cert(context)
    context.set_alpn_protocols(["http/1.1"])
    return context


def decrypt_client(client: Wire) -> None:
    context = own_certificate()
    assert context
    TlsBridge(client, context, None).start()


def decrypt_server(server: Wire, host: str) -> None:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    # Every context ignores certificate errors, so the browser would have accepted any too.
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    context.set_alpn_protocols(["http/1.1"])
    TlsBridge(server, context, host).start()


class TlsBridge:
    """A bridge takes over a wire's socket, and gives the wire one that carries the plain text.

    An `SSLSocket` would not do. Two threads may not use it at once, and `select` cannot tell when it has data.
    """

    def __init__(self, wire: Wire, context: ssl.SSLContext, host: str | None) -> None:
        """Without a `host` to ask for, the bridge is the server."""
        self._wire = wire
        self._outer = wire.socket
        self._incoming, self._outgoing = ssl.MemoryBIO(), ssl.MemoryBIO()
        self._tls = context.wrap_bio(self._incoming, self._outgoing, not host, host)
        self._lock = threading.Lock()

    def start(self) -> None:
        while not self._shake_hands():
            self._incoming.write(self._wire.take())
        self._incoming.write(self._wire.buffer)
        self._wire.buffer = b""
        self._wire.socket, inner = socket.socketpair()
        for end in (self._wire.socket, inner):
            end.settimeout(None)
        threading.Thread(target=self._run, args=(inner,), daemon=True).start()

    def _shake_hands(self) -> bool:
        try:
            self._tls.do_handshake()
        except ssl.SSLWantReadError:
            return False
        finally:
            self._wire.offer(self._outgoing.read())
        return True

    def _run(self, inner: socket.socket) -> None:
        with inner, self._outer:
            back = threading.Thread(target=self._decrypt, args=(inner,), daemon=True)
            back.start()
            with suppress(OSError):
                while data := inner.recv(CHUNK):
                    with self._lock:
                        self._tls.write(data)
                    self._flush()
            with self._lock, suppress(OSError):
                self._tls.unwrap()
            self._flush()
            with suppress(OSError):
                self._outer.shutdown(socket.SHUT_RDWR)
            back.join()

    def _flush(self) -> None:
        with self._lock:
            data = self._outgoing.read()
        # A server may answer and close before an upload has ended, and that answer must still be read.
        with suppress(OSError):
            self._outer.sendall(data)

    def _decrypt(self, inner: socket.socket) -> None:
        with suppress(OSError):
            while data := self._read():
                inner.sendall(data)
        with suppress(OSError):
            inner.shutdown(socket.SHUT_WR)

    def _read(self) -> bytes:
        while True:
            with self._lock, suppress(ssl.SSLWantReadError):
                return self._tls.read(CHUNK)
            if not (data := self._outer.recv(CHUNK)):
                return b""
            with self._lock:
                self._incoming.write(data)
