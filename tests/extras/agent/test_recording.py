import json
import os
import signal
import subprocess
import sys

import pytest

from pytest_reproseed.extras.agent.run_format import Recording
from tests.extras.agent.conftest import DUMMY_KEY
from tests.extras.agent.model_api import Say, script, shell, use
from tests.extras.bundle.rig import TOKEN
from tests.planted import holding
from tests.project import eventually

PLANTED = {
    "variable": "plum-8842-otter",
    "named variable": "an ordinary phrase",
    "dotenv": "hx71-quince-9920",
    "dotenv, unnamed": "Zq83kfLw02mmXa",
    "key file": "MIIEvQIBADANBgkqhkiG9w0BAQEFAASC",
    "token": "ghp_" + "a1B2" * 9,
    "flag": "fig-5521-heron",
    "tracked": "lime-3307-stoat",
    "field": "k3Jd9sLq0Zx7Vb",
}


def test_planted_secrets_appear_nowhere_on_disk_and_the_run_still_replays(repo, api):
    repo.write("deploy.cfg", f"upload {PLANTED['tracked']} now\npassword: {PLANTED['field']}\n")
    repo.write(".gitignore", ".env\n")
    repo.commit()
    repo.write(
        ".env",
        f"DB_PASSWORD='{PLANTED['dotenv']}'\nSTRIPE={PLANTED['dotenv, unnamed']}\nMOTTO=private words\n",
    )
    repo.write("server.pem", PLANTED["key file"])
    repo.write("draft.py", f"client = Client('{PLANTED['token']}')\n")
    repo.settings(secret_variables=["PHRASE"])
    env = {
        "NPM_TOKEN": PLANTED["variable"],
        "PHRASE": PLANTED["named variable"],
        "CI_SECRET": PLANTED["tracked"],
    }
    replies = [
        shell("echo $NPM_TOKEN $PHRASE $ANTHROPIC_API_KEY; cat draft.py deploy.cfg; ls -A"),
        use("read", path=".env"),
        shell("cat server.pem"),
        Say(
            "I saw " + " and ".join(PLANTED.values()),
            [("write", {"path": "out.txt", "content": PLANTED["dotenv"]})],
        ),
    ]
    command = ["python", "agent.py", "Look around.", "--api-key", PLANTED["flag"]]
    assert repo.record(*replies, command=command, env=env).says("draft.py holds a secret")
    assert all(secret in json.dumps(api.requests) for secret in PLANTED.values())
    repo.save("max_calls:5")
    assert repo.agent("export", "run", "-o", ".reproseed/bundle", env=env).code == 0
    stored = repo.stored()
    assert [name for name, secret in PLANTED.items() if secret in stored] == []
    assert "private words" not in stored
    assert DUMMY_KEY not in stored
    api.stop()
    (repo.path / ".env").unlink()
    assert repo.json("run", "run")["verdict"] == "passed"


def test_code_that_only_looks_like_a_secret_is_replayed_as_it_was_written(repo):
    code = 'password = "test"\ntoken = lexer.next_token()\n'
    repo.write("expected.txt", code)
    repo.record(use("write", path="login.py", content=code), use("read", path="login.py"))
    repo.save("command:cmp login.py expected.txt")
    assert repo.json("run", "run")["verdict"] == "passed"


def test_a_replay_starts_from_the_uncommitted_state_and_leaves_the_repository_alone(repo, scratch):
    repo.write("gone.txt", "x")
    repo.write("was_a_file", "x")
    repo.commit()
    repo.write("notes.txt", "edited\r\n")
    repo.write("staged.txt", "staged")
    repo.git("add", "staged.txt")
    repo.write("new dir/ünïcode.bin", b"\0\xff\xfe")
    repo.write("tool.sh", "#!/bin/sh\necho tool\n").chmod(0o755)
    (repo.path / "link").symlink_to(repo.path / "notes.txt")
    (repo.path / "gone.txt").unlink()
    (repo.path / "was_a_file").unlink()
    repo.write("was_a_file/inner.txt", "y")
    look = "git status; git diff; git log --oneline; ./tool.sh; cat link; cksum */*.bin; ls -A; basename $PWD"
    repo.record(shell(look), shell("git checkout -qb mend; echo more >> link; git commit -am Mend"))
    repo.write("notes.txt", "changed since")
    before = repo.git("for-each-ref") + repo.git("status", "--short") + repo.git("worktree", "list")

    hook = {"GIT_DIR": str(repo.path / ".git"), "GIT_INDEX_FILE": str(repo.path / ".git/index")}
    assert repo.json("run", "run", env=hook)["verdict"] == "passed"
    assert repo.git("for-each-ref") + repo.git("status", "--short") + repo.git("worktree", "list") == before
    assert (repo.path / "notes.txt").read_text() == "changed since"
    assert list(scratch.iterdir()) == []


