"""The calls for a list of steps. Whether a click waits for the page that it opens depends on its neighbours."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, replace

from pytest_reproseed.scenario.actions import Click, Press
from pytest_reproseed.scenario.base_step import Need, Role
from pytest_reproseed.scenario.expressions import USER, Call
from pytest_reproseed.scenario.steps import AnyStep, Delay

_TOUCH_NO_PAGE = (Role.PAUSE, Role.FAULT, Role.ANSWER)


@dataclass(frozen=True)
class Line:
    call: Call
    need: Need | None


def script(steps: Sequence[AnyStep], impatient: Container[str] | None = None) -> list[Line]:
    """`impatient` has the ids of the clicks that may land on a page that is leaving. None is any."""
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
        lines.append(Line(again[place], None) if place in again else Line(call, step.need()))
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
    """Whether what follows is meant to happen while the next page is on its way."""
    for later in range(place + 1, len(steps)):
        if later in again or steps[later].role is Role.PAUSE:
            return True
        if steps[later].role not in _TOUCH_NO_PAGE:
            return not steps[later].need() and _holds(steps[:place])
    return _holds(steps[:place])


def _holds(steps: Sequence[AnyStep]) -> bool:
    return any(isinstance(step, Delay) for step in steps)
