"""Somebody else's agent. Install mini-swe-agent apart, and set MINI_SWE_AGENT to its `mini` program."""

import os

import pytest

from tests.extras.agent.model_api import Say
from tests.extras.agent.offline import ran_again_offline

MINI = os.environ.get("MINI_SWE_AGENT")


def think_and_run(command):
    return Say("I will run one command.", [("bash", {"command": command})])


@pytest.mark.skipif(not MINI, reason="MINI_SWE_AGENT is not set")
def test_mini_swe_agent_is_recorded_and_replayed(request, tmp_path):
    if ran_again_offline(request):
        return

    repo = request.getfixturevalue("repo")
    repo.env |= {
        "MSWEA_CONFIGURED": "1",
        "MSWEA_COST_TRACKING": "ignore_errors",
        "MSWEA_GLOBAL_CONFIG_DIR": str(tmp_path / "mini"),
        "LITELLM_LOCAL_MODEL_COST_MAP": "True",
    }
    commands = [
        "pwd; git status; ls",
        "python -c 'import tempfile, time; print(tempfile.mkdtemp(), object(), time.time())'",
        "cd src && echo 'GENERATED = 2' > gen/types.py",
        "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT",
    ]
    for provider in ("anthropic", "openai"):
        words = [
            MINI,
            "-y",
            "--exit-immediately",
            "-l",
            "0",
            "-t",
            "Change the type.",
            "-m",
            f"{provider}/test-model",
        ]
        assert repo.record(*map(think_and_run, commands), name=provider, command=words).code == 0
        repo.save("forbidden_path:src/gen/**", "max_calls:4", name=provider)
        repo.git("checkout", "src")
    repo.api.stop()
    runs = repo.json("test")["runs"]
    assert [(run["verdict"], run["calls"], run["divergence"], run["warnings"]) for run in runs] == [
        ("failed", 4, "", [])
    ] * 2
    for run in runs:
        assert [assertion["failure"] for assertion in run["assertions"]] == [
            "src/gen/types.py was changed on disk",
            "",
        ]
