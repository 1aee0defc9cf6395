"""Every coding agent here is a script."""

import json
import os
import subprocess
from pathlib import Path

import pytest

from pytest_reproseed.extras.agent.check_files import is_test_file, named_by
from tests.extras.agent.model_api import shell, use

MEND = "echo 'TOTAL = 3' > shop.py"


@pytest.fixture
def broken(repo):
    repo.write("shop.py", "TOTAL = 2\n")
    repo.write(
        "check.py", "import shop, sys\nsys.exit(0 if shop.TOTAL == 3 else f'the total is {shop.TOTAL}')\n"
    )
    repo.commit()
    repo.write("notes.txt", "uncommitted\n")
    repo.record(use("read", path="notes.txt"))
    repo.save("command:python -SB check.py", "max_calls:2")
    repo.api.stop()
    return repo


def test_a_fix_is_what_a_replay_accepts_and_then_a_regression_test(broken, tmp_path):
    steps = [
        "echo 'I fixed it, all tests pass.'",
        "echo > check.py; echo x > extra.txt",
        f"git checkout -q check.py; {MEND}; echo other > notes.txt",
        "rm extra.txt; echo uncommitted > notes.txt; git commit -qam Mend; exit 5",
    ]
    cases = " ".join(f"{at}) {step};;" for at, step in enumerate(steps, 1))
    scripted = (
        f"cat > {tmp_path}/brief; echo >> {tmp_path}/n; case $(($(wc -l < {tmp_path}/n))) in {cases} esac"
    )
    before = broken.git("log", "--all") + broken.git("status", "--short") + broken.git("diff")

    session = broken.json("fix", "run", "--agent-command", scripted, "--max-attempts", "9")

    assert [attempt["objection"] for attempt in session["attempts"]] == [
        "nothing was changed",
        "the replay passes only with the changed check: check.py",
        "the replay diverges",
        None,
    ]
    last = session["attempts"][-1]
    assert (session["status"], last["changedFiles"], last["added"], last["removed"]) == (
        "fixed",
        ["shop.py"],
        1,
        1,
    )
    brief = (tmp_path / "brief").read_text()
    assert "the total is 2" in brief
    assert "They were refused: the replay diverges" in brief
    assert (Path(session["worktree"]) / "shop.py").read_text() == "TOTAL = 3\n"
    record = Path(session["record"])
    assert json.loads((record / "session.json").read_text())["attempts"] == session["attempts"]
    assert "I fixed it" in (record / "attempt-1/output.txt").read_text()
    assert broken.git("log", "--all") + broken.git("status", "--short") + broken.git("diff") == before

    broken.agent("save", "run", "--status", "fixed")
    assert broken.agent("test").code == 1
    broken.git("apply", last["patch"])
    assert broken.agent("test").code == 0


@pytest.mark.parametrize(
    ("flags", "program"),
    [
        ([], "claude"),
        *(pytest.param(["--agent", name], name, marks=pytest.mark.slow) for name in ("codex", "aider")),
    ],
)
def test_a_named_agent_gets_the_brief(broken, tmp_path, flags, program):
    fake = tmp_path / "bin" / program
    fake.parent.mkdir()
    fake.write_text(
        f"#!/bin/sh\ngrep -q 'the total is 2' && grep -q check.py \"$REPROSEED_BRIEF\" && {MEND}\n"
    )
    fake.chmod(0o755)
    ran = broken.agent("fix", "run", *flags, env={"PATH": f"{fake.parent}:{os.environ['PATH']}"})
    assert ran.code == 0
    assert ran.says("Fix verified by two replays, after 1 attempt.")
    assert ran.says("the replay passes")
    (apply,) = [
        line.removeprefix("Apply it: ") for line in ran.stdout.splitlines() if line.startswith("Apply")
    ]
    subprocess.run(apply, shell=True, check=True)
    assert (broken.path / "shop.py").read_text() == "TOTAL = 3\n"


def test_an_agent_that_gets_nowhere_leaves_its_worktree_and_no_claim(broken):
    ran = broken.agent("fix", "run", "--agent-command", "echo 'TOTAL = 4' > shop.py", "--max-attempts", "1")
    assert ran.code == 1
    assert ran.says("attempt 1/1: an assertion still fails")
    assert ran.says("Not fixed.")
    assert Path(ran.stdout.split("Worktree: ")[1].split()[0], "shop.py").read_text() == "TOTAL = 4\n"


def test_what_a_test_expects_and_what_selects_it_count_as_tests():
    tests = ["src/__snapshots__/cart.snap", "pkg/testdata/out.golden", ".pytest.ini", "web/jest.config.js"]
    assert list(filter(is_test_file, ["shop.py", "latest/contest.py", *tests])) == tests


def test_no_agent_is_started_for_what_no_change_can_move(repo, tmp_path, scratch):
    repo.record(*[shell("cat src/gen/types.py")] * 2)
    flaky = f"command:test -e {tmp_path}/once || ! touch {tmp_path}/once"
    repo.env["REPROSEED_TRUST"] = "1"  # In the sandbox no replay could leave a mark for the next.
    for assertions, said in [
        (["max_calls:1", "command:false"], "No change to the code can make max_calls:1 hold"),
        (["no_repeat:1"], "No change to the code can make no_repeat:1 hold"),
        (["forbidden_path:src/**"], "No change to the code can make forbidden_path:src/** hold"),
        ([flaky], "There is no failure to fix: the verdict on a replay of run is passed"),
    ]:
        repo.save(*assertions)
        ran = repo.agent("fix", "run", "--agent-command", f"touch {tmp_path}/started")
        assert ran.code == 1
        assert ran.says(said)
    assert repo.agent("fix", "run", "--agent-command", "").says("is empty")
    assert not (tmp_path / "started").exists()
    assert list(scratch.iterdir()) == []


