"""REPRO.md, pytest, and the commands that only read."""

import argparse
import re
import shutil

import pytest
import yaml

from pytest_reproseed import cli
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.assertions import Assertion
from pytest_reproseed.extras.agent.model_calls import ModelCall, ModelReply
from pytest_reproseed.extras.agent.repro_md import STARTER_REPRO_MD, read_entries
from pytest_reproseed.extras.agent.run_format import RunInfo
from pytest_reproseed.extras.agent.store import AgentSettings
from tests.extras.agent.model_api import shell, use
from tests.project import ROOT
from tests.test_docs import undocumented

ENTRY = "\n## one: A title\n\n- Status: open\n- Assertion: `max_calls:3`\n"


def test_plain_pytest_replays_saved_runs_in_a_fresh_clone(repo, make_repo):
    repo.ini(testpaths="tests")
    repo.write("tests/test_own.py", "def test_own(): pass\n")
    repo.write("docs/REPRO.md", "## Steps\n\n- Another tool's file\n")
    for name in ("bad", "good", "old"):
        repo.record(use("write", path="src/gen/types.py", content=name), name=name)
    repo.save("forbidden_path:src/gen/**", name="bad")
    repo.save(
        "command:python -m pytest -q -p no:playwright -p no:django . REPRO.md; test $? != 1", name="good"
    )
    assert repo.agent("save", "old", "--title", "Old", "--status", "closed").code == 0
    repo.commit()
    repo.git("clone", "-q", ".", "../clone")
    repo.path = repo.path.with_name("clone")

    ran = repo.pytest("-p", "no:playwright")
    assert ran.outcomes == {"failed": 1, "passed": 2, "skipped": 1}
    assert ran.says("FAILED REPRO.md::bad")
    assert ran.says("write named src/gen/types.py in call 1")
    shortcut = repo.agent("test", cwd="src")
    assert shortcut.code == 1
    assert shortcut.says("1 failed, 1 passed, 1 skipped")
    shutil.rmtree(repo.path / "agent_runs/bad")
    assert repo.json("test", "bad")["runs"][0]["verdict"] == "error"
    assert {row["id"]: row["status"] for row in repo.json("list")} == {
        "bad": "missing",
        "good": "open",
        "old": "closed",
    }


@pytest.mark.slow
def test_the_ways_to_select_saved_runs(repo):
    repo.write("tests/test_own.py", "def test_own(): pass\n")
    repo.write("docs/REPRO.md", "## Steps\n\n- Another tool's file\n")
    repo.record()
    repo.save("max_calls:1")
    assert repo.pytest().outcomes == {"passed": 2}
    assert repo.pytest("tests").outcomes == repo.pytest("REPRO.md::run").outcomes == {"passed": 1}
    assert repo.minimize().outcomes == {"passed": 2}
    for paths in (".", "tests REPRO.md", "tests"):
        repo.ini(testpaths=paths)
        assert repo.pytest().outcomes == {"passed": 2}
    assert repo.pytest("-n", "1").outcomes == {"passed": 2}
    repo.write("REPRO.md", (repo.path / "REPRO.md").read_text().replace("max_calls", "max_call"))
    broken = repo.pytest()
    assert broken.outcomes == {"errors": 1}
    assert broken.says("Did you mean max_calls?")


def test_saving_again_keeps_the_notes_and_the_other_runs(repo):
    assert repo.agent("init").says("Wrote REPRO.md, agent_runs/settings.yaml")
    repo.record()
    repo.save("max_calls:1", "no_repeat:1")
    path = repo.path / "REPRO.md"
    path.write_bytes(
        (path.read_text() + "\nA note.\n\n```\n## not a run\n```\n" + ENTRY).replace("\n", "\r\n").encode()
    )
    assert repo.agent("save", "run", "--status", "fixed").code == 0
    assert repo.agent("init").says("Everything is there already")
    assert (
        path.read_bytes()
        .decode()
        .endswith(
            (
                "## run: It goes wrong\n\n- Status: fixed\n- Assertion: `max_calls:1`\n- Assertion: `no_repeat:1`\n\n"
                "A note.\n\n```\n## not a run\n```\n" + ENTRY
            ).replace("\n", "\r\n")
        )
    )
    for assertion in (
        "max_calls:many",
        "no_repeat:0",
        "command:",
        "forbiden_path:a",
        "command:a\n- Status: closed",
    ):
        assert repo.agent("save", "run", "--assertion", assertion).code == 1
    path.write_text(ENTRY)
    assert [*read_entries(path)] == ["one"], "without its mark, the file hid the saved runs"
    foreign = repo.write("src/REPRO.md", "Somebody else's.")
    assert repo.agent("init", cwd="src").says("was not written by reproseed")
    assert foreign.read_text() == "Somebody else's."


