import shutil

import pytest
import yaml

from tests.examples import KEPT, committed, current
from tests.project import FEW_RUNS, ROOT


@pytest.mark.parametrize("name", KEPT)
def test_the_committed_test_is_current(name):
    is_current = committed(name).read_text(encoding="utf-8") == current(name)
    assert is_current, "Run `python -m tests.examples` and commit the result."


@pytest.mark.slow
@pytest.mark.parametrize(("name", "replays"), [("duplicate_submit", 22), ("stale_search", 24)])
def test_minimizing_an_example_gives_the_committed_test(project, name, replays):
    project.example(name)
    project.minimize()
    report = project.report()
    assert (report["keptStepIds"], report["control"]) == (KEPT[name], "passes-without-fault")
    assert report["counts"]["replayExecutions"] - report["counts"]["otherReplays"] <= replays
    assert project.emitted()[0].read_text() == committed(name).read_text()


@pytest.mark.parametrize("name", KEPT)
def test_the_committed_test_is_short_and_in_ruffs_default_style(project, name):
    assert len(committed(name).read_text(encoding="utf-8").splitlines()) < 40
    for command in (["check"], ["format", "--diff"]):
        assert project.run("ruff", *command, "--isolated", "--no-cache", committed(name)).code == 0


def test_the_emitted_tests_are_red_on_the_bug_and_green_once_it_is_fixed(project):
    shutil.copytree(ROOT / "examples", project.path / "suite", ignore=only_the_two_without_scenarios)
    red = project.pytest("--strict-markers")
    assert red.outcomes == {"failed": 2}
    assert red.says("assert 2 == 1") and red.says("+ Results for alpha (outdated)")
    assert project.pytest("--strict-markers", env={"FIXED": "1"}).outcomes == {"passed": 2}


def only_the_two_without_scenarios(folder, names):
    if folder == str(ROOT / "examples"):
        return set(names) - KEPT.keys()
    return {"scenario.yaml", "__pycache__"}


def test_a_stale_search_that_shows_no_sign_of_being_stale_still_gives_a_test_that_can_pass(project):
    """Never searching for beta gives the same text, on the fixed page too. Only the control tells them apart."""
    project.example("stale_search")
    page = (project.path / "index.html").read_text()
    assert " (outdated)" in page
    project.write("index.html", page.replace(" (outdated)", ""))
    scenario = yaml.safe_load((project.path / "scenario.yaml").read_text())
    steps = {step["id"]: step for step in scenario["steps"] if step["id"] in KEPT["stale_search"]}
    steps["slow"] |= {"until": "GET /api/search?q=beta", "ms": 2500}
    project.write(
        "scenario.yaml", yaml.safe_dump(scenario | {"steps": [*steps.values()], "budget": FEW_RUNS})
    )
    project.minimize()
    report = project.report()
    assert (report["keptStepIds"], report["control"]) == (KEPT["stale_search"], "passes-without-fault")
    assert report["signature"]["facts"]["actual"] == "Results for alpha"
    assert project.pytest(*project.emitted(), env={"FIXED": "1"}).outcomes == {"passed": 1}
