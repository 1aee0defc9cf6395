import pytest

from pytest_reproseed.engine.result import Status
from pytest_reproseed.evidence.files import write_atomically
from pytest_reproseed.evidence.report import Report, SignatureRecord, StepRecord
from pytest_reproseed.evidence.summary import summary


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
