"""Learn from several replays where a text has ids, ports and times, and compare texts without them."""

import re
import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise

from pytest_reproseed.scrub.volatile import CLOCK, UUID

MASK = "<*>"

_TOKEN = re.compile(
    rf"{re.escape(MASK)}|{UUID}|(?:\d{{4}}-\d\d-\d\d[T ])?{CLOCK}|\d+\.\d+|[^\W_]+|.", re.DOTALL
)
_BEFORE_AN_ID = re.compile(r"([a-z]/|\w/\d+/|#|(\b|_)(id|pk|port)\W{0,4}|[a-z][-_])$", re.IGNORECASE)
_AFTER_A_TIME = re.compile(r" ?(ms|s|secs?|(milli)?seconds?|minutes? ago)\b")
# Two runs differ in anything that is flaky. Three that all differ look like an id.
_ENOUGH = 3
# In minutes. A clock may show 12 hours or 24.
_HALF_DAY = 720


def tokens(text: str) -> list[str]:
    return _TOKEN.findall(text)


@dataclass(frozen=True)
class Pattern:
    """A pattern accepts what the baseline showed, whatever stands where it has a mask."""

    variants: tuple[str, ...]

    def accepts(self, text: str, *, any_id: bool = False) -> bool:
        """Say whether the text fits. `any_id` is for another process, where even our shared ids are new."""
        given = tokens(text)
        for wanted in map(tokens, self.variants):
            if len(wanted) == len(given) and all(
                ours in (theirs, MASK)
                or _has_ticked(ours, theirs)
                or (any_id and _look_random([ours, theirs]))
                for ours, theirs in zip(wanted, given, strict=True)
            ):
                return True
        return False


def learn(texts: Sequence[str], own_data: Sequence[set[str]] = (), *, is_sampled: bool = False) -> Pattern:
    """Mask what varies. `own_data` has, for each text, the words that the test made up in that run.

    If the texts were sampled from something in motion, no fraction in them will come again.
    """
    shapes: defaultdict[int, list[int]] = defaultdict(list)
    split = [tokens(text) for text in texts]
    for run, words in enumerate(split):
        shapes[len(words)].append(run)
    masked = [list(words) for words in split]
    for length, runs in shapes.items():
        for place in range(length):
            column = [split[run][place] for run in runs]
            before, after = (
                "".join(split[runs[0]][max(0, place - 8) : place]),
                "".join(split[runs[0]][place + 1 : place + 5]),
            )
            made_up = bool(own_data) and all(split[run][place] in own_data[run] for run in runs)
            all_differ = len(set(column)) == len(column) >= _ENOUGH
            is_measured = is_sampled and any(re.fullmatch(r"\d+\.\d+", word) for word in column)
            if (
                is_measured
                or _are_times(column, after)
                or (all_differ and (made_up or _are_ids(column, before)))
            ):
                for run in runs:
                    masked[run][place] = MASK
    return Pattern(tuple(dict.fromkeys("".join(words) for words in masked)))


def _are_times(column: list[str], after: str) -> bool:
    differ = len(set(column)) > 1
    if all(re.search(rf"{CLOCK}$", word) for word in column):
        # Replays follow each other closely. Times that lie far apart are the app's values.
        return differ and all(_minutes_apart(word, column[0]) <= 10 for word in column)
    return differ and all(
        re.fullmatch(r"\d+(ms|s)", word) or (word[0].isdigit() and _AFTER_A_TIME.match(after))
        for word in column
    )


def _has_ticked(ours: str, theirs: str) -> bool:
    """Say whether both show the present time, which may change only after several quick replays."""
    if not (re.search(rf"{CLOCK}$", ours) and re.search(rf"{CLOCK}$", theirs)):
        return False
    nows = [time.strftime("%H:%M", clock) for clock in (time.localtime(), time.gmtime())]
    since = (_minute_of(theirs) - _minute_of(ours)) % _HALF_DAY
    return 0 < since <= 120 and any((_minute_of(now) - _minute_of(theirs)) % _HALF_DAY <= 1 for now in nows)


def _minutes_apart(word: str, other: str) -> int:
    gap = (_minute_of(word) - _minute_of(other)) % _HALF_DAY
    return min(gap, _HALF_DAY - gap)


def _minute_of(word: str) -> int:
    hour, minute = word.split(":")[:2]
    return int(hour[-2:]) * 60 + int(minute)


def _are_ids(column: list[str], before: str) -> bool:
    if all(re.fullmatch(r"\d+(\.\d+)?", word) for word in column):
        long = min(len(word.partition(".")[0]) for word in column)
        return (
            bool(_BEFORE_AN_ID.search(before))
            or long >= 9
            or (long >= 5 and not _count_up(column) and "." not in column[0])
        )
    return _look_random(column)


def _look_random(column: list[str]) -> bool:
    lengths = {len(word) for word in column}
    mixed = any(re.search(r"\d", word) and re.search(r"[a-zA-Z]", word) for word in column)
    return len(lengths) == 1 and (min(lengths) >= 12 or (mixed and min(lengths) >= 4))


def _count_up(column: Sequence[str]) -> bool:
    try:
        strides = {round(float(later) - float(earlier), 6) for earlier, later in pairwise(column)}
    except ValueError:
        return False
    return len(strides) == 1 and strides != {0}


def drift(texts: Sequence[str]) -> str | None:
    """Say in words how texts from successive runs grow, if they do. That is a leak and not chance."""
    split = [tokens(text) for text in texts]
    if len({len(words) for words in split}) == 1:
        moving = next((column for column in zip(*split, strict=True) if _count_up(column)), None)
        return f"a number goes {', '.join(moving)}" if moving else None
    return "it grows with each replay" if all(len(a) < len(b) for a, b in pairwise(split)) else None
