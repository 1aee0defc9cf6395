"""What an agent was given, as steps that can be taken away: paragraphs of context, files and tools."""

import difflib
import json
import re
from collections.abc import Callable, Collection, Iterable, Iterator
from dataclasses import dataclass
from enum import Enum

from pytest_reproseed.extras.agent.dialects import Json, conversation, inside, is_system, objects, tool_name
from pytest_reproseed.extras.agent.paths import from_root, named_paths
from pytest_reproseed.extras.agent.places import Places
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.replies import tool_calls
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.volatile import normalize

# The APIs refuse an empty message, and dropping it could put two turns of the model side by side.
_NOTHING = "(omitted)"
_PARAGRAPHS = re.compile(r"\n[ \t]*\n\s*")


class InputKind(str, Enum):
    CONTEXT = "context"
    FILES = "files"
    TOOLS = "tools"


@dataclass(frozen=True)
class Input:
    kind: InputKind
    name: str
    """A path, a tool's name, or the paragraph itself."""


class Inputs:
    def __init__(self, recording: Recording, files: Iterable[str], keep: Iterable[str]) -> None:
        """`files` are those of the starting state. A file that one of the commands in `keep` names stays."""
        requests = objects([call.request for call in recording.model_calls])
        # Agents often begin with a small request of their own, for a title or a quota.
        opening = max(requests, key=lambda body: len(objects(body.get("tools"))), default={})
        self._opening_length = len(conversation(opening))
        self._paragraphs = dict.fromkeys(normalize(one) for one in self._paragraphs_of(opening))
        tools = dict.fromkeys(tool_name(tool) for body in requests for tool in objects(body.get("tools")))
        self.all = [
            *(Input(InputKind.TOOLS, name) for name in tools),
            *(Input(InputKind.FILES, path) for path in _seen_files(recording, files, keep)),
            *(Input(InputKind.CONTEXT, text) for text in self._paragraphs),
        ]
        self.taken: set[Input] = set()
        """The paragraphs and tools that `trim` has really found, to take out or to leave."""

    def trim(self, body: Json, gone: Collection[Input], places: Places) -> None:
        """Take these out of a live request."""
        known = {one: normalize(redact(places.hide(one))) for one in self._paragraphs_of(body)}
        absent = [text for text in self._paragraphs if text not in known.values()]

        def stays(paragraph: str) -> bool:
            text = known[paragraph]
            if text not in self._paragraphs:  # It may tell the date, or the state of the repository.
                text = next(iter(difflib.get_close_matches(text, absent, 1, 0.8)), text)
            return self._stays(Input(InputKind.CONTEXT, text), gone)

        for holder, key in list(self._holders(body)):
            holder[key] = _trimmed(holder[key], stays)
            if not holder[key] and holder is body and key != "input":
                del body[key]
            elif not holder[key]:
                holder[key] = _NOTHING
        if tools := objects(body.get("tools")):
            body["tools"] = [
                one for one in tools if self._stays(Input(InputKind.TOOLS, tool_name(one)), gone)
            ]
            chosen = inside(body, "tool_choice", "name") or inside(body, "tool_choice", "function", "name")
            if chosen and Input(InputKind.TOOLS, str(chosen)) in gone:
                del body["tool_choice"]
            for key in () if body["tools"] else ("tools", "tool_choice", "parallel_tool_calls"):
                body.pop(key, None)

    def _stays(self, one: Input, gone: Collection[Input]) -> bool:
        self.taken.add(one)
        return one not in gone

    def _holders(self, body: Json) -> Iterator[tuple[Json, str]]:
        """The system prompt, and the messages that the conversation opened with."""
        yield from ((body, key) for key in ("system", "instructions") if body.get(key))
        if isinstance(body.get("input"), str):
            yield body, "input"
            return
        messages = objects(body.get("messages", body.get("input")))
        opening = objects(conversation(body)[: self._opening_length])
        yield from (
            (one, "content") for one in [*filter(is_system, messages), *opening] if one.get("content")
        )

    def _paragraphs_of(self, body: Json) -> Iterator[str]:
        for holder, key in self._holders(body):
            content = holder[key]
            for text in (
                [content] if isinstance(content, str) else (part.get("text") for part in objects(content))
            ):
                yield from _split(text) if isinstance(text, str) else ()


def _split(text: str) -> list[str]:
    return [paragraph for paragraph in _PARAGRAPHS.split(text.strip()) if paragraph]


def _trimmed(content: object, stays: Callable[[str], bool]) -> object:
    if isinstance(content, str):
        kept = list(filter(stays, paragraphs := _split(content)))
        return content if kept == paragraphs else "\n\n".join(kept)
    if not isinstance(content, list):
        return content
    parts = [
        part | {"text": _trimmed(part["text"], stays)} if isinstance(inside(part, "text"), str) else part
        for part in content
    ]
    return [part for part in parts if inside(part, "text") != ""]


def _seen_files(recording: Recording, files: Iterable[str], keep: Iterable[str]) -> list[str]:
    folder = recording.run.folder
    needed = {from_root(path, folder) for command in keep for path in named_paths(command)}
    made = [one.arguments for call in recording.model_calls for one in tool_calls(call.reply)]
    said = json.dumps([made, *(call.request for call in recording.model_calls)], ensure_ascii=False)
    words = set(re.findall(r"[\w.@+-]+", said.replace("\\n", " ").replace("\\t", " ")))
    words |= {word.rstrip(".") for word in words}
    named = {from_root(path, folder) for path in named_paths(made)}
    return sorted(
        path for path in files if path not in needed and (path in named or path.rpartition("/")[2] in words)
    )