@pytest.mark.parametrize(
    "line",
    [
        "- Asertion: `max_calls:1`",
        "Asertion: `max_calls:1`",
        "`forbidden_path:src/**`",
        "- Assertion: `max_call:1`",
        "- Status: done",
        "- Status: closed",
        "- Assertion: forbidden_path:gen/** # generated",
        "- Assertion: `forbidden_path:gen/**,dist/**`",
        "- Assertion: `forbidden_path:gen/** dist/**`",
        "- Assertion: `forbidden_path:!src/**`",
        "## one: Again",
        "## Two words: Title",
        "### two: Title",
        "```",
    ],
)
def test_a_line_that_cannot_be_read_is_an_error_with_its_number(tmp_path, line):
    entry = ENTRY.replace("- Status: open\n", "") if "done" in line else ENTRY
    (path := tmp_path / "REPRO.md").write_text(text := f"{STARTER_REPRO_MD}{entry}{line}\n")
    with pytest.raises(ReproseedError, match=f"REPRO.md:{len(text.splitlines())}: "):
        read_entries(path)


def test_slips_in_saving_a_file_do_not_drop_a_check_or_a_setting(tmp_path):
    assert Assertion.parse("forbidden_path:\u201c{gen/*,dist}\u201d").value == "{gen/*,dist}"
    (run := tmp_path / "agent_runs/one/run.json").parent.mkdir(parents=True)
    run.touch()
    (path := tmp_path / "REPRO.md").touch()
    with pytest.raises(ReproseedError, match="is empty"):
        read_entries(path)
    (path := tmp_path / "settings.yaml").write_text("secret_variables: [A]\nsecret_variables: [B]\n")
    with pytest.raises(ReproseedError, match=r'duplicate key "secret_variables".* line 2'):
        AgentSettings.read(path)


def test_two_runs_are_aligned_and_their_parting_explained(repo):
    look, check = use("read", path="notes.txt"), shell("echo checked")
    repo.record(look, check, name="a")
    repo.record(look, check, name="twin")
    repo.record(look, use("write", path="src/gen/types.py", content="\x1b[2Jx"), check, name="b")
    assert repo.json("diff", "a", "twin")["identical"]
    assert repo.json("explain", "a", "twin")["call"] is None
    assert [row["change"] for row in repo.json("diff", "a", "b")["rows"]] == [
        "same",
        "added",
        "request",
        "request",
    ]
    explained = repo.agent("explain", "a", "b")
    assert explained.says("part at call 2: the model gave another reply to the same request")
    assert explained.says("a makes 3 calls, and b 4")
    assert explained.says("only b changes src/gen/types.py")
    repo.write("notes.txt", "\x1b[2Jsecond\n")
    repo.record(look, check, name="c")
    assert repo.agent("explain", "a", "c").says("part at call 2: the requests differ in message 3")
    shown = repo.agent("inspect", "c")
    assert shown.says('tool read {"path": "notes.txt"}')
    assert shown.says("result second")
    assert "\x1b" not in shown.output
    assert repo.agent("diff", "a", "b").says('1 read {"path": "notes.txt"} = 1 read')


def test_a_run_of_format_version_1_still_replays(repo):
    shutil.copytree(ROOT / "tests/samples/agent-v1/project", repo.path / "old")
    (result,) = repo.json("test", cwd="old")["runs"]
    assert (result["verdict"], result["calls"]) == ("failed", 6)
    assert [assertion["holds"] for assertion in result["assertions"]] == [False, False, True, True]
    assert repo.agent("import", ROOT / "tests/samples/agent-v1/bundle.zip", "--trust").code == 0
    assert repo.json("run", "sample")["assertions"] == result["assertions"]


def test_the_example_runs_with_no_key(repo, api, monkeypatch):
    for name in ("ANTHROPIC_API_KEY", "OPENAI_API_KEY"):
        monkeypatch.delenv(name)
    unwanted = shutil.ignore_patterns(".reproseed", "__pycache__")
    shutil.copytree(ROOT / "examples/agent_run", repo.path / "example", ignore=unwanted)
    ran = repo.agent("test", cwd="example")
    assert ran.says("FAIL forbidden_path:shop/generated/**: shop/generated/prices.py was changed on disk")
    assert ran.says("PASS max_calls:5")
    assert api.requests == []


@pytest.mark.slow
def test_the_examples_tour_runs_every_command(repo, api):
    ran = repo.run("python", ROOT / "examples/agent_run/tour.py")
    assert ran.code == 0
    assert ran.says("Minimal reproducing set")
    assert ran.says("Fix verified")
    assert api.requests == []


def test_every_command_and_flag_and_setting_is_documented():
    cli.subcommands()["agent"].add_arguments(parser := argparse.ArgumentParser())
    commands = parser._subparsers._group_actions[0].choices
    flags = {
        flag for command in commands.values() for flag in re.findall(r"--[a-z-]+", command.format_usage())
    }
    keys = [field.alias or name for name, field in AgentSettings.model_fields.items()]
    stored = [
        field.alias for model in (RunInfo, ModelCall, ModelReply) for field in model.model_fields.values()
    ]
    assert undocumented([*commands, *flags, *keys], "agent-runs.md") == set()
    assert undocumented(stored, "agent-runs.md") == set()
    (example,) = re.findall(r"```yml\n(.*?)```", (ROOT / "docs/agent-runs.md").read_text(), re.DOTALL)
    assert AgentSettings.model_validate(yaml.safe_load(example)).normalize[0].apply("job-12") == "job-N"
