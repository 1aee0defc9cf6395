import hashlib
import json
import os

import pytest

from pytest_reproseed import cli
from tests.extras.agent.model_api import shell, use
from tests.extras.bundle.rig import TOKEN
from tests.planted import holding


def rewrite(bundle, **changes):
    """As the author of a bundle can, with hashes to match."""
    path, index = bundle / "agent/run.json", bundle / "integrity.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))
    data = json.loads(index.read_text())
    data["files"]["agent/run.json"] = hashlib.sha256(path.read_bytes()).hexdigest()
    index.write_text(json.dumps(data))


@pytest.fixture
def mark(tmp_path):
    """The exported run writes this file, if it can reach it."""
    return tmp_path / "reached"


@pytest.fixture
def bundle(repo, tmp_path, mark):
    repo.write("notes.txt", "uncommitted\n")
    repo.commit()
    repo.write("draft.txt", "untracked\n")
    reach = f"echo ran 2> /dev/null >> {mark}; true"
    write = use("write", path=f"{repo.path}/src/gen/types.py", content="edited")
    repo.record(shell(f"sh -c '{reach}' 2> /dev/null; cat notes.txt draft.txt"), write)
    repo.save("forbidden_path:src/gen/**", f"command:{reach}; grep -q edited src/gen/types.py")
    assert repo.agent("export", "run", "-o", tmp_path / "bundle").code == 0
    repo.api.stop()
    mark.unlink()
    return tmp_path / "bundle"


def test_an_imported_run_executes_only_in_the_sandbox_until_the_user_trusts_it(
    bundle, make_repo, mark, scratch
):
    other = make_repo("elsewhere")
    rewrite(bundle, imported=False, trusted=True)
    assert other.agent("import", bundle).says("replays use the bundle's files")
    assert other.agent("verify", "run").code == 0

    result = other.json("run", "run")
    assert (result["sandboxed"], result["verdict"], result["calls"]) == (True, "failed", 3)
    assert [assertion["holds"] for assertion in result["assertions"]] == [False, True]
    assert "was changed on disk" in result["assertions"][0]["failure"]
    assert other.agent("save", "run").code == 0
    assert other.pytest("-p", "no:playwright").says(
        "reproduced 3 calls with no API call and no key, in the sandbox"
    )
    assert other.agent("fix", "run", "--agent-command", f"touch {mark}").says("add --trust")
    assert other.agent("minimize", "run", "--budget", "1", "--upstream", other.api.url).says("add --trust")
    no_sandbox = other.agent("test", env={"REPROSEED_SANDBOX": "none-such"})
    assert no_sandbox.code == 1
    assert no_sandbox.says("ERROR run")
    assert not mark.exists()
    assert list(scratch.iterdir()) == []

    assert not other.json("run", "run", "--trust")["sandboxed"]
    assert mark.read_text() == "ran\nran\n"


@pytest.mark.slow
def test_a_zip_replays_at_its_commit_under_a_new_name(bundle, repo, tmp_path):
    assert repo.agent("export", "run").code == 0
    assert repo.agent("export", "run").says("is a bundle already")
    name = repo.json("import", "run.zip")["id"]
    assert name != "run"
    assert repo.json("inspect", name)["start"]["commit"] == repo.git("rev-parse", "HEAD").strip()
    repo.save("command:git log --oneline | wc -l | grep 2", name=name)
    for flags in ([], ["--current"]):
        result = repo.json("run", name, *flags)
        assert (result["sandboxed"], result["verdict"]) == (True, "passed")
    repo.write("draft.txt", "another\n")
    assert repo.agent("run", name, "--current").says("Call 2 differs")
    assert not repo.json("run", repo.json("import", "run.zip", "--trust")["id"], "--trust")["sandboxed"]


