import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report.model import Report, SignatureRecord, StepRecord
from pytest_reproseed.report.step_summary import MOST_BYTES, step_summary
from pytest_reproseed.report.summary import summary


@pytest.mark.parametrize("credential", ["dummy-secret", 'dummy"secret\\1'])
def test_a_credential_that_the_app_echoes_is_not_written(tmp_path, monkeypatch, credential):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", credential)
    signature = SignatureRecord(code="X", facts={"actual": f"got {credential}"})
    Report(node_id="n", status=Status.ERROR, message=f"It gave {signature}", signature=signature).write(
        tmp_path
    )
    text = (tmp_path / "report.json").read_text()
    assert "secret" not in text
    assert text.count("<credential>") == 2


def test_text_from_an_app_cannot_steer_the_terminal():
    hostile = "\x1b[2J\x07\u202e"
    step = StepRecord(id=hostile, source=hostile, kept=True)
    report = Report(
        node_id="n", status=Status.VERIFIED, message=f"a\n{hostile}", steps=[step], warnings=[hostile]
    )
    assert all(line.isprintable() for line in summary(report, {}, 80))


def test_a_write_that_fails_leaves_the_old_file_and_no_draft(tmp_path):
    (path := tmp_path / "report.json").write_text("old")
    with pytest.raises(UnicodeEncodeError):
        write_atomically(path, "\ud800")
    assert [(one.name, one.read_text()) for one in tmp_path.iterdir()] == [("report.json", "old")]


def test_text_from_an_app_stays_inside_the_step_summarys_code_blocks():
    hostile = "\n```\n`````\n@octocat <img src=x>\n</details>"
    report = Report(node_id=hostile, status=Status.VERIFIED, message=hostile, test_source=hostile)
    outside, fence = [], ""
    for line in step_summary([(report, {})], MOST_BYTES).decode().splitlines():
        if fence:
            closes = set(line.strip()) == {"`"} and len(line.strip()) >= len(fence)
            fence = "" if closes else fence
        elif line.startswith("```"):
            fence = line.rstrip("abcdefghijklmnopqrstuvwxyz")
        elif line:
            outside.append(line)
    assert outside == ["## reproseed: 1 of 1 verified", "<details><summary>The test</summary>", "</details>"]


def test_the_step_summary_keeps_to_its_room_by_leaving_out_whole_runs():
    runs = [(Report(node_id=f"n{n}", status=Status.ERROR, message="x" * 400), {}) for n in range(5)]
    text = step_summary(runs, 1200)
    assert (len(text) <= 1200, text.count(b"```"), text.endswith(b"lack of room.\n")) == (True, 4, True)
    assert step_summary(runs, 10) == b""


@pytest.mark.parametrize("status", [Status.VERIFIED, Status.UNCONFIRMED, Status.INTERRUPTED])
def test_only_a_finished_run_vouches_for_what_it_removed(status):
    report = Report(node_id="n", status=status, message="", steps=[StepRecord(id="a", source="", kept=False)])
    assert ("fails the same way" in " ".join(summary(report, {}, 200))) == (status is not Status.INTERRUPTED)
