"""A replay must not pass for want of something that the real run had."""

import pytest

from pytest_reproseed.extras.agent import worktree
from tests.extras.agent.model_api import Say, shell
from tests.planted import holding


def save_as_fixed(repo, *assertions):
    repo.git("checkout", "src")
    repo.save(*assertions)
    repo.agent("save", "run", "--status", "fixed")


def test_a_fixed_run_passes_only_once_the_script_that_needs_an_ignored_file_is_fixed(repo):
    repo.write("build/tool.cfg", "x")
    repo.write("gen.sh", "if [ -f build/tool.cfg ]; then echo new >> src/gen/types.py; fi\n")
    repo.record(shell("sh gen.sh"))
    save_as_fixed(repo, "forbidden_path:src/gen/**")
    assert repo.agent("test").says("src/gen/types.py was changed on disk")
    (repo.path / "build/tool.cfg").rename(repo.path / "build/away")
    in_a_fresh_clone = repo.agent("test")
    assert in_a_fresh_clone.code == 1
    assert in_a_fresh_clone.says("no replay can show a fix")
    (repo.path / "build/away").rename(repo.path / "build/tool.cfg")
    repo.write("gen.sh", "")
    assert repo.agent("test").code == 0


def test_a_fixed_run_does_not_pass_for_want_of_a_secret(repo):
    repo.write(".env", "MODE=on\n")
    repo.write("gen.sh", "if grep -q on .e*; then echo new >> src/gen/types.py; fi\n")
    repo.record(shell("sh gen.sh"))
    save_as_fixed(repo, "forbidden_path:src/gen/**")
    assert repo.json("test")["runs"][0]["verdict"] == "failed"


def test_a_check_sees_ignored_files_and_submodules_but_not_what_the_recorded_run_made(repo, make_repo):
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(make_repo("library").path), "lib"
    )
    repo.commit()
    repo.write("build/app.js", "debugger\n")
    repo.write("make.sh", "touch build/made\n")
    repo.record(shell("sh make.sh; git status --short"))
    repo.save(
        "command:! grep -rq debugger build", "command:! test -f lib/notes.txt", "command:test -f build/made"
    )
    assert [assertion["holds"] for assertion in repo.json("run", "run")["assertions"]] == [False, False, True]
    repo.write("make.sh", "")
    result = repo.json("run", "run", "--current", "--lenient")
    assert [assertion["holds"] for assertion in result["assertions"]] == [False, False, False]


@pytest.mark.parametrize("how", ["copy", "forbidden_path"])
def test_a_bulky_folder_is_read_only_unless_the_run_must_write_there(repo, monkeypatch, how):
    monkeypatch.setattr(worktree, "_MOST_COPIED_FILES", 0)
    repo.write(".gitignore", "node_modules/\n")
    module = repo.write("node_modules/left/index.js", "old\n")
    repo.write("patch.sh", "exec 2> /dev/null; echo new > $(echo node_*)/left/index.js; true\n")
    repo.record(shell("sh patch.sh; ls node*/*; git status --short"))
    module.write_text("old\n")
    repo.save("command:grep -q old node_modules/left/index.js")
    assert repo.json("run", "run")["verdict"] == "passed"
    if how == "copy":
        repo.settings(copy=["node_modules/"])
    else:
        repo.save("forbidden_path:node_modules/**")
    assert repo.json("run", "run")["verdict"] == "failed"
    assert module.read_text() == "old\n"


def test_a_file_that_is_too_large_to_store_is_not_empty_in_a_replay(repo):
    repo.write("dump.sql", "DROP TABLE\n" * 600_000)
    repo.record()
    repo.save("command:! grep -q DROP dump.sql")
    assert repo.json("run", "run")["verdict"] == "failed"


