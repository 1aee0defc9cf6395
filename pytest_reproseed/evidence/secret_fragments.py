"""Find what is left of a secret that was shortened.

pytest puts "..." in the middle of a long value or at the end of a long line, and its diffs skip the start
and the end that two texts share. So such a fragment touches a place where the text was cut. Other
cuts leave no sign, and what they leave is the secret's beginning.
"""

import re
from collections.abc import Iterable, Iterator

from pytest_reproseed.evidence.secret_names import may_be_a_name
from pytest_reproseed.evidence.secret_shapes import SecretKind, Span
from pytest_reproseed.evidence.secret_values import Value

_SKIPPING = re.compile(r"Skipping \d+ identical (?:leading|trailing) characters")
_DIFF_LINE = re.compile(r"^(?:E +)?[ \t]*[-+] (.+?)\r?$", re.MULTILINE)
_FEWEST = 3
_TELLING = 8
"""So many characters from the middle of a secret are not there by chance."""
_HEAD = 12
_EDGE = "\0"


class Fragments:
    def __init__(self, values: Iterable[Value]) -> None:
        spellings = [value.spelling for value in values]
        self._secrets = _EDGE.join(["", *spellings, ""])
        self._heads = {spelling[:_HEAD] for spelling in spellings if len(spelling) > _HEAD}

    def spans(self, text: str) -> Iterator[Span]:
        for head in [head for head in self._heads if head in text]:
            for found in re.finditer(re.escape(head), text):
                end = self._after(text, found.start())
                if not may_be_a_name(text[found.start() : end]):
                    yield Span(found.start(), end, SecretKind.KNOWN)
        for cut in re.finditer(r"\.\.\.", text):
            start, end = self._before(text, cut.start()), self._after(text, cut.end())
            has_head, has_tail = start < cut.start(), end > cut.end()
            if has_head or has_tail:
                yield Span(
                    start if has_head else cut.end(), end if has_tail else cut.start(), SecretKind.KNOWN
                )
        if skipping := _SKIPPING.search(text):
            for line in _DIFF_LINE.finditer(text, skipping.end()):
                start, end = line.span(1)
                for span in ((start, self._after(text, start)), (self._before(text, end), end)):
                    if span[0] < span[1]:
                        yield Span(*span, SecretKind.KNOWN)

    def _before(self, text: str, cut: int) -> int:
        """Return where a fragment that ends at the cut begins, or the cut if there is none."""
        start = cut
        while start > 0 and text[start - 1] != _EDGE and text[start - 1 : cut] in self._secrets:
            start -= 1
        if cut - start >= _TELLING:
            return start
        heads = (at for at in range(start, cut - _FEWEST + 1) if _EDGE + text[at:cut] in self._secrets)
        return next((at for at in heads if at == 0 or not text[at - 1].isalnum()), cut)

    def _after(self, text: str, cut: int) -> int:
        """Return where a fragment that begins at the cut ends, or the cut if there is none."""
        end = cut
        while end < len(text) and text[end] != _EDGE and text[cut : end + 1] in self._secrets:
            end += 1
        if end - cut >= _TELLING:
            return end
        tails = (at for at in range(end, cut + _FEWEST - 1, -1) if text[cut:at] + _EDGE in self._secrets)
        return next((at for at in tails if not text[at : at + 1].isalnum()), cut)
