import pytest

from pytest_reproseed.scrub import secret_values


@pytest.fixture(autouse=True)
def elsewhere(tmp_path, monkeypatch):
    """Commands that run in this process start in an empty folder, away from any project."""
    (folder := tmp_path / "elsewhere").mkdir()
    monkeypatch.chdir(folder)
    monkeypatch.setattr(secret_values, "_remembered", set())
    return folder
