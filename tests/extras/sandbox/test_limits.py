"""Runaway commands are ended, and nothing of them is left."""

import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pytest

from pytest_reproseed.extras.processes import Ending, Excerpt
from pytest_reproseed.extras.sandbox.box import Sandbox
from pytest_reproseed.extras.sandbox.contents import Changes, inventory, read_file, write_file
from pytest_reproseed.extras.sandbox.model import MIB, Limits, SandboxError
from tests.project import eventually


@pytest.fixture
def box():
    with Sandbox(packages=()) as sandbox:
        yield sandbox


@pytest.fixture
def nap():
    """A length of sleep by which its processes can be found."""
    return f"600.{secrets.randbelow(10**9)}"


def sleepers(nap):
    found = 0
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            found += path.read_bytes() == f"sleep\0{nap}\0".encode()
    return found


def test_a_runaway_is_ended_by_the_clock(box):
    ran = box.run(["sh", "-c", "trap '' TERM; while :; do :; done"], limits=Limits(seconds=0.3))
    assert (ran.ending, ran.exit_code) == (Ending.TIME_LIMIT, None)
    assert {
        "name": "seconds",
        "value": 0.3,
        "covers": "the whole tree, by the clock",
    } in ran.boundary.to_json()["limits"]


def test_children_that_left_the_session_end_with_the_command(box, nap):
    ran = box.run(["sh", "-c", f"setsid sleep {nap} & sleep {nap}"], stop=lambda: sleepers(nap) == 2)
    assert ran.ending is Ending.STOPPED
    assert sleepers(nap) == 0
    ran = box.run(["sh", "-c", f"setsid sleep {nap} & until grep -q ^sleep /proc/$!/cmdline; do :; done"])
    assert ran.exit_code == 0
    assert sleepers(nap) == 0


def test_a_sandbox_that_is_ended_as_it_starts_leaves_no_process(box, nap):
    for number in range(10):
        assert box.run(["sleep", nap], limits=Limits(seconds=number / 1000)).ending is Ending.TIME_LIMIT
    assert sleepers(nap) == 0


def test_memory_is_limited_for_each_process_and_for_the_tree(box):
    limits = Limits(memory_bytes=100 * MIB)
    assert "MemoryError" in box.run(["python", "-c", "b'x' * 400 * 2**20"], limits=limits).stderr
    each = "python -c \"import time; held = b'x' * 50 * 2**20; time.sleep(600)\" &"
    assert box.run(["sh", "-c", f"{each * 3} wait"], limits=limits).ending is Ending.MEMORY_LIMIT


def test_pages_that_forks_share_count_once(box):
    code = "import os, time; held = b'x' * 50 * 2**20; os.fork(); os.fork(); time.sleep(0.5)"
    assert box.run(["python", "-c", code], limits=Limits(memory_bytes=100 * MIB)).exit_code == 0


def test_processes_are_limited(box):
    script = "for n in $(seq 50); do sleep 600 & echo $n; done"
    ran = box.run(["sh", "-c", script], limits=Limits(processes=20))
    assert 10 < len(ran.stdout.split()) < 20
    assert ran.exit_code != 0


def test_long_output_keeps_its_start_and_its_end(box):
    ran = box.run(["seq", "1000000"], limits=Limits(output_bytes=1000))
    assert ran.truncated
    assert ran.exit_code == 0
    assert len(ran.stdout) < 1050
    assert ran.stdout.startswith("1\n2\n")
    assert ran.stdout.endswith("\n1000000\n")


def test_no_half_of_a_word_stays_where_output_is_cut():
    excerpt = Excerpt(20)
    excerpt.add(b"first secret-one middle secret-two last")
    assert excerpt.text(b"|") == "first | last"


def test_files_are_limited(box):
    limits = Limits(disk_bytes=MIB, tmp_bytes=MIB // 2)
    assert "No space" in box.run(["sh", "-c", "head -c 900K /dev/zero > /tmp/f"], limits=limits).stderr
    box.run(["sh", "-c", "head -c 3M /dev/zero > f"], limits=limits)
    assert (box.workspace / "f").stat().st_size == MIB
    assert box.run(["sh", "-c", "cp f g; sleep 600"], limits=limits).ending is Ending.DISK_LIMIT


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_nothing_is_left_however_we_end(ending, nap, tmp_path):
    code = f"""if True:
        import signal
        from pytest_reproseed.extras.sandbox.box import Sandbox
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with Sandbox(packages=()) as box:
            box.run(["sh", "-c", "mkdir -p a/b; chmod 0 a/b a; setsid sleep {nap} & sleep {nap}"])"""
    env = {**os.environ, "TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", code], env=env, stderr=subprocess.DEVNULL) as process:
        try:
            eventually(lambda: sleepers(nap) == 2)
            assert list(tmp_path.iterdir())
        finally:
            process.send_signal(ending)
    eventually(lambda: not sleepers(nap) and not list(tmp_path.iterdir()))


def test_what_a_command_leaves_behind_leads_nowhere(box, tmp_path):
    (tmp_path / "mine").write_text("mine")
    before = (tmp_path / "mine").stat()
    script = (
        f"ln -s {tmp_path} folder; ln -s {tmp_path}/mine link; mkfifo pipe; truncate -s 3G huge; echo 1 > ok"
    )
    assert box.run(["sh", "-c", script]).exit_code == 0
    for name in ("folder/mine", "link", "pipe", "huge", f"{tmp_path}/mine", "../results", "absent"):
        assert read_file(box.workspace, name) is None
    assert read_file(box.workspace, "ok") == b"1\n"
    assert sorted(inventory(box.workspace)) == ["folder", "huge", "link", "ok", "pipe"]
    with pytest.raises(SandboxError):
        write_file(box.workspace, "folder/mine", b"theirs")
    write_file(box.workspace, "link", b"theirs")
    box.run(["true"])
    box.clear()
    assert (tmp_path / "mine").read_text() == "mine"
    assert (tmp_path / "mine").stat().st_ctime_ns == before.st_ctime_ns


def test_changes_are_seen_even_behind_a_locked_folder(box, tmp_path):
    for name in "abc":
        (tmp_path / name).write_text("same")
    box.fill(tmp_path)
    before = inventory(box.workspace)
    box.run(["sh", "-c", "printf diff > a; rm b; touch c; mkdir d; touch d/e; chmod 0 d/e d"])
    assert Changes.between(before, inventory(box.workspace)) == Changes(["d/e"], ["a"], ["b"])
    assert (tmp_path / "a").read_text() == "same"
