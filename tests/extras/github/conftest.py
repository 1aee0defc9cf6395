from contextlib import closing

import pytest

from pytest_reproseed.extras.github.api import Api, RepositoryIssues
from tests.extras.github.fake import REPO, FakeGitHub


@pytest.fixture(autouse=True)
def github(monkeypatch):
    """Always on, so that no test here can reach the real one."""
    with FakeGitHub() as fake:
        for name, value in fake.env.items():
            monkeypatch.setenv(name, value)
        for name in (
            "GITHUB_SERVER_URL",
            "GITHUB_REPOSITORY",
            "GITHUB_RUN_ID",
            "GITHUB_EVENT_NAME",
        ):
            monkeypatch.delenv(name, raising=False)
        yield fake


@pytest.fixture
def waits():
    return []


@pytest.fixture
def repository(github, waits):
    with closing(Api.from_environment(waits.append)) as api:
        yield RepositoryIssues(api, REPO)
