import json
import shutil
import zipfile
from pathlib import Path

import pytest

from pytest_reproseed import cli
from pytest_reproseed.engine.result import Status
from pytest_reproseed.extras.bundle.reading import open_bundle
from pytest_reproseed.extras.bundle.recipe import Recipe
from pytest_reproseed.report.model import Report
from tests.extras.bundle.rig import TOKEN, as_json, draft_of, states, write
from tests.project import FEW_RUNS, LAUNCHED, ROOT

SAMPLES = ROOT / "tests" / "samples" / "bundle-v1"
RUN = ".reproseed/runs/one"
MARKED = """
    import pytest

    @pytest.mark.reproseed
    def test_saves_once(page, address):
        page.goto(address)
        page.locator("#note").fill("hello")
        assert page.locator("#email").input_value() == "a@example.com"
"""
CONFTEST = """
    import pytest
    from tiny_app import TinyApp

    def pytest_addoption(parser):
        parser.addoption("--shop", required=True)

    @pytest.fixture(scope="session")
    def address():
        with TinyApp() as app:
            yield app.env["REPROSEED_ORIGIN"]
"""


def made_up_run(test="def test_a(page): pass", status=Status.VERIFIED, address=None):
    Report(node_id="n", status=status, message="m", test_path="test_a_minimized.py").write(Path(RUN))
    recipe = Recipe(rootdir="../../..", cwd=".", argv=["pytest"], orders={"expect": {}}, address=address)
    write(Path(), {"test_a_minimized.py": test, f"{RUN}/replay.json": json.dumps(recipe.as_data())})


def test_the_duplicate_submit_run_is_exported_and_replayed_in_the_sandbox(project, capsys):
    project.example("duplicate_submit")
    project.write("scenario.yaml", f"{(project.path / 'scenario.yaml').read_text()}\nbudget: {FEW_RUNS}\n")
    project.ini(reproseed_artifacts="true")
    assert project.reproseed("minimize", "scenario.yaml").code == 0
    (run,) = (project.path / ".reproseed/runs").iterdir()
    assert as_json(capsys, "export", run, "-o", "bug.zip")[0] == 0
    files = open_bundle(Path("bug.zip")).files
    assert {"run/report.html", "run/network.har", "run/failure.png", "snapshot/app.py"} <= set(files)
    assert (run / "trace.zip").exists()
    assert not [name for name in files if "trace" in name]
    assert not [name for name, content in files.items() if str(project.path).encode() in content]
    assert as_json(capsys, "export", run, "-o", "traced", "--include-trace")[0] == 0
    with zipfile.ZipFile(run / "trace.zip") as made, zipfile.ZipFile("traced/run/trace.zip") as stored:
        assert stored.namelist() == made.namelist()
    shutil.rmtree(project.path)

    code, result = as_json(capsys, "replay", "bug.zip")
    assert (code, result["status"]) == (0, "reproduced")
    assert "DUPLICATE" in result["reason"]
    assert "assert 2 == 1" in result["stdout"]


@pytest.mark.slow
@pytest.mark.parametrize("flags", [["--reproseed-xfail"], ["--reproseed-emit", "defect"]])
def test_each_kind_of_emitted_test_replays_until_the_bug_is_fixed(project, capsys, flags):
    project.scenario(target=LAUNCHED)
    project.minimize(*flags, "--reproseed-report-dir", "runs")
    assert as_json(capsys, "export", project.path / "runs", "-o", "bug")[0] == 0
    assert not list(Path("bug").rglob("trace.zip"))
    assert as_json(capsys, "replay", "bug")[0] == 0
    code, result = as_json(capsys, "replay", "bug", "--env", "FIXED=1")
    assert (code, result["reason"]) == (1, "When test_save_minimized.py was run, it passed.")


