"""Steps that stay when there is no control, because the test could not pass without them.

If the bug is that the app ignores an action, deleting that action changes nothing that we can see.
No replay on the buggy app tells it from a decoy. These rules go by how people write tests instead.
"""

import ast
import re
from collections.abc import Iterator

from pytest_reproseed.browser.calls import Call, Kind
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.replay import Run
from pytest_reproseed.marked.tracker import Place

Anchor = tuple[Place, str]


def waits(run: Run) -> Iterator[Anchor]:
    """Without them the result is an impatient test, which fails on a fixed but slower app."""
    places = list(run.visited)
    acted = [call.place for call in run.calls if call.kind.acts and call.place != run.place]
    waiting = {call.place for call in run.calls if call.kind in (Kind.WAIT, Kind.CHECK)}
    if run.place in places and not any(
        call.kind.acts and not call.error and call.place == run.place for call in run.calls
    ):
        start = places.index(acted[-1]) + 1 if acted else 0
        for place in places[start : places.index(run.place)]:
            if place in waiting or (run.calls and re.search(r"\bsleep\(", place.statement.text)):
                yield place, "a wait before the failure"


def intent(run: Run) -> Iterator[Anchor]:
    assert run.failure and run.place
    if run.place.statement.suites:
        inside = [place for place in run.visited if place.statement.parent is run.place.statement]
        yield from ((place, "in the failing block") for place in inside[-1:])
    supplied = list(_suppliers(run, run.failure))
    yield from supplied
    if not (last := last_trigger(run)):
        return
    sent = _sent_a_write(run, last)
    navigated = any(call.kind is Kind.NAVIGATION for call in run.calls[run.calls.index(last) :])
    if sent or not (run.page.acted_elsewhere or navigated or not run.page.text):
        yield last.place, "the last action"
        if not supplied:
            yield from _inputs(run, run.failure, last)


def last_trigger(run: Run) -> Call[Place] | None:
    return next((call for call in reversed(run.calls) if call.kind is Kind.TRIGGER and not call.error), None)


def _suppliers(run: Run, failure: Failure) -> Iterator[Anchor]:
    """What the assertion wants to see and does not, a correct app can show only if some step gave it."""
    named = " ".join(re.findall(r'"((?:[^"\\]|\\.)*)"', failure.fact("locator")))
    wanted, shown = f"{failure.fact('expected')} {named}", f"{failure.fact('actual')} {failure.state}"

    def is_missed(text: str) -> bool:
        word = rf"(?<!\w){re.escape(text)}(?!\w)"
        return bool(re.search(r"\w", text) and re.search(word, wanted) and not re.search(word, shown))

    why = "gives an expected value"
    for call in {call.typed: call for call in run.calls if is_missed(call.typed)}.values():
        yield call.place, why
        later = [one for one in run.calls[run.calls.index(call) :] if one.kind is Kind.TRIGGER]
        if sender := next((one for one in later if _sent_a_write(run, one)), later[0] if later else None):
            yield sender.place, "sends an expected value"
    in_browser = {call.place for call in run.calls}
    given: dict[str, Place] = {}
    for place in run.visited:
        parts = list(place.statement.own_parts())
        if (
            place not in in_browser
            and place != run.place
            and not place.statement.text.startswith(("assert", "self.assert"))
        ):
            values = [
                value
                for part in parts
                if isinstance(part, ast.Call)
                for value in (*part.args, *(one.value for one in part.keywords))
            ]
            for text in (one.value for one in values if isinstance(one, ast.Constant)):
                if (
                    isinstance(text, str)
                    and is_missed(text)
                    and not re.search(r"locator|get_by_", place.statement.text)
                ):
                    given.setdefault(text, place)
    yield from ((place, why) for place in given.values())


def _inputs(run: Run, failure: Failure, last: Call[Place]) -> Iterator[Anchor]:
    """Of the form that the last action sent: its ticks and, if a computed number is expected, its figures."""
    form: list[Call[Place]] = []
    for call in reversed(run.calls[: run.calls.index(last)]):
        if call.kind is Kind.NAVIGATION or (call.kind is Kind.TRIGGER and not _is_a_choice(call)):
            break
        form += [call] if call.kind in (Kind.TRIGGER, Kind.TYPING) else []
    computed = re.search(r"\d", failure.fact("expected")) and "count" not in failure.fact("expected")
    for call in form:
        ticks = call.kind is Kind.TRIGGER and call.name != "select_option"
        if ticks or (computed and (call is form[0] or re.fullmatch(r"[\d.,-]+", call.typed))):
            yield call.place, "input to the last action"


def _is_a_choice(call: Call[Place]) -> bool:
    by_name = call.name in ("check", "uncheck", "set_checked", "select_option")
    return by_name or bool(re.search(r"checkbox|radio|role=switch", call.selector))


def _sent_a_write(run: Run, call: Call[Place]) -> bool:
    later = (
        one.began
        for one in run.calls
        if one.began > call.began and one.kind in (Kind.TRIGGER, Kind.NAVIGATION)
    )
    until = next(later, float("inf"))
    return any(
        one.method not in ("GET", "HEAD", "OPTIONS") and call.began <= one.began < until
        for one in run.exchanges
    )
