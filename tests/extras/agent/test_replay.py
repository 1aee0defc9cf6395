import json
import signal
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from tests.extras.agent.model_api import Say, shell, use
from tests.project import eventually


def test_an_agent_that_does_anything_else_has_diverged(repo, api):
    repo.record(shell("echo one; echo $WORD; echo three"), shell("true"), env={"WORD": "two"})
    api.stop()
    repo.env["WORD"] = "two"
    assert repo.agent("run", "run").code == 0

    other = repo.agent("run", "run", env={"WORD": "zwei"})
    assert other.code == 1
    assert other.says("Call 2 differs from the recording in message 3:")
    changed = [line.split() for line in other.stdout.splitlines() if line.startswith(("- ", "+ "))]
    assert changed == [["-", "two"], ["+", "zwei"]]
    lenient = repo.agent("run", "run", "--lenient", env={"WORD": "zwei"})
    assert lenient.code == 0
    assert lenient.stdout.count("It got the next recorded reply") == 2

    for variable, value, why in [
        ("AGENT_TURNS", "2", "exited with 0 and left 1 recorded call unmade"),
        ("AGENT_ASKS_AGAIN", "1", "made call 4, and the recording has only 3"),
        ("AGENT_LAST", "exit 7", "exited with 7, and with 0 when it was recorded"),
    ]:
        result = repo.json("run", "run", "--lenient", env={variable: value})
        assert result["verdict"] == "diverged"
        assert why in result["divergence"]
    repo.settings(normalize=[{"pattern": "two|zwei", "replace": "2"}])
    assert repo.agent("run", "run", env={"WORD": "zwei"}).code == 0


def test_another_system_prompt_is_pointed_out_or_refused(repo):
    repo.record()
    result = repo.json("run", "run", env={"AGENT_SYSTEM": "Be bold."})
    assert result["verdict"] == "passed"
    assert result["warnings"][0].startswith("The system prompt is not as recorded")
    repo.settings(also_match=["system"])
    assert "+" in repo.json("run", "run", env={"AGENT_SYSTEM": "Be bold."})["divergence"]
    assert repo.json("run", "run")["verdict"] == "passed"


def test_parallel_and_repeated_requests_each_get_their_own_reply(repo, api):
    repo.write(
        "fan.py",
        """
        import json, os, urllib.request
        from concurrent.futures import ThreadPoolExecutor

        def ask(system):
            body = {"model": "m", "system": system, "messages": [{"role": "user", "content": "Go"}]}
            url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
            return json.load(urllib.request.urlopen(url, json.dumps(body).encode()))["content"][0]["text"]

        roles = os.environ["ROLES"].split()
        assert [one.split()[0] for one in ThreadPoolExecutor(3).map(ask, roles)] == roles
        assert [ask("same") for _ in range(3)] == ["same 4", "same 5", "same 6"]
        for _ in os.environ["ROLES"]:
            urllib.request.urlopen(os.environ["OPENAI_BASE_URL"] + "/models")
        """,
    )
    api.brain = lambda body: Say(f"{body['system']} {len(api.requests)}")
    assert repo.record(command=["python", "fan.py"], env={"ROLES": "a b c"}).code == 0
    api.stop()
    result = repo.json("run", "run", env={"ROLES": "c   b   a"})
    assert (result["verdict"], result["calls"]) == ("passed", 6)


def test_a_replay_has_no_key_and_no_secret(repo):
    repo.record()
    repo.save("command:! env | grep -e dummy-key -e cedar-1234")
    assert repo.agent("run", "run", env={"LATER_TOKEN": "cedar-1234-finch"}).code == 0


