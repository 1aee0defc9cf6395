import json
import os
import shlex
import shutil
import signal
import subprocess
import sys
import tempfile
from pathlib import Path
from types import SimpleNamespace

import pytest

from pytest_reproseed import cli
from pytest_reproseed.extras.bundle import captured_command as captured
from pytest_reproseed.extras.bundle.reading import open_bundle
from pytest_reproseed.extras.bundle.workspace import opened_workspace
from pytest_reproseed.scrub.redaction import redact
from tests.extras.bundle.rig import TOKEN, as_json, draft_of, git, states
from tests.project import eventually

TESTS = """
    import os
    from pathlib import Path

    def test_total(tmp_path):
        from shop import total
        Path("made.txt").write_text("new")
        Path("edited.txt").write_text("new")
        Path("gone.txt").unlink()
        assert total() == 27, tmp_path

    def test_the_probe_leaves_no_trace():
        assert not {"PYTEST_PLUGINS", "REPROSEED_PROBE"} & set(os.environ)
        assert os.pathsep not in os.environ["PYTHONPATH"]
"""


@pytest.fixture
def shop(project):
    project.ini(addopts="-p no:cacheprovider -p no:django -p no:hypothesispytest -p no:playwright")
    project.write("src/shop.py", "def total(): return 23")
    project.write("tests/test_shop.py", TESTS)
    for name in ("edited.txt", "gone.txt", ".env"):
        project.write(name, "old")
    git(project.path, "init", "-q")
    project.env.update(PYTHONPATH=str(project.path / "src"), PYTEST_ADDOPTS="")
    return project


def test_a_pytest_project_is_captured_verified_and_replayed_elsewhere(shop, capsys):
    command = [sys.executable, "-m", "pytest", "--tb=no", "-rN", shop.path / "tests"]
    ran = shop.reproseed("capture", "--output", "../bug.zip", "--", *command)
    assert (ran.code, ran.outcomes) == (1, {"failed": 1, "passed": 1})
    assert ran.says("Left out: .env (looks secret)")
    shutil.rmtree(shop.path)

    code, result = as_json(capsys, "verify", "../bug.zip")
    assert code == 0
    assert [name for name, state in states(result).items() if state != "PASS"] == ["source"]
    code, result = as_json(capsys, "replay", "../bug.zip")
    assert (code, result["status"], result["exitCode"]) == (0, "reproduced", 1)
    assert "assert 23 == 27" in result["reason"]
    assert result["files"] == {"created": ["made.txt"], "changed": ["edited.txt"], "deleted": ["gone.txt"]}
    assert "no network" in result["sandbox"]["isolation"]


@pytest.mark.slow
def test_a_difference_that_pytest_shortens_away_is_no_reproduction(shop, capsys):
    shop.write(
        "tests/test_shop.py", "import os\ndef test_it(): assert [0] * 9 + [os.getenv('ROW')] == [0] * 10"
    )
    shop.env["ROW"] = "5"
    assert shop.reproseed("capture", "-o", "../bug", "--", sys.executable, "-m", "pytest").code == 1
    assert "compared other values" in as_json(capsys, "replay", "../bug")[1]["reason"]
    assert as_json(capsys, "replay", "../bug", "--env", "ROW=5")[1]["status"] == "reproduced"


@pytest.mark.slow
@pytest.mark.parametrize("words", [["-m", "unittest", "check"], ["check.py"]])
def test_unittests_failure_is_compared(words, project, capsys):
    test = "class Case(unittest.TestCase):\n def test_it(self): self.assertEqual(os.getenv('ROW'), '0')"
    project.write("check.py", f"import os, unittest\n{test}\nif __name__ == '__main__': unittest.main()")
    project.env["ROW"] = "5"
    assert project.reproseed("capture", "-o", "../bug", "--", sys.executable, *words).code == 1
    assert "errors differ" in as_json(capsys, "replay", "../bug")[1]["reason"]
    assert "same failure: test_it" in as_json(capsys, "replay", "../bug", "--env", "ROW=5")[1]["reason"]


