"""Read the calls and requests out of a Playwright trace.zip. Nothing in it is unpacked to disk.

Each browser context is a NAME.trace and a NAME.network, with one JSON event a line. Up to format 3 a call
is one event with `metadata`; since then it is a `before` and an `after`, whatever the test's language.
"""

import json
import zipfile
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.draft import Fetch

MAX_ARCHIVE_BYTES = 1_000_000_000
MAX_EXPANDED_BYTES = 500_000_000
MAX_LINE_BYTES = 50_000_000
MAX_EVENTS = 500_000
KNOWN_VERSIONS = range(3, 11)

TraceEvent = dict[str, Any]


@dataclass
class TracedCall:
    owner: str
    method: str
    params: TraceEvent = field(repr=False)
    began: float
    ended: float
    title: str = ""
    page_id: str | None = None
    failed: bool = False
    log: list[str] = field(default_factory=list, repr=False)
    frames: list[str] = field(default_factory=list)
    """These are the ids of its page's iframes."""
    target_frame: str | None = None
    """A snapshot shows its element in this iframe."""
    question: str = ""
    """The latest dialog before it asked this."""


@dataclass
class TracedContext:
    options: TraceEvent = field(default_factory=dict, repr=False)
    version: int = 0
    calls: dict[str, TracedCall] = field(default_factory=dict)
    pages: list[str] = field(default_factory=list)
    """They are in the order of their opening."""
    fetches: list[Fetch] = field(default_factory=list)
    errors: list[float] = field(default_factory=list)
    first_url: str = ""
    question: str = ""
    """The latest dialog asked this. Older traces do not tell."""

    def take(self, event: TraceEvent, line: bytes) -> None:
        kind = event["type"]
        if old := event.get("metadata"):
            event = {**old, "class": old["type"], "callId": old["id"], "time": old["startTime"]}
        call = self.calls.get(event.get("callId", ""))
        if kind == "context-options":
            self.options, self.version = dict(event.get("options") or {}), int(event.get("version", 0))
        elif kind in ("before", "action") and not event.get("internal"):
            self.calls[event["callId"]] = call = _call(event)
            call.question = self.question
            self._saw_page(call.page_id)
        elif kind == "log" and call:
            call.log.append(str(event["message"]))
        elif kind == "frame-snapshot":
            self._snapshot(event["snapshot"], line)
        elif kind == "resource-snapshot":
            self.fetches.append(_fetch(event["snapshot"]))
        elif kind == "event" and event.get("method") == "page":
            self._saw_page(event["params"].get("pageId") or event["params"]["page"]["guid"])
        elif kind == "event" and event.get("method") == "dialog":
            self.question = str(event["params"].get("message", ""))
        elif event.get("messageType") == "error" or event.get("method") == "pageError":
            self.errors.append(float(event["time"]))
        if kind in ("after", "action") and call:
            call.ended = max(call.began, float(event.get("endTime") or 0))
            call.log += map(str, event.get("log") or ())
            # Until lately, an assertion that failed was a call that succeeded.
            result = event.get("result")
            matches = result.get("matches") if isinstance(result, dict) else None
            call.failed = bool(event.get("error")) or matches == bool(call.params.get("isNot"))

    def _saw_page(self, page_id: str | None) -> None:
        if page_id and page_id not in self.pages:
            self.pages.append(page_id)

    def _snapshot(self, snapshot: TraceEvent, line: bytes) -> None:
        self._saw_page(snapshot["pageId"])
        if snapshot.get("isMainFrame"):
            self.first_url = self.first_url or str(snapshot["frameUrl"])
        if not (call := self.calls.get(name := snapshot.get("callId", ""))):
            return
        call.page_id = call.page_id or snapshot["pageId"]
        if not snapshot.get("isMainFrame"):
            call.frames = list(dict.fromkeys([*call.frames, snapshot["frameId"]]))
            mark = name if "phase" not in snapshot else "" if snapshot["phase"] != "before" else None
            if f'"__playwright_target__":"{mark}"'.encode() in line:
                call.target_frame = snapshot["frameId"]


def _call(event: TraceEvent) -> TracedCall:
    began = float(event["startTime"])
    title = str(event.get("title") or event.get("apiName") or "")
    params = dict(event.get("params") or {})
    return TracedCall(
        str(event["class"]), str(event["method"]), params, began, began, title, event.get("pageId")
    )


def _fetch(entry: TraceEvent) -> Fetch:
    request, began, took = (
        entry["request"],
        float(entry.get("_monotonicTime", 0)),
        float(entry.get("time", -1)),
    )
    kind = entry.get("_resourceType")
    if not kind:
        headers = {header["name"].lower(): header["value"] for header in request.get("headers", ())}
        wanted = headers.get("sec-fetch-dest", "document" if "text/html" in headers.get("accept", "") else "")
        kind = {"empty": "fetch", "iframe": "document"}.get(wanted, wanted)
    waited = float(entry.get("timings", {}).get("wait", 0))
    return Fetch(
        str(request["method"]), str(request["url"]), kind, began, began + took if took >= 0 else None, waited
    )


def read_trace(path: Path) -> list[TracedContext]:
    if path.stat().st_size > MAX_ARCHIVE_BYTES:
        raise ReproseedError(f"{path}: a trace may be 1 GB at most. Trace one test, without screenshots.")
    try:
        with zipfile.ZipFile(path) as archive:
            return _contexts(archive, path)
    except (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError) as error:
        cause = "it is encrypted" if "encrypted" in str(error) else str(error).rstrip(".")
        raise ReproseedError(f"{path}: the archive cannot be read ({cause}). Copy the trace again.") from None


def _contexts(archive: zipfile.ZipFile, path: Path) -> list[TracedContext]:
    members = [
        member
        for member in archive.infolist()
        if member.filename.endswith((".trace", ".network"))
        and not {"__MACOSX", "resources"} & {*member.filename.split("/")[:-1]}
    ]
    if not any(member.filename.endswith(".trace") for member in members):
        inner = next((name for name in archive.namelist() if name.lower().endswith(".zip")), None)
        way = f"Unpack it, and import {inner!r}." if inner else "Give the trace.zip that Playwright wrote."
        raise ReproseedError(f"{path}: this archive holds no .trace file. {way}")
    # zipfile gives no more of a member than the size that is stated here.
    if sum(member.file_size for member in members) > MAX_EXPANDED_BYTES:
        raise ReproseedError(
            f"{path}: its events expand to more than 500 MB. Trace one test, without snapshots."
        )
    if any(member.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for member in members):
        raise ReproseedError(
            f"{path}: it was packed again with another method. Give the trace as Playwright wrote it."
        )
    contexts: dict[str, TracedContext] = {}
    for count, (name, number, line) in enumerate(_lines(archive, members)):
        place = f"{path}: line {number} of {name!r}"
        if count >= MAX_EVENTS or len(line) > MAX_LINE_BYTES:
            raise ReproseedError(f"{place}: a trace may have 500,000 events of 50 MB each. Trace one test.")
        try:
            if line.strip():
                contexts.setdefault(name.rpartition(".")[0], TracedContext()).take(json.loads(line), line)
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError):
            raise ReproseedError(
                f"{place} is not an event of Playwright's. Record the trace again."
            ) from None
    return list(contexts.values())


def _lines(archive: zipfile.ZipFile, members: list[zipfile.ZipInfo]) -> Iterator[tuple[str, int, bytes]]:
    for member in members:
        with archive.open(member) as file:
            number = 0
            while line := file.readline(MAX_LINE_BYTES + 1):
                number += 1
                yield member.filename, number, line
