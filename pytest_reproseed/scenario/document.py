"""Read JSON or YAML into plain data, and remember the line of every part.

YAML is read from the parser's nodes. Any loader, of YAML 1.2 too, would turn the postcode 0123 into a number.
"""

import json
import re
import warnings
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

import yaml

from pytest_reproseed.errors import ReproseedError

Place = tuple[str | int, ...]

MAX_BYTES = 1_000_000
MAX_DEPTH = 50
# These two hold once aliases are expanded, which let a small YAML file stand for a huge one.
MAX_VALUES = 30_000
_MAX_CHARACTERS = 2 * MAX_BYTES
_TOO_DEEP = f"nested too deeply (the limit is {MAX_DEPTH} levels), or an alias refers to itself."
_TOO_MANY = (
    f"too large: a scenario may have {MAX_VALUES:,} values at most, with its aliases expanded. Split it."
)
# The patterns for slips would be slow on a file that is one line.
_WIDEST = 500
_YAML = "tag:yaml.org,2002:"
_BOOLEANS = yaml.constructor.SafeConstructor.bool_values
_NUMBER = re.compile(r"[-+]?(\d+(_\d+)*(\.\d*)?|\.\d+)([eE][-+]?\d+)?")
_JSON_TOKEN = re.compile(r'"(?:[^"\\]|\\.)*"|[{}\[\],\n]|[^\s{}\[\],:"]+')


@dataclass(frozen=True)
class Unquoted:
    """This is a YAML scalar such as 007 or no, which counts as text where text is wanted."""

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
        self._characters = 0
        self._merged: dict[yaml.Node, list[tuple[yaml.Node, yaml.Node]]] = {}

    def line(self, place: Place) -> int:
        """Return the line of that part, or of the nearest one around it."""
        while place and place not in self._lines:
            place = place[:-1]
        return self._lines.get(place, 1)

    def key_lines(self) -> dict[str, int]:
        """Return the line of each dotted key, such as target.appId."""
        return {".".join(map(str, place)): line for place, line in self._lines.items() if 0 < len(place) <= 2}

    def error(self, where: Place | int | None, message: str) -> ReproseedError:
        line = self.line(where) if isinstance(where, tuple) else where
        return ReproseedError(f"{self.shown}{f':{line}' if line else ''}: {message}")

    def texts(self) -> Iterator[tuple[Place, str]]:
        """Yield every key and every piece of text, with its escapes resolved."""
        for place in self._lines:
            value = reduce(getitem, place, self.data)
            yield from ((place, text) for text in (*place[-1:], value) if isinstance(text, str))

    def read(self) -> None:
        try:
            with self._path.open("rb") as file:
                raw = file.read(MAX_BYTES + 1)
            if len(raw) > MAX_BYTES:
                raise self.error(None, "a scenario may be 1 MB at most.")
            # JSON and YAML 1.2 share this rule for encodings, of which PyYAML knows only a part.
            self.text = re.sub("\r\n?", "\n", raw.decode(json.detect_encoding(raw)))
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
            else:
                self._measure_yaml()
                if root := yaml.compose(self.text, yaml.SafeLoader):
                    self.data = self._from_yaml(root, (), root.start_mark.line + 1)
        except json.JSONDecodeError as error:
            raise self._syntax_error(error.lineno, f"JSON: {error.msg} (column {error.colno})") from None
        except yaml.MarkedYAMLError as error:
            raise self._yaml_error(error) from None
        except yaml.reader.ReaderError as error:
            line = self.text[: error.position].count("\n") + 1
            raise self.error(line, "not valid YAML: it has a control character.") from None
        except (yaml.YAMLError, ValueError) as error:
            raise self.error(None, f"cannot be parsed: {str(error).splitlines()[0]}.") from None
        except RecursionError:
            raise self.error(None, _TOO_DEEP) from None

    def _measure_yaml(self) -> None:
        """Refuse early what would keep PyYAML's own parser, whose messages are better, busy for long."""
        depth = 0
        events = yaml.parse(self.text, getattr(yaml, "CSafeLoader", yaml.SafeLoader))
        with suppress(yaml.YAMLError):
            for count, event in enumerate(events):
                depth += isinstance(event, yaml.CollectionStartEvent)
                depth -= isinstance(event, yaml.CollectionEndEvent)
                # A value makes three events at most: its key, its start and its end.
                if depth > MAX_DEPTH or count > 3 * MAX_VALUES:
                    line = event.start_mark.line + 1 if event.start_mark else None
                    raise self.error(line, _TOO_DEEP if depth > MAX_DEPTH else _TOO_MANY)

    def _yaml_error(self, error: yaml.MarkedYAMLError) -> ReproseedError:
        line = error.problem_mark.line + 1 if error.problem_mark else 0
        if "flow" in str(error.context) and (found := _comment_in_braces(self.text, line)):
            return self.error(*found)
        return self._syntax_error(line, f"YAML: {', '.join(filter(None, [error.context, error.problem]))}")

    def _syntax_error(self, line: int, problem: str) -> ReproseedError:
        near = "\n".join(row[:_WIDEST] for row in self.text.split("\n")[max(0, line - 2) : line])
        # A parser points at other slips. Of these two, the first is invisible and the second is seen late.
        hint = ""
        if re.search("(^ *|:)\xa0", near, re.MULTILINE):
            hint = " Replace the no-break space with a plain one."
        elif self.is_json and re.search(r",\s*[}\]]", near):
            hint = " JSON allows no comma before } or ]."
        return self.error(line, f"not valid {problem}.{hint}")

    def _enter(self, place: Place, line: int) -> None:
        if place in self._lines:
            key = json.dumps(place[-1], ensure_ascii=False)
            raise self.error(line, f"the key {key} is given twice (first on line {self._lines[place]}).")
        if len(place) > MAX_DEPTH:
            raise self.error(line, _TOO_DEEP)
        if len(self._lines) > MAX_VALUES:
            raise self.error(line, _TOO_MANY)
        self._count(str(place[-1:]), line)
        self._lines[place] = line

    def _count(self, text: str, line: int) -> None:
        self._characters += len(text)
        if self._characters > _MAX_CHARACTERS:
            raise self.error(line, "too large: a scenario may be 2 MB at most with its aliases expanded.")

    def _locate_json(self) -> None:
        """Note the line of each part. The text is valid JSON by now, so the tokens need no checking."""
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
                self._from_yaml(item, (*place, n), item.start_mark.line + 1)
                for n, item in enumerate(node.value)
            ]
        if isinstance(node, yaml.MappingNode):
            pairs = self._pairs(node)
            return {
                key.value: self._from_yaml(value, (*place, key.value), key.start_mark.line + 1)
                for key, value in pairs
            }
        assert isinstance(node, yaml.ScalarNode)
        self._count(node.value, line)
        if place and not node.style:
            self._check_comment(node, place[-1])
        return _scalar(node)

    def _check_comment(self, node: yaml.ScalarNode, key: str | int) -> None:
        """Refuse a value that a comment has taken whole, and warn of one that it may have cut short."""
        is_text = not _NUMBER.fullmatch(node.value) and node.value not in ("true", "false", "null")
        if is_text and (slip := _comment_after(self.text, node.end_mark.index, key, node.value)):
            if not node.value:
                raise self.error(node.end_mark.line + 1, slip)
            # It may be a comment after all, and such a file must go on opening.
            message = f"this is read as {node.value!r}: {slip}"
            warnings.warn_explicit(message, UserWarning, self.shown, node.end_mark.line + 1)

    def _pairs(self, node: yaml.Node) -> list[tuple[yaml.Node, yaml.Node]]:
        """Return the mapping's own pairs, and then those that `<<` merges in."""
        if node in self._merged:
            return self._merged[node]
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
                    self._count("".join(taken), key.start_mark.line + 1)
        self._merged[node] = pairs
        return pairs


