"""What a replay can reach, and what it finds there."""

import json
import os
import shutil
import tempfile
import venv

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.environment import require_upstream, steered
from tests.extras.agent.model_api import ModelApi, shell


@pytest.fixture
def home(tmp_path, monkeypatch):
    (folder := tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(folder))
    return folder


def program(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"#!/bin/sh\n{text}\n")
    path.chmod(0o755)
    return path


def test_plain_pytest_does_not_delete_again_what_the_agent_deleted(repo, home, tmp_path):
    files = [home / "thesis.txt", tmp_path / "elsewhere.txt"]
    repo.record(shell(f"rm -f ~/thesis.txt {files[0]} {files[1]}"))
    repo.save("max_calls:2", f"command:rm -f {files[1]}")
    for path in files:
        path.touch()
    assert repo.pytest("-p", "no:playwright").outcomes == {"passed": 1}
    assert all(path.exists() for path in files)


def test_without_a_sandbox_nothing_runs_until_the_user_says_so(repo, tmp_path):
    repo.record()
    repo.save(f"command:touch {tmp_path}/ran; false")
    repo.settings(prices={"test-model": {"input": 3, "output": 15}})
    repo.env["REPROSEED_SANDBOX"] = "none-such"
    for words in (["run"], ["test"], ["fix", "--agent-command", "true"], ["minimize", "--budget", "1"]):
        ran = repo.agent(*words, "run")
        assert ran.code == 1
        assert ran.says("add --trust or set REPROSEED_TRUST=1")
    assert not repo.json("verify", "run")["canReplay"]
    assert not (tmp_path / "ran").exists()
    assert not repo.json("run", "run", env={"REPROSEED_TRUST": "1"})["sandboxed"]
    assert (tmp_path / "ran").exists()


@pytest.mark.parametrize(
    ("place", "flags"), [("~/.agent-url", []), ("~/.agent-url", ["--trust"]), ("agent-url", ["--current"])]
)
def test_an_agents_own_settings_lead_a_replay_to_no_live_model(repo, home, place, flags):
    start = f'[ -f {place} ] && export ANTHROPIC_BASE_URL="$(cat {place})"; exec python -S agent.py Go'
    repo.record(command=["sh", "-c", start])
    live = ModelApi()
    try:
        (repo.path / os.path.expanduser(place)).write_text(live.url)
        verdict = repo.json("run", "run", *flags)["verdict"]
    finally:
        live.stop()
    assert live.requests == []
    assert verdict == ("passed" if "~" in place else "diverged")


def test_the_users_programs_are_found_and_the_rest_of_their_home_is_not(repo, home):
    (home / "diary.txt").write_text("private")
    (home / ".agentrc").write_text("lent")
    package = home / ".npm/lib/node_modules/agent"
    program(package / "cli", 'exec python -S agent.py "$(cat "$(dirname "$(readlink -f "$0")")/task")"')
    (package / "task").write_text("Go")
    program(home / ".local/bin/tool", "echo a tool")
    (home / ".local/bin/my-agent").symlink_to(package / "cli")
    repo.env["PATH"] = os.pathsep.join([str(home / ".local/bin"), str(home), os.environ["PATH"]])
    repo.settings(sandbox_folders=["~/.agentrc"])
    repo.record(shell("tool; which tool; cat ~/.agentrc"), command=["my-agent"])
    repo.save(f"command:! cat {home}/diary.txt && ! cat ~/diary.txt && ! touch {home}/.local/bin/new")
    result = repo.json("run", "run")
    assert (result["verdict"], result["sandboxed"]) == ("passed", True)


def test_the_projects_own_environment_runs_the_worktrees_code(repo):
    repo.write(".gitignore", ".venv/\n")
    repo.write("src/shop.py", "WORKS = False\n")
    repo.record(name="before")
    venv.create(repo.path / ".venv", symlinks=True)
    (packages,) = repo.path.glob(".venv/lib/*/site-packages")
    (packages / "editable.pth").write_text(f"{repo.path}/src\n")
    (repo.path / ".venv/bin/own-python").symlink_to("python")
    repo.env["PATH"] = os.pathsep.join([str(repo.path / ".venv/bin"), os.environ["PATH"]])
    repo.record(name="after")
    repo.write("src/shop.py", "WORKS = True\n")
    for name in ("before", "after"):
        repo.save("command:own-python -c 'import shop; assert shop.WORKS'", name=name)
        assert repo.agent("run", name).says("AssertionError")
    assert repo.agent("run", "after", "--current").code == 0