NEEDS_NODE = pytest.mark.skipif(not shutil.which("node"), reason="needs Node.js")
IN_A_HELPER = """
    import os
    def check(value): assert value
    def test_it():
        check(bool(os.getenv("REGION")))
        check(False)
"""
PYTEST = "python -m pytest -p no:django -p no:hypothesispytest -p no:playwright check.py"
TWO_FAILURES = {
    "message": (
        "python check.py",
        "import os, sys\nsys.exit('total is 23' if os.getenv('REGION') else 'Please set REGION')",
    ),
    "bare assert": (
        "python check.py",
        "import os\nprint(os.urandom(8))\nassert os.getenv('REGION')\nassert 0",
    ),
    "own exception": (
        "python check.py",
        "import os\nclass Late(Exception): ...\nraise Late(os.getenv('REGION'))",
    ),
    "helper": (f"{PYTEST} --tb=no", IN_A_HELPER),
    "helper under xdist": pytest.param(f"{PYTEST} -n1", IN_A_HELPER, marks=pytest.mark.slow),
    "helper behind a shell": pytest.param(f"sh -c '{PYTEST}'", IN_A_HELPER, marks=pytest.mark.slow),
    "node": pytest.param(
        "node check.js",
        "console.log(Math.random());\nif (!process.env.REGION) throw Error('no');\nthrow Error('no');",
        marks=NEEDS_NODE,
    ),
}


@pytest.mark.parametrize(("command", "code"), TWO_FAILURES.values(), ids=TWO_FAILURES)
def test_another_failure_with_the_same_exit_code_is_no_reproduction(command, code, project, capsys):
    project.write("check.js" if "node" in command else "check.py", code)
    project.env |= {"REGION": "eu", "PATH": f"{Path(sys.executable).parent}:{os.environ['PATH']}"}
    assert project.reproseed("capture", "-o", "../bug", "--", *shlex.split(command)).code == 1
    code, result = as_json(capsys, "replay", "../bug")
    assert (code, result["status"]) == (1, "not-reproduced")
    assert result["exitCode"] == result["expectedExitCode"] == 1
    code, result = as_json(capsys, "replay", "../bug", "--env", "REGION=eu")
    assert code == 0, result["reason"]


@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.slow
def test_an_npm_project_is_captured_verified_and_replayed_elsewhere(project, capsys):
    package = {"scripts": {"test": "node --test"}, "dependencies": {"sum": "file:vendor/sum"}}
    project.write("package.json", json.dumps(package))
    project.write("vendor/sum/package.json", '{"name": "sum", "version": "1.0.0"}')
    project.write("vendor/sum/index.js", "module.exports = (a, b) => a - b;")
    project.write(
        "sum.test.js", 'require("node:test")("adds", () => require("assert").equal(require("sum")(1, 2), 3));'
    )
    subprocess.run(["npm", "install", "--offline", "--no-audit"], cwd=project.path, check=True)
    assert project.reproseed("capture", "-o", "../bug", "--", "npm", "test").code == 1
    shutil.rmtree(project.path)

    code, result = as_json(capsys, "verify", "../bug")
    assert (code, states(result)["lockfiles"], states(result)["dependencies"]) == (0, "PASS", "UNKNOWN")
    code, result = as_json(capsys, "replay", "../bug")
    assert (code, result["reason"]) == (0, "Exit code 1 again, and the same failure: adds")
    code, result = as_json(capsys, "replay", "../bug", "--no-install")
    assert (code, result["exitCode"]) == (1, 1)
    assert "Cannot find module 'sum'" in result["reason"]


@pytest.mark.slow
@pytest.mark.parametrize(("path", "code"), [("src/pathspec/__init__.py", 1), ("src/other.py", 0)])
def test_an_installed_copy_of_the_project_is_not_lent(path, code):
    draft_of("true", files={path: ""}).write(Path("bug"))
    bundle = open_bundle(Path("bug"))
    bundle.environment.packages = {"pathspec": "1"}
    with opened_workspace(bundle, ".") as workspace:
        assert workspace.sandbox.run(["python", "-c", "import pathspec"]).exit_code == code


def test_a_record_within_a_bundle_stands_for_the_bundle():
    draft_of("true").write(Path("bug"))
    assert open_bundle(Path("bug/manifest.json")).path == Path("bug")


def test_a_program_that_the_sandbox_lacks_is_no_reproduction_of_exit_code_127(capsys):
    draft_of("only-on-the-host", exit_code=127).write(Path("bug"))
    code, result = as_json(capsys, "verify", "bug")
    assert (code, states(result)["program"]) == (1, "FAIL")
    code, result = as_json(capsys, "replay", "bug")
    assert (code, result["status"]) == (1, "error")


def test_another_exit_code_is_no_reproduction_and_env_can_mend_it(capsys):
    draft_of("sh", "-c", 'echo wrong; exit "${CODE:-0}"', exit_code=3, stdout="wrong").write(Path("bug"))
    code, result = as_json(capsys, "replay", "bug")
    assert (code, result["reason"]) == (1, "The exit code was 0, but 3 when captured.")
    assert as_json(capsys, "replay", "bug", "--env", "CODE=3")[0] == 0


def test_a_silent_failure_is_never_called_reproduced(capsys):
    assert cli.main(["capture", "-o", "bug", "--", "sh", "-c", "exit 3"]) == 3
    assert "without printing anything" in open_bundle(Path("bug")).manifest.notes[0]
    code, result = as_json(capsys, "replay", "bug")
    assert (code, result["status"], result["exitCode"]) == (1, "error", 3)


