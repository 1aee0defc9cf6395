"""Say what is wrong with a scenario in one sentence, and forgive the case of its fixed words.

Keys and words are read from the models, so a new kind of step or oracle needs nothing here.
"""

import difflib
import json
import re
from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.scenario.document import Document, Place
from pytest_reproseed.scenario.fields import as_text
from pytest_reproseed.scenario.model import Scenario

_MUST_BE = {
    "string_type": "text (put it in quotes)",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
}
_A_STEP = "{kind: goto, path: /}"
_EXAMPLES = {"steps": _A_STEP, "setup": _A_STEP, "oracle": "{id: no-errors}"}


def complaint(document: Document, failure: ValidationError) -> ReproseedError:
    """Turn pydantic's findings into one error with a place in the file."""
    # A misspelt key is also a missing one, and its spelling is the more useful thing to hear.
    error = min(
        failure.errors(),
        key=lambda found: (
            found["type"] != "extra_forbidden",
            -len(found["loc"]) * ("verify" in found["loc"]),
        ),
    )
    kind, context = error["type"], error.get("ctx", {})
    place = _place(document.data, error["loc"])
    what = _name(document.data, place)
    if kind == "extra_forbidden":
        known = _keys_at(error["loc"][:-1])
        hint = did_you_mean(place[-1], known) or f" It takes {', '.join(known)}."
        if error["input"] is None and not (document.is_json or did_you_mean(place[-1], known)):
            hint = " Inside { }, a value with a comma needs quotes."
        message = f"{_name(document.data, place[:-1])} has an unknown key {quoted(place[-1])}.{hint}"
    elif kind == "missing":
        message = f"{what} needs the key {quoted(error['loc'][-1])}."
    elif kind == "union_tag_not_found":
        key = context["discriminator"].strip("'")
        message = f"{what} needs the key {quoted(key)}, as in {_EXAMPLES[str(place[0])]}."
    elif kind == "union_tag_invalid":
        key, known = context["discriminator"].strip("'"), re.findall(r"[\w-]+", context["expected_tags"])
        given = error["input"][key]
        hint = did_you_mean(given, known) or f" It can be {', '.join(known)}."
        place, message = (*place, key), f"{what} has an unknown {key} {quoted(given)}.{hint}"
    elif place == ("formatVersion",):
        message = "this format version is not one that we know. Upgrade pytest-reproseed."
    elif error["input"] is None:
        hint = (
            "" if document.is_json else ' (In YAML, "null", "~" and text that starts with "#" need quotes.)'
        )
        message = f"{what} has no value.{hint}"
    elif place == ("reset",) and kind == "literal_error":
        message = f'{what} must be "none", or a mapping such as {{command: [python, reset.py]}}.'
    elif place == ("reset", "verify"):
        message = f'{what} must be "none", or a mapping with a kind and a path.'
    elif place[-1:] == ("until",):
        message = f'{what} must name a request, such as "GET /b" or "/b".'
    elif kind == "literal_error":
        known = re.findall(r"'([^']*)'", context["expected"])
        hint = did_you_mean(error["input"], known) or f" It can be {', '.join(known)}."
        message = f"{what} cannot be {quoted(error['input'])}.{hint}"
    elif kind == "list_type" and place[-1:] == ("command",):
        message = f'{what} must be a list of words, such as ["python", "app.py"]. No shell runs it.'
    elif kind == "model_attributes_type":
        message = f"{what} must be a mapping, such as {_EXAMPLES[str(place[0])]}."
    elif kind == "model_type":
        message = f"{what} must be a mapping. It takes {', '.join(_keys_at(error['loc']))}."
    elif kind in _MUST_BE:
        message = f"{what} must be {_MUST_BE[kind]}."
    elif kind.endswith("too_short"):
        message = f"{what} must not be empty."
    else:
        message = f"{what} {re.sub(r'^(Value error,|Input|String) ', '', error['msg'])}."
    return document.error(place, message)


def quoted(text: object) -> str:
    return json.dumps(str(as_text(text))[:80], ensure_ascii=False)


def did_you_mean(word: object, known: Iterable[str]) -> str:
    spellings = {spelling.casefold(): spelling for spelling in known}
    close = difflib.get_close_matches(str(as_text(word))[:80].casefold(), spellings, 1)
    return f" Did you mean {quoted(spellings[close[0]])}?" if close else ""


def _place(data: Any, location: Place) -> Place:
    """Drop the names of unions' members from pydantic's location, since they are not in the file."""
    place: list[str | int] = []
    for part in location:
        if (isinstance(data, dict) and part in data) or (isinstance(data, list) and isinstance(part, int)):
            place.append(part)
            data = data[part]  # type: ignore[index]
    return tuple(place)


def _name(data: Any, place: Place) -> str:
    if len(place) < 2 or place[0] not in ("steps", "setup"):
        return quoted(".".join(map(str, place))) if place else "the scenario"
    step = data[place[0]][place[1]]
    named = isinstance(step, dict) and step.get("id")
    noun = "setup step" if place[0] == "setup" else "step"
    subject = f"{noun} {quoted(named) if named else int(place[1]) + 1}"
    keys = ".".join(part for part in place[2:] if isinstance(part, str))
    return f"{quoted(keys)} of {subject}" if keys else subject


def _keys_at(location: Place) -> list[str]:
    models: list[type[BaseModel]] = [Scenario]
    for part in location:
        fields = {field.alias: field for field in models[0].model_fields.values()}
        tagged = [model for model in models if _has_tag(model, part)]
        if tagged:
            models = tagged
        elif isinstance(part, str) and part in fields:
            models = models_in([fields[part].annotation])
    return [str(field.alias) for field in models[0].model_fields.values() if field.alias != "$schema"]


def _has_tag(model: type[BaseModel], tag: object) -> bool:
    return any(tag in words_for([model], key) for key in ("kind", "id"))


def respelled(data: Any, annotations: Iterable[Any]) -> Any:
    """Return `data` with each fixed word as the models spell it, except where free text is allowed too."""
    return _Shape(annotations).respell(data)


def models_in(annotations: Iterable[Any]) -> list[type[BaseModel]]:
    return [
        member
        for member in _members(annotations)
        if isinstance(member, type) and issubclass(member, BaseModel)
    ]


def words_for(annotations: Iterable[Any], key: str) -> list[str]:
    """List the fixed words that these models take under that key."""
    return list(_Shape(annotations).under(key).words.values())


class _Shape:
    """This holds what the models allow at one place in the file."""

    def __init__(self, annotations: Iterable[Any]) -> None:
        members = list(_members(annotations))
        is_free = str in members or Any in members
        self.words = (
            {} if is_free else {member.casefold(): member for member in members if isinstance(member, str)}
        )
        self._models = models_in(members)
        self._under: dict[str, _Shape] = {}

    def under(self, key: str) -> "_Shape":
        if key not in self._under:
            fields = [field for model in self._models for field in model.model_fields.values()]
            self._under[key] = _Shape(field.annotation for field in fields if field.alias == key)
        return self._under[key]

    def respell(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.respell(item) for item in data]
        if isinstance(data, dict) and self._models:
            return {key: self.under(key).respell(value) for key, value in data.items()}
        return self.words.get(data.casefold(), data) if isinstance(data, str) else data


def _members(annotations: Iterable[Any]) -> Iterator[Any]:
    """Yield the types and the literal values, through unions and lists."""
    for annotation in annotations:
        origin, inner = get_origin(annotation), get_args(annotation)
        if origin is None:
            yield annotation
        elif origin is Literal:
            yield from inner
        else:
            yield from _members(inner[:1] if origin is Annotated else inner)
