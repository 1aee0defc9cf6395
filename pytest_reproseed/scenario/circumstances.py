"""What was so when a replay failed, besides the value. It tells the bug from an innocent failure."""

import re
from collections import Counter
from dataclasses import dataclass, field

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


@dataclass(frozen=True)
class Circumstances:
    timer_pending: bool = False
    elsewhere_since: float | None = None
    typing_heard: bool = False
    surroundings: Counter[str] = field(default_factory=Counter)
    """As lines."""


def circumstances(oracle: Oracle, scope: Scope, anomalies: Anomalies | None) -> Circumstances:
    def surroundings() -> Counter[str]:
        text = _FLEETING.sub("*", normalize(oracle.surroundings(scope, anomalies)))
        return Counter(line.strip() for line in text.splitlines())

    # After an anomaly the page has not settled, and may answer no call.
    if anomalies:
        return Circumstances(surroundings=surroundings())
    page, element = oracle.tab().evaluate(scope), oracle.element()
    since = elsewhere_since(element.evaluate(scope)) if element else None
    return Circumstances(has_timer_pending(page), since, typing_heard(page), surroundings())