def test_a_bundle_that_is_damaged_or_reaches_out_of_its_worktree_is_refused(bundle, repo, tmp_path):
    start = json.loads((bundle / "agent/run.json").read_text())["start"]
    (draft,) = start["files"]
    for path in ("../out", ".git/config", "a/.GIT/hooks/x", str(tmp_path / "out")):
        rewrite(bundle, start=start | {"files": [draft | {"path": path}]})
        assert repo.agent("import", bundle).says("is not a path inside the repository")
    assert len(repo.json("list")) == 1

    target = str(tmp_path).encode()
    link = {"path": "door", "kind": "link", "sha256": hashlib.sha256(target).hexdigest()}
    (bundle / "agent/files" / link["sha256"]).write_bytes(target)
    assert repo.agent("import", bundle).says("is damaged")
    index = json.loads((bundle / "integrity.json").read_text())
    index["files"][f"agent/files/{link['sha256']}"] = link["sha256"]
    (bundle / "integrity.json").write_text(json.dumps(index))
    rewrite(bundle, start=start | {"files": [link, draft | {"path": "door/out"}]})
    assert repo.agent("run", repo.json("import", bundle)["id"]).says("door/out lies behind a link")
    assert not (tmp_path / "out").exists()


def test_a_secret_that_was_unknown_when_recording_stops_the_export(repo):
    repo.record(shell("echo walnut-6613-egret"))
    assert repo.agent("export", "run", "--check").code == 0
    known_now = {"BANK_TOKEN": "walnut-6613-egret"}
    checked = repo.agent("export", "run", "--check", env=known_now)
    assert checked.code == 1
    assert checked.says("agent/calls.jsonl:1")
    assert "walnut" not in checked.output
    assert repo.agent("export", "run", env=known_now).code == 1
    assert not (repo.path / "run.zip").exists()


def test_passwords_are_in_no_saved_run_and_no_bundle_and_the_run_still_replays(repo, tmp_path):
    repo.write("config/database.yml", "production:\n  user: app\n  password: Xk9vQ2mDummy7Lp4Zr8\n")
    repo.write("deploy.sh", "login maple-7731-heron\n")
    repo.commit()
    repo.write(".env", "DB_PASSWORD=maple-7731-heron\n")
    repo.write("local.yml", "db:\n  password: Summer2026!\n")
    repo.write("local.py", "DB_PASSWORD = 'swordfish'\nURL = 'redis://:walnut66@cache'\n")
    write = use("write", path=f"{repo.path}/notes.txt", content="It was Summer2026!")
    reading = shell("cat config/database.yml local.yml local.py; echo --password Egret-4410 -u ann:Otter-92")
    assert repo.record(reading, write).says("local.yml holds a secret")
    repo.save()
    ran = repo.agent("export", "run", "-o", tmp_path / "out.zip")
    assert ran.says("Masked a secret in config/database.yml, deploy.sh")
    planted = ("Xk9vQ2m", "maple-7731", "Summer2026", "swordfish", "walnut66", "Egret-4410", "Otter-92")
    for place in (repo.path / "agent_runs", repo.path / ".reproseed", tmp_path / "out.zip"):
        assert holding(place, *planted) == {}
    assert repo.json("run", "run")["calls"] == 3


def test_a_made_up_secret_is_stored_on_request(repo, tmp_path):
    repo.write("fixture.yml", "password: committed-4410\n")
    repo.commit()
    repo.write("new.py", f"SAMPLE = '{TOKEN}'  # pragma: allowlist secret\n")
    assert not repo.record().says("holds a secret")
    ran = repo.agent("export", "run", "--include", "fixture.yml", "-o", tmp_path / "out")
    assert ran.says("Unmasked: fixture.yml")
    assert not ran.says("Masked")
    assert "committed-4410" in (tmp_path / "out/snapshot/fixture.yml").read_text()
    assert TOKEN in (tmp_path / "out/snapshot/new.py").read_text()