def test_a_command_that_exits_with_0_must_print_the_same(capsys):
    draft_of("sh", "-c", 'echo "total ${TOTAL:-27}"', stdout="total 23").write(Path("bug"))
    assert as_json(capsys, "replay", "bug")[1]["status"] == "not-reproduced"
    assert as_json(capsys, "replay", "bug", "--env", "TOTAL=23")[1]["status"] == "reproduced"


def test_nothing_of_a_bundle_steers_the_terminal_or_reaches_the_host(capsys, tmp_path):
    said = f"\x1b]0;x\x07\x1bc\rStatus: \u202e {TOKEN}"
    script = f"echo '{said}'; touch '\x1b[2J' {tmp_path}/escaped 2>/dev/null; exit 0"
    draft = draft_of("sh", "-c", script, stdout=said)
    draft.manifest.notes.append("\x1b[2J\nPASS")
    draft.write(Path("bug"))
    assert cli.main(["verify", "bug"]) == cli.main(["replay", "bug"]) == 0
    printed = capsys.readouterr().out
    assert all(line.isprintable() for line in printed.split("\n"))
    assert printed.count("\nStatus:") == 1
    assert TOKEN not in printed
    assert not (tmp_path / "escaped").exists()


def test_a_command_that_never_ends_is_ended_and_nothing_is_left(capsys, tmp_path, monkeypatch):
    (scratch := tmp_path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(scratch))
    draft_of("sleep", "1000", exit_code=137).write(Path("bug"))
    code, result = as_json(capsys, "replay", "bug", "--timeout", "0.2")
    assert (code, result["status"], result["ending"]) == (1, "not-reproduced", "time-limit")
    assert not list(scratch.iterdir())


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_the_copy_is_removed_however_replay_ends(project, tmp_path, number):
    (scratch := tmp_path / "tmp").mkdir()
    draft_of("sh", "-c", "touch begun; sleep 1000").write(project.path / "bug")

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with project.started(
        "reproseed", "replay", "bug", env={"TMPDIR": str(scratch)}, preexec_fn=as_in_a_terminal
    ) as process:
        eventually(lambda: list(scratch.glob("*/workspace/begun")))
        process.send_signal(number)
        ran = project.finish(process)
    assert ran.code
    assert "Traceback" not in ran.output
    eventually(lambda: not list(scratch.iterdir()))


@pytest.mark.parametrize(
    ("name", "key"), [("pyproject.toml", "checkoutUntouched"), ("../bug/stdout.txt", "bundleUntouched")]
)
def test_a_change_on_the_host_during_a_replay_is_noticed(capsys, monkeypatch, name, key):
    Path("pyproject.toml").write_text("")
    draft_of("true").write(Path("../bug"))
    replay = captured.replay
    monkeypatch.setattr(
        captured, "replay", lambda *given: (Path(name).write_text("changed"), replay(*given))[1]
    )
    code, result = as_json(capsys, "replay", "../bug")
    assert (code, result["status"]) == (1, "error")
    assert [flag for flag in ("checkoutUntouched", "bundleUntouched") if not result[flag]] == [key]


def test_without_a_sandbox_nothing_is_run(capsys, monkeypatch, tmp_path):
    monkeypatch.setenv("REPROSEED_SANDBOX", "none")
    draft_of("touch", str(tmp_path / "ran")).write(Path("bug"))
    code, result = as_json(capsys, "replay", "bug")
    assert (code, states(result)["sandbox"]) == (1, "FAIL")
    assert not (tmp_path / "ran").exists()


def test_pytest_does_not_collect_a_bundle_that_lies_in_the_project(project):
    project.write("test_own.py", "def test_own(): pass")
    draft_of("true", files={"test_theirs.py": "def test_theirs(): assert False"}).write(project.path / "bug")
    assert project.pytest().outcomes == {"passed": 1}
    assert open_bundle(project.path / "bug").source


@pytest.mark.parametrize("is_masked", [True, False], ids=["masked", "as earlier versions stored it"])
def test_a_random_token_in_the_output_must_come_again(is_masked):
    command, token = captured.Command(argv=["sh"], exit_code=1), "Zk3v9QpL2xWm8RtY4bNc"
    stored = f"Error: bad {redact(token) if is_masked else token}"
    runs = [
        SimpleNamespace(stdout=f"Error: bad {word}", stderr="", exit_code=1) for word in (token, token[::-1])
    ]
    verdicts = [captured._judge_output(command, stored, ran)[0].value for ran in runs]
    assert verdicts == ["reproduced", "not-reproduced"]
