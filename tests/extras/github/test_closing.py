"""`--reproseed-github-close`, in real pytest runs. Each file stands for the emitted test of one bug."""

import hashlib
import shutil

import pytest

from tests.extras.bundle.rig import git
from tests.extras.github.fake import REPO
from tests.extras.github.rig import SAMPLE, sighting
from tests.marked.test_recorded_failures import RECORDING

CLOSE = ("--reproseed-github", REPO, "--reproseed-github-close")
PASSES = "def test_it(): pass"
REPEATS = '@pytest.mark.parametrize("attempt", range(3))\ndef test_it(attempt): '
CLOSED = {
    "passes": PASSES,
    "strict": f"@pytest.mark.xfail(strict=True)\n{PASSES}",
    "repeats": f"@pytest.mark.xfail(strict=False)\n{REPEATS}pass",
    "method": "class TestIt(unittest.TestCase):\n def test_it(self): pass",
}
OPEN = {
    "fails": "def test_it(): assert 0",
    "xfails": "@pytest.mark.xfail(strict=True)\ndef test_it(): assert 0",
    "one_repeat_fails": f"@pytest.mark.xfail(strict=False)\n{REPEATS}assert attempt != 1",
    "one_repeat_skips": f"{REPEATS}attempt or pytest.skip()",
    "skipped": f"@pytest.mark.skip\n{PASSES}",
    "teardown_fails": f"@pytest.fixture(autouse=True)\ndef check():\n yield\n assert 0\n{PASSES}",
    "retried": "runs = []\n@pytest.mark.flaky(reruns=1)\ndef test_it(): runs.append(1); assert runs[1:]",
    "method_fails": "class TestIt(unittest.TestCase):\n def test_it(self): self.fail()",
    "failed_by_a_plugin": "def test_it(note): note('too slow')",
    "deselected": f"{REPEATS}pass",
    "chosen": f"{REPEATS}pass",
}


@pytest.fixture
def emit(project, github):
    def write(name, code, bug=None, label="Fingerprint"):
        digest = hashlib.sha256((bug or name).encode()).hexdigest()
        text = f'"""Fails with\nFingerprint: {"f" * 64}\n\n{label}: {digest}\n"""\nimport pytest, unittest\n{code}\n'
        if not bug:
            github.add(name, sighting(fingerprint=digest).body())
        return project.write(f"test_{name}_minimized.py", text).name

    return write


def closed(github):
    return {issue["title"] for issue in github.issues.values() if issue["state"] == "closed"}


@pytest.mark.parametrize(
    "spread", [(), pytest.param(("-n", 2), marks=pytest.mark.slow)], ids=["alone", "xdist"]
)
def test_an_issue_is_closed_only_if_all_of_its_tests_ran_and_passed(project, github, emit, spread):
    project.write("conftest.py", RECORDING)
    files = [emit(name, code) for name, code in (CLOSED | OPEN).items()]
    files[-1] += "::test_it[0]"
    files += [
        emit("defect", PASSES, label="Defect fingerprint"),
        emit("failing_defect", OPEN["fails"], label="Defect fingerprint"),
        emit("shared", PASSES),
        emit("shared_too", OPEN["fails"], bug="shared"),
        emit("disputed", PASSES),
        emit("disputed_by", PASSES, bug="disputed", label="Defect fingerprint"),
        emit("passes_too", OPEN["fails"], bug="passes", label="Defect fingerprint"),
        project.write("test_old_minimized.py", PASSES).name,
    ]
    ran = project.pytest(*CLOSE, *spread, *files, "--deselect", "test_deselected_minimized.py::test_it[2]")
    assert closed(github) == set(CLOSED)
    assert sum(map(len, github.comments.values())) == len(CLOSED)
    assert ran.says("test_passes_minimized.py: Closed issue 1.")
    assert ran.says("test_chosen_minimized.py has 3 tests, of which 1 ran")
    assert ran.says("test_old_minimized.py has no fingerprint")


def test_only_a_pass_on_the_default_branch_closes_an_issue(project, github, emit):
    project.env["GITHUB_REF"] = ""
    emit("passes", PASSES)
    git(project.path, "init", "-qb", "try-something")
    git(project.path, "add", "-A")
    git(project.path, "commit", "-qm", "Try")
    ran = project.pytest(*CLOSE)
    assert ran.says("Left issue 1 open: this ran on try-something")
    assert not github.writes
    git(project.path, "checkout", "-qb", "main")
    github.tips.add(git(project.path, "rev-parse", "HEAD"))
    project.pytest(*CLOSE)
    assert closed(github) == {"passes"}


@pytest.mark.slow
def test_a_run_of_only_the_repeat_that_failed_last_closes_nothing(project, github, emit):
    emit("flaky", f"import os\n{REPEATS}assert attempt or os.environ.get('LUCKY')")
    project.pytest()
    assert project.pytest(*CLOSE, "--lf", env={"LUCKY": "1"}).outcomes["passed"] == 1
    assert github.calls == []


@pytest.mark.slow
@pytest.mark.parametrize("args", [CLOSE[:2], (*CLOSE, "--collect-only"), (*CLOSE, "--setup-only")])
def test_nothing_is_sent_unless_asked_and_run(project, github, emit, args):
    emit("passes", PASSES)
    assert (project.pytest(*args).code, github.calls) == (0, [])


@pytest.mark.slow
def test_nothing_is_sent_after_ctrl_c(project, github, emit):
    emit("passes", PASSES)
    project.write("test_z.py", "def test_z(): raise KeyboardInterrupt")
    assert (project.pytest(*CLOSE).code, github.calls) == (2, [])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("args", "said"), [(CLOSE[2:], "needs --reproseed-github"), ((CLOSE[0], "x"), "OWNER/REPO")]
)
def test_flags_that_cannot_work_stop_the_run_at_once(project, args, said):
    ran = project.pytest(*args)
    assert ran.code == 4
    assert ran.says(said)


@pytest.mark.slow
def test_a_test_from_before_fingerprints_still_runs_under_the_flag(served, app, github):
    shutil.copy(SAMPLE / "test_save_minimized.py", served.path)
    app.fixed = True
    ran = served.pytest(*CLOSE)
    assert (ran.outcomes, github.calls) == ({"passed": 1}, [])
    assert ran.says("has no fingerprint")
