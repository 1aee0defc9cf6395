"""Take secrets and this machine's folders out of the traffic, before it is stored or compared.

Replies are acted on again in a replay, so they are masked as code is. Whatever is surely a secret is
remembered wherever it is first seen, and from then on hidden everywhere.
"""

import json
import os
import re
from collections.abc import Iterable
from typing import Any

from pytest_reproseed.extras.agent.model_calls import (
    ModelCall,
    ModelReply,
    ToolCall,
    drop_token_lists,
    map_text,
    nested_objects,
    tool_calls,
    tool_calls_in,
    tool_results,
)
from pytest_reproseed.extras.agent.paths import Folders, from_root, named_paths
from pytest_reproseed.scrub.redaction import MASK, for_a_shell, redact, redact_code
from pytest_reproseed.scrub.secret_names import (
    is_credential_header,
    is_secret_path,
    is_secret_variable,
    is_stand_in,
    is_word,
)
from pytest_reproseed.scrub.secret_shapes import SecretKind, is_made_up, shapes
from pytest_reproseed.scrub.secret_values import (
    guessed_values,
    is_a_secret,
    known_values,
    learned_values,
    notice_command,
    notice_literals,
    remember_secret,
)

WITHHELD = "<redacted: the tool call named a secret file>"
_RANDOM = re.compile(r"(?=.*\d)(?=.*[A-Za-z])(?![A-Za-z_]\w*(?:\.\w+)+$)[^\s(){}\[\]<>]{12,}")
_SETTING = re.compile(r"^[ \t]*(?:export +)?[\"']?([\w.-]+)[\"']? *[=:] *(.+)$", re.MULTILINE)
_COMMAND_IN_JSON = re.compile(r'("(?:command|cmd)": ?")((?:[^"\\]|\\.)*)')
_PUBLIC_SETTING = re.compile(
    r"(?:MODEL|UR[LI]|BASE|HOST|PATH|FILE|DIR|NAME|VERSION|REGION|ID)$", re.IGNORECASE
)


def learn_environment(further: Iterable[str]) -> list[str]:
    """Hide the secrets in the environment from now on, and return the names of their variables."""
    names = {name for name in further if os.environ.get(name)}
    names |= {name for name, value in os.environ.items() if is_a_secret(name, value)}
    for name, value in os.environ.items():
        if name in names:
            remember_secret(value)
        else:
            _learn(value)
    return sorted(names)


def remember_credentials(headers: Iterable[tuple[str, str]]) -> None:
    for name, value in headers:
        if is_credential_header(name) and not is_word(value.rpartition(" ")[2]):
            remember_secret(value)


def learn_secret_file(text: str) -> None:
    """Hide each secret value in the text, since a model may repeat one without the name that gave it away."""
    _learn(text)
    for name, rest in _SETTING.findall(text):
        value = re.sub(r"^([\"'])(.*)\1.*$|\s+#.*", r"\2", rest.strip())
        named = is_secret_variable(name) and len(value) >= 8 and not is_word(value)
        if named or (_RANDOM.fullmatch(value) and not _PUBLIC_SETTING.search(name)):
            remember_secret(value)
    if _RANDOM.fullmatch(text.strip()) and not _SETTING.match(text):
        remember_secret(text)


def _learn(text: str, path: str = "") -> str:
    notice_literals(text, path)
    for span in shapes(text):
        found = text[span.start : span.end]
        if span.kind is SecretKind.URL:
            found = found.partition(":")[2] or found
        sure = span.kind in (SecretKind.TOKEN, SecretKind.PRIVATE_KEY, SecretKind.URL)
        if (sure or _RANDOM.fullmatch(found)) and not (
            is_word(found) or is_stand_in(found) or is_made_up(text, span)
        ):
            remember_secret(found)
    return text


def without_secrets(value: Any, path: str = "") -> Any:
    """Mask text, data or a command's words that must still run. For a file's text, give its path."""
    if isinstance(value, list) and all(isinstance(word, str) for word in value):
        notice_command(value)
    return redact_code(map_text(value, lambda text: _learn(text, path)), path)


def secret_spellings() -> set[str]:
    """Return every spelling of every secret that is known by now."""
    return {value.spelling for value in (*known_values(), *learned_values(), *guessed_values())}


class Scrubber:
    def __init__(self, folders: Folders) -> None:
        self.folders = folders
        self._secret_calls: set[str] = set()

    def call(self, call: ModelCall) -> ModelCall:
        request = {"path": self.request(call.path), "request": self.request(call.request)}
        return call.model_copy(update=request | {"reply": self.reply(call.reply)})

    def request(self, body: Any) -> Any:
        body = map_text(map_text(body, _learn), self.folders.hide)
        self.note(call for item in nested_objects(body) for call in tool_calls_in(item))
        for call_id, holder, key in list(tool_results(body)):
            if call_id in self._secret_calls:
                map_text(holder[key], _learn_result)
                holder[key] = WITHHELD
        return redact(body)

    def reply(self, reply: ModelReply) -> ModelReply:
        # As text, so that a secret is seen beside the name of its argument.
        _learn(json.dumps([call.arguments for call in tool_calls(reply)]))
        given = reply.as_data()
        data = map_text(_runnable(without_secrets(given)), self.folders.hide)
        if data != given:
            drop_token_lists(data)
        scrubbed = ModelReply.model_validate(data)
        self.note(tool_calls(scrubbed))
        return scrubbed

    def note(self, calls: Iterable[ToolCall]) -> None:
        """Remember the calls that name a secret file, since a later request may hold only their results."""
        for call in calls:
            if any(_is_secret_file(path) for path in named_paths(call.arguments)):
                self._secret_calls.add(call.id)


def _runnable(value: Any, key: str = "") -> Any:
    """Keep the commands of a masked reply valid. A tool's arguments are data, or JSON in a text."""
    if isinstance(value, dict):
        return {name: _runnable(inner, name) for name, inner in value.items()}
    if isinstance(value, list):
        return [_runnable(inner) for inner in value]
    if not (isinstance(value, str) and MASK in value):
        return value
    if key in ("command", "cmd"):
        return for_a_shell(value)
    return _COMMAND_IN_JSON.sub(lambda found: found[1] + for_a_shell(found[2]), value)


def _is_secret_file(named: str) -> bool:
    # A bare word in a command, as in `grep credentials`, is rarely a file.
    return bool(re.search(r"[./_]", named)) and MASK not in named and is_secret_path(from_root(named, "."))


def _learn_result(text: str) -> str:
    # Agents number the lines of a file that they show.
    learn_secret_file(re.sub(r"(?m)^ *\d+[\t→:|] ?", "", text))
    return text
