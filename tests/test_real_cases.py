"""Ordinary suites with bugs in third-party apps, minimized unchanged, with a control and without."""

import json
import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.builds.shop import Shop
from tests.project import FOR_CHILDREN, ROOT

# Counts what a test does in the browser, through the product's own list of actions.
COUNT_ACTIONS = """
import json
import pytest
from pytest_reproseed.browser.calls import Calls

@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    calls = Calls()
    calls.place = lambda: item
    try:
        with calls.installed():
            return (yield)
    finally:
        (item.config.rootpath / "actions.json").write_text(json.dumps(sum(call.kind.acts for call in calls.made)))
"""
REPEAT = "def pytest_generate_tests(metafunc):\n    metafunc.fixturenames.append('n')\n    metafunc.parametrize('n', range(5))\n"
CASES = ["flask_admin_double_save", "todomvc_loop", "django_admin_stale_total"]
CONTROL = "--reproseed-control=FIXED=1 pytest {}"
CONTROLS = [
    pytest.param(True, "verified-one-minimal", id="control"),
    pytest.param(False, "unconfirmed", id="alone", marks=pytest.mark.slow),
]


def install(project, case, monkeypatch):
    monkeypatch.setattr("tests.project.PATIENCE", 1200)
    folder = ROOT / "tests" / "real" / case
    if (folder / "setup.sh").exists():
        subprocess.run(
            ["bash", folder / "setup.sh"], env={**os.environ, "PYTHON": sys.executable}, check=True
        )
    shutil.copytree(folder, project.path, dirs_exist_ok=True, ignore=shutil.ignore_patterns("*_minimized.py"))
    project.write("repeat.py", REPEAT)
    project.env.update(PYTHONPATH=f"{project.path}{os.pathsep}{FOR_CHILDREN}", PYTEST_ADDOPTS="")


@pytest.mark.timeout(1500)
@pytest.mark.parametrize("case", CASES)
@pytest.mark.parametrize(("has_a_good_build", "status"), CONTROLS)
def test_the_result_is_red_on_the_bug_and_green_once_fixed(
    tmp_path, case, has_a_good_build, status, monkeypatch
):
    install(project := Shop(tmp_path / case), case, monkeypatch)
    # The third party's files stay as they are, so the good revision differs only in setting the switch.
    project.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "", "PYTEST_ADDOPTS": "-p release"}
    project.write(".gitignore", ".deps/\n__pycache__/\n")
    if has_a_good_build:
        project.commit("Add the app", {"release.py": "import os\nos.environ['FIXED'] = '1'\n"})
    project.commit("Release the bug", {"release.py": ""})
    project.write("count_actions.py", COUNT_ACTIONS)
    project.make_few_runs()
    original = (project.path / "test_journey.py").read_bytes()

    assert project.minimize("--reproseed-no-artifacts").outcomes == {"failed": 1}
    assert project.report()["status"] == status
    assert (project.path / "test_journey.py").read_bytes() == original
    (emitted,) = project.emitted()
    assert project.pytest(emitted, "-p", "repeat").outcomes == {"failed": 5}

    def actions_when_fixed(test):
        assert project.pytest(test, "-p", "count_actions", env={"FIXED": "1"}).outcomes == {"passed": 1}
        return json.loads((project.path / "actions.json").read_text())

    most = "reference.py::test_deletion_only" if has_a_good_build else "test_journey.py"
    assert 0 < actions_when_fixed(emitted) <= actions_when_fixed(most)


@pytest.mark.timeout(1500)
def test_a_race_in_a_third_party_widget_is_brought_out(project, monkeypatch):
    install(project, "autocomplete_stale_response", monkeypatch)
    project.make_few_runs()
    # With no dice in the server, the failure comes by the fault alone.
    server = (project.path / "conftest.py").read_text()
    project.write("conftest.py", server.replace("dice.uniform(*LATENCY_SECONDS)", "0"))

    project.minimize("--reproseed-no-artifacts")
    report = project.report()
    assert (report["status"], report["finding"]) == ("verified-one-minimal", "app-race")
    assert len(report["keptStepIds"]) <= 8 and report["repair"] is None
    fault = r'delay\(\s*method="GET",\s+url="/api/cities\?q=\w+",\s+until="GET /api/cities\?q=\w+"'
    assert re.search(fault, project.emitted()[0].read_text())
    repeated = (*project.emitted(), "-p", "repeat")
    assert project.pytest(*repeated).outcomes == {"failed": 5}
    assert project.pytest(*repeated, env={"FIXED": "1"}).outcomes == {"passed": 5}


@pytest.mark.slow
@pytest.mark.timeout(1500)
@pytest.mark.parametrize(
    ("case", "needed", "most"),
    [
        ("todomvc_loop", {"active", "clear"}, 20),
        ("flask_admin_double_save", {"save", "save-again"}, 18),
    ],
)
def test_a_scenario_gives_such_a_result_too(project, case, needed, most, monkeypatch):
    install(project, case, monkeypatch)
    project.env["SHOP_PASSWORD"] = "test-only"
    scenario = shutil.copy(ROOT / "tests" / "real" / "scenarios" / f"{case}.yaml", project.path)

    assert project.minimize(scenario, CONTROL).outcomes == {"failed": 1}
    report = project.report()
    assert report["status"] == "verified-one-minimal"
    assert needed <= set(report["keptStepIds"]) and len(report["keptStepIds"]) <= most
    (emitted,) = project.emitted()
    repeated = (emitted, "-p", "repeat")
    assert project.pytest(*repeated).outcomes == {"failed": 5}
    assert project.pytest(*repeated, env={"FIXED": "1"}).outcomes == {"passed": 5}
