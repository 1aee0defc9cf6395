"""When a request is the same as a recorded one, and how it differs when it is not."""

import difflib
import json
import re
import tempfile
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import zip_longest
from typing import Any

from pytest_reproseed.extras.agent.dialects import conversation, objects, system_prompt, tool_name
from pytest_reproseed.extras.agent.recording import digest
from pytest_reproseed.extras.agent.settings import Settings
from pytest_reproseed.scrub.redaction import MASK
from pytest_reproseed.scrub.volatile import normalize

_TEMPORARY = "|".join(map(re.escape, sorted({"/tmp", "/private/tmp", tempfile.gettempdir()}, reverse=True)))
_RULES = [
    (re.compile(pattern), mask)
    for pattern, mask in (
        (r"(?s)\s*<system-reminder>.*?</system-reminder>\s*", ""),
        (rf"(?<![\w.>])(?:{_TEMPORARY})/(?:pytest-of-[^/\s]+/pytest-\d+|[\w.-]+)", "<TEMPORARY>"),
        (r"(?<![\w.])(?:\d+m)?\d+(?:\.\d+ ?(?:s|secs?|seconds)|(?:\.\d+)? ?ms)\b", "<DURATION>"),
        (
            r"\b(?:Jan|Feb|Mar|Apr|May|Ju[nl]|Aug|Sep|Oct|Nov|Dec) [ \d]?\d \d\d:\d\d(?::\d\d)?\b",
            "<TIMESTAMP>",
        ),
        # Codex describes the day and the machine, and numbers and measures each piece of a command's output.
        (r"(?s)<(current_date|timezone|shell|filesystem)>.*?</\1>", r"<\1/>"),
        (r"(?m)^(Chunk ID|Original token count): \w+$", r"\1"),
        # A worktree has no remote, and a commit that is made again gets another hash.
        (r"(?m)^Your branch (?:is|and) .*\n(?:(?:and have|  \(use \"git pu).*\n)*\n?", ""),
        (r"(?m)^(\[\S+ (?:\(root-commit\) )?)[0-9a-f]{7,40}\]", r"\1<COMMIT>]"),
    )
]
_SET = re.compile(r"\{('[^'\n]*'(?:, '[^'\n]*')+)\}")
_NEVER_COMPARED = {"metadata", "user", "prompt_cache_key", "safety_identifier", "client_metadata"}
_BOOKKEEPING = {"cache_control", "internal_chat_message_metadata_passthrough"}
_MEASURED = re.compile(r"(?i)(?:duration|elapsed|wall_?time)\w*|chunk_id|original_token_count")
_MOMENT = re.compile(r"(?i:\w*(?:time|timestamp|date|created|updated|modified|_at|_ms)|ts|now)|\w+At")
_PARTS = {"messages", "input", "system", "instructions", "tools", "model", "stream", "previous_response_id"}
_DIFF_LINES, _DIFF_WIDTH = 40, 200


@dataclass(frozen=True)
class Form:
    """A request without what is volatile in it."""

    compared: dict[str, Any]
    """By the name that a difference is reported under, in the order in which they are looked for."""
    others: dict[str, Any]
    """They only choose between requests that match, and a change in them is pointed out."""

    @cached_property
    def hash(self) -> str:
        return digest(json.dumps(self.compared, sort_keys=True).encode())

    def fits(self, other: "Form") -> bool:
        return _fits(self.compared, other.compared)

    def agreement(self, other: "Form") -> int:
        """How many parts the two have in common, up to their first difference."""
        pairs = zip_longest(self.compared.items(), other.compared.items(), fillvalue=("", None))
        differing = (at for at, (one, two) in enumerate(pairs) if not _fits(list(one), list(two)))
        return next(differing, len(self.compared))

    def changed_others(self, other: "Form") -> list[str]:
        return [name for name, value in self.others.items() if not _fits(value, other.others.get(name))]

    def difference(self, other: "Form", labels: tuple[str, str]) -> tuple[str, str]:
        """The name of the first part that differs, and a diff of it."""
        at = self.agreement(other)
        names = [name for form in (self, other) for name in list(form.compared)[at : at + 1]]
        name = next((name for name in names if name.startswith("message")), names[0])
        return name, diff(self.compared.get(name), other.compared.get(name), labels)


