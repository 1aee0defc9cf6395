"""Server-sent events. A stream is stored with the pieces of each text joined.

A secret or a path can be split anywhere between two pieces, and only the whole can be recognized.
"""

import json
import re
from collections.abc import Hashable, Iterator
from typing import Any

from pytest_reproseed.extras.agent.dialects import Json, inside, objects, walk
from pytest_reproseed.extras.agent.model import Event

_TEXT_KEYS = {
    *("text", "thinking", "partial_json", "content", "refusal", "arguments", "input"),
    *("reasoning", "reasoning_content", "summary", "transcript"),
}
_RESPONSE_PLACE = ("type", "item_id", "output_index", "content_index", "summary_index")
_ENDINGS = ("message_stop", "response.completed", "response.incomplete", "response.failed")

Piece = tuple[Hashable, Json, str]
"""The text that it belongs to, the object that holds it, and its key there."""


def parse_events(text: str) -> list[Event]:
    """What follows the last empty line is half an event, which no client acts on."""
    events = []
    for block in re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).split("\n\n")[:-1]:
        fields = [
            (name, value.removeprefix(" "))
            for name, _, value in (line.partition(":") for line in block.split("\n"))
        ]
        if lines := [value for name, value in fields if name == "data"]:
            events.append(Event(event=dict(fields).get("event", ""), data=_data("\n".join(lines))))
    return events


def _data(text: str) -> Json | str:
    try:
        data = json.loads(text)
    except ValueError:
        return text
    return data if isinstance(data, dict) else text


def render(event: Event) -> bytes:
    text = event.data if isinstance(event.data, str) else json.dumps(event.data)
    lines = [f"event: {event.event}"] * bool(event.event) + [f"data: {line}" for line in text.split("\n")]
    return ("\n".join(lines) + "\n\n").encode(errors="replace")


def is_finished(events: list[Event]) -> bool:
    return any(one.data == "[DONE]" or inside(one.data, "type") in _ENDINGS for one in events)


def join_pieces(events: list[Event]) -> list[Event]:
    """Move each text into the first event that has a piece of it. Changes the events."""
    texts: dict[Hashable, tuple[Json, str, list[str]]] = {}
    call_ids: dict[str, str] = {}
    kept = []
    for event in events:
        moved = False
        for place, holder, key in _pieces(event.data, call_ids) if isinstance(event.data, dict) else ():
            pieces = texts.setdefault(place, (holder, key, []))[2]
            pieces.append(holder[key])
            if len(pieces) > 1:
                holder[key], moved = "", True
        if not (moved and _is_empty(event.data)):
            kept.append(event)
    for holder, key, pieces in texts.values():
        holder[key] = "".join(pieces)
    return kept


def _pieces(data: Json, call_ids: dict[str, str]) -> Iterator[Piece]:
    if isinstance(data.get("delta"), str) and data["delta"]:
        yield tuple(str(data.get(key)) for key in _RESPONSE_PLACE), data, "delta"
    for key in ("content_block", "delta"):
        yield from _texts(data.get(key), f"block {data.get('index')}", call_ids)
    for choice in objects(data.get("choices")):
        yield from _texts(choice.get("delta", choice), f"choice {choice.get('index')}", call_ids)


def _texts(holder: Any, place: str, call_ids: dict[str, str]) -> Iterator[Piece]:
    for key, value in holder.items() if isinstance(holder, dict) else ():
        if key in _TEXT_KEYS and isinstance(value, str) and value:
            yield (place, key), holder, key
        yield from _texts(value, f"{place} {key}", call_ids)
        for item in objects(value):
            inner = f"{place} {key} {item.get('index')}"
            # Some providers give all tool calls one index, and tell them apart by their ids alone.
            call_ids[inner] = str(item.get("id") or call_ids.get(inner))
            yield from _texts(item, f"{inner} {call_ids[inner]}", call_ids)


def _is_empty(data: Any) -> bool:
    if "choices" not in data:
        return True
    return not data.get("usage") and not any(
        value and key not in ("index", "role", "type") and not isinstance(value, dict | list)
        for item in walk(data["choices"])
        for key, value in item.items()
    )
