"""Turn steps into calls. Whether a click waits for the page that it opens depends on its neighbours.

A click, or a key press on an element, waits until the page that it asks for has begun to load. It does not
if a `wait` comes next, or if a delay stands before it and the next action needs no element. If that page
does not come within `stepTimeoutMs`, the steps go on; in `setup` that is an error. A fault on what the new
page fetches therefore belongs before the click.

A second plain click on the same element lands on the old page if the next one is still on its way, and
either a delay holds it or a `wait` separates the clicks. An action on any other element waits for the new page.
"""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from pytest_reproseed.scenario.expressions import USER, Call
from pytest_reproseed.scenario.steps import AnyStep, Click, Delay, DelayRequest, Need, Press, Role

_TOUCH_NO_PAGE = (Role.PAUSE, Role.FAULT, Role.ANSWER)


@dataclass(frozen=True)
class Line:
    call: Call
    need: Need | None
    repeated: bool = False
    """The next click is to repeat this one while the page is leaving."""


def script(steps: Sequence[AnyStep], impatient: Container[str] | None = None) -> list[Line]:
    """Return a call for each step. Only `impatient` clicks may land on a leaving page, or any if it is None."""
    again = {
        place: call
        for place, step in enumerate(steps)
        if (impatient is None or step.id in impatient) and (call := _second_click(step, steps[:place]))
    }
    lines = []
    for place, step in enumerate(steps):
        call = step.call()
        if isinstance(step, Click | Press) and step.selector and _must_go_on(steps, place, again):
            call = replace(call, options={**call.options, "no_wait_after": True})
        # A page that is leaving cannot be asked whether it has an element.
        repeated = step.role is Role.TRIGGER and _next_action(steps, place) in again
        lines.append(Line(again[place], None) if place in again else Line(call, step.need(), repeated))
    return lines


def _second_click(step: AnyStep, before: Sequence[AnyStep]) -> Call | None:
    """Two bare clicks on "Next" mean one on each page. A wait between them or a hold says otherwise."""
    if not isinstance(step, Click) or any(step.call().options.values()):
        return None
    waited = False
    for earlier in reversed(before):
        if earlier.role not in _TOUCH_NO_PAGE:
            if earlier.call() == step.call() and (waited or _holds(before)):
                return USER.call("click_again", step.element(), if_held=None if waited else True)
            return None
        waited |= earlier.role is Role.PAUSE
    return None


def _must_go_on(steps: Sequence[AnyStep], place: int, again: Container[int]) -> bool:
    """Return whether what follows is meant to happen while the next page is on its way."""
    following = _next_action(steps, place)
    if following in again or any(step.role is Role.PAUSE for step in steps[place + 1 : following]):
        return True
    # A step that needs an element would have to wait for that page anyway.
    return (following is None or not steps[following].need()) and _holds(steps[:place])


def _next_action(steps: Sequence[AnyStep], place: int) -> int | None:
    return next((n for n in range(place + 1, len(steps)) if steps[n].role not in _TOUCH_NO_PAGE), None)


def _holds(steps: Sequence[AnyStep]) -> bool:
    return any(isinstance(step, Delay | DelayRequest) for step in steps)


def awaits_timers(steps: Sequence[AnyStep]) -> bool:
    """Return whether the oracle waits for the page's timers. A last step that waits has chosen the moment itself."""
    return not (steps and steps[-1].role in (Role.PAUSE, Role.AWAIT))