def _scalar(node: yaml.ScalarNode) -> Unquoted | str | None:
    kind, text = node.tag.removeprefix(_YAML), str(node.value)
    if kind == "bool" and text.lower() in _BOOLEANS:
        return Unquoted(text, _BOOLEANS[text.lower()])
    # PyYAML's own reading has 0200 as octal, 1:30 as ninety and 1e3 as text.
    if not node.style and _NUMBER.fullmatch(text):
        return Unquoted(text, float(text))
    if kind == "null":
        return None
    # PyYAML leaves the two halves of an escaped emoji apart.
    return text.encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")


# Most selectors have a "#", which starts a comment in YAML. A value that is cut there must not go unsaid.

# A comment proper has a space after the "#".
_NO_COMMENT = r"#[^\s#]"
_A_NUMBER = r"#(?!\d+(?:st|nd|rd|th)\b)\d"
_ELEMENTS = (
    "a|article|aside|b|button|dd|dialog|div|dt|em|fieldset|footer|form|h[1-6]|header|i|iframe|img|input|label|li|"
    "main|nav|ol|option|output|p|section|select|span|strong|summary|svg|table|tbody|td|textarea|th|thead|tr|ul"
)
# "#the save button" is prose, and "#cart button" is not.
_A_SELECTOR = rf"{_A_NUMBER}|#(?!\w+[:,]? (?!(?:{_ELEMENTS})\b)\w+(?:\s|$))[^\s#]"
# By its key, what was more likely meant as a part of the value.
_CUT_OFF = {"selector": _A_SELECTOR, "frame": _A_SELECTOR, "value": _A_NUMBER, "expect": _A_NUMBER}


def _comment_in_braces(text: str, last_line: int) -> tuple[int, str] | None:
    """Find a comment that took a closing brace with it, which the parser notices only lines later."""
    for number, line in enumerate(text.split("\n")[:last_line], 1):
        unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", '""', line[:_WIDEST])
        if found := re.match(rf"[^#]*?\b(\w+):\s+((?:[^,{{}}#]*\s)?{_NO_COMMENT}[^,{{}}]*)[,}}]", unquoted):
            return number, _about_a_comment(found[1], found[2])
    return None


def _comment_after(text: str, end: int, key: object, value: str) -> str | None:
    """Explain a comment that looks like a part of the value, as in `selector: form #pay`."""
    if key not in _CUT_OFF:
        return None
    # More than one space sets a comment apart from its value.
    start = f" (?:{_CUT_OFF[str(key)]})" if value else rf"[ \t]+{_NO_COMMENT}"
    rest = re.compile(f"{start}.*").match(text, end)
    return _about_a_comment(key, value + rest[0].partition(" # ")[0]) if rest else None


def _about_a_comment(key: object, meant: str) -> str:
    return (
        'in YAML, "#" after a space starts a comment, so a value that starts with "#" needs quotes, as does '
        f'one with " #" in it. Write {key}: {json.dumps(meant.strip()[:80], ensure_ascii=False)}'
    )
