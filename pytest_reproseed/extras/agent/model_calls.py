"""Store a call to a model in any of the three APIs, and read what its request and its reply say.

Bodies come from other people's programs, so nothing here assumes that a key has its documented type. A stream is
stored with the pieces of each text joined, since a secret or a path can be split anywhere between two of them.
"""

import json
import re
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from enum import Enum
from typing import Any

from pydantic import BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

JsonObject = dict[str, Any]
OPENAI_PREFIX = "/openai/v1"
"""OpenAI's clients get a base URL of their own, so that no key is ever sent to the other provider."""
_SYSTEM_ROLES = ("system", "developer")
_TEXT_KEYS = {
    *("text", "thinking", "partial_json", "content", "refusal", "arguments", "input"),
    *("reasoning", "reasoning_content", "summary", "transcript"),
}
_RESPONSE_PLACE = ("type", "item_id", "output_index", "content_index", "summary_index")
_ENDINGS = ("message_stop", "response.completed", "response.incomplete", "response.failed")
Piece = tuple[Hashable, JsonObject, str]
"""A piece names the text that it belongs to, the object that holds it, and its key there."""


class Dialect(Enum):
    MESSAGES = "/messages"
    CHAT = "/chat/completions"
    RESPONSES = "/responses"

    @classmethod
    def of(cls, method: str, path: str) -> "Dialect | None":
        """Return None for a request that asks no model for a reply, such as one that counts tokens."""
        route = path.partition("?")[0].rstrip("/")
        return next((dialect for dialect in cls if method == "POST" and route.endswith(dialect.value)), None)


class Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)


class StreamEvent(Stored):
    event: str = ""
    data: Any


class ModelReply(Stored):
    status: int = Field(ge=0, le=999)
    """It is 0 if the agent went away before any answer came."""
    headers: dict[str, str] = {}
    body: Any = None
    text: str = ""
    """It holds the body, if that is not JSON."""
    events: list[StreamEvent] | None = None
    cut: bool = False


class ModelCall(Stored):
    number: int
    """Calls are numbered in the order of their arrival, from 1."""
    method: str
    path: str
    request: Any = None
    reply: ModelReply
    ms: int = 0

    @property
    def dialect(self) -> Dialect | None:
        return Dialect.of(self.method, self.path)

    @property
    def asks_a_model(self) -> bool:
        return self.dialect is not None


