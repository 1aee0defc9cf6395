import os
from collections.abc import Iterator
from pathlib import Path

import pytest

from tests.project import Project
from tests.tiny_app import TinyApp

# These hold tests that fail on purpose. Other tests run them in processes of their own.
collect_ignore = ["corpus", "real", "flaky_cases", "samples"]


@pytest.fixture(scope="session", autouse=True)
def _clean_environment() -> Iterator[None]:
    """A developer's own settings and keys must not reach the tests. The browser that they chose may."""
    with pytest.MonkeyPatch.context() as patch:
        for name in list(os.environ):
            ours = name.startswith("REPROSEED_") and name != "REPROSEED_BROWSER"
            if ours or name.startswith(("GITHUB_", "GH_", "OPENAI_", "ANTHROPIC_")):
                patch.delenv(name)
        # With no bytecode kept, each of the hundreds of child processes would compile the plugins again.
        for name in ("FIXED", "PORT", "PYTHONDONTWRITEBYTECODE"):
            patch.delenv(name, raising=False)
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
