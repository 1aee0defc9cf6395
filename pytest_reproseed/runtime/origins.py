"""Parse origins, and decide what counts as this machine."""

import ipaddress
import socket
from dataclasses import dataclass
from urllib.parse import urlsplit

from pytest_reproseed.errors import ReproseedError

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
