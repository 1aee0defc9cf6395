"""Where an installer may connect: to the internet, and to the user's package indexes wherever they are."""

import ipaddress
import json
import re
import socket
from collections.abc import Collection, Iterator
from contextlib import suppress
from html.parser import HTMLParser
from typing import NamedTuple
from urllib.parse import unquote, urljoin, urlsplit

_PORTS = {"http": 80, "https": 443}
_ARCHIVE = re.compile(r"\.(?:whl|zip|tgz|tar(?:\.\w+)?)(?:$|[?#])")


class Place(NamedTuple):
    scheme: str
    host: str
    port: int
    path: str

    @classmethod
    def of(cls, url: str) -> "Place":
        """Raises ValueError for anything but an HTTP or HTTPS address."""
        parts = urlsplit(url)
        if parts.scheme not in _PORTS or not parts.hostname:
            raise ValueError(f"{url!a} is no HTTP address")
        # The path of an HTTPS request cannot be seen from outside.
        path = unquote(parts.path).rstrip("/") if parts.scheme == "http" else ""
        return cls(parts.scheme, parts.hostname, parts.port or _PORTS[parts.scheme], path)

    @property
    def address(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"

    def holds(self, other: "Place") -> bool:
        climbs = any(part.startswith("..") for part in other.path.replace("\\", "/").split("/"))
        return self[:3] == other[:3] and f"{other.path}/".startswith(f"{self.path}/") and not climbs


class Reach:
    """`indexes` are the addresses that the user's settings name, and `hosts` are allowed as a whole."""

    def __init__(self, indexes: Collection[str], hosts: Collection[str]) -> None:
        self._indexes = list(_places(indexes))
        self._hosts = {host.lower() for host in hosts}
        self._linked: set[Place] = set()

    def is_index(self, place: Place) -> bool:
        return place in self._linked or any(index.holds(place) for index in self._indexes)

    def vouches_for(self, place: Place) -> bool:
        """Whether the user's settings lead here, so that it need not be on the internet."""
        return self.is_index(place) or not self._hosts.isdisjoint((place.host, place.address))

    def learn(self, page: str, links: Collection[str]) -> None:
        """Allow what a page of an index links to, since its files often lie outside its own path."""
        for link in links:
            with suppress(ValueError):
                place = Place.of(urljoin(page, link))
                self._linked |= {place, place._replace(path=f"{place.path}.metadata")}


def is_on_the_internet(address: str) -> bool:
    """Whether this IP address is neither this machine's nor one of a private network."""
    parsed = ipaddress.ip_address(address)
    parsed = getattr(parsed, "ipv4_mapped", None) or parsed
    if not parsed.is_global or parsed.is_multicast:
        return False
    # A server may have a public address of its own, and only such a one can be bound.
    family = socket.AF_INET if parsed.version == 4 else socket.AF_INET6
    with suppress(OSError), socket.socket(family) as trial:
        trial.bind((str(parsed), 0))
        return False
    return True


def files_listed_in(page: bytes, is_json: bool) -> list[str]:
    """Return the links to a package's files. Other addresses in its metadata are its author's choice."""
    text = page.decode(errors="replace")
    if not is_json:
        anchors = _Anchors()
        anchors.feed(text)
        return list(filter(_ARCHIVE.search, anchors.links))
    with suppress(ValueError, LookupError, TypeError, AttributeError):
        data = json.loads(text)
        if isinstance(data.get("versions"), dict):
            return [str(version["dist"]["tarball"]) for version in data["versions"].values()]
        return [str(file["url"]) for file in data["files"]]
    return []


class _Anchors(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.links: list[str] = []

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        self.links += [value for name, value in attrs if (tag, name) == ("a", "href") and value]


def _places(urls: Collection[str]) -> Iterator[Place]:
    for url in urls:
        with suppress(ValueError):
            yield Place.of(url)
