import os
import time

import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.folder import folder_name, prune
from pytest_reproseed.report.model import Report

OURS = ["report.html", "trace.zip", "trace-2.zip", "failure.png", "network.har", "minimized.scenario.json"]


def run_in(runs, node_id, days_old):
    folder = runs / folder_name(node_id)
    Report(node_id=node_id, status=Status.ERROR, message="").write(folder)
    for name in OURS:
        (folder / name).touch()
    aged(folder, days_old)
    return folder


def aged(folder, days):
    os.utime(folder / "report.json", (0, time.time() - days * 24 * 3600))


@pytest.mark.parametrize(("days", "left"), [(7, ["b"]), (5.5, []), (30, ["a", "b"]), (0, ["a", "b"])])
def test_runs_go_once_they_are_older_than_that(tmp_path, days, left):
    run_in(tmp_path, "a", 7.1)
    run_in(tmp_path, "b", 6.9)
    prune(tmp_path, days)
    assert sorted(path.name for path in tmp_path.iterdir()) == left


def test_other_peoples_files_in_an_old_run_stay(tmp_path):
    folder = run_in(tmp_path, "t.py::test[é]", 9)
    theirs = ["minimized.notes.txt", "test_a_minimized.py.edited-1.txt", "trace-good.zip"]
    for name in theirs:
        (folder / name).touch()
    prune(tmp_path, 7)
    assert sorted(path.name for path in folder.iterdir()) == theirs


def test_a_folder_that_we_did_not_make_is_left_whole(tmp_path):
    runs = tmp_path / "runs"
    run_in(runs, "a", 9).rename(runs / "saved-for-later")
    (runs / "linked").symlink_to(run_in(tmp_path / "elsewhere", "linked", 9))
    for name, text in enumerate(['{"nodeId": "0"}', "[]", "{", "\udcff", "[" * 100_000]):
        folder = run_in(runs, str(name), 0)
        (folder / "report.json").write_bytes(text.encode(errors="surrogateescape"))
        aged(folder, 9)
    (runs / "empty").mkdir()
    (runs / "file").touch()
    before = sorted(tmp_path.rglob("*"))
    prune(runs, 7)
    prune(tmp_path / "missing", 7)
    assert sorted(tmp_path.rglob("*")) == before


def test_an_old_run_that_awaits_its_fix_stays_whole(tmp_path):
    (run_in(tmp_path, "a", 30) / "failed-state.json").touch()
    before = sorted(tmp_path.rglob("*"))
    prune(tmp_path, 7)
    assert sorted(tmp_path.rglob("*")) == before
