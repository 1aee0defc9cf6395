"""The README's two commands, run word for word, print what it shows."""

import re
import shlex
import shutil

from tests.project import ROOT

README = (ROOT / "README.md").read_text(encoding="utf-8")
BLOCKS = re.findall(r"^```\w+\n(.*?)^```$", README, re.MULTILINE | re.DOTALL)


def run_as_shown(project, command, *shown):
    """A shown line may leave out the number that the summary puts before it, and the end of a long entry."""
    unwanted = shutil.ignore_patterns("*_minimized.py", "__pycache__", ".*")
    shutil.copytree(ROOT / "examples", project.path / "examples", ignore=unwanted)
    ran = project.run(*shlex.split(command))
    said = " ".join(re.sub(r"(?m)^([-+ ]) +\d+ ", r"\1 ", ran.stdout).split())
    lines = [" ".join(line.split()) for block in shown for line in block.splitlines()]
    assert [line for line in lines if line not in said] == []
    return ran


def test_the_first_command_gives_the_committed_test_which_passes_once_fixed(project):
    run_as_shown(project, *BLOCKS[:3])
    emitted = "examples/marked_test/test_cart__total_minimized.py"
    assert (project.path / emitted).read_bytes() == (ROOT / emitted).read_bytes()
    assert project.pytest(emitted).outcomes == {"failed": 1}
    assert project.pytest("examples/marked_test", env={"FIXED": "1"}).outcomes == {"passed": 2}


def test_the_flaky_test_gets_its_repair_which_the_next_command_applies(project):
    ran = run_as_shown(project, *BLOCKS[3:6])
    next_command = re.search(r"(?m)^Next: +(.*)", ran.stdout)[1]
    assert project.run(*shlex.split(next_command)).code == 0
    repaired = BLOCKS[5].splitlines()[-1].removeprefix("+")
    assert repaired in (project.path / "examples/flaky_test/test_search.py").read_text()