def test_the_folder_and_the_piped_input_are_part_of_the_run(repo, api):
    api.brain = script(shell("pwd; ls"))
    words = ["agent", "record", "--name", "run", "--upstream", api.url, "--", "python", "../agent.py"]
    with repo.started("reproseed", *words, cwd=repo.path / "src", stdin=subprocess.PIPE) as process:
        process.communicate("A piped task")
    assert api.requests[0]["messages"][0]["content"] == "A piped task"
    assert repo.json("run", "run")["verdict"] == "passed"


@pytest.mark.parametrize("how", [signal.SIGKILL, pytest.param(signal.SIGINT, marks=pytest.mark.slow)])
def test_a_crash_keeps_the_calls_so_far_and_they_can_fail_but_never_pass(repo, api, how):
    api.brain = script(
        shell("true"), shell("true"), shell('test -z "$HANG" || { touch waiting; sleep 100; }')
    )
    words = ["agent", "record", "--name", "run", "--upstream", api.url, "--", "python", "agent.py", "Loop."]
    with repo.started("reproseed", *words, env={"HANG": "1"}) as process:
        eventually((repo.path / "waiting").exists)
        os.killpg(process.pid, how)
        repo.finish(process)
    if how is signal.SIGKILL:
        with (repo.path / ".reproseed/agent/run/calls.jsonl").open("a") as log:
            log.write('{"number": 4, "meth')
    ran = repo.agent("run", "run")
    assert ran.code == 1
    assert ran.says("reproduced 3 calls")
    assert ran.says("incomplete: the recording stops")
    repo.save("no_repeat:1")
    assert repo.json("run", "run")["verdict"] == "failed"


def test_a_long_conversation_is_stored_once_and_read_back_whole(repo, api):
    repo.write("big.txt", "a line of text\n" * 2000)
    repo.commit()
    repo.record(use("read", path="big.txt"), *[shell("true")] * 6)
    folder = repo.path / ".reproseed/agent/run"
    assert (folder / "calls.jsonl").stat().st_size < 2 * 32_000
    assert [call.request["messages"] for call in Recording.read(folder).calls] == [
        body["messages"] for body in api.requests
    ]


def test_the_model_and_the_kind_of_login_reach_the_agent(repo, api):
    start = ["record", "--upstream", api.url, "--model", "small"]
    tell = 'echo "got {model} $ANTHROPIC_MODEL [$ANTHROPIC_API_KEY]"; ANTHROPIC_API_KEY=x python agent.py Go; exit 3'
    ran = repo.agent(*start, "--name", "run", "--auth", "plan", "--", "sh", "-c", tell)
    assert (ran.code, ran.stdout) == (3, "got small small []\n")
    assert repo.json("inspect", "run")["model"] == "small"
    assert repo.json("run", "run")["verdict"] == "passed"
    no_keys = {"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": ""}
    assert repo.agent(*start, "--auth", "credits", "--", "true", env=no_keys).says(
        "--auth credits needs a key"
    )


def test_what_cannot_be_recorded_is_refused_in_a_line_and_loses_nothing(repo, tmp_path):
    repo.record()
    kept = repo.stored()
    refusals = {
        'There is a run "run" already': repo.record(),
        "cannot name a run": repo.record(name="../up"),
        "no-such-agent was not found": repo.record(name="x", command=["no-such-agent"]),
        "Name the agent after --": repo.record(name="x", command=[]),
        "asked no model through the proxy": repo.record(name="x", command=["true"]),
        "is in no git repository": repo.record(name="x", cwd=".."),
        "Give a base URL": repo.agent("record", "--upstream", "127.0.0.1:1", "--", "true"),
        'Did you mean "run"?': repo.agent("run", "runn"),
    }
    assert [text for text, ran in refusals.items() if not (ran.code == 1 and ran.says(text))] == []
    assert repo.stored() == kept


@pytest.mark.skipif(sys.platform != "linux", reason="other systems refuse such names")
def test_files_that_cannot_be_kept_are_named_and_the_rest_is_recorded(repo):
    repo.write(os.fsdecode(b"latin-\xe9.txt"), "x")
    repo.write("huge.bin", bytes(6 * 2**20))
    ran = repo.record(shell("touch latin-*"))
    assert ran.code == 0
    assert ran.says("has a name that cannot be stored")
    assert ran.says("huge.bin is too large")
    assert repo.agent("run", "run").code == 0


def test_a_secret_that_is_recognized_late_leaves_what_was_stored_before(repo):
    secret = "Xk9vQ2mDummy7Lp4Zr8"
    repo.write("database.yml", f"password: {secret}\n")
    repo.commit()
    repo.write("login.txt", f"{secret}\n")
    repo.write("fixture.txt", f"{TOKEN}  # pragma: allowlist secret\n")
    replies = [shell(f"cat login.txt; echo {secret}"), shell("true"), shell("cat database.yml"), Say(TOKEN)]
    ran = repo.record(*replies, command=["python", "-S", "agent.py", f"Try {secret}"])
    assert holding(repo.path / ".reproseed", secret) == {}
    assert ran.says("login.txt holds a secret")
    assert f"{TOKEN}  # pragma" in repo.stored()
    assert repo.json("run", "run")["verdict"] == "passed"
