"""A draft holds what a recording or an import has gathered, with its passwords kept apart."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote_plus, urlsplit

from pytest_reproseed.errors import ReproseedError, is_secret
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scrub.redaction import MASKS, SecretKind, find_secrets, redact_code, redact_unmistakable
from pytest_reproseed.scrub.secret_names import is_secret_variable, is_word
from pytest_reproseed.scrub.secret_values import remember_secret
from pytest_reproseed.scrub.volatile import normalize

StepData = dict[str, Any]
"""This is a step as it stands in the file."""

SLOW_MS = 300
# The page's clock and the network's are read in different processes.
_SKEW_MS = 3
_VARIABLE = "REPROSEED_PASSWORD"
_HINT = re.compile(
    r"pass(?:w(?:or)?[dt]|phrase|code)|(?<![a-z])(?:pass|pwd?|pin|otp|cv[cv])(?![a-z])|secret|api[ _-]?key"
    r"|kennwort|mot de passe|contrase[nñ]a|senha|wachtwoord|has[lł]o|\u043f\u0430\u0440\u043e\u043b"
    r"|密码|密碼|パスワード|비밀번호"
)
_RANDOM_RUN = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)(?=\d*[A-Za-z])[A-Za-z0-9]{16,}")


def may_hold_a_token(path: str) -> bool:
    """Judge an address by its look. A magic link's token cannot be told from an id that a replay needs."""
    is_named_so = any(found.kind in (SecretKind.FIELD, SecretKind.URL) for found in find_secrets(path))
    return is_named_so or bool(_RANDOM_RUN.search(path))


def sounds_secret(description: str) -> bool:
    """Judge a field that is known only by its selectors, or a prompt's question."""
    return bool(_HINT.search(re.sub("(?<=[a-z])(?=[A-Z])", " ", description).lower()))


class Passwords:
    """Passwords stay out of a scenario, which names an environment variable for each."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}

    def __repr__(self) -> str:
        return f"<Passwords {self.variables}>"

    @property
    def variables(self) -> list[str]:
        return list(self._names.values())

    def reference(self, value: str) -> dict[str, str] | str:
        """Name the password's variable. Each has its own, so that a wrong attempt stays wrong."""
        if not value:
            return ""
        if value not in self._names:
            remember_secret(value)
            self._names[value] = self._name_for(value)
        return {"env": self._names[value]}

    def _name_for(self, value: str) -> str:
        for name, held in sorted(os.environ.items()):
            if held == value and name.isascii() and name.isidentifier() and is_secret_variable(name):
                return name
        names = (_VARIABLE + f"_{number}" * (number > 1) for number in range(1, 1_000_000))
        return next(name for name in names if name not in self._names.values() and name not in os.environ)

    def instead_of(self, value: object) -> object:
        """Return a reference if a password or a token was typed into a plain field, and else the value."""
        if isinstance(value, list):
            return list(map(self.instead_of, value))
        return self.reference(value) if isinstance(value, str) and self.stands_in(value) else value

    def stands_in(self, text: str) -> bool:
        """Say whether the text holds a token or a password. "admin" in another field is just a name."""
        plain = [value for value in self._names if not is_secret(value) or is_word(value)]
        typed = (value for value in self._names if value not in plain)
        return any(value in text for value in typed) or (text not in plain and redact_code(text) != text)

    def out_of(self, path: str, wildcard: str = "") -> str:
        """Take the passwords and tokens out of an address, or put the wildcard of a pattern in their place.

        A query can do without a value. Elsewhere a mask stays, since a shorter path is another page's.
        """

        def kept(found: re.Match[str]) -> str:
            value = unquote_plus(found[0])
            return wildcard if value in self._names or self.stands_in(value) else found[0]

        masked: str = redact_unmistakable(re.sub(r"(?<==)[^&#]+", kept, path))
        return MASKS.sub(wildcard, masked) if wildcard else masked