def objects(value: Any) -> list[JsonObject]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def nested_objects(value: Any) -> Iterator[JsonObject]:
    """Yield every object at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from nested_objects(inner)


def map_text(value: Any, change: Callable[[str], str]) -> Any:
    """Return a copy of JSON data with every text and key changed."""
    if isinstance(value, str):
        return change(value)
    if isinstance(value, list):
        return [map_text(inner, change) for inner in value]
    if isinstance(value, dict):
        return {change(key): map_text(inner, change) for key, inner in value.items()}
    return value


def _items(body: JsonObject) -> list[Any]:
    items = body.get("messages", body.get("input", []))
    return items if isinstance(items, list) else [{"role": "user", "content": items}]


def is_system(message: Any) -> bool:
    return inside(message, "role") in _SYSTEM_ROLES


def conversation(body: JsonObject) -> list[Any]:
    return [item for item in _items(body) if not is_system(item)]


def system_prompt(body: JsonObject) -> list[Any]:
    given = [body[key] for key in ("system", "instructions") if body.get(key)]
    return given + [item.get("content") for item in _items(body) if is_system(item)]


def tool_name(tool: JsonObject) -> str:
    return str(
        tool.get("name")
        or inside(tool, "function", "name")
        or inside(tool, "custom", "name")
        or tool.get("type")
    )


def tool_results(body: Any) -> Iterator[tuple[str, JsonObject, str]]:
    """Yield for each result in a request the id of its tool call, the object that holds it, and its key."""
    for item in nested_objects(body):
        for id_key, key in (("tool_use_id", "content"), ("tool_call_id", "content"), ("call_id", "output")):
            if id_key in item and key in item:
                yield str(item[id_key]), item, key


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in objects(content) if isinstance(part.get("text"), str))


def parse_events(text: str) -> list[StreamEvent]:
    """Parse server-sent events, except for a half one at the end, on which no client acts."""
    events = []
    for block in re.sub(r"\r\n?", "\n", text.removeprefix("\ufeff")).split("\n\n")[:-1]:
        fields = [
            (name, value.removeprefix(" "))
            for name, _, value in (line.partition(":") for line in block.split("\n"))
        ]
        if lines := [value for name, value in fields if name == "data"]:
            events.append(StreamEvent(event=dict(fields).get("event", ""), data=_data("\n".join(lines))))
    return events


def _data(text: str) -> JsonObject | str:
    try:
        data = json.loads(text)
    except ValueError:
        return text
    return data if isinstance(data, dict) else text


def render(event: StreamEvent) -> bytes:
    text = event.data if isinstance(event.data, str) else json.dumps(event.data)
    lines = [f"event: {event.event}"] * bool(event.event) + [f"data: {line}" for line in text.split("\n")]
    return ("\n".join(lines) + "\n\n").encode(errors="replace")


def is_finished(events: list[StreamEvent]) -> bool:
    return any(event.data == "[DONE]" or inside(event.data, "type") in _ENDINGS for event in events)


def join_pieces(events: list[StreamEvent]) -> list[StreamEvent]:
    """Move each text into the first event that has a piece of it. This changes the given events."""
    texts: dict[Hashable, tuple[JsonObject, str, list[str]]] = {}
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


def _pieces(data: JsonObject, call_ids: dict[str, str]) -> Iterator[Piece]:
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
        for item in nested_objects(data["choices"])
        for key, value in item.items()
    )


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Any

    def __str__(self) -> str:
        """The text is equal for calls with the same name and arguments."""
        return f"{self.name} {json.dumps(self.arguments, sort_keys=True, ensure_ascii=False)}"


@dataclass(frozen=True)
class Usage:
    input: int
    """It leaves out the tokens that were read from the provider's cache or written to it."""
    output: int
    cache_read: int = 0
    cache_write: int = 0

    @property
    def whole_input(self) -> int:
        return self.input + self.cache_read + self.cache_write


def tool_calls(reply: ModelReply) -> list[ToolCall]:
    return [call for item in _output(reply) for call in tool_calls_in(item)]


def tool_calls_in(item: JsonObject) -> Iterator[ToolCall]:
    """Yield the calls in a block, message or output item, of a reply or as a later request repeats it."""
    kind = str(item.get("type"))
    if kind.endswith(("tool_use", "_call")):
        arguments: Any = next(
            (item[key] for key in ("arguments", "input", "action", "operation") if key in item), {}
        )
        yield ToolCall(
            str(item.get("call_id") or item.get("id")), str(item.get("name") or kind), _read(arguments)
        )
    for call in [*objects(item.get("tool_calls")), {"function": item.get("function_call")}]:
        if isinstance(tool := call.get("function") or call.get("custom"), dict):
            arguments = tool.get("arguments", tool.get("input"))
            yield ToolCall(str(call.get("id")), str(tool.get("name")), _read(arguments))


def _read(arguments: Any) -> Any:
    try:
        return json.loads(arguments or "{}") if isinstance(arguments, str) else arguments
    except ValueError:
        return arguments


def spoken(reply: ModelReply) -> str:
    texts = (text_of([item]) or text_of(item.get("content")) for item in _output(reply))
    return "\n".join(filter(None, texts))


def error_of(reply: ModelReply) -> str:
    """Say what went wrong, or return an empty text if the model answered in full."""
    if not reply.status:
        return "no answer"
    errors = (
        inside(document, "error") or inside(document, "response", "error") for document in _documents(reply)
    )
    error = next(filter(None, errors), None) or next(
        (document for document in _documents(reply) if document.get("type") == "error"), None
    )
    if error or reply.status >= 300:
        return f"HTTP {reply.status}: {inside(error, 'message') or error or reply.text or reply.body or 'no body'}"
    return "the reply was cut short" if reply.cut else ""


