"""Which browser is launched, what is said about it, and browsers that are connected to."""

import json
import shutil

import pytest
from playwright.sync_api import BrowserType

from pytest_reproseed.runtime.browsers import FULL_NAMES, HEADLESS_NAMES

NOTICE = "Playwright's own Chromium is not installed"
WITHOUT_ITS_OWN = {"PLAYWRIGHT_BROWSERS_PATH": "none", "REPROSEED_BROWSER": ""}


@pytest.fixture
def chromium(browser_type):
    return next(filter(None, map(shutil.which, HEADLESS_NAMES + FULL_NAMES)), browser_type.executable_path)


@pytest.fixture
def suite(project, chromium):
    """A suite that does not use the plugin. Each of its browsers logs that it was launched."""
    project.write("test_plain.py", "def test_plain(page):\n    assert page.evaluate('1 + 1') == 2\n")
    for name in ("own", "named", f"bin/{HEADLESS_NAMES[0]}"):
        script = f'#!/bin/sh\necho {name} >> "{project.path}/launched"\nexec "{chromium}" "$@"\n'
        project.write(name, script).chmod(0o755)
    project.env.update(WITHOUT_ITS_OWN, PATH=f"{project.path / 'bin'}:/usr/bin:/bin")
    return project


def launched(suite):
    return (suite.path / "launched").read_text().split() if (suite.path / "launched").exists() else []


def ask_for(suite, path):
    suite.write(
        "conftest.py",
        f"""
        import pytest

        @pytest.fixture(scope="session")
        def browser_type_launch_args():
            return {{"executable_path": "{path}"}}
        """,
    )


@pytest.mark.parametrize("spread", [(), ("-n", 1)], ids=["alone", "xdist"])
def test_the_fallback_says_so_once_and_passes_a_suite_that_allows_no_warning(suite, spread):
    theirs = "ignore:Session-scoped fixtures defined as instance"  # pytest-playwright 0.10 causes this one.
    ran = suite.pytest("-q", "-W", "error", "-W", theirs, *spread)
    assert (ran.code, launched(suite)) == (0, [f"bin/{HEADLESS_NAMES[0]}"])
    assert ran.output.count(f"{NOTICE}, so {suite.path}/bin/{HEADLESS_NAMES[0]} was launched") == 1


def test_a_users_executable_path_wins_over_the_variable(suite):
    ask_for(suite, suite.path / "own")
    ran = suite.pytest(env={"REPROSEED_BROWSER": str(suite.path / "named")})
    assert (ran.code, launched(suite), NOTICE in ran.output) == (0, ["own"], False)


def test_a_users_executable_path_that_is_wrong_is_not_replaced(suite):
    ask_for(suite, suite.path / "absent")
    ran = suite.pytest(env={"REPROSEED_BROWSER": str(suite.path / "named")})
    assert (ran.outcomes, launched(suite)) == ({"errors": 1}, [])


def test_a_fallback_that_does_not_start_leaves_playwrights_own_error(suite):
    suite.write(f"bin/{HEADLESS_NAMES[0]}", "#!/bin/sh\nexit 1\n")
    ran = suite.pytest("--tb=line")
    assert (ran.outcomes, NOTICE in ran.output) == ({"errors": 1}, False)
    assert ran.says("Executable doesn't exist")


@pytest.mark.parametrize("elsewhere", [False, True], ids=["here", "elsewhere"])
def test_a_connected_browser_is_refused_only_if_it_cannot_reach_the_gateway(served, chromium, elsewhere):
    served.write("server.json", json.dumps({"executablePath": chromium, "host": "127.0.0.1"}))
    served.scenario()
    served.write(
        "conftest.py",
        f"""
        import os, socket, pytest
        from pytest_reproseed.runtime.gateway import Gateway

        @pytest.fixture(scope="session")
        def connect_options():
            return {{"{_endpoint_parameter()}": os.environ["ENDPOINT"]}}

        if {elsewhere}:
            # On another machine, nothing listens on the gateway's port.
            deaf = socket.socket()
            deaf.bind(("127.0.0.1", 0))
            Gateway.port = property(lambda _: deaf.getsockname()[1], lambda *_: None)
        """,
    )
    with served.started(
        "playwright", "launch-server", "--browser=chromium", "--config=server.json"
    ) as server:
        ran = served.pytest(env={"ENDPOINT": server.stdout.readline().strip()})
    assert ran.outcomes == {"errors" if elsewhere else "failed": 1}
    assert ran.says("cannot reach reproseed's gateway" if elsewhere else "DUPLICATE")


def _endpoint_parameter():
    """Playwright has renamed it."""
    return BrowserType.connect.__code__.co_varnames[1]