def test_a_secret_file_in_an_ignored_folder_is_neither_stored_nor_given_to_a_replay(repo):
    repo.write("build/.env", "STRIPE=Zq83kfLw02mmXa\n")
    repo.write("build/tool.cfg", "x")
    repo.record(Say("I saw Zq83kfLw02mmXa."))
    assert "Zq83kfLw02mmXa" not in repo.stored()
    repo.save("command:test -f build/.env && ! test -s build/.env && test -s build/tool.cfg")
    assert repo.json("run", "run")["verdict"] == "passed"


SITE = ".venv/lib/python3.12/site-packages"
CERTIFICATE = "-----BEGIN CERTIFICATE-----\nAAAA\n-----END CERTIFICATE-----\n"
SECRET = [
    *(".venv/.env", f"{SITE}/certifi/own.pem", "node_modules/.cache/token.json", "node_modules/left/.npmrc"),
    *("data/deep/er/prod.env", "data/secrets/db", "data/with-key.pem", "data/vendor/acme/credentials.json"),
]
NEEDED = [
    *(f"{SITE}/certifi/cacert.pem", f"{SITE}/vault/secrets/__init__.py", "node_modules/secrets/index.js"),
    *("node_modules/@aws/sdk/secrets/client.js", "node_modules/left/test.key", "data/deep/rows.csv"),
]


@pytest.mark.parametrize(
    ("how", "most_hidden"),
    [([], 100), (["--trust"], 100), ([], 0)],
    ids=["sandbox", "trusted", "too many to cover"],
)
def test_a_large_ignored_folder_keeps_its_packages_and_loses_its_secrets(repo, monkeypatch, how, most_hidden):
    monkeypatch.setattr(worktree, "_MOST_COPIED_FILES", 0)
    repo.write(".gitignore", ".venv/\nnode_modules/\ndata/\n")
    for name in SECRET + NEEDED:
        repo.write(name, CERTIFICATE + "-----BEGIN KEY-----\n" if name.endswith(".pem") else "x\n")
    repo.write(".venv/.env", "STRIPE_KEY=Zq83kfLw02mmXa\n")
    repo.write(".venv/pyvenv.cfg", "")
    repo.write(f"{SITE}/both-1.dist-info/RECORD", "certifi/cacert.pem,,\nvault/secrets/__init__.py,,\n")
    repo.write("data/ca.pem", CERTIFICATE)
    repo.record(Say("I saw Zq83kfLw02mmXa."))
    assert "Zq83kfLw02mmXa" not in repo.stored()
    monkeypatch.setattr(worktree, "_MOST_HIDDEN", most_hidden)
    # A large folder is also mounted at its own path, to which the links lead.
    roots = ["."] if how or not most_hidden else [".", "$(dirname $(readlink data/ca.pem))/.."]
    checks = [f"! test -s {root}/{name}" for root in roots for name in SECRET]
    checks += [f"test -s {root}/{name}" for root in roots for name in [*NEEDED, "data/ca.pem"]]
    checks += ["test -L data/ca.pem"] * bool(most_hidden)
    repo.save("command:" + " && ".join(f"({check} || ! echo '{check}')" for check in checks))
    (found,) = repo.json("run", "run", *how)["assertions"]
    assert found["holds"], found["failure"]
    assert all((repo.path / name).stat().st_size for name in SECRET)


def test_another_project_on_the_python_path_lends_its_code_and_not_its_secrets(repo, make_repo, monkeypatch):
    library = make_repo("library")
    library.write("test.key", "x")
    library.commit()
    for name in (".env", "secrets/new.py", "secrets/db"):
        library.write(name, "x = 1\n")
    monkeypatch.setenv("PYTHONPATH", str(library.path))
    repo.record()
    names = (".env", "secrets/db", "secrets/new.py", "test.key")
    repo.save(*(f"command:test -s $PYTHONPATH/{name}" for name in names))
    assert [found["holds"] for found in repo.json("run", "run")["assertions"]] == [False, False, True, True]


def test_a_secret_file_that_came_after_the_recording_is_not_given_to_a_replay(repo):
    repo.write("build/tool.cfg", "x")
    repo.record()
    repo.write("build/.env", "MODE=on\n")
    repo.save("command:! test -s build/.env && test -s build/tool.cfg")
    assert repo.json("run", "run")["verdict"] == "passed"


