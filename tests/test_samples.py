"""Files as users have them from 0.2.0 and 0.3.0. They must keep working, so never regenerate them."""

import json
import shutil

import jsonschema
import pytest

from pytest_reproseed.report.model import Report
from pytest_reproseed.scrub.volatile import fingerprint
from pytest_reproseed.subject.emitted import is_untouched
from tests.builds.shop import GOOD, Shop
from tests.project import ROOT

SAMPLES = ROOT / "tests" / "samples" / "v1"
LATER = SAMPLES.with_name("0.3.0")


def test_the_scenario_and_the_emitted_tests_still_run(served, app):
    shutil.copytree(SAMPLES, served.path, dirs_exist_ok=True)
    red = served.pytest("--strict-markers")
    assert red.outcomes == {"failed": 3}
    assert red.says("DUPLICATE (email=a@example.com, actual=2, expect=1)")
    assert red.stdout.count("E       assert 2 == 1") == 2
    app.fixed = True
    assert served.pytest("--strict-markers").outcomes == {"passed": 3}


def test_the_emitted_tests_are_still_known_as_unedited():
    paths = [*SAMPLES.glob("*_minimized.py"), *LATER.glob("*/*_minimized.py")]
    assert [is_untouched(path) for path in paths] == [True] * 5


@pytest.mark.parametrize("folder", [SAMPLES, LATER / "repair" / "run", LATER / "unconfirmed" / "run"])
def test_the_report_still_opens_and_loses_no_key(folder):
    data = json.loads((folder / "report.json").read_text())
    jsonschema.validate(data, Report.model_json_schema())
    assert keeps(Report.model_validate(data).as_data(), data)


def keeps(new, old):
    if isinstance(old, dict):
        return all(key in new and keeps(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(keeps, new, old))
    return new == old


def test_the_same_bug_still_has_the_same_fingerprint():
    message = "email=a@example.com, actual=2, expect=1"
    recorded = json.loads((SAMPLES / "report.json").read_text())["fingerprint"]
    assert fingerprint(route="/", type_="DUPLICATE", message=message, seam="#save") == recorded


def test_a_scenario_with_the_later_faults_and_a_short_emitted_test_still_run(project):
    project.example("duplicate_submit")
    shutil.copytree(LATER / "scenario", project.path, dirs_exist_ok=True)
    files = ("faults.scenario.yaml", "test_duplicate_submit_minimized.py")
    red = project.pytest(*files)
    assert red.outcomes == {"failed": 2} and red.says("actual=2") and red.says("assert 2 == 1")
    assert project.pytest(*files, env={"FIXED": "1"}).outcomes == {"passed": 2}


def test_a_stored_repair_still_applies_and_its_demonstration_still_fails(project):
    project.example("flaky_test")
    lay_out(project, "repair", "test_search.py--test_apricot-chromium")
    assert project.pytest("test_search.py", "--reproseed-repair").code == 0
    assert 'to_have_text(["Apricot"])' in (project.path / "test_search.py").read_text()
    assert project.pytest("test_search.py", *project.emitted()).outcomes == {"failed": 1, "passed": 1}


def test_an_unconfirmed_run_is_still_finished_after_the_fix(tmp_path):
    shop = Shop(tmp_path / "shop")
    shop.git("fetch", str(LATER / "unconfirmed" / "history.bundle"), "main")
    shop.git("reset", "--hard", "FETCH_HEAD")
    lay_out(shop, "unconfirmed", "test_shop.py--test_total")
    fix = shop.commit("Mend the shop", {"shop.py": GOOD})
    shop.minimize("test_shop.py")
    assert shop.verified_on() == fix


def lay_out(project, sample, run):
    shutil.copytree(LATER / sample / "run", project.path / ".reproseed" / "runs" / run)
    project.write(".reproseed/.gitignore", "*\n")
    for path in (LATER / sample).glob("*.py"):
        shutil.copy(path, project.path)
