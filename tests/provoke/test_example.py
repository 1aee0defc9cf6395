import shutil

import pytest

from pytest_reproseed.subject.emitted import is_untouched
from tests.project import ROOT

EXAMPLE = ROOT / "examples" / "flaky_test"
EMITTED = EXAMPLE / "test_shop__find_a_plum_minimized.py"


def test_the_committed_test_is_as_it_was_emitted():
    assert is_untouched(EMITTED)


def test_the_committed_test_is_red_on_the_bug_and_green_once_it_is_fixed(project):
    project.example("flaky_test")
    shutil.copy(EMITTED, project.path)
    red = project.pytest("--strict-markers")
    assert red.outcomes == {"failed": 1} and red.says("Actual value: ['Peach', 'Pear', 'Plum']")
    assert project.pytest(env={"FIXED": "1"}).outcomes == {"passed": 1}


@pytest.mark.slow
def test_minimizing_the_example_gives_the_committed_test(project):
    project.example("flaky_test")
    shutil.copy(EXAMPLE / "test_shop.py", project.path)
    project.minimize()
    assert project.report()["finding"] == "app-race"
    # The docstring says whether a replay failed by itself, which is up to chance.
    ours, committed = (path.read_text().partition("\ndef ")[2] for path in (*project.emitted(), EMITTED))
    assert ours == committed