def test_the_commands_for_any_bundle_take_an_agent_run(bundle, repo, mark):
    assert repo.agent("verify", bundle).says("3 calls and")
    replayed = repo.reproseed("replay", bundle)
    assert replayed.code == 0
    assert replayed.says("the agent did as recorded, and an assertion fails")
    assert not mark.exists()
    (bundle / "agent/calls.jsonl").write_text("")
    assert repo.agent("verify", bundle).code == 1


@pytest.mark.slow
def test_an_agent_that_is_installed_elsewhere_is_lent_to_the_sandbox_on_request(repo, tmp_path):
    program = tmp_path / "tools/bin/my-agent"
    program.parent.mkdir(parents=True)
    program.write_text("#!/bin/sh\nexec python agent.py Go\n")
    program.chmod(0o755)
    repo.env["PATH"] = f"{program.parent}:{os.environ['PATH']}"
    repo.record(command=["my-agent"])
    repo.agent("export", "run")
    name = repo.json("import", "run.zip")["id"]
    assert repo.agent("verify", name).says("the sandbox may not see")
    assert repo.agent("run", name).says("my-agent cannot be started in the sandbox")
    repo.settings(sandbox_folders=[str(tmp_path / "tools")])
    assert repo.json("run", name)["verdict"] == "passed"


@pytest.mark.parametrize(("check", "status"), [("wrong.py", "reproduced"), ("needy.py", "not-reproduced")])
def test_a_bundle_is_reproduced_only_by_the_failure_that_its_author_saw(repo, capfd, check, status):
    repo.write("wrong.py", "raise SystemExit(f'{__file__} has the wrong total')\n")
    repo.write("needy.py", "open('build/prices.txt')\nimport wrong\n")
    repo.write("build/prices.txt", "git ignores this, so no bundle has it")
    repo.record()
    repo.save(f"command:python -S {check}")
    assert repo.agent("export", "run").code == 0
    capfd.readouterr()
    cli.main(["replay", str(repo.path / "run.zip"), "--json"])
    assert json.loads(capfd.readouterr().out)["status"] == status


def test_a_failure_that_its_author_never_saw_in_a_sandbox_is_not_called_reproduced(repo, capfd):
    repo.record()
    repo.save("command:cat build/prices.txt")
    assert repo.agent("export", "run", env={"REPROSEED_TRUST": "1"}).says("cannot tell the failure")
    capfd.readouterr()
    cli.main(["replay", str(repo.path / "run.zip"), "--json"])
    assert json.loads(capfd.readouterr().out)["status"] == "error"


def test_a_password_that_a_model_writes_or_that_is_a_plain_word_is_masked(repo, tmp_path):
    repo.write("database.yml", "password: marmalade\n")
    repo.commit()
    repo.record(
        use("write", path="settings.py", content="DB_PASSWORD = 'swordfish'\n"),
        shell("true --password Egret-4410"),
    )
    assert repo.agent("export", "run", "-o", tmp_path / "out.zip").code == 0
    for place in (repo.path / ".reproseed", tmp_path / "out.zip"):
        assert holding(place, "marmalade", "swordfish", "Egret-4410") == {}


def test_the_replay_of_a_bundle_gets_the_variables_and_the_memory_that_were_given(repo, capfd):
    def replayed(*flags):
        capfd.readouterr()
        cli.main(["replay", str(repo.path / "run.zip"), "--json", *flags])
        return json.loads(capfd.readouterr().out)

    repo.record()
    repo.save(
        """command:test -n "$MIB" && python -Sc "import time; kept = b'x' * ($MIB << 20); time.sleep(1)" """
    )
    assert repo.agent("export", "run").code == 0
    assert replayed("--env", "MIB=150")["reason"] == "every assertion holds"
    assert "--memory" in replayed("--env", "MIB=150", "--memory", "80")["reason"]
    assert "--env cannot set OPENAI_BASE_URL" in replayed("--env", "OPENAI_BASE_URL=x")["reason"]
