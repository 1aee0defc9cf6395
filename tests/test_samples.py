"""Files of format version 1, as users have them. They must keep working, so never regenerate them."""

import json
import shutil

import jsonschema

from pytest_reproseed.report.model import Report
from pytest_reproseed.scrub.volatile import fingerprint
from pytest_reproseed.subject.emitted import is_untouched
from tests.project import ROOT

SAMPLES = ROOT / "tests" / "samples" / "v1"


def test_the_scenario_and_the_emitted_tests_still_run(served, app):
    shutil.copytree(SAMPLES, served.path, dirs_exist_ok=True)
    red = served.pytest("--strict-markers")
    assert red.outcomes == {"failed": 3}
    assert red.says("DUPLICATE (email=a@example.com, actual=2, expect=1)")
    assert red.stdout.count("E       assert 2 == 1") == 2
    app.fixed = True
    assert served.pytest("--strict-markers").outcomes == {"passed": 3}


def test_the_emitted_tests_are_still_known_as_unedited():
    assert [is_untouched(path) for path in SAMPLES.glob("*_minimized.py")] == [True, True]


def test_the_report_still_opens_and_loses_no_key():
    data = json.loads((SAMPLES / "report.json").read_text())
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
