"""What was so when a replay failed, besides the value. It tells the bug from an innocent failure."""

import re
from collections import Counter
from dataclasses import dataclass
from enum import Flag, auto

from pytest_reproseed.browser.page_state import elsewhere_since, typing_heard
from pytest_reproseed.browser.patience import has_timer_pending
from pytest_reproseed.evidence.volatile import normalize
from pytest_reproseed.runtime.anomalies import Anomalies
from pytest_reproseed.scenario.base_oracle import Oracle
from pytest_reproseed.scenario.expressions import Scope

# Three quick replays can agree on a time or a token, and the tenth not.
_FLEETING = re.compile(
    r"\b\d\d?:\d\d(?::\d\d)?|\b[\d.]+ ?(?:ms|s|secs?|seconds?|minutes?)\b|WebKitFormBoundary\w+"
    r"|(?<![\w%-])(?=[\w%-]*\d)[\w%-]{16,}"
)


class Clue(Flag):
    """Each costs calls to the page, so a replay gathers only those that will be looked at."""

    NONE = 0
    TIMER = auto()
    INPUT = auto()
    SURROUNDINGS = auto()
    ALL = TIMER | INPUT | SURROUNDINGS


@dataclass
class Circumstances:
    timer_pending: bool = False
    elsewhere_since: float | None = None
    typing_heard: bool = False
    surroundings: Counter[str] | None = None
    """As lines."""


def circumstances(oracle: Oracle, scope: Scope, anomalies: Anomalies | None, wanted: Clue) -> Circumstances:
    found, page = Circumstances(), oracle.tab().evaluate(scope)
    # After an anomaly the page has not settled, and may answer no call.
    if Clue.TIMER in wanted and not anomalies:
        found.timer_pending = has_timer_pending(page)
    if Clue.INPUT in wanted and not anomalies:
        element = oracle.element()
        found.elsewhere_since = elsewhere_since(element.evaluate(scope)) if element else None
        found.typing_heard = typing_heard(page)
    if Clue.SURROUNDINGS in wanted:
        text = _FLEETING.sub("*", normalize(oracle.surroundings(scope, anomalies)))
        found.surroundings = Counter(line.strip() for line in text.splitlines())
    return found
