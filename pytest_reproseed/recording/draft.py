"""What a recording or an import has gathered, before it is a scenario file."""

from dataclasses import dataclass, field
from typing import Any
from urllib.parse import quote, urlsplit

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.passwords import Passwords
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.scrub.volatile import normalize

Step = dict[str, Any]
"""As it stands in the file."""

NAVIGATIONS = ("goto", "reload", "back")


@dataclass
class Action:
    """Times are in milliseconds, on a clock that all parts of one draft share."""

    step: Step
    began: float = 0.0
    ended: float = 0.0
    dialogs: list[Step] = field(default_factory=list)
    """The answers to the dialogs that it opened."""


@dataclass
class Fetch:
    method: str
    url: str
    kind: str
    """Playwright's resource type."""
    began: float
    ended: float | None = None
    waited: float = 0.0
    """How long the server took to begin its answer."""


@dataclass
class Draft:
    made_by: str
    actions: list[Action] = field(default_factory=list)
    fetches: list[Fetch] = field(default_factory=list)
    timers: list[tuple[float, float]] = field(default_factory=list)
    """When each was set, and when it was due."""
    moments: list[float] = field(default_factory=list)
    """When something happened that a replay must wait for."""
    ended: float = 0.0
    origin: Origin | None = None
    viewport: dict[str, int] | None = None
    oracle: dict[str, Any] = field(default_factory=lambda: {"id": "no-errors"})
    uploads: dict[str, bytes | None] = field(default_factory=dict)
    """The content of each file by its name, where it is known."""
    passwords: Passwords = field(default_factory=Passwords)
    warnings: list[str] = field(default_factory=list)

    def warn(self, text: str) -> None:
        if text not in self.warnings:
            self.warnings.append(text)

    def path_of(self, url: str) -> str | None:
        """None for a URL that is not on the app."""
        if url.startswith("/") and not url.startswith("//"):
            return url
        if not self.origin or origin_of(url) != self.origin:
            return None
        parts = urlsplit(url)
        path = "/" + parts.path.lstrip("/\\") + "?" * bool(parts.query) + parts.query
        path += "#" * bool(parts.fragment) + parts.fragment
        return "".join(one if one.isprintable() else quote(one, errors="replace") for one in path)

    def visit(self, url: str, place: str = "") -> Step | None:
        """The first origin that is visited is the app's."""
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


def origin_of(url: str) -> Origin | None:
    try:
        parts = urlsplit(url)
        return Origin.parse(f"{parts.scheme}://{parts.netloc.rpartition('@')[2]}", "")
    except (ValueError, ReproseedError):
        return None


def placed(step: Step, page: int, frames: list[str]) -> Step:
    frame = {"frame": frames[0] if len(frames) == 1 else frames} if frames else {}
    return {**step, **frame, **({"page": page} if page > 1 else {})}
