"""What a model said, in whichever API and whether or not it was streamed."""

import json
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from pytest_reproseed.extras.agent.dialects import Json, inside, objects, text_of, walk
from pytest_reproseed.extras.agent.model import Reply
from pytest_reproseed.extras.agent.streams import is_finished


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: Any

    def __str__(self) -> str:
        """Equal for calls with the same name and arguments."""
        return f"{self.name} {json.dumps(self.arguments, sort_keys=True, ensure_ascii=False)}"


@dataclass(frozen=True)
class Usage:
    input: int
    """Without the tokens that were read from the provider's cache or written to it."""
    output: int
    cache_read: int = 0
    cache_write: int = 0


def tool_calls(reply: Reply) -> list[ToolCall]:
    return [call for item in _output(reply) for call in tool_calls_in(item)]


def tool_calls_in(item: Json) -> Iterator[ToolCall]:
    """`item` is a block, a message or an output item, of a reply or as a later request repeats it."""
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


def spoken(reply: Reply) -> str:
    texts = (text_of([item]) or text_of(item.get("content")) for item in _output(reply))
    return "\n".join(filter(None, texts))


def error_of(reply: Reply) -> str:
    """Empty if the model answered in full."""
    if not reply.status:
        return "no answer"
    errors = (inside(one, "error") or inside(one, "response", "error") for one in _documents(reply))
    error = next(filter(None, errors), None) or next(
        (one for one in _documents(reply) if one.get("type") == "error"), None
    )
    if error or reply.status >= 300:
        return f"HTTP {reply.status}: {inside(error, 'message') or error or reply.text or reply.body or 'no body'}"
    return "the reply was cut short" if reply.cut else ""


def usage(reply: Reply) -> Usage | None:
    """None unless the reply is whole and counts both its input and its output."""
    if error_of(reply) or (reply.events is not None and not is_finished(reply.events)):
        return None
    counts: dict[str, int] = {}
    for one in _documents(reply):
        given = one.get("usage") or inside(one, "message", "usage") or inside(one, "response", "usage")
        for key, count in (pair for part in walk(given) for pair in part.items()):
            # The opening event of a stream counts only the first token of the output.
            if (
                type(count) is int
                and count > 0
                and (one.get("type"), key) != ("message_start", "output_tokens")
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


def _documents(reply: Reply) -> list[Json]:
    return objects([reply.body, *(event.data for event in reply.events or ())])


def _output(reply: Reply) -> list[Json]:
    if reply.events is not None:
        events = _documents(reply)
        return _streamed_blocks(events) + _streamed_choices(events) + _streamed_items(events)
    messages = [choice.get("message") for choice in objects(inside(reply.body, "choices"))]
    return objects(inside(reply.body, "content")) + objects(messages) + objects(inside(reply.body, "output"))


def _streamed_blocks(events: list[Json]) -> list[Json]:
    blocks: dict[str, Json] = {}
    for event in events:
        place = str(event.get("index"))
        if isinstance(event.get("content_block"), dict):
            blocks[place] = dict(event["content_block"])
        for key, into in (("text", "text"), ("partial_json", "arguments")):
            if place in blocks and (piece := inside(event, "delta", key)):
                blocks[place][into] = f"{blocks[place].get(into) or ''}{piece}"
    return list(blocks.values())


def _streamed_choices(events: list[Json]) -> list[Json]:
    messages: list[Json] = []
    calls: dict[str, Json] = {}
    for choice in (choice for event in events for choice in objects(event.get("choices"))):
        messages.append({"content": inside(choice, "delta", "content")})
        legacy = [{"function": one} for one in objects([inside(choice, "delta", "function_call")])]
        for piece in objects(inside(choice, "delta", "tool_calls")) + legacy:
            place = f"{choice.get('index')} {piece.get('index')}"
            if place not in calls or (piece.get("id") or calls[place]["id"]) != calls[place]["id"]:
                calls[place] = {"id": piece.get("id"), "function": {"name": "", "arguments": ""}}
                messages.append({"tool_calls": [calls[place]]})
            tool, whole = piece.get("function") or piece.get("custom"), calls[place]["function"]
            whole["name"] = whole["name"] or inside(tool, "name")
            whole["arguments"] += str(inside(tool, "arguments") or inside(tool, "input") or "")
    return messages


def _streamed_items(events: list[Json]) -> list[Json]:
    done = [event.get("item") for event in events if event.get("type") == "response.output_item.done"]
    final = [item for event in events[-2:] for item in objects(inside(event, "response", "output"))]
    return objects(done) or final


def drop_token_lists(data: Any) -> None:
    """Log probabilities spell the text once more, a token at a time."""
    for item in walk(data):
        if item.get("logprobs"):
            item["logprobs"] = [] if isinstance(item["logprobs"], list) else None