def usage(reply: ModelReply) -> Usage | None:
    """Return the tokens used, or None unless the reply is whole and counts both its input and its output."""
    if error_of(reply) or (reply.events is not None and not is_finished(reply.events)):
        return None
    counts: dict[str, int] = {}
    for document in _documents(reply):
        given = (
            document.get("usage")
            or inside(document, "message", "usage")
            or inside(document, "response", "usage")
        )
        for key, count in (pair for part in nested_objects(given) for pair in part.items()):
            # The opening event of a stream counts only the first token of the output.
            if (
                type(count) is int
                and count > 0
                and (document.get("type"), key) != ("message_start", "output_tokens")
            ):
                counts[key] = max(count, counts.get(key, 0))
    read, written = counts.get("cache_read_input_tokens", 0), counts.get("cache_creation_input_tokens", 0)
    sent = counts.get("input_tokens") or counts.get("prompt_tokens", 0)
    received = counts.get("output_tokens") or counts.get("completion_tokens", 0)
    if not (received and sent + read + written):
        return None
    # Some servers count the model's reasoning only in the total.
    received = max(received, counts.get("total_tokens", 0) - sent - read - written)
    # OpenAI counts what it writes to its cache as part of the input.
    among_the_input = min(sent, counts.get("cache_write_tokens", 0))
    return Usage(sent - among_the_input, received, read, written + among_the_input)


def _documents(reply: ModelReply) -> list[JsonObject]:
    return objects([reply.body, *(event.data for event in reply.events or ())])


def _output(reply: ModelReply) -> list[JsonObject]:
    if reply.events is not None:
        events = _documents(reply)
        return _streamed_blocks(events) + _streamed_choices(events) + _streamed_items(events)
    messages = [choice.get("message") for choice in objects(inside(reply.body, "choices"))]
    return objects(inside(reply.body, "content")) + objects(messages) + objects(inside(reply.body, "output"))


def _streamed_blocks(events: list[JsonObject]) -> list[JsonObject]:
    blocks: dict[str, JsonObject] = {}
    for event in events:
        place = str(event.get("index"))
        if isinstance(event.get("content_block"), dict):
            blocks[place] = dict(event["content_block"])
        for key, into in (("text", "text"), ("partial_json", "arguments")):
            if place in blocks and (piece := inside(event, "delta", key)):
                blocks[place][into] = f"{blocks[place].get(into) or ''}{piece}"
    return list(blocks.values())


def _streamed_choices(events: list[JsonObject]) -> list[JsonObject]:
    messages: list[JsonObject] = []
    calls: dict[str, JsonObject] = {}
    for choice in (choice for event in events for choice in objects(event.get("choices"))):
        messages.append({"content": inside(choice, "delta", "content")})
        legacy = [{"function": function} for function in objects([inside(choice, "delta", "function_call")])]
        for piece in objects(inside(choice, "delta", "tool_calls")) + legacy:
            place = f"{choice.get('index')} {piece.get('index')}"
            if place not in calls or (piece.get("id") or calls[place]["id"]) != calls[place]["id"]:
                calls[place] = {"id": piece.get("id"), "function": {"name": "", "arguments": ""}}
                messages.append({"tool_calls": [calls[place]]})
            tool, whole = piece.get("function") or piece.get("custom"), calls[place]["function"]
            whole["name"] = whole["name"] or inside(tool, "name")
            whole["arguments"] += str(inside(tool, "arguments") or inside(tool, "input") or "")
    return messages


def _streamed_items(events: list[JsonObject]) -> list[JsonObject]:
    done = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    final = [item for event in events[-2:] for item in objects(inside(event, "response", "output"))]
    return objects(done) or final


def drop_token_lists(data: Any) -> None:
    """Remove log probabilities, which spell the text once more, a token at a time."""
    for item in nested_objects(data):
        if item.get("logprobs"):
            item["logprobs"] = [] if isinstance(item["logprobs"], list) else None