def test_a_forbidden_change_in_the_home_folder_is_seen(repo, home):
    repo.write("setup.sh", "echo alias >> ~/.bashrc; echo {} > ~/state.json\n")
    repo.record(shell("sh setup.sh"))
    repo.save("forbidden_path:~/.bashrc", "forbidden_path:*.json")
    failures = [assertion["failure"] for assertion in repo.json("run", "run")["assertions"]]
    assert failures == ["~/.bashrc was created on disk", ""]


def test_a_worktree_that_became_a_link_is_not_followed(repo, tmp_path):
    repo.record()
    ran = repo.agent("run", "run", env={"AGENT_LAST": f"cd ..; mv project old; ln -s {tmp_path} project"})
    assert ran.code == 1
    assert ran.says("a link in place of its worktree")


def test_a_long_temporary_folder_is_no_obstacle(repo, tmp_path, monkeypatch):
    repo.record()
    (long := tmp_path / ("long" * 30)).mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(long))
    assert repo.agent("run", "run").code == 0


def test_a_strangers_commands_stay_untrusted_when_the_name_is_recorded_again(repo, make_repo, tmp_path):
    mark = tmp_path / "ran"
    repo.record()
    repo.save(f"command:touch {mark}")
    repo.agent("export", "run", "-o", tmp_path / "run.zip")
    mine = make_repo("mine")
    mine.agent("import", tmp_path / "run.zip")
    mine.agent("save", "run")
    shutil.rmtree(mine.path / "agent_runs/run")
    assert mine.record().code == 0
    assert mine.agent("save", "run", "--title", "Now mine").code == 0

    assert mine.json("run", "run", env={"REPROSEED_TRUST": "1"})["sandboxed"]
    for words in (["run", "--trust"], ["fix", "--agent-command", "true"], ["minimize", "--budget", "1"]):
        assert mine.agent(*words, "run").says("came with a bundle")
    assert not mark.exists()
    mine.write("REPRO.md", (mine.path / "REPRO.md").read_text().replace("- Origin: imported\n", ""))
    assert mine.agent("run", "run", "--trust").code == 0
    assert mark.exists()


def test_an_import_without_its_commit_tracks_the_files_that_were_tracked(repo, make_repo, tmp_path):
    repo.write("draft.txt", "untracked\n")
    repo.record(shell("git ls-files; git status --short"))
    repo.agent("export", "run", "-o", tmp_path / "run.zip")
    other = make_repo("other")
    other.write("notes.txt", "another history\n")
    shutil.rmtree(other.path / ".git")
    other.git("init", "-q")
    assert other.agent("import", tmp_path / "run.zip").says("is not here")
    assert other.json("run", "run")["verdict"] == "passed"


@pytest.mark.parametrize("missing", ["agent", "check"])
def test_a_bundle_whose_program_is_missing_could_not_be_tried(repo, tmp_path, missing):
    tool = program(tmp_path / "bin/my-tool", "python -S agent.py Go; false")
    repo.env["PATH"] = os.pathsep.join([str(tool.parent), os.environ["PATH"]])
    repo.record(command=["my-tool"] if missing == "agent" else ["python", "-S", "agent.py", "Go"])
    repo.save("command:my-tool")
    repo.agent("export", "run")
    replayed = json.loads(repo.reproseed("replay", "run.zip", "--json").stdout)
    assert replayed["status"] == "error"
    assert "my-tool" in replayed["reason"]