@pytest.mark.slow
def test_a_marked_test_replays_with_its_fixtures_and_options(project, capsys):
    project.write("e2e/test_shop.py", MARKED)
    project.write("e2e/conftest.py", CONFTEST)
    shutil.copy(ROOT / "tests/tiny_app.py", project.path / "e2e")
    project.minimize("-k", "saves", "--shop", "one", "--junitxml", project.path / "out.xml", "e2e")
    assert as_json(capsys, "export", project.path / ".reproseed/runs", "-o", "bug")[0] == 0
    assert json.loads(Path("bug/command.json").read_text())["argv"][:-1] == ["pytest", "--shop", "one"]
    assert as_json(capsys, "replay", "bug")[0] == 0

    (test,) = project.emitted()
    test.write_text(test.read_text().replace("    page.goto(address)", "    import missing"))
    assert as_json(capsys, "export", project.path / ".reproseed/runs", "-o", "bug", "--force")[0] == 0
    code, result = as_json(capsys, "replay", "bug")
    assert (code, result["exitCode"], result["status"]) == (1, 1, "not-reproduced")


@pytest.mark.slow
def test_a_real_run_against_an_app_started_by_hand_says_so(served, capsys):
    served.scenario()
    served.minimize()
    assert (
        "started by hand"
        in as_json(capsys, "export", served.path / ".reproseed/runs", "-o", "bug")[1]["obstacle"]
    )


@pytest.mark.parametrize(
    "run",
    [
        {"address": "http://localhost:3000"},
        {"test": 'def test_a(page): page.goto("http://localhost:3000/a")'},
    ],
)
def test_an_app_started_by_hand_is_told_at_export_and_fails_verify(capsys, run):
    made_up_run(**run)
    assert cli.main(["export", RUN, "-o", "bug"]) == 0
    assert (
        "cannot be replayed. The app at http://localhost:3000 was started by hand" in capsys.readouterr().out
    )
    code, result = as_json(capsys, "verify", "bug")
    assert (code, states(result)["replayable"]) == (1, "FAIL")

    write(Path(), {"conftest.py": "@pytest.fixture\ndef server(): ..."})
    result = as_json(capsys, "export", RUN, "-o", "bug", "--force")[1]
    assert result["obstacle"] is None
    assert "only if a fixture starts" in result["notes"][0]


def test_check_finds_secrets_and_paths_and_writes_nothing(capsys, elsewhere):
    made_up_run()
    write(Path(), {"paths.py": f"\nDATA = '{elsewhere}/data'"})
    code, result = as_json(capsys, "export", RUN, "--check")
    assert (code, result["findings"]) == (
        0,
        [{"file": "paths.py", "line": 2, "what": "absolute path", "severity": "low"}],
    )

    write(Path(), {"app.py": f"\n\nKEY = '{TOKEN}'", f"{RUN}/network.har": TOKEN})
    with zipfile.ZipFile(f"{RUN}/trace.zip", "w", zipfile.ZIP_DEFLATED) as trace:
        trace.writestr("trace.network", json.dumps({"text": TOKEN}))
    assert cli.main(["export", RUN, "--check", "--include-trace", "-o", "bug"]) == 1
    printed = capsys.readouterr().out
    for place in ("app.py:3", "run/network.har:1", "run/trace.zip/trace.network:1"):
        assert f"high  {place}: token" in printed
    assert TOKEN not in printed
    assert not Path("bug").exists()

    assert as_json(capsys, "export", RUN, "-o", "bug")[1]["redacted"] == ["app.py"]
    assert as_json(capsys, "export", "bug", "--check")[0] == 0
    result = as_json(capsys, "export", RUN, "-o", "traced", "--include-trace")[1]
    assert Path("traced/run/trace.zip").exists()
    assert "run/trace.zip" in result["securityExceptions"][0]
    with zipfile.ZipFile("traced/run/trace.zip") as trace:
        assert json.loads(trace.read("trace.network")) == {"text": "<redacted>"}


