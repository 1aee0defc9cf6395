"""Steps of a scenario that the search must not delete, because the result could then never pass."""

import re
from collections.abc import Iterator

from pytest_reproseed.engine.signature import Signature
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.steps import Click, Fail, Fill, Goto, Offline, Wait


def after_a_breakage(run: Run) -> Iterator[tuple[int, str]]:
    """A correct app fails too while its requests do, so passing without that fault shows little.

    It passes only if the steps that let it recover stay, and nothing tells those from decoys.
    """
    broken = False
    for index, step in run.steps:
        if broken and (isinstance(step, Click | Goto | Wait) or (isinstance(step, Offline) and not step.on)):
            yield index, "may be the recovery"
        broken |= isinstance(step, Fail | Offline)


def intent(run: Run, signature: Signature) -> Iterator[tuple[int, str]]:
    """For a wrong text with no control. An action that the app ignores looks just like a decoy."""
    facts = dict(signature.facts)
    expected, actual = str(facts["expect"]), str(facts["actual"])
    clicks = [index for index, step in run.steps if isinstance(step, Click)]
    fills = [(index, step.value) for index, step in run.steps if isinstance(step, Fill)]
    supplied = {
        text: index for index, text in fills if _mentions(expected, text) and not _mentions(actual, text)
    }
    for index in supplied.values():
        yield index, "gives an expected value"
        yield from (
            (click, "sends an expected value") for click in [one for one in clicks if one > index][:1]
        )
    if not clicks:
        return
    began = run.began[clicks[-1]]
    if not run.acted_elsewhere or any(one.is_write and one.began >= began for one in run.exchanges):
        yield clicks[-1], "the last action"
        if not supplied and re.search(r"\d", expected) and clicks[-1] - 1 in dict(fills):
            yield clicks[-1] - 1, "input to the last action"


def _mentions(text: str, part: str) -> bool:
    return bool(part.strip() and re.search(rf"(?<!\w){re.escape(part)}(?!\w)", text))
