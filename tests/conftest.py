import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.project import FOR_CHILDREN, Project
from tests.tiny_app import TinyApp


def pytest_collection_modifyitems(items: list[pytest.Item]) -> None:
    """The longest tests go first, so that no worker is left alone with them at the end."""
    items.sort(
        key=lambda item: item.path.name not in ("test_real_cases.py", "test_corpus.py", "test_readme.py")
    )


@pytest.fixture(scope="session", autouse=True)
def _clean_environment(tmp_path_factory: pytest.TempPathFactory) -> Iterator[None]:
    """A developer's own settings and keys must not reach the tests. The browser that they chose may."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            if name.startswith(("REPROSEED_", "GITHUB_", "GH_")) and name != "REPROSEED_BROWSER":
                patch.delenv(name)
        # With no bytecode kept, each of the hundreds of child processes would compile the plugins again.
        for name in ("FIXED", "PORT", "PYTEST_ADDOPTS", "PYTHONDONTWRITEBYTECODE"):
            patch.delenv(name, raising=False)
        # The same goes for Playwright's driver.
        patch.setenv("NODE_COMPILE_CACHE", str(tmp_path_factory.mktemp("node")))
        patch.setenv("PYTHONPATH", str(FOR_CHILDREN), prepend=os.pathsep)
        yield


@pytest.fixture
def project(tmp_path: Path) -> Project:
    return Project(tmp_path / "project")


@pytest.fixture
def app() -> Iterator[TinyApp]:
    with TinyApp() as running:
        yield running


@pytest.fixture
def other() -> Iterator[TinyApp]:
    """A second server on loopback, which is not the app under test."""
    with TinyApp(app_id="other") as running:
        yield running


@pytest.fixture
def served(project: Project, app: TinyApp) -> Project:
    """A project whose environment points at `app`, as at an app that was started by hand."""
    project.env.update(app.env)
    return project
