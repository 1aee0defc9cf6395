import json
from importlib.metadata import version

import jsonschema
import pytest
import yaml

from pytest_reproseed.cli import main
from pytest_reproseed.scenario.loader import load
from tests.project import EMAIL, LAUNCHED, OPEN, ROOT, SAVE, scenario


@pytest.fixture
def call(project, monkeypatch, capsys):
    """For the subcommands that start neither pytest nor a browser."""
    monkeypatch.chdir(project.path)

    def in_this_process(*args):
        capsys.readouterr()
        try:
            code = main(args)
        except SystemExit as exit_:
            code = exit_.code
        return code, *capsys.readouterr()

    return in_this_process


def test_version(call):
    assert call("--version") == (0, f"reproseed {version('pytest-reproseed')}\n", "")


@pytest.mark.parametrize(
    ("args", "said"),
    [
        ((), "required"),
        (("shrink",), "invalid choice"),
        (("schema", "report", "--fast"), "unrecognized arguments: --fast"),
        (("minimize",), "FILE"),
        (("minimize", "absent.json"), "absent.json: no such file"),
        (("minimize", "bad.yaml"), "bad.yaml:1: "),
        (("init", "notes.txt"), "ends in .yaml, .yml or .json"),
        (("init", "bad.yaml"), "is there already"),
        (("init", "bad.yaml/inner.yaml"), "cannot be written"),
    ],
)
def test_a_mistake_exits_with_1_and_two_lines_at_most(call, project, args, said):
    bad = project.write("bad.yaml", "steps: 3\n")
    code, out, err = call(*args)
    assert (code, out, said in err, bad.read_text()) == (1, "", True, "steps: 3\n")
    assert len(err.splitlines()) <= 2


@pytest.mark.parametrize("args", [(), ("new/cart.scenario.json",)])
def test_init_writes_a_scenario_that_loads_and_fits_the_schema(call, project, args):
    assert call("init", *args)[0] == 0
    path = project.path / (args[0] if args else "scenario.yaml")
    assert load(path, path.name).scenario.steps
    jsonschema.validate(yaml.safe_load(path.read_text()), json.loads(call("schema", "scenario")[1]))


def test_the_scenario_schema_takes_the_examples_and_refuses_what_the_loader_refuses(call):
    schema = json.loads(call("schema", "scenario")[1])
    jsonschema.Draft202012Validator.check_schema(schema)
    is_valid = jsonschema.Draft202012Validator(schema).is_valid
    examples = [yaml.safe_load(path.read_text()) for path in ROOT.glob("examples/*/scenario.yaml")]
    assert examples
    assert all(map(is_valid, examples))
    wrong = [
        {"colour": 1},
        {"steps": []},
        {"steps": [{"kind": "wait", "ms": -1}]},
        {"budget": {"verifyRuns": 0}},
    ]
    assert [changes for changes in wrong if is_valid(scenario(**changes))] == []


def test_minimize_exits_with_0_and_json_prints_only_the_report_which_fits_the_schema(served, call):
    served.scenario("any name.json", steps=[OPEN, EMAIL, SAVE])
    ran = served.reproseed("minimize", "any name.json", "--json", "--report-dir", "out", "-k", "any")
    report = json.loads(ran.stdout)
    assert (ran.code, report["testPath"]) == (0, "test_any_name_minimized.py")
    assert report == served.report("out")
    schema = json.loads(call("schema", "report")[1])
    jsonschema.validate(report, schema)
    with pytest.raises(jsonschema.ValidationError):
        jsonschema.validate(report | {"status": "fine"}, schema)


@pytest.mark.parametrize(
    ("args", "env", "fixed", "code"),
    [
        ((), {"REPROSEED_APP_ID": "another"}, False, 1),
        (("--max-replays=0",), {}, False, 1),
        ((), {}, True, 2),
        (("--max-replays=1",), {}, False, 3),
    ],
    ids=["target", "usage", "no failure", "budget"],
)
def test_minimize_has_its_documented_exit_codes(served, app, args, env, fixed, code):
    app.fixed = fixed
    assert served.reproseed("minimize", served.scenario(), *args, env=env).code == code


def test_minimize_exits_with_4_for_a_fault_of_our_own(served):
    served.write("conftest.py", "from pytest_reproseed.scenario import subject\nsubject.Problem = None\n")
    ran = served.reproseed("minimize", served.scenario())
    assert (ran.code, ran.says("This is a bug in pytest-reproseed")) == (4, True)


def doctor(project, *args, env=None):
    ran = project.reproseed("doctor", "--json", *args, env=env)
    result = json.loads(ran.stdout)
    assert (ran.code, ran.stderr) == (0 if result["ok"] else 1, "")
    return {check["name"]: check["detail"] for check in result["checks"] if check["state"] == "FAIL"}


def test_doctor_passes_a_sound_set_up_and_resets_nothing(served, app):
    app.records.append({})
    ran = served.reproseed("doctor", served.scenario())
    names = [line.split()[1] for line in ran.stdout.splitlines()]
    assert (ran.code, names) == (0, ["file", "app", "environment", "identity", "reset", "oracle", "browser"])
    assert {sent.method for sent in app.requests} == {"GET"}
    assert not any(app.credential in str(sent.headers) for sent in app.requests)


def test_doctor_lists_every_failure_with_its_remedy(served, app):
    del app.routes["GET /api/records"]
    env = {"REPROSEED_RESET_AUTHORIZATION": "", "REPROSEED_APP_ID": "shop", "REPROSEED_BROWSER": "absent"}
    failures = doctor(served, served.scenario(), env=env)
    remedies = {
        "environment": "Set it",
        "identity": "Correct the",
        "oracle": "add the",
        "browser": "unset it",
    }
    assert failures.keys() == remedies.keys()
    assert all(remedy in failures[name] for name, remedy in remedies.items())


def test_doctor_names_the_line_of_a_faulty_file(project):
    project.write("s.yaml", "\nstep: []\n")
    assert doctor(project, "s.yaml")["file"].startswith("s.yaml:2: ")


def test_doctor_stops_the_app_that_it_launched(project):
    assert doctor(project, project.scenario("shop/scenario.json", target=LAUNCHED)) == {}
    assert (len(project.launches()), project.running_apps()) == (1, [])


def test_doctor_asks_for_no_endpoints_when_the_reset_is_overridden(project, app):
    project.write("conftest.py", "import pytest\n\n@pytest.fixture\ndef reproseed_reset(): ...\n")
    assert doctor(project, project.scenario("shop/scenario.json"), "--base-url", app.origin) == {}
