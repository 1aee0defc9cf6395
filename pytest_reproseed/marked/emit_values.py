"""Write the assertions that hold a text to what the replays saw, but for its secrets and the parts that vary."""

import hashlib
import re
from collections.abc import Iterator, Sequence
from itertools import groupby

from pytest_reproseed.scrub.patterns import MASK, tokens
from pytest_reproseed.scrub.redaction import MASKS, redact
from pytest_reproseed.scrub.volatile import ANY_MASK, looks_like_id, normalize
from pytest_reproseed.subject.python_source import literal

LONGEST_SPELLED = 400
"""A longer value is pinned by its hash."""
OPEN = "\ue000"
"""This stands for a part of a text that must not be pinned."""
_LINE = 64
# What can follow an open part, up to the first character that an id or a secret is unlikely to hold.
_UNTIL = re.compile(rf"[\w .:+/=-]{{0,8}}[^{OPEN}]?")


def opened(text: str) -> str:
    """An id may vary even if all replays shared it, since another process may make another."""
    words = tokens(ANY_MASK.sub(OPEN, MASKS.sub(OPEN, redact(text))))
    text = "".join(OPEN if looks_like_id(word) or _is_a_moment(word) else word for word in words)
    return re.sub(rf"{OPEN}(?:[ .:-]?{OPEN})+", OPEN, text)


def _is_a_moment(word: str) -> bool:
    return ":" in word and normalize(word) != word


def pinning(name: str, variants: Sequence[str], masked: str, digest: str) -> Iterator[str]:
    """Yield the lines that check the variable `name`. The last two arguments name the emitted functions."""
    texts = sorted(set(map(opened, variants)))
    for (after, until), repeats in groupby(_closing(texts)):
        line = f"{name} = {masked}({name}, after={raw(after)}, until={raw(until)})"
        times = len(list(repeats))
        yield from [line] if times == 1 else [f"for _ in range({times}):", f"    {line}"]
    if max(map(len, texts)) > LONGEST_SPELLED:
        yield f"# It has {len(texts[0])} characters, and begins {literal(texts[0][:40])}"
        name, texts = f"{digest}({name})", [_digest(text) for text in texts]
    if len(texts) > 1:
        yield f"assert {name} in {literal(texts)}"
    elif len(texts[0]) <= _LINE:
        yield f"assert {name} == {literal(texts[0])}"
    else:
        pieces = re.findall(rf"(?s).{{1,{_LINE}}}(?:(?<=\s)|\Z)|.{{1,{_LINE}}}", texts[0])
        yield from [f"assert {name} == (", *(f"    {literal(piece)}" for piece in pieces), ")"]


def _closing(texts: list[str]) -> Iterator[tuple[str, str]]:
    """Mask the open parts in place, as the emitted test will, and yield what stands before and after each."""
    while text := next((text for text in texts if OPEN in text), None):
        place = text.index(OPEN)
        until = escaped(_UNTIL.findall(text[place + 1 : place + 10])[0]) or "$"
        # The shortest context serves the most rows of a list, but it must not fit anything that is to be pinned.
        for width in (4, 8, 12, 16, 32, 64, 128):
            after = "^" * (width > place) + escaped(text[max(0, place - width) : place])
            pattern = re.compile(f"(?s)(?<={after}).+?(?={until})")
            if {found for text in texts for found in pattern.findall(text)} <= {OPEN, MASK}:
                break
        before, texts[:] = texts[:], [pattern.sub(MASK, text) for text in texts]
        assert texts != before
        yield after, until


def _digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:16]


def escaped(text: str) -> str:
    """Escape less than `re.escape` does, so that people can read it."""
    text = re.sub(r"[\\.^$*+?{}\[\]|()]", r"\\\g<0>", text)
    return "".join(char if char.isprintable() else repr(char)[1:-1] for char in text)


def raw(pattern: str) -> str:
    return 'r"' + pattern.replace('"', r"\"") + '"'
