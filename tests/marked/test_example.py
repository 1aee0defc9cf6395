"""examples/marked_test, as a user runs it."""

import shutil

import pytest

from tests.marked.rig import verified
from tests.project import ROOT

EXAMPLE = ROOT / "examples" / "marked_test"
EMITTED = "test_cart__total_minimized.py"


@pytest.mark.slow
def test_the_committed_test_is_what_the_example_gives_and_it_passes_once_fixed(project):
    project.example("marked_test")
    shutil.copy(EXAMPLE / "test_cart.py", project.path)
    assert verified(project, "test_cart.py") == (EXAMPLE / EMITTED).read_text(encoding="utf-8")
    assert project.pytest(env={"FIXED": "1"}).outcomes == {"passed": 2}
    assert project.pytest(EMITTED).outcomes == {"failed": 1}
