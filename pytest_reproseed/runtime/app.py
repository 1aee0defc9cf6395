"""`reproseed_app` talks to the app under test from outside the browser, and reads its JSON replies."""

import http.client
import json
import re
import ssl
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

from pytest_reproseed.errors import ReproseedError, Secret, is_secret
from pytest_reproseed.runtime.origins import Origin, is_listening, open_socket

if TYPE_CHECKING:
    from playwright.sync_api import BrowserContext

IDENTITY_PATH = "/__reproseed/identity"
RESET_PATH = "/__reproseed/reset"
ABSENT = object()
MISSING = "<missing>"
OTHER_WAYS = (
    "Or override the reproseed_reset fixture, give the scenario a reset.command, "
    "or write `reset: none` if all state is in the browser."
)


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
        """This is set when `reproseed_reset` is overridden. The app then needs no endpoints of ours."""
        self.command_reset: Callable[[], object] | None = None
        self.context: BrowserContext | None = None
        """`get_json` sends the cookies of this context."""
        self.news: Callable[[], str] = str
        """This returns what an app that we launched has printed since the last call."""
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
        """Return the variables that tell a command which copy of the app is meant."""
        return {
            "REPROSEED_ORIGIN": self.origin,
            "REPROSEED_APP_ID": self._app_id or "",
            "REPROSEED_RESET_AUTHORIZATION": self._credential,
        }

    def identity(self) -> tuple[int, object]:
        """Return the status of the identity endpoint's reply, and the id in it if there is one."""
        status, body = self.request("GET", IDENTITY_PATH)
        try:
            return status, json.loads(body)["appId"] if 200 <= status < 300 else None
        except (ValueError, LookupError, TypeError):
            return status, None

    def confirm_identity(self) -> None:
        if not self._app_id:
            raise ReproseedError(
                "No app id is set, so the app cannot be told from one that must not be reset. "
                f"Set REPROSEED_APP_ID or target.appId. {OTHER_WAYS}"
            )
        require_header_text(self._app_id, "The app id")
        self._peer = self.address.host
        status, found = self.identity()
        if found is None:
            raise ReproseedError(
                f'GET {self.origin}{IDENTITY_PATH} answered {status}, not 200 with {{"appId": ...}}. '
                "Add that endpoint or pytest_reproseed.middleware to the app, and start it with "
                f"REPROSEED_APP_ID and REPROSEED_RESET_AUTHORIZATION. {OTHER_WAYS}"
            )
        if found != self._app_id:
            raise ReproseedError(
                f"The app at {self.origin} has the id {self.masked(json.dumps(found))}, not "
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
        return Secret(
            "; ".join(f"{cookie['name']}={cookie['value']}" for cookie in jar).encode().decode("latin-1")
        )

    def read_json(self, path: str, pointer: str = "") -> Any:
        """Return the value that a JSON pointer, such as /items/0/price, names in the reply from `path`."""
        return point_at(self.get_json(path), pointer)

    def count_records(self, path: str, *, field: str, value: object, within: str | None = None) -> int:
        """Count the records at `path` that have that value. `field` and `within` may be dotted paths."""
        return count_matching(find_records(self.get_json(path), within, path), field, value)

    def require_alive(self) -> None:
        if not is_listening(self.address.host, self.address.port):
            raise ReproseedError(f"The app at {self.origin} has stopped answering. {self._explain()}")

    def request(self, method: str, path: str, headers: Mapping[str, str] | None = None) -> tuple[int, bytes]:
        """Return the status and the body. No redirect is followed, and no proxy variable is read."""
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
            cause = self.masked(str(error) or type(error).__name__)
            message = f"The app at {self.origin} did not answer {method} {path} ({cause}). {self._explain()}"
            raise ReproseedError(message) from None

    def scrub(self, text: str) -> str:
        """Hide the credential in what a test compares. A short one stays, since it may be there by chance."""
        return text.replace(self._credential, "<credential>") if is_secret(self._credential) else text

    def masked(self, text: str) -> str:
        """Hide the credential in what is only shown, and a short one where it is a word of its own."""
        word = rf"(?<![\w#.-]){re.escape(self._credential)}(?![\w=-]|\.\w)"
        return re.sub(word, "<credential>", self.scrub(text)) if len(self._credential) >= 4 else text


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
    """Compare as text, since a form sends 3 as "3", and count the matches."""

    def as_text(thing: object) -> str:
        whole = int(thing) if isinstance(thing, float) and thing.is_integer() else thing
        return whole if isinstance(whole, str) else json.dumps(whole)

    values = (look_up(record, field) for record in records)
    return sum(found is not ABSENT and as_text(found) == as_text(value) for found in values)


def point_at(value: Any, pointer: str) -> Any:
    """Follow an RFC 6901 pointer. A reply that lacks the value is as wrong as one that has another."""
    for token in pointer.split("/")[1:]:
        members = {str(index): item for index, item in enumerate(value)} if isinstance(value, list) else value
        key = token.replace("~1", "/").replace("~0", "~")
        if not isinstance(members, dict) or key not in members:
            return MISSING
        value = members[key]
    return value
