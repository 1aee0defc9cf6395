"""The examples in the docs work, and every name that a user can type is in them."""

import argparse
import ast
import json
import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest
import yaml

import pytest_reproseed
from pytest_reproseed import cli, plugin
from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.result import Status, Why
from pytest_reproseed.report.model import Finding, Report
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.model import json_schema
from tests.builds.shop import BAD, GOOD, TEST, Shop

ROOT = Path(__file__).resolve().parent.parent
EXAMPLE = ROOT / "examples" / "duplicate_submit"
PAGES = [*sorted(ROOT.glob("*.md")), ROOT / "examples" / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.MULTILINE | re.DOTALL)
# Fills in what a fragment leaves out, and passes on the example app.
SMALLEST = {
    "target": {"command": ["python", "app.py"]},
    "steps": [{"kind": "goto", "path": "/"}],
    "oracle": {
        "id": "record-count",
        "request": {"path": "/api/records"},
        "match": {"field": "email", "value": "a@example.com"},
        "expect": 0,
    },
}


@dataclass(frozen=True)
class Block:
    place: str
    text: str

    def __str__(self) -> str:
        return self.place


def read(page: Path) -> str:
    return page.read_text(encoding="utf-8")


def blocks(language: str, starting: str = "") -> list[Block]:
    return [
        Block(f"{page.name}:{len(found.string[: found.start()].splitlines()) + 1}", found[2])
        for page in PAGES
        for found in FENCE.finditer(read(page))
        if found[1] == language and found[2].startswith(starting)
    ]


def undocumented(names: Any, *pages: str) -> set[str]:
    """The names that are in no code span of the pages."""
    texts = [FENCE.sub("", read(ROOT / "docs" / page)) for page in pages]
    spans = " ".join(span for text in texts for span in re.findall(r"`([^`]+)`", text))
    names = set(names)
    assert names
    return names - set(re.findall(r"[\w$-]+", spans))


def keys_and_kinds(schema: dict[str, Any]) -> set[str]:
    fields = [
        item for part in (schema, *schema["$defs"].values()) for item in part.get("properties", {}).items()
    ]
    return {name for name, _ in fields} | {str(field["const"]) for _, field in fields if "const" in field}


def assert_one_test_passes(folder: Path) -> None:
    for name in ("app.py", "index.html"):
        shutil.copy(EXAMPLE / name, folder)
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    run = subprocess.run(
        [sys.executable, "-m", "pytest"], cwd=folder, env=env, capture_output=True, text=True, check=False
    )
    assert run.returncode == 0 and " 1 passed" in run.stdout, run.stdout + run.stderr


@pytest.mark.parametrize("block", blocks("yaml"), ids=str)
def test_a_scenario_example_loads(block: Block, tmp_path: Path) -> None:
    given = yaml.safe_load(block.text)
    rest = "".join(f"{key}: {json.dumps(value)}\n" for key, value in SMALLEST.items() if key not in given)
    path = tmp_path / "example.scenario.yaml"
    path.write_text(block.text + rest, encoding="utf-8")
    load(path, block.place)


@pytest.mark.parametrize("block", blocks("python", "from "), ids=str)
def test_a_script_runs(block: Block, tmp_path: Path) -> None:
    subprocess.run([sys.executable, "-c", block.text], cwd=tmp_path, check=True)


@pytest.mark.parametrize("block", blocks("python", "# test_"), ids=str)
def test_a_hand_written_test_passes(block: Block, tmp_path: Path) -> None:
    (tmp_path / "test_example.py").write_text(block.text, encoding="utf-8")
    assert_one_test_passes(tmp_path)


@pytest.mark.parametrize("block", blocks("python", "# conftest.py"), ids=str)
def test_the_reset_fixture_empties_its_table(block: Block, tmp_path: Path) -> None:
    (tmp_path / "conftest.py").write_text(block.text, encoding="utf-8")
    (tmp_path / "scenario.json").write_text(json.dumps(SMALLEST))
    with closing(sqlite3.connect(tmp_path / "test.db")) as database:
        database.executescript("create table records (email); insert into records values ('left over');")
        assert_one_test_passes(tmp_path)
        assert database.execute("select * from records").fetchall() == []


@pytest.mark.parametrize("block", blocks("python", "def test_"), ids=str)
def test_a_quoted_test_is_one_that_was_emitted(block: Block) -> None:
    assert any(block.text in read(path) for path in ROOT.glob("examples/*/test_*_minimized.py"))


def test_no_python_example_escapes_these_checks() -> None:
    checked = ("from ", "# test_", "# conftest.py", "def test_")
    assert [block.place for block in blocks("python") if not block.text.startswith(checked)] == []


def test_the_documented_flags_are_the_real_ones(pytestconfig: pytest.Config) -> None:
    flags = {
        f"--{name.replace('_', '-')}" for name in vars(pytestconfig.option) if name.startswith("reproseed_")
    }
    assert undocumented(flags, "options.md") == set()
    assert {flag for page in PAGES for flag in re.findall(r"--reproseed-[a-z-]+", read(page))} <= flags


def test_every_ini_key_is_documented(tmp_path: Path) -> None:
    text = subprocess.check_output([sys.executable, "-m", "pytest", "--help"], cwd=tmp_path, text=True)
    assert undocumented(re.findall(r"^  (reproseed_\w+) \(", text, re.MULTILINE), "options.md") == set()