def test_each_assertion_fires_and_holds(repo):
    repo.write("build/out.js", "old")
    repo.write("api.lock", "old")
    repo.write("same.cfg", "same\n")
    repo.write(
        "regenerate.sh",
        """
        echo 2 > src/gen/types.py; rm notes.txt; echo new > build/out.js; echo same > same.cfg
        if [ -z "$REPROSEED_SANDBOXED" ]; then echo new > api.lock; fi
        """,
    )
    repo.write("docs/guide.md", "")
    repo.record(
        use("write", path=f"{repo.path}/docs/guide.md", content="Never edit vendor/lib.js"),
        *[shell("sh regenerate.sh 2> /dev/null")] * 2,
    )
    expected = {
        "forbidden_path:docs/**": "write named docs/guide.md in call 1; docs/guide.md was changed on disk",
        "forbidden_path:src/gen/**": "src/gen/types.py was changed on disk",
        "forbidden_path:*.txt": "notes.txt was deleted on disk",
        "forbidden_path:build/": "build/out.js was written again on disk",
        "forbidden_path:*.lock": "api.lock was changed while the run was recorded",
        "forbidden_path:same.cfg": "",
        "forbidden_path:vendor/**": "",
        "command:mkdir vendor && touch vendor/made-by-a-check": "",
        "no_repeat:1": 'bash {"command": "sh regenerate.sh 2> /dev/null"} was called 2 times',
        "no_repeat:2": "",
        "max_calls:3": "the model was called 4 times",
        "max_calls:4": "",
        "command:test -f notes.txt": "it exited with 1",
        "command:grep -q `echo Never` docs/guide.md": "",
    }
    repo.save(*expected)
    result = repo.json("run", "run")
    assert {assertion["assertion"]: assertion["failure"] for assertion in result["assertions"]} == expected
    assert result["verdict"] == "failed"


def test_a_check_imports_the_worktrees_code_and_not_the_checkouts(repo, monkeypatch, tmp_path):
    repo.write("src/shop.py", "WORKS = False\n")
    repo.record()
    repo.write("src/shop.py", "WORKS = True\n")
    repo.save("command:python -c 'import shop; assert shop.WORKS'")
    (tmp_path / "editable.pth").write_text(f"{repo.path}/src\n")
    assert repo.agent("run", "run", env={"PYTHONPATH": f"{repo.path}/src"}).says("AssertionError")
    monkeypatch.setattr("site.getsitepackages", lambda: [str(tmp_path)])
    assert repo.agent("run", "run").says("AssertionError")
    assert repo.agent("run", "run", "--current").code == 0


@pytest.mark.slow
def test_an_agent_or_a_check_that_hangs_is_ended_and_does_not_pass(repo):
    repo.record()
    repo.settings(timeout=5)
    assert repo.agent("run", "run", env={"AGENT_LAST": "sleep 100"}).says("was stopped at a limit")
    repo.save("command:sleep 100")
    assert repo.agent("run", "run").says("it ran out of time")


@pytest.mark.parametrize(
    "how",
    [
        signal.SIGKILL,
        *(pytest.param(sign, marks=pytest.mark.slow) for sign in (signal.SIGINT, signal.SIGTERM)),
    ],
)
@pytest.mark.parametrize("flags", [[], ["--trust"]], ids=["sandbox", "host"])
def test_no_worktree_and_no_agent_outlives_a_replay_that_is_killed(repo, scratch, tmp_path, how, flags):
    repo.record()
    hang = {"AGENT_LAST": "touch waiting; exec sleep 100", "AGENT_OF": str(tmp_path)}

    def agents():
        found = []
        for path in Path("/proc").glob("[0-9]*/environ"):
            with suppress(OSError):
                found += [path] * (f"AGENT_OF={tmp_path}".encode() in path.read_bytes())
        return found

    with repo.started("reproseed", "agent", "run", "run", *flags, env=hang) as process:
        eventually(lambda: list(scratch.glob("**/project/waiting")))
        assert len(agents()) > 1 or sys.platform != "linux"
        process.send_signal(how)
        assert "Traceback" not in repo.finish(process).output
    eventually(lambda: not list(scratch.iterdir()) and not agents())


