"""Tell one crash from another. One 500 looks like the next, and fewer steps may reach a second cause of it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import Replay

# These are the lines of a stack as Python, Node.js, the JVM, Ruby and Go print it.
_FRAME = re.compile(r'(?m)File ".+", line \d+|^[ \t]+at .*\w:\d+|[\w.-]+\.rb:\d+(?=:in )|^\t\S+\.go:\d+')
# Python names the exception below its stack, and most others above.
_EXCEPTION = re.compile(r'(?m)File ".+", line \d+.*\n(?:[ \t].*\n)*(\S.*)|^(\S.*)(?=\n[ \t]+at .*\w:\d)')
# An id or a time has digits, and so is no word.
_WORD = re.compile(r"\b[A-Za-z_]{3,}\b")
_REPLY_LENGTH = 500
_IN_A_REPLY = "in a reply: "


def signs_in_output(output: str) -> frozenset[str]:
    """Return the lines of the stacks that the app has printed, and the words of their exceptions."""
    exceptions = " ".join(below or above for below, above in _EXCEPTION.findall(output))
    return frozenset([*_FRAME.findall(output), *_WORD.findall(exceptions)])


def signs_in_replies(exchanges: Iterable[Exchange], others: Iterable[str] = ()) -> frozenset[str]:
    """Return the first words of each 5xx reply. `others` are those that did not pass the gateway."""
    sent = (exchange.error_reply for exchange in exchanges if (exchange.status or 0) >= 500)
    bodies = [*(reply.partition(b"\r\n\r\n")[2].decode(errors="replace") for reply in sent), *others]
    return frozenset(_IN_A_REPLY + word for body in bodies for word in _WORD.findall(body[:_REPLY_LENGTH]))


def has_the_same_crash(replays: Iterable[Replay], whole: Sequence[Replay]) -> bool:
    """Return whether one of the replays has every sign that most failures of the whole list had.

    One is enough, since a server may print its stack only after it has answered.
    """
    usual = _usual(whole)
    return any(replay.crash is not None and usual <= replay.crash for replay in replays)


def has_the_same_stack(signs: Iterable[str], whole: Sequence[Replay], test: Path) -> bool:
    """Judge a run of the emitted file, whose replies were not seen and whose lines are not those of the `test`."""
    return all(sign.startswith(_IN_A_REPLY) or str(test) in sign for sign in _usual(whole).difference(signs))


def _usual(whole: Sequence[Replay]) -> set[str]:
    counts = Counter(sign for failure in whole for sign in failure.crash or ())
    return {sign for sign, count in counts.items() if 2 * count > len(whole)}
