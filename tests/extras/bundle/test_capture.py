import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from pytest_reproseed.extras.bundle.format import STREAM_BYTES
from pytest_reproseed.extras.bundle.reading import open_bundle
from tests.extras.bundle.rig import TOKEN, as_json, states
from tests.planted import holding

CAPTURE = ("capture", "-o", "../bundle", "--")


@pytest.fixture
def stored(tmp_path):
    return lambda: open_bundle(tmp_path / "bundle")


def test_the_command_runs_unchanged_and_is_stored_redacted(project, stored):
    project.write("data.txt", "before")
    script = 'echo ready; read line; echo "$line $1 $API_TOKEN"; pwd >&2; echo after > data.txt; exit 7'
    env = {"API_TOKEN": "dummy-value-1"}
    with project.started(
        "reproseed", *CAPTURE, "sh", "-c", script, "--", TOKEN, env=env, stdin=subprocess.PIPE
    ) as process:
        # It waits for our answer, so this line cannot have been held back until its end.
        assert process.stdout.readline() == "ready\n"
        stdout, stderr = process.communicate("typed\n")
    assert (process.returncode, stdout) == (7, f"typed {TOKEN} dummy-value-1\n")
    assert stderr.startswith(f"{project.path}\n")
    bundle = stored()
    assert bundle.text("stdout.txt") == "ready\ntyped <redacted> <redacted>\n"
    assert bundle.source["data.txt"].content == b"before"
    assert json.loads(bundle.text("command.json"))["argv"][-2:] == ["--", "<redacted>"]
    everything = b"".join(bundle.files.values()).decode()
    assert not [text for text in (TOKEN, "dummy-value-1", str(project.path)) if text in everything]


def test_a_secret_from_the_arguments_or_a_dotenv_file_is_hidden_everywhere(project, stored):
    project.write("app/.env.local", "export MAIL_TOKEN='dummy 1 of mail'\nGREETING=hello-there-1")
    project.write("app/show.sh", '. app/.env.local; echo "$MAIL_TOKEN, $MAPS_KEY, $GREETING, $2, ${3#*=}"')
    project.write("notes.txt", "It is dummy-maps-2.")
    words = ("sh", "app/show.sh", "--password", "dummy-word-3", "--api-key=dummy-key-4")
    assert project.reproseed(*CAPTURE, "env", "MAPS_KEY=dummy-maps-2", *words).code == 0
    assert stored().text("stdout.txt") == "<redacted>, <redacted>, hello-there-1, <redacted>, <redacted>\n"
    assert b"dummy" not in b"".join(stored().files.values())


def test_passwords_in_common_flags_variables_and_files_are_not_stored(project, tmp_path):
    project.write("settings.py", "DB_PASSWORD = 'planted'\nURL = 'mysql://app:Planted5@db'\n")
    project.write("conf/db.yml", "password: Planted 6 words  # The real one.\n")
    project.write(
        "t.py",
        """
        import os, sys, settings
        print(settings.DB_PASSWORD, "planted", sys.argv[2].split(":")[1], sys.argv[3][2:])
        raise ValueError(os.environ["SLACK_HOOK"], os.environ["DB_PW"])
        """,
    )
    env = {"SLACK_HOOK": "https://hooks.slack.com/services/T0/B0/Planted3", "DB_PW": "Planted4Pass"}
    words = ("python3", "t.py", "-u", "admin:Planted1Pass", "-pPlanted2Pass")
    assert project.reproseed("capture", "-o", "../b.zip", "--", *words, env=env).says("planted planted")
    assert holding(tmp_path / "b.zip", "Planted", "planted", "words") == {}


def test_a_made_up_token_is_stored_on_request_so_that_its_failure_replays(project, tmp_path):
    project.write("test_x.py", f"def test_x():\n    assert len('{TOKEN}') == 1\n")
    command = ("--force", *CAPTURE[1:], "pytest", "-q", "-p", "no:cacheprovider", "-p", "no:playwright")
    assert project.reproseed("capture", *command).says("name its file with --include")
    assert holding(tmp_path / "bundle", TOKEN) == {}
    assert project.reproseed("capture", "--include", "test_x.py", *command).says("Unmasked: test_x.py")
    assert project.reproseed("replay", "../bundle").code == 0


def test_a_command_that_is_not_found_leaves_no_bundle(project, tmp_path):
    ran = project.reproseed(*CAPTURE, "no such program")
    assert (ran.code, ran.stderr.count("\n")) == (127, 1)
    assert ran.says("command not found")
    assert not (tmp_path / "bundle").exists()


def test_a_name_that_is_taken_is_told_before_the_command_runs(project):
    ran = project.reproseed("capture", "-o", "pytest.ini", "--", "touch", "ran")
    assert ran.code == 1
    assert not (project.path / "ran").exists()


@pytest.mark.parametrize(
    ("send", "number"),
    [
        (os.killpg, signal.SIGINT),
        (os.kill, signal.SIGTERM),
        pytest.param(os.kill, signal.SIGINT, marks=pytest.mark.slow),
    ],
)
def test_a_signal_reaches_the_command_and_the_output_is_kept(project, stored, capsys, send, number):
    script = "trap 'echo cleaned; exit 3' INT TERM; echo ready; while :; do sleep 0.05; done"

    def as_in_a_terminal():
        signal.signal(signal.SIGINT, signal.SIG_DFL)

    with project.started("reproseed", *CAPTURE, "sh", "-c", script, preexec_fn=as_in_a_terminal) as process:
        process.stdout.readline()
        send(process.pid, number)
        assert project.finish(process).code == 3
    assert stored().text("stdout.txt") == "ready\ncleaned\n"
    code, result = as_json(capsys, "verify", stored().path)
    assert (code, states(result)["replayable"]) == (1, "FAIL")


def test_a_terminal_stays_a_terminal(project, stored):
    ours, theirs = os.openpty()
    script = r"test -t 1 && ! test -t 2 && printf '\033[31mred\033[0m\n'"
    with project.started("reproseed", *CAPTURE, "sh", "-c", script, stdout=theirs) as process:
        assert project.finish(process).code == 0
    assert os.read(ours, 100) == b"\x1b[31mred\x1b[0m\r\n"
    assert stored().text("stdout.txt") == "red\n"
    os.close(ours)
    os.close(theirs)


@pytest.mark.slow
def test_a_process_left_in_the_background_does_not_hold_the_capture_up(project, stored):
    os.mkfifo(gate := project.path.with_name("gate"))
    assert project.reproseed(*CAPTURE, "sh", "-c", f"cat {gate} & echo done").code == 0
    Path(gate).write_text("")
    assert stored().text("stdout.txt") == "done\n"


@pytest.mark.slow
def test_all_of_a_long_output_is_passed_on_and_ten_megabytes_are_stored(project, stored):
    code = f"print('first'); print('{TOKEN} ' * 600_000); print('last')"
    with project.started("reproseed", *CAPTURE, sys.executable, "-c", code) as process:
        assert len(process.communicate()[0]) == 41 * 600_000 + 12
    text = stored().text("stdout.txt")
    assert text.startswith("first\n")
    assert text.endswith("last\n")
    assert text.count("truncated") == 1
    assert "a1B2" not in text
    assert len(text) <= STREAM_BYTES
