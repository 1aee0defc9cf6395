"""The main job, which `make test-lowest` runs at the lowest versions that pyproject.toml allows."""

import importlib
import pkgutil
import shutil

import pytest

import pytest_reproseed
from tests.project import EMAIL, LAUNCHED, OPEN, ROOT, SAVE

pytestmark = pytest.mark.slow


def test_every_module_can_be_imported():
    names = [module.name for module in pkgutil.walk_packages(pytest_reproseed.__path__, "pytest_reproseed.")]
    assert len([importlib.import_module(name) for name in names]) > 50


def assert_red_then_green(project):
    (test,) = project.emitted()
    assert project.pytest(test).outcomes == {"failed": 1}
    assert project.pytest(test, env={"FIXED": "1"}).outcomes == {"passed": 1}


def test_a_scenario_is_minimized_with_its_artifacts(project):
    project.ini(reproseed_artifacts="true", reproseed_standalone="true")
    project.scenario(target=LAUNCHED)
    project.minimize()
    report = project.report()
    assert report["keptStepIds"] == [step["id"] for step in (OPEN, EMAIL, SAVE)]
    assert {"trace.zip", "report.html"} <= set(report["artifacts"])
    assert_red_then_green(project)


def test_the_marked_example_is_minimized(project):
    project.example("marked_test")
    shutil.copy(ROOT / "examples/marked_test/test_cart.py", project.path)
    project.minimize()
    report = project.report()
    assert len(report["keptStepIds"]) < len(report["inputStepIds"])
    assert_red_then_green(project)
