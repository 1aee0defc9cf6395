"""The versions that a run was made with."""

import platform
from importlib import metadata

from pytest_reproseed.evidence.report import EnvironmentRecord


def environment_of(browser: str | None, browser_version: str | None) -> EnvironmentRecord:
    return EnvironmentRecord(
        browser=browser,
        browser_version=browser_version,
        playwright=_version("playwright"),
        pytest=_version("pytest"),
        reproseed=_version("pytest-reproseed"),
        python=platform.python_version(),
        platform=f"{platform.system()} {platform.machine()}",
    )


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return ""