class Matcher:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        # Every request repeats the messages of the one before.
        self._normalized = lru_cache(maxsize=20_000)(self._text)

    def form(self, method: str, path: str, body: Any) -> Form:
        compared: dict[str, Any] = {"the endpoint": f"{method} {path.partition('?')[0]}"}
        if not (isinstance(body, dict) and body.keys() & {"messages", "input"}):
            return Form(compared | {"the body": self.data(body)}, {})
        tools = sorted(objects(body.get("tools")), key=tool_name)
        compared |= {f"message {at}": self.data(one) for at, one in enumerate(conversation(body), 1)}
        compared["the names of the tools"] = [tool_name(tool) for tool in tools]
        compared |= {key: body.get(key) or None for key in ("stream", "previous_response_id")}
        others = {
            "model": body.get("model"),
            "system": self.data({"content": [part for one in system_prompt(body) for part in _parts(one)]}),
            "tools": self.data(tools),
            "options": self.data({key: body[key] for key in body.keys() - _PARTS - _NEVER_COMPARED}),
        }
        strict = {name: others.pop(name) for name in dict.fromkeys(self._settings.also_match)}
        return Form(compared | strict, others)

    def data(self, value: Any) -> Any:
        if isinstance(value, str):
            return self._normalized(value)
        if isinstance(value, list):
            return [self.data(inner) for inner in value]
        if not isinstance(value, dict):
            return self._scalar("", value)
        if isinstance(value.get("content"), str | list):
            # To move its cache mark, an agent turns a string into a block of text and back.
            parts = [self.data(part) for part in _parts(value["content"])]
            rest = self.data({key: inner for key, inner in value.items() if key != "content"})
            return rest | {"content": [part for part in parts if part != {"type": "text", "text": ""}]}
        return {
            key: self.data(inner) if isinstance(inner, str | list | dict) else self._scalar(key, inner)
            for key, inner in value.items()
            if inner is not None and key not in _BOOKKEEPING
        }

    def _scalar(self, key: str, value: Any) -> Any:
        """A time is as volatile in a number as in a text."""
        if type(value) not in (int, float):
            return value
        if _MEASURED.fullmatch(key):
            return "<MEASURED>"
        text = written = json.dumps(value)
        for normalizer in self._settings.normalize:
            text = normalizer.apply(text)
        if _MOMENT.fullmatch(key):
            text = normalize(text)
        return value if text == written else text

    def _embedded(self, value: Any, key: str = "") -> Any:
        """JSON inside a text is a tool's own, so all of its keys count."""
        if isinstance(value, dict):
            return {self.text(name): self._embedded(inner, name) for name, inner in value.items()}
        if isinstance(value, list):
            return [self._embedded(inner, key) for inner in value]
        if isinstance(value, str):
            return "<MEASURED>" if key == "chunk_id" else self.text(value)
        return self._scalar(key, value)

    def text(self, text: str) -> str:
        normalized = self._normalized(text)
        return normalized if isinstance(normalized, str) else json.dumps(normalized, sort_keys=True)

    def _text(self, text: str) -> Any:
        for normalizer in self._settings.normalize:
            text = normalizer.apply(text)
        # Tool output is often JSON in a string, where escapes hide what the rules look for.
        if text.startswith(("{", "[")):
            with suppress(ValueError, RecursionError):
                return self._embedded(json.loads(text))
        for pattern, mask in _RULES:
            text = pattern.sub(mask, text)
        text = normalize(_SET.sub(lambda found: f"{{{', '.join(sorted(found[1].split(', ')))}}}", text))
        return "\n".join(sorted(text.split("\n"))) if self._settings.ignore_line_order else text


def _parts(content: Any) -> list[Any]:
    return content if isinstance(content, list) else [{"type": "text", "text": content}]


def _fits(one: Any, two: Any) -> bool:
    if isinstance(one, dict) and isinstance(two, dict):
        return one.keys() == two.keys() and all(_fits(one[key], two[key]) for key in one)
    if isinstance(one, list) and isinstance(two, list):
        return len(one) == len(two) and all(map(_fits, one, two))
    if isinstance(one, str) and isinstance(two, str):
        return one == two or _covers(one, two) or _covers(two, one)
    return type(one) is type(two) and one == two


def _covers(masked: str, text: str) -> bool:
    """A secret that only one of the two runs knew of is a mask in one text, and a word in the other."""
    first, *pieces = masked.split(MASK)
    if not (pieces and text.startswith(first)):
        return False
    place = len(first)
    for at, piece in enumerate(pieces, 1):
        found = len(text) - len(piece) if at == len(pieces) else text.find(piece, place + 1)
        if found <= place or not text.startswith(piece, found) or re.search(r"\s", text[place:found]):
            return False
        place = found + len(piece)
    return True


def diff(before: Any, after: Any, labels: tuple[str, str]) -> str:
    lines = list(difflib.unified_diff(_lines(before), _lines(after), *labels, lineterm="", n=2))
    changed = [line[1:] for line in lines[2:] if line.startswith(("-", "+"))]
    # In a long line the difference may be anywhere, so show the stretch where it begins.
    pairs = enumerate(zip(*changed, strict=False)) if len(changed) == 2 else ()
    start = max(0, next((at for at, (one, two) in pairs if one != two), 0) - _DIFF_WIDTH // 2)
    shown = [_clipped(line, start if line.startswith(("-", "+")) else 0) for line in lines[:_DIFF_LINES]]
    return "\n".join(shown + [f"… and {len(lines) - _DIFF_LINES} more lines"] * (len(lines) > _DIFF_LINES))


def _clipped(line: str, start: int) -> str:
    if len(line) <= _DIFF_WIDTH:
        return line
    return f"{line[0]}{'…' * bool(start)}{line[1 + start :][:_DIFF_WIDTH]}…"


def _lines(value: Any) -> list[str]:
    if value is None:
        return []
    if not (value and isinstance(value, dict | list)):
        return value.split("\n") if isinstance(value, str) else [json.dumps(value)]
    labelled = (
        [(f"{key}:", value[key]) for key in sorted(value)]
        if isinstance(value, dict)
        else [("*", inner) for inner in value]
    )
    lines = []
    for label, inner in labelled:
        held = _lines(inner)
        lines += [f"{label} {held[0]}"] if len(held) == 1 else [label, *(f"  {line}" for line in held)]
    return lines
