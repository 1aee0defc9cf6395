"""Steps that stay when there is no control, because the test could not pass without them.

If the bug is that the app ignores an action, deleting that action changes nothing that we can see.
No replay on the buggy app tells it from a decoy. These rules go by how people write tests instead.
"""

import ast
import re
from collections.abc import Iterator

from pytest_reproseed.browser.calls import Call, Kind
from pytest_reproseed.marked.failure import Failure
from pytest_reproseed.marked.flow import last_calls, ways_to_pass
from pytest_reproseed.marked.outline import Statement
from pytest_reproseed.marked.replay import Run
from pytest_reproseed.marked.tracker import Place

Anchor = tuple[Place, str]

# After more actions than this, the test has gone on to something else.
_MOVES_TO_A_VIEW = 3


def waits(run: Run) -> Iterator[Anchor]:
    """Without them the result is an impatient test, which fails on a fixed but slower app."""
    if not any(call.kind.acts and not call.error and call.place == run.place for call in run.calls):
        acted = [call.place for call in run.calls if call.kind.acts and call.place != run.place]
        yield from _waits_after(run, acted[-1] if acted else None, "a wait before the failure")


def _waits_after(run: Run, action: Place | None, why: str) -> Iterator[Anchor]:
    """Up to the next action or the failure."""
    places = list(run.visited)
    acting = {call.place for call in run.calls if call.kind.acts}
    waiting = {call.place for call in run.calls if call.kind in (Kind.WAIT, Kind.CHECK)}
    if run.place not in places:
        return
    for place in places[places.index(action) + 1 if action else 0 : places.index(run.place)]:
        if place in acting:
            return
        if place in waiting or (run.calls and re.search(r"\bsleep\(", place.statement.text)):
            yield place, why


def intent(run: Run) -> Iterator[Anchor]:
    assert run.failure and run.place
    if run.place.statement.children:
        inside = [place for place in run.visited if place.statement.parent is run.place.statement]
        # If its first line fails, nothing inside has run, but a block cannot be empty.
        unreached = [Place(one, ()) for one in run.place.statement.children[0].descendants()]
        yield from ((place, "in the failing block") for place in inside[-1:] or unreached)
    supplied = list(_suppliers(run, run.failure))
    yield from supplied
    last = last_trigger(run)
    yield from _typing_and_pointing(run, last)
    yield from ways_to_pass(run)
    actions = dict(_last_actions(run, last)) if last else {}
    for call, why in actions.items():
        yield call.place, why
        yield from _waits_after(run, call.place, f"a wait after {why}")
        if not supplied:
            yield from _inputs(run, run.failure, call)
    outside = last_calls(run, last.place if last else None)
    yield from ((Place(statement, ()), "the last action") for statement in outside)
    yield from _reload(run, {*outside, *(call.place.statement for call in actions)})


def _last_actions(run: Run, last: Call[Place]) -> Iterator[tuple[Call[Place], str]]:
    # A test often saves, moves to another view, and looks there.
    writes = [call for call in run.calls if call.kind is Kind.TRIGGER and _sent_a_write(run, call)]
    for call in writes[-1:]:
        since = [one.kind for one in run.calls[run.calls.index(call) + 1 :] if one.kind.acts]
        if len(since) <= _MOVES_TO_A_VIEW and Kind.TYPING not in since:
            yield call, "the last write"
    navigated = any(call.kind is Kind.NAVIGATION for call in run.calls[run.calls.index(last) :])
    if last in writes or navigated or not (run.page.acted_elsewhere and run.page.text):
        yield last, "the last action"


def _reload(run: Run, actions: set[Statement]) -> Iterator[Anchor]:
    """A page that was loaded before an action does not show it, however correct the app."""
    places = list(run.visited)
    for call in [call for call in run.calls if call.kind is Kind.NAVIGATION][-1:]:
        if any(place.statement in actions for place in places[: places.index(call.place)]):
            yield call.place, "shows the last action's effect"


def _typing_and_pointing(run: Run, last: Call[Place] | None) -> Iterator[Anchor]:
    """A filter acts on what is typed, and a tooltip on the pointer, with no click after them."""
    for call in reversed(run.calls[run.calls.index(last) + 1 if last else 0 :]):
        if call.kind is Kind.NAVIGATION:
            return
        typing = call.kind is Kind.TYPING and (run.page.typing_heard or call.name == "set_input_files")
        if (typing or call.kind is Kind.POINTING) and not call.error:
            yield call.place, "the last action"
            # Leaving a field only makes its text count.
            if call.name not in ("blur", "focus"):
                return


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
    return any(one.is_write and call.began <= one.began < until for one in run.exchanges)
