"""Read JSON or YAML into plain data, and remember the line of every part."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from pytest_reproseed.runtime.errors import ReproseedError

Place = tuple[str | int, ...]

MAX_BYTES = 1_000_000
# Aliases let a small YAML file stand for a huge one.
_MAX_NODES = 500_000
_YAML = "tag:yaml.org,2002:"
_BOOLEANS = yaml.constructor.SafeConstructor.bool_values
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],\n]|[^\s{}\[\],:"]+')


@dataclass(frozen=True)
class Unquoted:
    """A YAML scalar such as 007 or no. It is text where text is wanted."""

    text: str
    value: object


class Document:
    def __init__(self, path: Path, shown: str) -> None:
        self.shown = shown
        self.text = ""
        self.data: Any = None
        self.is_json = path.suffix.lower() == ".json"
        self._path = path
        self._lines: dict[Place, int] = {}

    def line(self, place: Place) -> int:
        """The line of that part, or of the nearest one around it."""
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    def key_lines(self) -> dict[str, int]:
        """By dotted key, such as target.appId."""
        return {".".join(map(str, place)): line for place, line in self._lines.items() if 0 < len(place) <= 2}

    def error(self, where: Place | int | None, message: str) -> ReproseedError:
        line = self.line(where) if isinstance(where, tuple) else where
        return ReproseedError(f"{self.shown}{f':{line}' if line else ''}: {message}")

    def texts(self) -> Iterator[tuple[Place, str]]:
        """Every key and every piece of text, with its escapes resolved."""
        for place in self._lines:
            value = reduce(getitem, place, self.data)
            yield from ((place, text) for text in (*place[-1:], value) if isinstance(text, str))

    def read(self) -> None:
        try:
            with self._path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
            if len(raw) > MAX_BYTES:
                raise self.error(None, "a scenario may be 1 MB at most.")
            wide = raw[:2] in (b"\xff\xfe", b"\xfe\xff")
            self.text = re.sub("\r\n?", "\n", raw.decode("utf-16" if wide else "utf-8-sig"))
        except OSError as error:
            raise self.error(None, f"cannot be read: {error.strerror}.") from None
        except UnicodeDecodeError as error:
            raise self.error(
                raw[: error.start].count(b"\n") + 1, "this is not UTF-8. Save it as UTF-8."
            ) from None

    def parse(self) -> None:
        if not self.text.strip():
            return
        try:
            if self.is_json:
                self.data = json.loads(self.text)
                self._locate_json()
            elif root := yaml.compose(self.text, yaml.SafeLoader):
                self.data = self._from_yaml(root, (), root.start_mark.line + 1)
        except json.JSONDecodeError as error:
            raise self.error(error.lineno, f"not valid JSON: {error.msg} (column {error.colno}).") from None
        except yaml.MarkedYAMLError as error:
            line = error.problem_mark.line + 1 if error.problem_mark else None
            problem = ", ".join(filter(None, [error.context, error.problem]))
            raise self.error(line, f"not valid YAML: {problem}.") from None
        except yaml.reader.ReaderError as error:
            line = self.text[: error.position].count("\n") + 1
            raise self.error(line, "not valid YAML: it has a control character.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise self.error(None, f"cannot be parsed: {str(error).splitlines()[0]}.") from None
        except RecursionError:
            raise self.error(None, "nested too deeply, or an alias refers to itself.") from None

    def _enter(self, place: Place, line: int) -> None:
        if place in self._lines:
            key = json.dumps(place[-1], ensure_ascii=False)
            raise self.error(line, f"the key {key} is given twice (first on line {self._lines[place]}).")
        if len(self._lines) > _MAX_NODES:
            raise self.error(line, "too large once its aliases are expanded.")
        self._lines[place] = line

    def _locate_json(self) -> None:
        """The text is valid JSON by now, so the tokens need no checking."""
        line = 1
        place: list[str | int] = []
        previous = ""
        for token in _JSON_TOKEN.findall(self.text):
            if token == "\n":
                line += 1
                continue
            if token in "]}":
                place.pop()
            elif place and previous in ("[", "{", ","):
                place[-1] = place[-1] + 1 if isinstance(place[-1], int) else json.loads(token)
                self._enter(tuple(place), line)
            if token in "[{":
                place.append(-1 if token == "[" else "")
            previous = token

    def _from_yaml(self, node: yaml.Node, place: Place, line: int) -> Any:
        self._enter(place, line)
        if not node.tag.startswith(_YAML) or "python/" in node.tag:
            raise self.error(line, f"the YAML tag {node.tag} is not supported. Put the value in quotes.")
        if isinstance(node, yaml.SequenceNode):
            return [
                self._from_yaml(one, (*place, n), one.start_mark.line + 1) for n, one in enumerate(node.value)
            ]
        if isinstance(node, yaml.MappingNode):
            pairs = self._pairs(node)
            return {
                key.value: self._from_yaml(one, (*place, key.value), key.start_mark.line + 1)
                for key, one in pairs
            }
        assert isinstance(node, yaml.ScalarNode)
        kind, text = node.tag.removeprefix(_YAML), node.value
        if kind == "bool" and text.lower() in _BOOLEANS:
            return Unquoted(text, _BOOLEANS[text.lower()])
        # PyYAML's own reading has 0200 as octal, 1:30 as ninety and 1e3 as text.
        if not node.style and _NUMBER.fullmatch(text):
            return Unquoted(text, float(text))
        # PyYAML leaves the two halves of an escaped emoji apart.
        return (
            None
            if kind == "null"
            else text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
        )

    def _pairs(self, node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
        """The mapping's own pairs, then those that `<<` merges in."""
        if not isinstance(node, yaml.MappingNode) or any(
            not isinstance(k, yaml.ScalarNode) for k, _ in node.value
        ):
            raise self.error(node.start_mark.line + 1, "expected a mapping with plain keys.")
        pairs = [pair for pair in node.value if pair[0].tag != f"{_YAML}merge"]
        for key, merged in node.value:
            if key.tag == f"{_YAML}merge":
                for source in merged.value if isinstance(merged, yaml.SequenceNode) else [merged]:
                    taken = {key.value for key, _ in pairs}
                    pairs += [pair for pair in self._pairs(source) if pair[0].value not in taken]
        return pairs
