"""The wheel in a real environment that has pytest-playwright-asyncio."""

import json
import shutil
import sys
from importlib.metadata import version

import pytest

from pytest_reproseed.runtime.browsers import FULL_NAMES, HEADLESS_NAMES
from tests.project import LAUNCHED, ROOT
from tests.test_packaging import Venv, uv

SUITE = """
import pytest

@pytest.fixture(scope="session")
def browser_type_launch_args():
    return {{"executable_path": {browser!r}}}

@pytest.mark.asyncio(loop_scope="session")
async def test_async(page):
    assert await page.evaluate("1 + 1") == 2
"""


@pytest.fixture(scope="module")
def venv(tmp_path_factory):
    path = tmp_path_factory.mktemp("venv")
    uv("venv", "--python", sys.executable, path)
    # A browser that Playwright downloaded serves only the release that asked for it.
    wanted = ["pytest-playwright-asyncio", f"playwright=={version('playwright')}", ROOT]
    uv("pip", "install", "--python", path, "--reinstall-package", "pytest-reproseed", *wanted)
    return Venv(path)


@pytest.fixture
def suite(project):
    browser = next(filter(None, map(shutil.which, HEADLESS_NAMES + FULL_NAMES)), None)
    project.write("test_async.py", SUITE.format(browser=browser))
    project.write("pytest.ini", "[pytest]\nasyncio_default_fixture_loop_scope = session\n")
    return project


@pytest.mark.parametrize(
    ("first", "args"),
    [
        (["pytest_playwright", "pytest_playwright_asyncio"], []),
        (["pytest_playwright_asyncio", "pytest_playwright"], ["-p", "no:reproseed"]),
    ],
    ids=["sync first", "async first"],
)
def test_an_async_suite_runs_whichever_plugin_the_file_system_lists_first(venv, suite, tmp_path, first, args):
    for name in first:
        (listing,) = venv.path.glob(f"lib/*/site-packages/{name}-*.dist-info")
        shutil.copytree(listing, tmp_path / name / listing.name)
    folders = ":".join(str(tmp_path / name) for name in first)
    strict = ["-W", "error::pytest.PytestAssertRewriteWarning"]
    ran = venv.run("pytest", "-q", *strict, *args, cwd=suite.path, PYTHONPATH=folders)
    assert (ran.returncode, "1 passed" in ran.stdout, "reproseed" in ran.stdout) == (0, True, False), (
        ran.stdout
    )


HASTY = """
import pytest

@pytest.mark.reproseed
@pytest.mark.asyncio(loop_scope="session")
async def test_late(page):
    await page.goto({origin!r} + "/late")
    await page.fill("#secret", "hunter2-hunter2")
    await page.click("button")
    await page.wait_for_timeout(300)
    assert await page.inner_text("p") == "done"
"""


def test_an_async_test_is_provoked_and_repaired_and_leaves_no_secret(venv, suite, app):
    app.routes["GET /late"] = """<input id=secret type=password><p id=out>no</p><link rel=icon href="data:,">
        <button onclick="setTimeout(() => out.textContent = 'done', 20); console.error(secret.value)">Go</button>"""
    suite.write("conftest.py", (suite.path / "test_async.py").read_text().partition("@pytest.mark")[0])
    path = suite.write("test_late.py", HASTY.format(origin=app.origin))
    flags = ("--reproseed-minimize", "--reproseed-repair", "-o", "reproseed_artifacts=true")
    ran = venv.run("pytest", path.name, *flags, cwd=suite.path)
    report = suite.report()
    assert (report["status"], report["finding"]) == ("verified-one-minimal", "impatient-test"), ran.stdout
    assert "the timer at /late:2" in report["findingInWords"]
    assert {"trace.zip", "failure.png"} <= set(report["artifacts"])
    assert 'await expect(page.locator("p")).to_have_text("done")' in path.read_text()
    assert "hunter2" not in json.dumps(report)
    assert "1 failed" in venv.run("pytest", report["testPath"], cwd=suite.path).stdout


def test_a_scenario_there_names_the_flag_with_which_it_runs(venv, suite):
    name = suite.scenario(target=LAUNCHED).name
    refused = venv.run("pytest", name, cwd=suite.path, FIXED="1")
    assert "1 error" in refused.stdout, refused.stdout
    assert "-p no:playwright-asyncio" in refused.stdout
    ran = venv.run("pytest", name, "-p", "no:playwright-asyncio", cwd=suite.path, FIXED="1")
    assert "1 passed" in ran.stdout, ran.stdout


def test_outside_pytest_each_package_is_listed_once(venv):
    code = (
        "import importlib.metadata as m; print([d.name for d in m.distributions()].count('pytest-reproseed'))"
    )
    assert venv.run("python", "-c", code, cwd=venv.path).stdout == "1\n"
