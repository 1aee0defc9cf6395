"""Turn pydantic's findings into one sentence with a place in the file."""

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel, ValidationError

from pytest_reproseed.runtime.errors import ReproseedError
from pytest_reproseed.scenario.document import Document, Place
from pytest_reproseed.scenario.fields import as_text
from pytest_reproseed.scenario.model import Scenario

_MUST_BE = {
    "string_type": "text (put it in quotes)",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "model_type": "a mapping of keys to values",
    "model_attributes_type": "a mapping of keys to values",
}


def quoted(text: object) -> str:
    return json.dumps(str(as_text(text))[:80], ensure_ascii=False)


def did_you_mean(word: object, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(str(word), list(known), 1)
    return f" Did you mean {quoted(close[0])}?" if close else ""


def complaint(document: Document, failure: ValidationError) -> ReproseedError:
    # A misspelt key is also a missing one, and its spelling is the more useful thing to hear.
    error = min(
        failure.errors(),
        key=lambda one: (one["type"] != "extra_forbidden", -len(one["loc"]) * ("verify" in one["loc"])),
    )
    kind, context = error["type"], error.get("ctx", {})
    place = _place(document.data, error["loc"])
    what = _name(document.data, place)
    if kind == "extra_forbidden":
        known = _keys_at(error["loc"][:-1])
        hint = did_you_mean(place[-1], known) or f" It takes {', '.join(known)}."
        message = f"{_name(document.data, place[:-1])} has an unknown key {quoted(place[-1])}.{hint}"
    elif kind == "missing":
        message = f"{what} needs the key {quoted(error['loc'][-1])}."
    elif kind == "union_tag_not_found":
        message = f"{what} needs the key {quoted(context['discriminator'].strip(chr(39)))}."
    elif kind == "union_tag_invalid":
        key, known = context["discriminator"].strip("'"), re.findall(r"[\w-]+", context["expected_tags"])
        given = error["input"][key]
        hint = did_you_mean(given, known) or f" It can be {', '.join(known)}."
        place, message = (*place, key), f"{what} has an unknown {key} {quoted(given)}.{hint}"
    elif place == ("formatVersion",):
        message = "this format version is not one that we know. Upgrade pytest-reproseed."
    elif error["input"] is None:
        hint = "" if document.is_json else ' (In YAML, a value that starts with "#" needs quotes.)'
        message = f"{what} has no value.{hint}"
    elif place == ("reset", "verify"):
        message = f'{what} must be "none", or a mapping with a kind and a path.'
    elif place[-1:] == ("until",):
        message = f'{what} must name a request, such as "GET /b" or "/b".'
    elif kind in _MUST_BE:
        message = f"{what} must be {_MUST_BE[kind]}."
    elif kind.endswith("too_short"):
        message = f"{what} must not be empty."
    else:
        message = f"{what} {re.sub(r'^(Value error,|Input|String) ', '', error['msg'])}."
    return document.error(place, message)


def _place(data: Any, location: Place) -> Place:
    """pydantic's location also names the members of unions, which are not in the file."""
    place: list[str | int] = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            place.append(part)
            data = data[part]  # type: ignore[index]
    return tuple(place)


def _name(data: Any, place: Place) -> str:
    if len(place) < 2 or place[0] != "steps":
        return quoted(".".join(map(str, place))) if place else "the scenario"
    step = data["steps"][place[1]]
    named = isinstance(step, dict) and step.get("id")
    subject = f"step {quoted(named) if named else int(place[1]) + 1}"
    return f"{quoted(place[2])} of {subject}" if len(place) > 2 else subject


def _keys_at(location: Place) -> list[str]:
    models: list[type[BaseModel]] = [Scenario]
    for part in location:
        fields = {field.alias: field for field in models[0].model_fields.values()}
        tagged = [model for model in models if _has_tag(model, part)]
        if tagged:
            models = tagged
        elif isinstance(part, str) and part in fields:
            models = list(_models_in(fields[part].annotation))
    return [str(field.alias) for field in models[0].model_fields.values() if field.alias != "$schema"]


def _has_tag(model: type[BaseModel], tag: object) -> bool:
    return any(get_args(field.annotation) == (tag,) for field in model.model_fields.values())


def _models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if not get_args(annotation) and isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
    for inner in get_args(annotation):
        yield from _models_in(inner)