def test_every_fixture_and_public_name_is_documented() -> None:
    fixtures = [name for name in vars(plugin) if name.startswith("reproseed_")]
    assert undocumented([*fixtures, *pytest_reproseed.__all__], "options.md") == set()


@pytest.mark.parametrize("name", cli.subcommands())
def test_a_subcommand_and_its_flags_are_documented(name: str) -> None:
    cli.subcommands()[name].add_arguments(parser := argparse.ArgumentParser(add_help=False))
    assert undocumented([name], "options.md") == set()
    pages = [page.name for page in (ROOT / "docs").glob("*.md") if f"reproseed {name}" in read(page)]
    assert undocumented([name, *re.findall(r"--[a-z-]+", parser.format_usage())], *pages) == set()


def test_every_key_of_a_scenario_is_documented() -> None:
    names = keys_and_kinds(json_schema()) - {"1"}
    assert undocumented(names, "scenarios.md", "preparing-an-app.md") == set()


def test_every_key_and_verdict_of_a_report_is_documented() -> None:
    names = set(Report.model_json_schema()["properties"])
    values = {member.value for kind in (Status, ControlKind, Why) for member in kind}
    assert undocumented(names | values, "results.md") == set()
    assert undocumented([finding.value for finding in Finding], "flaky-tests.md") == set()


def test_every_message_that_is_explained_is_a_real_one() -> None:
    trees = (ast.parse(read(path)) for path in (ROOT / "pytest_reproseed").rglob("*.py"))
    texts = (node.value for tree in trees for node in ast.walk(tree) if isinstance(node, ast.Constant))
    messages = "\n".join(text for text in texts if isinstance(text, str))
    cells = re.findall(r"(?m)^\| (`.*?) \|", read(ROOT / "docs" / "troubleshooting.md"))
    quoted = [text for cell in cells for text in re.findall("`(.*?)`", cell)]
    assert len(quoted) > 20
    assert [text for text in quoted if text not in messages] == []


def test_the_workflows_pass_actionlint(tmp_path: Path) -> None:
    program = shutil.which("actionlint") or shutil.which("actionlint", path=Path(sys.executable).parent)
    if not program:
        pytest.skip("actionlint is not installed")
    workflows = list((ROOT / ".github" / "workflows").glob("*.yml"))
    for number, block in enumerate(block for block in blocks("yml") if "\njobs:" in block.text):
        workflows.append(tmp_path / f"recipe-{number}.yml")
        workflows[-1].write_text(block.text, encoding="utf-8")
    subprocess.run([program, *workflows], check=True)


def commands_of(recipe: str) -> list[str]:
    """Return what a recipe runs once everything is installed."""
    (job,) = yaml.safe_load(blocks("yml", f"name: {recipe}\n")[0].text)["jobs"].values()
    return [step["run"] for step in job["steps"] if "run" in step][1:]


def run_in_a_job(shop: Shop, command: str) -> int:
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    env = {name: value for name, value in os.environ.items() if not name.startswith("PYTEST_")}
    env |= shop.env | {"PATH": path, "GITHUB_STEP_SUMMARY": str(shop.path.with_name("summary.md"))}
    return subprocess.run(["bash", "-ec", command], cwd=shop.path, env=env, check=False).returncode


def test_the_recipe_for_a_pull_request_shows_the_short_test_of_one_that_has_no_marker(tmp_path: Path) -> None:
    shop = Shop(tmp_path / "shop")
    good = shop.commit("Add the shop", {"shop.py": GOOD})
    shop.commit("Tidy the shop", {"shop.py": BAD, "test_shop.py": TEST.replace("@pytest.mark.reproseed", "")})
    assert [run_in_a_job(shop, command) for command in commands_of("Tests")] == [1, 1]
    assert shop.verified_on() == good
    assert "cart.coupon(10)" in read(tmp_path / "summary.md").partition("<details>")[2]


@pytest.mark.parametrize(("check", "code"), [("True", 0), ("next(TURNS) % 3", 1)])
def test_the_nightly_recipe_fails_only_if_a_test_can_be_made_to_fail(
    tmp_path: Path, check: str, code: int
) -> None:
    shop = Shop(tmp_path / "shop")
    turns = (
        "def turn():\n    with open(LOG, 'a+') as log:\n        log.write('.')\n        return log.tell()\n"
    )
    head = f"import pytest\n\nLOG = {str(tmp_path / 'turns')!r}\n\n{turns}\nTURNS = iter(turn, None)\n\n"
    shop.commit(
        "Add a test", {"test_it.py": f"{head}@pytest.mark.reproseed\ndef test_it():\n    assert {check}\n"}
    )
    assert [run_in_a_job(shop, command) for command in commands_of("Flakiness")] == [0, code]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.relative_to(ROOT).as_posix())
def test_every_link_leads_somewhere(page: Path) -> None:
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", FENCE.sub("", read(page))):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", FENCE.sub("", read(target)), re.MULTILINE)
            assert anchor in [
                re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings
            ]


def test_the_readme_lists_every_page() -> None:
    readme = read(ROOT / "README.md")
    assert [page.name for page in (ROOT / "docs").glob("*.md") if f"(docs/{page.name})" not in readme] == []
