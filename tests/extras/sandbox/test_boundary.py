"""Each claim of the boundary, tried from inside. The same probe is shown to succeed outside."""

import os
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

from pytest_reproseed.extras.processes import Ending
from pytest_reproseed.extras.sandbox.box import Sandbox, check
from pytest_reproseed.extras.sandbox.model import SandboxError

SECRET = "dummy-secret-5b1e77"


@pytest.fixture(scope="module")
def box():
    with Sandbox(packages=["pytest"]) as sandbox:
        yield sandbox


def outside(code):
    return subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=False)


def test_a_command_gives_its_exit_code_and_both_streams(box):
    (box.workspace / "a b").mkdir()
    script = 'cat /dev/stdin; echo "$PWD $GREETING $1"; echo oops >/dev/stderr; exit 7'
    ran = box.run(["sh", "-c", script, "sh", "$(x)"], env={"GREETING": "hi"}, cwd="a b", stdin=b"in ")
    assert (ran.ending, ran.exit_code) == (Ending.EXITED, 7)
    assert (ran.stdout, ran.stderr) == ("in /workspace/a b hi $(x)\n", "oops\n")
    assert box.run(["no-such-program"]).exit_code == 127
    assert box.run(["a=b", "true"]).exit_code == 127
    assert "@odd:name=1\n" in box.run(["env"], env={"@odd:name": "1"}).stdout


def test_a_loopback_server_outside_is_out_of_reach(box):
    with socket.create_server(("127.0.0.1", 0)) as server:
        code = f"import socket; socket.create_connection(('127.0.0.1', {server.getsockname()[1]}), 30)"
        assert outside(code).returncode == 0
        assert "ConnectionRefusedError" in box.run(["python", "-c", code]).stderr


def test_there_is_only_a_loopback_of_its_own(box):
    code = """if True:
        import socket
        server = socket.create_server(("localhost", 0))
        socket.create_connection(server.getsockname())
        print(open("/proc/net/route").read().splitlines()[1:])"""
    assert box.run(["python", "-c", code]).stdout == "[]\n"


def test_a_file_in_the_home_is_out_of_reach(box):
    with tempfile.NamedTemporaryFile("w", dir=Path.home(), prefix=".reproseed-test-") as file:
        os.chmod(file.name, 0o644)
        code = f"open({file.name!r})"
        assert outside(code).returncode == 0
        assert "FileNotFoundError" in box.run(["python", "-c", code]).stderr


def test_the_checkout_and_the_temporary_files_are_not_there(box, tmp_path):
    code = f"import os; print([os.path.exists(path) for path in {[__file__, str(tmp_path)]}])"
    assert outside(code).stdout == "[True, True]\n"
    assert box.run(["python", "-c", code]).stdout == "[False, False]\n"


def test_a_secret_variable_is_in_no_process_inside(monkeypatch):
    monkeypatch.setenv("DUMMY_TOKEN", SECRET)
    with Sandbox(packages=()) as box:
        ran = box.run(["sh", "-c", "env; cat /proc/[0-9]*/environ /proc/[0-9]*/cmdline"])
    assert "HOME=/tmp/home" in ran.stdout
    assert SECRET not in ran.stdout + ran.stderr


def test_the_user_is_not_root_on_either_side_and_has_no_capabilities(box):
    ran = box.run(["sh", "-c", "touch made; id -u; grep -E '^(Cap|NoNewPrivs)' /proc/self/status"])
    user, *rest = ran.stdout.splitlines()
    status = dict(map(str.split, rest))
    assert user != "0"
    assert (box.workspace / "made").stat().st_uid != 0
    assert status.pop("NoNewPrivs:") == "1"
    assert {int(value, 16) for value in status.values()} == {0}


def test_only_the_workspace_and_the_temporary_folders_are_writable(box):
    folders = "/ /usr /etc /dev /sandbox/venv /sandbox/lent /sandbox/site/0 /workspace /results /tmp /dev/shm"
    ran = box.run(["sh", "-c", f"for at in {folders}; do touch $at/probe && echo $at; done"])
    assert ran.stdout.split() == ["/workspace", "/results", "/tmp", "/dev/shm"]
    assert ran.stderr.count("Read-only file system") == 7


def test_no_user_namespace_can_be_made_but_threads_can(box):
    ran = box.run(["unshare", "--user", "true"])
    if "no keyring or new user namespaces" not in ran.boundary.isolation:
        pytest.skip("there is no filter for this processor")
    assert "Operation not permitted" in ran.stderr
    assert box.run(["python", "-c", "import threading; threading.Thread().start()"]).exit_code == 0


def test_only_the_named_packages_are_lent(box):
    assert box.run(["python", "-c", "import pytest, pluggy"]).exit_code == 0
    assert "ModuleNotFoundError" in box.run(["python", "-c", "import pydantic"]).stderr


def test_a_mounted_socket_can_be_reached_and_its_folder_not_written(box):
    with tempfile.TemporaryDirectory() as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/s")
        server.listen()
        os.chmod(folder, 0o777)
        os.chmod(f"{folder}/s", 0o666)
        code = "import socket; socket.socket(socket.AF_UNIX).connect('/run/x/s'); open('/run/x/f', 'w')"
        assert "Read-only" in box.run(["python", "-c", code], mounts={"/run/x": Path(folder)}).stderr


@pytest.mark.parametrize(
    ("script", "said"),
    [
        (None, "bubblewrap is not installed"),
        ("echo bubblewrap 0.4.0", "0.4.0 is too old"),
        (
            '[ "$1" = --help ] && echo --size || echo "No permissions to create new namespace" >&2',
            "Allow user",
        ),
    ],
)
def test_without_a_working_sandbox_nothing_runs(script, said, tmp_path, monkeypatch):
    if script:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    assert said in check().problem
    with pytest.raises(SandboxError, match=said), Sandbox(packages=()) as box:
        box.run(["/bin/sh", "-c", f": > {tmp_path}/ran"])
    assert not (tmp_path / "ran").exists()


def test_this_machine_can_sandbox():
    support = check()
    assert support.problem is None
    assert support.backend.startswith("bubblewrap 0.")


def test_a_containers_root_who_may_not_mount_can_sandbox_too():
    if os.geteuid() != 0:
        pytest.skip("only root has the capability to give up")
    code = """if True:
        from pytest_reproseed.extras.sandbox.box import Sandbox
        with Sandbox(packages=()) as box:
            ran = box.run(["sh", "-c", "touch made; python -V; grep ^CapEff /proc/self/status"])
            print((box.workspace / "made").stat().st_uid, ran.stdout)"""
    command = ["setpriv", "--bounding-set=-sys_admin", sys.executable, "-c", code]
    owner, python, _, _, capabilities = subprocess.check_output(command, text=True).split()
    assert (owner != "0", python, int(capabilities, 16)) == (True, "Python", 0)