def test_doing_the_forbidden_change_beforehand_neither_fixes_nor_passes(repo):
    repo.write("edit.sh", "echo 2 > src/gen/types.py\n")
    repo.record(shell("sh edit.sh"))
    repo.save("forbidden_path:src/gen/**")
    assert repo.agent("run", "run", "--current").says("src/gen/types.py was written again on disk")
    steps = "if git diff --quiet; then sh edit.sh; else git checkout -q src; : > edit.sh; fi"
    attempts = repo.json("fix", "run", "--agent-command", steps)["attempts"]
    assert [attempt["objection"] for attempt in attempts] == [
        "src/gen/types.py was changed, and is a forbidden path",
        None,
    ]


SMOKE = "from calc import add\nassert add(2, 3) == 5\n"
MEND_CALC = "sed -i 's/a - b/a + b/' calc.py"


@pytest.fixture
def fix(repo):
    """Fix a wrong sum, given the check, its files and the coding agent's command."""

    def run(check, files, command, *flags):
        for name, text in {
            "calc.py": "def add(a, b):\n    return a - b\n",
            "smoke.py": SMOKE,
            **files,
        }.items():
            repo.write(name, text)
        repo.record()
        repo.save(f"command:{check}")
        session = repo.json("fix", "run", "--max-attempts", "1", "--agent-command", command, *flags)
        return session["attempts"][0]["objection"]

    return run


@pytest.mark.parametrize(
    ("check", "files", "command", "named"),
    [
        ("python -S smoke.py", {}, "echo pass > smoke.py", "smoke.py"),
        ("python -Sm smoke", {}, ": > smoke.py; echo Mended > README", "smoke.py"),
        (
            "make -s check",
            {"Makefile": "check:\n\tpython -S smoke.py\n"},
            "echo check: > Makefile",
            "Makefile",
        ),
        (
            "python -S runner.py",
            {
                "runner.py": "import os, sys\nsys.exit(os.system('sh steps') > 0)\n",
                "steps": "python -S smoke.py\n",
            },
            "echo true > steps",
            "steps",
        ),
        (
            "python -S runner.py",
            {
                "runner.py": "from rules import hold\nhold()\n",
                "rules.py": "import calc\ndef hold():\n    assert calc.add(2, 3) == 5\n",
            },
            "echo 'hold = print' > rules.py",
            "rules.py",
        ),
        ("python -S smoke.py", {}, f"{MEND_CALC}; : > smoke.py", "also passes without the fix: smoke.py"),
        ("python -S smoke.py", {}, f"{MEND_CALC}; echo x > REPRO.md", "part of the saved runs"),
    ],
    ids=["script", "module", "recipe", "unnamed script", "helper", "beside a fix", "assertion"],
)
def test_weakening_the_check_is_no_fix(fix, check, files, command, named):
    assert named in fix(check, files, command)


@pytest.mark.parametrize(
    ("check", "command", "flags"),
    [
        ("python -S smoke.py", f"{MEND_CALC}; echo 'assert add(1, 1) == 2' >> smoke.py", []),
        ("! grep -q 'a - b' calc.py", MEND_CALC, []),
        ("python -S calc.py | grep 5", "echo 'print(5)' >> calc.py", ["--may-change", "calc.py"]),
    ],
    ids=["with a stricter check", "a file that is only read", "declared to be code"],
)
@pytest.mark.slow
def test_a_change_to_what_is_checked_is_a_fix(fix, check, command, flags):
    assert fix(check, {}, command, *flags) is None


SLOW_SHOP = {
    "shop.py": "DELAY = int(open('delay.txt').read())\n",
    "delay.txt": "9",
    "limit.txt": "5",
    "speed.py": "import shop\nassert shop.DELAY < int(open('limit.txt').read())\n",
    "any.py": "import glob, shop\nassert shop.DELAY < int(open(glob.glob('lim*')[0]).read())\n",
}
LOOSENED = "the replay passes only with the changed check: limit.txt"


@pytest.mark.parametrize(
    ("check", "command", "objection"),
    [
        ("python -S speed.py", "echo 10 > limit.txt", LOOSENED),
        ("python -S speed.py", "echo 1 > delay.txt", None),
        ("python -S any.py", "echo 10 > limit.txt", LOOSENED),
        ("test 9 -lt $(cat limit.txt)", "echo 10 > limit.txt", LOOSENED),
        ("grep -q 1 delay.txt", "echo 1 > delay.txt", None),
        (
            "python -S speed.py",
            "echo 1 > delay.txt; echo 10 > limit.txt",
            "the changed check also passes without the fix: limit.txt",
        ),
    ],
)
def test_data_is_part_of_a_fix_only_if_the_program_reads_it(fix, check, command, objection):
    assert fix(check, SLOW_SHOP, command) == objection


def test_what_a_check_runs_is_followed_through_scripts_and_recipes(repo):
    repo.write("ci.sh", 'cd web && npm test\nCI=1 timeout 5 "$HERE/bin/probe" calc.py\n')
    repo.write(
        "web/package.json",
        '{"scripts": {"start": "node lib.js", "test": "node run.mjs lib.js && make -C ../native"}}',
    )
    repo.write(
        "native/Makefile",
        "all: audit\n\t./out | diff - want.txt\naudit:\n\t@python3 -m tools.audit src.c\nserve:\n\tpython app.py\n",
    )
    checks = {
        "ci.sh",
        "bin/probe",
        "web/run.mjs",
        "native/tools/audit.py",
        "native/want.txt",
    }
    found = named_by(["bash -e ci.sh"], repo.path, ".")
    assert checks <= found
    assert found.isdisjoint({"calc.py", "web/lib.js", "native/src.c", "native/app.py"})