def test_a_trace_that_cannot_be_masked_is_not_stored(capsys):
    made_up_run()
    write(Path(RUN), {"trace.zip": TOKEN})
    assert cli.main(["export", RUN, "-o", "bug", "--include-trace"]) == 1
    assert "cannot be masked" in capsys.readouterr().err
    assert not Path("bug").exists()


def test_check_looks_into_the_trace_of_a_bundle(capsys):
    with zipfile.ZipFile("trace.zip", "w", zipfile.ZIP_DEFLATED) as trace:
        trace.writestr("trace.network", TOKEN)
    draft = draft_of("true")
    draft.add("run/trace.zip", Path("trace.zip").read_bytes())
    draft.write(Path("traced"))
    assert as_json(capsys, "export", "traced", "--check")[0] == 1


def test_an_unconfirmed_run_is_exported_and_said_not_to_have_passed(capsys):
    made_up_run(status=Status.UNCONFIRMED)
    assert cli.main(["export", RUN, "-o", "bug"]) == 0
    card = Path("bug/EVIDENCE_CARD.md").read_text()
    for text in (capsys.readouterr().out, card):
        assert "not seen to pass" in text
        assert "verified" not in text


def test_a_file_that_is_left_out_does_not_come_along_in_the_state_that_failed():
    made_up_run(status=Status.UNCONFIRMED)
    Path("customers.csv").write_text("Ann,12 High Street")
    Path(RUN, "failed-state.json").write_text(
        '{"files": {"customers.csv": {"lines": ["Ann,12 High Street"]}}}'
    )
    assert cli.main(["export", RUN, "-o", "bug", "--exclude", "customers.csv"]) == 0
    assert [path for path in Path("bug").rglob("*.*") if b"High Street" in path.read_bytes()] == []


def test_a_run_that_was_copied_from_ci_is_exported_in_its_project(capsys, tmp_path):
    made_up_run()
    write(Path(), {".gitignore": "*_minimized.py"})
    moved = shutil.move(RUN, tmp_path / "downloaded")
    assert as_json(capsys, "export", moved, "-o", "bug")[0] == 0
    assert "test_a_minimized.py" in open_bundle(Path("bug")).source


def test_what_cannot_be_exported_is_told_in_one_line(capsys):
    def complaint(*words):
        assert cli.main(["export", *words]) == 1
        (line,) = capsys.readouterr().err.splitlines()
        return line

    assert "has no report.json" in complaint("missing", "-o", "bug")
    made_up_run(status=Status.INTERRUPTED)
    assert "ended as interrupted" in complaint(RUN, "-o", "bug")
    made_up_run()
    assert "-o bug.zip" in complaint(RUN)
    Path("test_a_minimized.py").unlink()
    assert "test_a_minimized.py, is not there" in complaint(RUN, "-o", "bug")
    write(Path(RUN), {"report.json": "{"})
    assert "damaged" in complaint(RUN, "-o", "bug")


def test_a_run_from_before_bundles_is_stored_but_not_replayable(capsys):
    shutil.copytree(ROOT / "tests/samples/v1", "old")
    code, result = as_json(capsys, "export", "old", "--source", "old", "-o", "bug")
    assert code == 0
    assert "Minimize again" in result["obstacle"]


@pytest.mark.parametrize(("name", "says"), [("command.zip", "assert 23 == 27"), ("run.zip", "$23")])
def test_the_frozen_samples_verify_and_replay(capsys, name, says):
    code, result = as_json(capsys, "verify", SAMPLES / name)
    assert code == 0
    assert states(result).get("browser") == ("PASS" if name == "run.zip" else None)
    code, result = as_json(capsys, "replay", SAMPLES / name)
    assert code == 0
    assert says in result["reason"]


def test_the_frozen_recipe_opens():
    assert (
        Recipe.model_validate_json((SAMPLES / "replay.json").read_bytes()).orders["expect"]["kind"]
        == "marked"
    )