@dataclass
class TimedStep:
    """This is a step and when it happened, in milliseconds on a clock that all parts of one draft share."""

    step: StepData
    began: float = 0.0
    ended: float = 0.0
    dialogs: list[StepData] = field(default_factory=list)
    """These are the answers to the dialogs that it opened."""


@dataclass
class Fetch:
    method: str
    url: str
    kind: str
    """This is Playwright's resource type."""
    began: float
    ended: float | None = None
    waited: float = 0.0
    """The server took this long to begin its answer."""


@dataclass
class ScenarioDraft:
    made_by: str
    actions: list[TimedStep] = field(default_factory=list)
    fetches: list[Fetch] = field(default_factory=list)
    timers: list[tuple[float, float]] = field(default_factory=list)
    """Each has the time when it was set, and the time when it was due."""
    moments: list[float] = field(default_factory=list)
    """At these times something happened that a replay must wait for."""
    ended: float = 0.0
    origin: Origin | None = None
    viewport: dict[str, int] | None = None
    oracle: dict[str, Any] = field(default_factory=lambda: {"id": "no-errors"})
    uploads: dict[str, bytes | None] = field(default_factory=dict)
    """It maps each file's name to its content, where that is known."""
    passwords: Passwords = field(default_factory=Passwords)
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def path_of(self, url: str) -> str | None:
        """Return the URL's path on the app, or None if it is elsewhere."""
        if url.startswith("/") and not url.startswith("//"):
            return url
        if not self.origin or origin_of(url) != self.origin:
            return None
        parts = urlsplit(url)
        path = "/" + parts.path.lstrip("/\\") + "?" * bool(parts.query) + parts.query
        path += "#" * bool(parts.fragment) + parts.fragment
        return "".join(
            character if character.isprintable() else quote(character, errors="replace") for character in path
        )

    def visit(self, url: str, place: str = "") -> StepData | None:
        """Return the step that opens the URL. The first origin that is visited is the app's."""
        self.origin = self.origin or origin_of(url)
        if path := self.path_of(url):
            if "@" in url and urlsplit(url).username:
                self.warn(f"{place}the user and password in the address were left out.")
            if "<UUID>" in normalize(path):
                self.warn(f"{place}the address {path} has an id that may be another after a reset.")
            return {"kind": "goto", "path": path}
        if url != "about:blank":
            self.warn(f"{place}the visit to {origin_of(url) or url[:60]} was left out: it is not on the app.")
        return None


def begun_between(fetches: list[Fetch], start: float, end: float) -> list[Fetch]:
    return [fetch for fetch in fetches if start <= fetch.began + _SKEW_MS < end]


def pattern_for(path: str) -> str:
    """Return the path with * for each part that will be another on the next run."""

    def segment(found: re.Match[str]) -> str:
        return found[0] if normalize(f"/{found[0]}") == f"/{found[0]}" else "*"

    def parameter(found: re.Match[str]) -> str:
        return found[0] if normalize(f"?{found[0]}") == f"?{found[0]}" else f"{found[1]}=*"

    route, mark, query = path.partition("?")
    return re.sub("[^/]+", segment, route) + mark + re.sub("([^&=]+)=[^&]*", parameter, query)


def origin_of(url: str) -> Origin | None:
    try:
        parts = urlsplit(url)
        return Origin.parse(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", "")
    except (ValueError, ReproseedError):
        return None


def placed(step: StepData, page: int, frames: list[str]) -> StepData:
    """Return the step with its page and frames."""
    frame = {"frame": frames[0] if len(frames) == 1 else frames} if frames else {}
    return {**step, **frame, **({"page": page} if page > 1 else {})}


def click_step(button: str | None, modifiers: list[str] | None) -> StepData:
    extras = {"button": None if button == "left" else button, "modifiers": modifiers}
    return {"kind": "click"} | {key: value for key, value in extras.items() if value}


def wait_for_step(state: str) -> StepData:
    return {"kind": "waitFor"} | ({} if state == "visible" else {"state": state})


def offline_step(on: bool) -> StepData:
    return {"kind": "offline"} | ({} if on else {"on": False})
