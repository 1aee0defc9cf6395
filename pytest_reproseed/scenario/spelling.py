"""Kinds, ids and other fixed words may be written in any case. The models say which words there are."""

from collections.abc import Iterable, Iterator
from typing import Annotated, Any, Literal, get_args, get_origin

from pydantic import BaseModel


def respelled(data: Any, annotations: Iterable[Any]) -> Any:
    """`data` with each fixed word as the models spell it. Where free text is allowed too, nothing changes."""
    return _Shape(annotations).respell(data)


def models_in(annotations: Iterable[Any]) -> list[type[BaseModel]]:
    return [one for one in _members(annotations) if isinstance(one, type) and issubclass(one, BaseModel)]


def words_for(annotations: Iterable[Any], key: str) -> list[str]:
    """The fixed words that these models take under that key."""
    return list(_Shape(annotations).under(key).words.values())


class _Shape:
    def __init__(self, annotations: Iterable[Any]) -> None:
        members = list(_members(annotations))
        is_free = str in members or Any in members
        self.words = {} if is_free else {one.casefold(): one for one in members if isinstance(one, str)}
        self._models = models_in(members)
        self._under: dict[str, _Shape] = {}

    def under(self, key: str) -> "_Shape":
        if key not in self._under:
            fields = [field for model in self._models for field in model.model_fields.values()]
            self._under[key] = _Shape(field.annotation for field in fields if field.alias == key)
        return self._under[key]

    def respell(self, data: Any) -> Any:
        if isinstance(data, list):
            return [self.respell(one) for one in data]
        if isinstance(data, dict) and self._models:
            return {key: self.under(key).respell(one) for key, one in data.items()}
        return self.words.get(data.casefold(), data) if isinstance(data, str) else data


def _members(annotations: Iterable[Any]) -> Iterator[Any]:
    """The types and the literal values, through unions and lists."""
    for annotation in annotations:
        origin, inner = get_origin(annotation), get_args(annotation)
        if origin is None:
            yield annotation
        elif origin is Literal:
            yield from inner
        else:
            yield from _members(inner[:1] if origin is Annotated else inner)
