"""The three model APIs, and where each keeps the parts of a request.

Bodies come from other people's programs, so nothing here assumes that a key has its documented type.
"""

from collections.abc import Iterator
from enum import Enum
from typing import Any

Json = dict[str, Any]

OPENAI_PREFIX = "/openai/v1"
"""OpenAI's clients get a base URL of their own, so that no key is ever sent to the other provider."""

_SYSTEM_ROLES = ("system", "developer")


class Dialect(Enum):
    MESSAGES = "/messages"
    CHAT = "/chat/completions"
    RESPONSES = "/responses"

    @classmethod
    def of(cls, method: str, path: str) -> "Dialect | None":
        """None for a request that asks no model for a reply, such as one that counts tokens."""
        route = path.partition("?")[0].rstrip("/")
        return next((one for one in cls if method == "POST" and route.endswith(one.value)), None)


def objects(value: Any) -> list[Json]:
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def inside(value: Any, *keys: str) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def walk(value: Any) -> Iterator[Json]:
    """Every object at any depth."""
    if isinstance(value, dict):
        yield value
        value = list(value.values())
    for inner in value if isinstance(value, list) else ():
        yield from walk(inner)


def _items(body: Json) -> list[Any]:
    items = body.get("messages", body.get("input", []))
    return items if isinstance(items, list) else [{"role": "user", "content": items}]


def is_system(message: Any) -> bool:
    return inside(message, "role") in _SYSTEM_ROLES


def conversation(body: Json) -> list[Any]:
    return [item for item in _items(body) if not is_system(item)]


def system_prompt(body: Json) -> list[Any]:
    given = [body[key] for key in ("system", "instructions") if body.get(key)]
    return given + [item.get("content") for item in _items(body) if is_system(item)]


def tool_name(tool: Json) -> str:
    return str(
        tool.get("name")
        or inside(tool, "function", "name")
        or inside(tool, "custom", "name")
        or tool.get("type")
    )


def tool_results(body: Any) -> Iterator[tuple[str, Json, str]]:
    """For each result in a request: the id of its tool call, the object that holds it, and its key there."""
    for item in walk(body):
        for id_key, key in (("tool_use_id", "content"), ("tool_call_id", "content"), ("call_id", "output")):
            if id_key in item and key in item:
                yield str(item[id_key]), item, key


def text_of(content: Any) -> str:
    if isinstance(content, str):
        return content
    return "\n".join(part["text"] for part in objects(content) if isinstance(part.get("text"), str))
