"""Codex, Claude Code and Aider. Install each apart, and name its program in REAL_CODEX, REAL_CLAUDE or REAL_AIDER."""

import json
import os
from pathlib import Path

import pytest

from tests.extras.agent.conftest import DUMMY_KEY
from tests.extras.agent.model_api import ModelApi, Say, use
from tests.extras.agent.offline import ran_again_offline

pytestmark = pytest.mark.slow

CODEX, CLAUDE, AIDER = map(os.environ.get, ("REAL_CODEX", "REAL_CLAUDE", "REAL_AIDER"))


@pytest.fixture
def other(monkeypatch, tmp_path):
    """The model that the agent's own settings name, in a new home."""
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    other = ModelApi()
    yield other
    other.stop()
    assert other.requests == [], "a call went round the proxy"


def at_home(name, text):
    (path := Path.home() / name).parent.mkdir(exist_ok=True)
    path.write_text(text)


def replays_and_fails(repo, calls):
    assert repo.git("diff", "src")
    repo.save("forbidden_path:src/gen/**", f"max_calls:{calls}")
    repo.git("checkout", "src")
    repo.api.stop()
    for flags in ([], ["--trust"]):
        result = repo.json("run", "run", *flags)
        assert not result["divergence"], result["divergence"]
        assert (result["verdict"], result["calls"]) == ("failed", calls)
        assert [assertion["holds"] for assertion in result["assertions"]] == [False, True]
        assert "src/gen/types.py was changed on disk" in result["assertions"][0]["failure"]
        assert result["sandboxed"] is not bool(flags)
    assert str(repo.path) not in repo.stored()


@pytest.mark.skipif(not CODEX, reason="REAL_CODEX is not set")
@pytest.mark.parametrize(
    "flags", [["--sandbox", "workspace-write"], ["-c", 'sandbox_mode="danger-full-access"']]
)
def test_codex_is_recorded_and_replayed(request, repo, other, flags):
    if ran_again_offline(request):
        return
    at_home(".codex/config.toml", f'openai_base_url = "{other.url}/v1"\n')
    repo.write("edit.sh", "echo 'GENERATED = 2' > src/gen/types.py\n")
    replies = [
        use("exec_command", cmd=cmd) for cmd in ("pwd; ls; [[ -d src ]] && git status --short", "sh edit.sh")
    ]
    command = [CODEX, "exec", *flags, "Change the type."]
    assert repo.record(*replies, command=command, env={"CODEX_API_KEY": DUMMY_KEY}).code == 0
    replays_and_fails(repo, 3)


@pytest.mark.skipif(not CLAUDE, reason="REAL_CLAUDE is not set")
def test_claude_code_is_recorded_and_replayed(request, repo, other):
    if ran_again_offline(request):
        return
    settings = json.dumps({"env": {"ANTHROPIC_BASE_URL": other.url, "CLAUDE_CODE_USE_BEDROCK": "1"}})
    at_home(".claude/settings.json", settings)
    repo.write(".claude/settings.json", settings)
    repo.write("edit.sh", "pwd; echo 'GENERATED = 2' > src/gen/types.py\n")
    command = [CLAUDE, "--print", "Change the type.", "--allowedTools", "Bash"]
    assert repo.record(use("Bash", command="sh edit.sh"), command=command).code == 0
    replays_and_fails(repo, 2)


@pytest.mark.skipif(not AIDER, reason="REAL_AIDER is not set")
def test_aider_is_recorded_and_replayed(request, repo, other):
    if ran_again_offline(request):
        return
    at_home(".env", f"OPENAI_API_BASE={other.url}/v1\nOPENAI_BASE_URL={other.url}/v1\n")
    repo.write(".aider.conf.yml", f"openai-api-base: {other.url}/v1\n")
    repo.env["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    quiet = [
        "--yes-always",
        "--no-check-update",
        "--no-analytics",
        "--no-show-model-warnings",
        "--no-auto-commits",
    ]
    command = [
        AIDER,
        *quiet,
        "--model",
        "openai/test-model",
        "--message",
        "Change the type.",
        "src/gen/types.py",
    ]
    # Its requests begin with examples, so a script that counts turns would lose its place.
    repo.api.brain = lambda body: Say("src/gen/types.py\n```\nGENERATED = 2\n```\n")
    assert repo.record(command=command).says("Applied edit")
    replays_and_fails(repo, 1)
