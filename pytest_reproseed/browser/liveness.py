"""Tell a replay that failed from an app that has died or hangs, which is evidence of nothing."""

import http.client
import re
import ssl
import time
from collections.abc import Iterable, Iterator, Sequence
from contextlib import closing, suppress
from urllib.parse import urlsplit

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.origins import Origin, is_listening, is_loopback, open_socket
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scrub.volatile import normalize

_ANSWER_SECONDS = 10
_NO_CONNECTION = re.compile(
    r"refused|reset|disconnected|timed out|ECONN|Connect(ion)?Error|ReadTimeout", re.IGNORECASE
)


class Liveness:
    def __init__(self) -> None:
        self._lasting: set[Origin] = set()
        self._never_answered: set[str] = set()

    def note_survivors(self, origins: Iterable[Origin]) -> None:
        """Call it after a replay. A server that the test's own steps start may be missing from a candidate."""
        self._lasting.update(
            origin for origin in set(origins) - self._lasting if is_listening(origin.host, origin.port)
        )

    def trouble(
        self, apps: Iterable[Origin], exchanges: Sequence[Exchange], error: str, *, is_whole: bool
    ) -> str | None:
        """Return what is wrong with the app after a replay that did not pass, if anything is."""
        unanswered = [sent for sent in exchanges if not (sent.answered or sent.faulted or sent.is_message)]
        if not unanswered and not _NO_CONNECTION.search(error):
            return None
        for origin in sorted({*apps, *self._lasting}, key=str):
            if not is_listening(origin.host, origin.port):
                return f"The app at {origin} has stopped answering, so a replay says nothing about the bug."
            if not _answers(origin):
                return f"The app at {origin} hangs: it gave no answer in {_ANSWER_SECONDS} s."
        # What the whole test leaves unanswered is a long poll, or the very bug.
        if is_whole:
            self._never_answered.update(map(_kind, unanswered))
        for exchange in (sent for sent in unanswered if _kind(sent) not in self._never_answered):
            while not (exchange.answered or exchange.ended):
                if time.monotonic() > exchange.began + _ANSWER_SECONDS:
                    return f"The app hangs: it gave no answer to {exchange} in {_ANSWER_SECONDS} s."
                time.sleep(0.02)
        return None


def origins_among(values: Iterable[object]) -> Iterator[Origin]:
    """Yield the loopback origin of each URL, page or server, such as the values of a test's fixtures."""
    for value in values:
        # Other attributes may be properties that do anything at all.
        is_known = type(value).__module__.startswith(("playwright", "pytest_"))
        url = (getattr(value, "url", None) or getattr(value, "origin", None)) if is_known else value
        with suppress(ReproseedError, ValueError):
            if type(url) is str and is_loopback((origin := _origin_of(url)).host):
                yield origin


def _origin_of(url: str) -> Origin:
    return Origin.parse("://".join(urlsplit(url)[:2]), "A URL")


def _kind(exchange: Exchange) -> str:
    return normalize(f"{exchange.method} {exchange.target.partition('?')[0]}")


def _answers(origin: Origin) -> bool:
    """Browsers ask every site for its icon, so that request harms no app. Any reaction will do."""
    try:
        with closing(http.client.HTTPConnection(origin.host, origin.port)) as connection:
            connection.sock = open_socket(origin.host, origin.port, _ANSWER_SECONDS)
            if origin.scheme == "https":
                tls = ssl.create_default_context()
                tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
                connection.sock = tls.wrap_socket(connection.sock)
            connection.request("GET", "/favicon.ico")
            connection.getresponse()
    except TimeoutError:
        return False
    except (OSError, http.client.HTTPException):
        pass
    return True
