"""A scenario's replay as a course, for the report's timeline."""

from pytest_reproseed.engine.events import Phase
from pytest_reproseed.scenario.replay import Run
from pytest_reproseed.scenario.steps import Wait, WaitFor
from pytest_reproseed.subject.course import Course, Courses, Stretch


def note_course(courses: Courses, run: Run, phase: Phase) -> None:
    if run.skips or not run.outcome or phase in (Phase.SEARCH, Phase.PROOF):
        return
    ran = [(index, step, run.spans[index]) for index, step in run.steps if index in run.spans]
    stretches = [
        Stretch(index, *span, only_watches=isinstance(step, Wait | WaitFor)) for index, step, span in ran
    ]
    selectors = [(span.began, step.acts_on) for _, step, span in ran if step.acts_on]
    # The oracle is read once the page has its answers. A stream ends only with the context.
    moments = [one.ended for one in stretches] + [
        (one.ended if one.delivered and not one.open_ended else one.delivered) or one.began
        for one in run.exchanges
    ]
    steps = tuple(index for index, _ in run.steps)
    courses.note(
        Course(phase, steps, run.outcome, stretches, selectors, run.exchanges, max(moments, default=0))
    )