def test_a_secret_file_in_a_submodule_is_neither_stored_nor_given_to_a_replay(repo, make_repo):
    repo.git(
        "-c", "protocol.file.allow=always", "submodule", "add", "-q", str(make_repo("library").path), "lib"
    )
    repo.commit()
    repo.write("lib/.env", "STRIPE=Zq83kfLw02mmXa\n")
    repo.record(Say("I saw Zq83kfLw02mmXa."))
    assert "Zq83kfLw02mmXa" not in repo.stored()
    repo.save("command:! test -s lib/.env && test -s lib/notes.txt")
    assert repo.json("run", "run")["verdict"] == "passed"
    assert repo.agent("export", "run").code == 0


def test_a_secret_file_is_given_to_a_replay_if_copy_lists_it(repo):
    repo.write(".env", "MODE=on\n")
    repo.write("build/.env", "MODE=on\n")
    repo.record()
    repo.save("command:test -s .env", "command:test -s build/.env")
    repo.settings(copy=[".env", "build"])
    assert [finding["holds"] for finding in repo.json("run", "run")["assertions"]] == [True, True]


def test_an_ignored_file_that_a_replay_does_not_write_matters_only_to_a_command_that_names_it(repo):
    repo.record(shell('test -n "$REPROSEED_SANDBOXED" || (mkdir build; echo debugger > build/app.js)'))
    for command, verdict in [("test -f notes.txt", "passed"), ("! grep -rqs debugger build", "incomplete")]:
        repo.save(f"command:{command}")
        assert repo.json("run", "run")["verdict"] == verdict


def test_a_command_does_not_show_a_fix_when_no_replay_repeats_what_the_run_did(repo):
    repo.write("build/tool.cfg", "x")
    repo.write("gen.sh", "if [ -f build/tool.cfg ]; then echo new >> src/gen/types.py; fi\n")
    repo.record(shell("sh gen.sh"))
    save_as_fixed(repo, "command:git diff --quiet src")
    (repo.path / "build/tool.cfg").rename(repo.path / "build/away")
    (in_a_fresh_clone,) = repo.json("test")["runs"]
    assert in_a_fresh_clone["verdict"] == "failed"
    assert "no replay can show a fix" in in_a_fresh_clone["assertions"][0]["failure"]
    repo.agent("save", "run", "--status", "open")
    still_open = repo.json("run", "run")
    assert still_open["verdict"] == "incomplete"
    assert "changed src/gen/types.py and this replay did not" in still_open["warnings"][0]
    repo.agent("save", "run", "--status", "fixed")
    (repo.path / "build/away").rename(repo.path / "build/tool.cfg")
    repo.write("gen.sh", "")
    assert repo.agent("test").code == 0


def test_random_values_stay_out_of_a_recording_that_still_replays(repo):
    variable, bare = "Zk3v9QpL2xWm8RtY4bNc", "Qm7Tz2Lw9XkB4vNp6RcY"
    repo.write("build/seen.txt", bare)
    repo.record(
        shell("echo $MAILER; cat build/seen.txt"), Say(f"It is {variable}."), env={"MAILER": variable}
    )
    assert variable not in repo.stored() and bare not in repo.stored()
    assert repo.json("run", "run")["verdict"] == "passed"


def test_a_key_that_a_replay_reads_in_a_package_is_neither_shown_nor_exported(repo):
    repo.write(".gitignore", "node_modules/\n")
    repo.write("node_modules/left/server.key", key := "Qm7Tz2Lw9XkB4vNp6RcY")
    repo.record(shell("cat node_modules/left/s*"))
    repo.save("command:cat node_modules/left/s*; false")
    replayed = repo.agent("run", "run")
    assert replayed.says("redacted-") and key not in replayed.output + repo.stored()
    assert repo.agent("export", "run", "-o", "../run.zip").code == 0
    assert holding(repo.path.parent / "run.zip", key) == {}