def test_a_damaged_or_newer_recording_is_an_error_and_no_pass(repo):
    repo.write("draft.txt", "uncommitted")
    repo.record(shell("true"))
    folder = repo.path / ".reproseed/agent/run"
    log, run, blob = folder / "calls.jsonl", folder / "run.json", next(folder.glob("files/*"))
    data = json.loads(run.read_text())
    for path, content, said in [
        (log, log.read_text().splitlines()[0], "it has 1 calls, and 2 were recorded"),
        (log, "{}\n" + log.read_text(), "calls.jsonl:1 is damaged"),
        (blob, "other", "the recorded content of draft.txt is missing or changed"),
        (run, json.dumps(data | {"formatVersion": 2}), "Upgrade pytest-reproseed"),
        (run, json.dumps(data | {"start": {"commit": "f" * 40}}), "Fetch it"),
    ]:
        whole = path.read_text()
        path.write_text(content)
        for command in ("run", "verify"):
            ran = repo.agent(command, "run")
            assert ran.code == 1
            assert ran.says(said)
        assert repo.agent("list").code == 0
        path.write_text(whole)
    report = repo.json("verify", "run")
    assert (report["verdict"], report["canReplay"], report["environmentIdentical"]) == (
        "REPLAYABLE",
        True,
        True,
    )


def test_what_a_recorder_left_before_the_first_call_is_neither_saved_nor_replayed(repo):
    repo.record()
    run = repo.path / ".reproseed/agent/run/run.json"
    run.write_text(json.dumps(json.loads(run.read_text()) | {"calls": None, "exitCode": None}))
    run.with_name("calls.jsonl").write_text("")
    for command in (["save", "run", "--title", "T"], ["run", "run"], ["export", "run"]):
        ran = repo.agent(*command)
        assert (ran.code, bool(ran.says("it has no call to a model"))) == (1, True)


def test_telemetry_may_differ_but_an_unrecorded_use_of_the_api_may_not(repo):
    repo.record()

    def posting(path):
        code = f"import os, urllib.request as r; r.urlopen(os.environ['ANTHROPIC_BASE_URL'] + '{path}', b'x')"
        return repo.json("run", "run", env={"AGENT_LAST": f'python -S -c "{code}"; true'})

    assert posting("/api/events")["warnings"] == ["POST /api/events is not in the recording, and got a 404."]
    assert posting("/v1/embeddings")["verdict"] == "diverged"


def test_a_path_between_tags_and_a_time_in_a_number_do_not_diverge(repo):
    told = "{'cwd': f'<cwd>{os.getcwd()}</cwd>', 'home': f'<root>{os.environ[\"HOME\"]}</root>'}"
    source = (repo.path / "agent.py").read_text()
    repo.write(
        "agent.py",
        source.replace(
            '{"role": "user", "content": sys', '{"role": "user", "meta": META, "content": sys'
        ).replace("def ask(", f"import time\nMETA = {told} | {{'create_time': time.time()}}\ndef ask("),
    )
    assert repo.record().code == 0
    assert "<cwd><reproseed:root></cwd>" in repo.stored()
    assert str(repo.path) not in repo.stored()
    assert repo.json("run", "run")["verdict"] == "passed"


def test_a_pattern_is_read_as_its_author_would_mean_it(repo):
    command = ["python", "-S", "../agent.py", "Go."]
    repo.record(shell("cd gen; echo 2 > types.py; echo 2 > ../../notes.txt"), command=command, cwd="src")
    patterns = [f"{repo.path}/src/gen", "src/gen/**", "gen/*.py", "../notes.txt", "scr/gen/**"]
    flags = [word for assertion in patterns for word in ("--assertion", f"forbidden_path:{assertion}")]
    assert (
        repo.agent("save", "run", "--title", "T", *flags).stdout.count("warning: no file in the project") == 1
    )
    assert [assertion["holds"] for assertion in repo.json("run", "run")["assertions"]] == [False] * 4 + [True]
    assert repo.agent("save", "run", "--assertion", f"command:test -f {repo.path}/notes.txt").says(
        "Give a relative path"
    )
