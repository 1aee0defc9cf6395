"""Tell one crash from another. One 500 looks like the next, and fewer steps may reach a second cause of it."""

import re
from collections import Counter
from collections.abc import Iterable, Sequence

from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.subject.protocol import Replay

# These are the lines of a stack as Python, Node.js, the JVM, Ruby and Go print it.
_FRAME = re.compile(r'(?m)File ".+", line \d+|^[ \t]+at .*\w:\d+|[\w.-]+\.rb:\d+(?=:in )|^\t\S+\.go:\d+')
# An id or a time has digits, and so is no word.
_WORD = re.compile(rb"\b[A-Za-z_]{3,}\b")
_REPLY_BYTES = 500


def signs_of_a_crash(exchanges: Iterable[Exchange], output: str) -> frozenset[str]:
    """Return the first words of each 5xx reply, and the lines of the stacks that the app has printed."""
    bodies = (sent.error_reply.partition(b"\r\n\r\n")[2] for sent in exchanges if (sent.status or 0) >= 500)
    words = (word.decode() for body in bodies for word in _WORD.findall(body[:_REPLY_BYTES]))
    return frozenset([*words, *_FRAME.findall(output)])


def has_the_same_crash(replays: Iterable[Replay], whole: Sequence[Replay]) -> bool:
    """Return whether one of the replays has every sign that most failures of the whole list had.

    One is enough, since a server may print its stack only after it has answered.
    """
    counts = Counter(sign for failure in whole for sign in failure.crash or ())
    usual = {sign for sign, count in counts.items() if 2 * count > len(whole)}
    return any(replay.crash is not None and usual <= replay.crash for replay in replays)
