"""A fault that provoking chose becomes the step that makes the same call."""

from types import SimpleNamespace

import pytest

from pytest_reproseed.runtime.faults import KINDS
from pytest_reproseed.scenario.subject import _as_step, _has_a_step


@pytest.mark.parametrize(
    ("method", "options", "arguments"),
    [
        ("stretch_timers", {"ms": 700}, "ms=700"),
        ("slow_animations", {}, "ms=700"),
        ("delay_messages", {"direction": "in", "url_includes": "/a"}, '"in", ms=1000, url_includes="/a"'),
        ("delay_request", {"url_includes": "/a", "nth": 1, "ms": 5}, '"/a", nth=1, ms=5'),
    ],
)
def test_a_method_and_its_options_become_a_step(method, options, arguments):
    step = _as_step(SimpleNamespace(id="fault", call=lambda: (method, options)))
    assert step.is_fault
    assert repr(step.call()) == f"reproseed_network.{method}({arguments})"


def test_only_a_kind_with_a_step_is_tried_on_a_scenario():
    assert all(map(_has_a_step, KINDS.values()))
    assert not _has_a_step(SimpleNamespace(name="rate_limit"))