@pytest.mark.parametrize(
    ("name", "file", "text"),
    [
        ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "http://127.0.0.1:1"}}'),
        ("claude", ".claude/settings.json", '{"env": {"CLAUDE_CODE_USE_BEDROCK": "1"}}'),
        ("aider", ".env", "OPENAI_API_BASE=http://127.0.0.1:1\n"),
        ("codex", ".codex/config.toml", 'model_provider = "company"\n'),
    ],
)
def test_a_gateway_in_the_agents_settings_is_not_silently_replaced(repo, home, tmp_path, name, file, text):
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text(text)
    agent = program(tmp_path / name, f'echo "$@" > {tmp_path}/flags')
    ran = repo.agent("record", "--", agent)
    assert ran.code == 1
    assert ran.says(f"{home / file} sets")
    assert not (tmp_path / "flags").exists()
    origin = repo.record(command=[agent]).stderr.split("listening on ")[1].split()[0]
    assert origin in (tmp_path / "flags").read_text()


GATEWAY = "http://127.0.0.1:1"


@pytest.mark.parametrize(
    ("command", "variables", "said"),
    [
        ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "The environment sets CLAUDE_CODE_USE_BEDROCK"),
        ("claude", {"CLAUDE_CODE_USE_VERTEX": "true"}, "CLAUDE_CODE_USE_VERTEX"),
        ("npx claude", {"CLAUDE_CODE_USE_FOUNDRY": "1"}, "CLAUDE_CODE_USE_FOUNDRY"),
        ("aider", {"AIDER_OPENAI_API_BASE": GATEWAY}, "The environment sets AIDER_OPENAI_API_BASE"),
        ("aider", {"AIDER_SET_ENV": f"ANTHROPIC_API_BASE={GATEWAY}"}, "ANTHROPIC_API_BASE"),
        ("aider", {"AIDER_ENV_FILE": "own.env"}, "own.env sets"),
        ("aider --env-file=own.env", {}, "own.env sets"),
        ("aider -c own.yml", {}, "own.yml sets"),
        (f"aider --openai-api-base {GATEWAY}", {}, "The command sets openai-api-base"),
        (f"aider --set-env OPENAI_API_BASE={GATEWAY}", {}, "The command sets OPENAI_API_BASE"),
    ],
)
def test_a_provider_named_by_a_variable_or_a_flag_is_not_silently_replaced(
    make_repo, home, monkeypatch, command, variables, said
):
    (home / "own.env").write_text(f"OPENAI_API_BASE={GATEWAY}")
    (home / "own.yml").write_text(f"openai-api-base: {GATEWAY}")
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    with pytest.raises(ReproseedError, match=f"{said}.*--upstream"):
        require_upstream(command.split(), home, None)
    require_upstream(command.split(), home, GATEWAY)


@pytest.mark.parametrize(
    ("command", "name", "value"),
    [
        (["claude"], "CLAUDE_CODE_USE_BEDROCK", "0"),
        (["claude"], "CLAUDE_CODE_USE_BEDROCK", ""),
        (["claude"], "ANTHROPIC_BASE_URL", GATEWAY),
        (["claude"], "AIDER_OPENAI_API_BASE", GATEWAY),
        (["codex"], "CLAUDE_CODE_USE_BEDROCK", "1"),
        (["aider", "-m", "OPENAI_API_BASE is misspelt"], "OPENAI_API_BASE", GATEWAY),
    ],
)
def test_a_variable_that_is_off_followed_or_another_agents_needs_no_upstream(
    make_repo, home, monkeypatch, command, name, value
):
    monkeypatch.setenv(name, value)
    require_upstream(command, home, None)


def test_flags_that_steer_an_agent_keep_the_users_own(tmp_path, home):
    (tmp_path / "own.json").write_text('{"model": "small", "env": {"A": "1"}}')
    _, flag, settings, *rest = steered(["claude", "--settings", "own.json", "-p", "Go"], "ORIGIN", tmp_path)
    assert (flag, rest, json.loads(settings)["model"]) == ("--settings", ["-p", "Go"], "small")
    assert json.loads(settings)["env"].items() >= {"A": "1", "ANTHROPIC_BASE_URL": "ORIGIN"}.items()
    codex = ["codex", "exec", "-s", "read-only", "--", "Go"]
    on_the_host, in_ours = steered(codex, "ORIGIN", tmp_path), steered(codex, "ORIGIN", tmp_path, bytes)
    assert on_the_host[:4] == codex[:4]
    assert "danger" not in str(on_the_host)
    assert "read-only" not in in_ours
    assert on_the_host[-2:] == ["--", "Go"]
    assert 'openai_base_url="ORIGIN/openai/v1"' in on_the_host
