"""Find and count the records in a JSON reply, or pick one value from it."""

import json
from collections.abc import Iterator
from typing import Any

from pytest_reproseed.runtime.errors import ReproseedError

ABSENT = object()
MISSING = "<missing>"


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
    """A form sends 3 as "3", so values are compared as text."""

    def as_text(thing: object) -> str:
        whole = int(thing) if isinstance(thing, float) and thing.is_integer() else thing
        return whole if isinstance(whole, str) else json.dumps(whole)

    values = (look_up(record, field) for record in records)
    return sum(found is not ABSENT and as_text(found) == as_text(value) for found in values)


def point_at(value: Any, pointer: str) -> Any:
    """By RFC 6901. A reply that lacks the value is as wrong as one that has another."""
    for token in pointer.split("/")[1:]:
        members = {str(index): one for index, one in enumerate(value)} if isinstance(value, list) else value
        key = token.replace("~1", "/").replace("~0", "~")
        if not isinstance(members, dict) or key not in members:
            return MISSING
        value = members[key]
    return value
