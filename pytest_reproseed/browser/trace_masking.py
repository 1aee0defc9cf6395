"""Mask the secrets in a Playwright trace, so that Playwright's viewer still opens it.

A trace is a zip of logs, which have one JSON event a line, and of resources that the events name by SHA-1.
"""

import hashlib
import json
import re
import zipfile
from collections.abc import Iterator, Sequence
from io import BytesIO
from pathlib import PurePosixPath
from typing import Any

from pytest_reproseed.scrub.redaction import MASK, redact, redact_code, redact_learned
from pytest_reproseed.scrub.secret_values import learn_headers, learn_secret, learn_stored

_LOGS = (".trace", ".network", ".stacks")
_PICTURES = (".jpeg", ".jpg", ".png", ".webp")
_SHA1 = re.compile(r"[0-9a-f]{40}")
_CURRENT_VALUE = "__playwright_value_"


def masked_traces(traces: Sequence[bytes]) -> list[bytes]:
    """Learn the secrets that any of the traces shows, and then mask all of them."""
    archives = [_unpacked(trace) for trace in traces]
    for archive in archives:
        for name in filter(_is_log, archive):
            _learn_from(_events(archive[name]))
    return [_packed(_masked(archive)) for archive in archives]


def _unpacked(trace: bytes) -> dict[str, bytes]:
    with zipfile.ZipFile(BytesIO(trace)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}


def _packed(files: dict[str, bytes]) -> bytes:
    with zipfile.ZipFile(buffer := BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return buffer.getvalue()


def _is_log(name: str) -> bool:
    return "/" not in name and name.endswith(_LOGS)


def _events(log: bytes) -> list[Any]:
    return [json.loads(line) for line in log.split(b"\n") if line.strip()]


def _learn_from(events: list[Any]) -> None:
    """Only the trace shows what `page.request` sent, and a password that the app itself filled in."""
    for record in _records(events):
        learn_headers(_pairs(record.get("headers")))
        for name, value in (*_pairs(record.get("cookies")), *_pairs(record.get("localStorage"))):
            learn_stored(name, value)
        if record.get("type") == "password" and isinstance(record.get("value"), str):
            learn_secret(record["value"])


def _records(data: Any) -> Iterator[dict[str, Any]]:
    waiting = [data]
    while waiting:
        if isinstance(item := waiting.pop(), dict):
            yield item
            waiting += item.values()
        elif isinstance(item, list):
            waiting += item


def _pairs(listed: Any) -> list[tuple[str, str]]:
    entries = [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []
    return [(str(entry.get("name")), str(entry.get("value"))) for entry in entries]


def _masked(archive: dict[str, bytes]) -> dict[str, bytes]:
    files, renamed = {}, {}
    logs = {name: _events(archive[name]) for name in filter(_is_log, archive)}
    dropped = {PurePosixPath(frame).name for events in logs.values() for frame in _drop_telling_film(events)}
    for name, content in archive.items():
        if not _is_log(name) and PurePosixPath(name).name not in dropped:
            masked = _masked_resource(name, content)
            # The hash of a small body would let a weak password be guessed.
            if masked != content and (old := _SHA1.search(name)):
                renamed[old[0]] = hashlib.sha1(masked, usedforsecurity=False).hexdigest()
                name = name.replace(old[0], renamed[old[0]])
            files[name] = masked
    for name, events in logs.items():
        for record in _records(events):
            # A field that is filled key by key shows each beginning of the password.
            if record.get("type") == "password" and record.get(_CURRENT_VALUE):
                record[_CURRENT_VALUE] = MASK
        log = "".join(json.dumps(event, separators=(",", ":")) + "\n" for event in redact(events))
        files[name] = _SHA1.sub(lambda sha1: renamed.get(sha1[0], sha1[0]), log).encode()
    return files


def _drop_telling_film(events: list[Any]) -> list[str]:
    """Take out the film strip, which cannot be masked, if a page showed a secret. Return its pictures' names."""
    pages = [event["snapshot"].get("html") for event in events if event.get("type") == "frame-snapshot"]
    shown = list(_shown_texts(pages))
    if redact(shown) == shown:
        return []
    frames = [event for event in events if event.get("type") == "screencast-frame"]
    events[:] = [event for event in events if event.get("type") != "screencast-frame"]
    return [frame.get("file") or frame["sha1"] for frame in frames]


def _shown_texts(nodes: list[Any]) -> Iterator[str]:
    """A node is a text, `[tag, attributes, *children]`, or a reference to one of an earlier snapshot."""
    waiting = list(nodes)
    while waiting:
        match waiting.pop():
            case str(text):
                yield text
            case [str(tag), dict(attributes), *children] if tag != "STYLE":
                waiting += children
                if attributes.get("type") not in ("password", "hidden"):
                    waiting.append(attributes.get(_CURRENT_VALUE))


def _masked_resource(name: str, content: bytes) -> bytes:
    suffix = PurePosixPath(name).suffix
    if suffix in _PICTURES:
        return content
    text = content.decode(errors="surrogateescape")
    # The viewer draws the pages with their style sheets, where `.password:"…"` gives nothing away.
    masked: str = redact_learned(redact_code(text, name)) if suffix == ".css" else redact(text)
    return masked.encode(errors="surrogateescape")
