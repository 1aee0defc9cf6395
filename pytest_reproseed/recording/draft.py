"""A draft holds what a recording or an import has gathered, with its passwords kept apart."""

import os
import re
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, unquote_plus, urlsplit

from pytest_reproseed.errors import ReproseedError, is_secret
from pytest_reproseed.recording.addresses import PIECE, is_token, with_wildcards
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scrub.redaction import MASKS, redact_code, redact_random, redact_unmistakable
from pytest_reproseed.scrub.secret_names import is_secret_variable, is_word
from pytest_reproseed.scrub.secret_values import remember_secret
from pytest_reproseed.scrub.volatile import normalize

StepData = dict[str, Any]
"""This is a step as it stands in the file."""

SLOW_MS = 300
# The page's clock and the network's are read in different processes.
_SKEW_MS = 3
_HINT = re.compile(
    r"pass(?:w(?:or)?[dt]|phrase|code)|(?<![a-z])(?:pass|pwd?|pin|otp|cv[cv])(?![a-z])|secret|api[ _-]?key"
    r"|kennwort|mot de passe|contrase[nñ]a|senha|wachtwoord|has[lł]o|\u043f\u0430\u0440\u043e\u043b"
    r"|密码|密碼|パスワード|비밀번호"
)
_ORDINARY = re.compile(
    r"(?<![a-z])(?:(?:user|first|last|full|nick|sur)?name(?!=)|e-?mail|search(?:box)?|query|filter|title|subject"
    r"|comment|message|notes?|description|address|street|city|country|zip|phone|company|date|quantity|amount|price"
    r"|url|todo|task)(?![a-z])"
)
_FEWEST_CHARACTERS = 4


def sounds_secret(description: str) -> bool:
    """Judge a field that is known only by its selectors, or a prompt's question."""
    return bool(_HINT.search(_in_words(description)))


def may_be_a_password(text: str, description: str = "") -> bool:
    """Judge what was typed into a field of unknown kind. It is a password unless something says otherwise."""
    words = _in_words(description)
    is_ordinary = _ORDINARY.search(words) and not re.search("code|key|token", words)
    return len(text) >= _FEWEST_CHARACTERS and "\n" not in text and not is_ordinary


def _in_words(description: str) -> str:
    return re.sub("(?<=[a-z])(?=[A-Z])", " ", description).lower()


class Passwords:
    """Passwords stay out of a scenario, which names an environment variable for each."""

    def __init__(self) -> None:
        self._names: dict[str, str] = {}
        self.meanings: dict[str, str] = {}
        """It says what a variable stands for, unless that is known to be a password."""

    def __repr__(self) -> str:
        return f"<Passwords {self.variables}>"

    @property
    def variables(self) -> list[str]:
        return list(self._names.values())

    def reference(self, value: str, kind: str = "PASSWORD", meaning: str = "") -> dict[str, str] | str:
        """Name the password's variable. Each has its own, so that a wrong attempt stays wrong."""
        if not value:
            return ""
        if value not in self._names:
            remember_secret(value)
            self._names[value] = self._name_for(value, f"REPROSEED_{kind}")
            if meaning:
                self.meanings[self._names[value]] = meaning
        return {"env": self._names[value]}

    def _name_for(self, value: str, stem: str) -> str:
        for name, held in sorted(os.environ.items()):
            if held == value and name.isascii() and name.isidentifier() and is_secret_variable(name):
                return name
        names = (stem + f"_{number}" * (number > 1) for number in range(1, 1_000_000))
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
        has_a_token = text not in plain and redact_random(redact_code(text)) != text
        return has_a_token or any(value in text for value in typed)

    def in_parts(self, path: str) -> str | list[dict[str, str] | str]:
        """Return the address, or its parts with a variable for each password and token."""
        spans = [piece.span() for piece in PIECE.finditer(path) if self._is_secret(piece)]
        if len(PIECE.findall(redact_unmistakable(path))) != len(PIECE.findall(path)):
            # A secret reaches over several pieces.
            spans = [(1, len(path))]
        parts: list[dict[str, str] | str] = []
        place, shown = 0, ""
        for start, end in spans:
            shown += path[place:start]
            meaning = f"what follows {shown} in the address, which may be a token"
            parts += [path[place:start], self.reference(path[start:end], "TOKEN", meaning)]
            place, shown = end, f"{shown}*"
        return list(filter(None, [*parts, path[place:]])) if parts else path

    def out_of(self, pattern: str, wildcard: str = "*") -> str:
        """Put a wildcard in place of each password and token in a pattern for addresses."""
        masked = MASKS.sub(wildcard, redact_unmistakable(pattern))
        return with_wildcards(masked, self._is_secret, wildcard)

    def _is_secret(self, piece: re.Match[str]) -> bool:
        value = unquote_plus(piece[0])
        is_typed = piece.string.endswith("=", 0, piece.start()) and (
            value in self._names or self.stands_in(value)
        )
        return is_typed or is_token(piece) or redact_unmistakable(piece[0]) != piece[0]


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
    knows_requests: bool = True
    """It is false if the source does not list them or a WebSocket was open, so that `fetches` proves nothing."""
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

    route, mark, query = with_wildcards(path).partition("?")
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
