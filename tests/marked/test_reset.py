"""Only a fixture that erases data is taken for the reset of a server."""

import pytest

from pytest_reproseed.marked.reset import is_reset_by
from pytest_reproseed.runner import internals

HELPERS = """
import pytest, helpers
from unittest.mock import MagicMock

EMPTY = "TRUNCATE orders"
page = context = http = database = run = MagicMock()

def start_over():
    database.execute("delete from orders")
"""


def fixture(body, name="prepared", options="autouse=True"):
    return f"@pytest.fixture({options})\ndef {name}(request):\n    {body}\ndef test_it(): pass"


RESETS = {
    "an endpoint": fixture("http.post('/api/test/reset')"),
    "a method": fixture("http.delete('/api/orders')"),
    "SQL in a constant": fixture("database.execute(EMPTY)"),
    "a command": fixture("run(['npm', 'run', 'db:reset'])"),
    "a teardown": fixture("yield; database.drop_all()"),
    "a finalizer": fixture("request.addfinalizer(lambda: database.flushall())"),
    "a helper": fixture("start_over()"),
    "a helper in another module": fixture("helpers.start_over()"),
    "a name": fixture("http.post('/api/users')", name="reset_by_a_new_user"),
    "a fixture that is asked for late": fixture("start_over()", options="").replace(
        "test_it(): pass", "test_it(request): request.getfixturevalue('prepared')"
    ),
    "a set-up method": "class TestIt:\n    def setup_method(self): start_over()\n    def test_it(self): pass",
    "unittest's tearDown": "import unittest\nclass TestIt(unittest.TestCase):\n"
    "    def tearDown(self): start_over()\n    def test_it(self): pass",
}
OTHERS = {
    "signing in": fixture("page.goto('/login'); page.locator('#user').clear(); page.click('Reset password')"),
    "seeding": fixture("http.post('/api/orders'); database.flush()"),
    "clearing the browser": fixture("context.clear_cookies(); page.evaluate('localStorage.clear()')"),
    "prose": fixture('"""This does not reset anything."""  # It does not delete.'),
    "a hopeful name": fixture("page.goto('/')", name="clean_page"),
    "once a session": fixture("start_over()", options="autouse=True, scope='session'"),
    "a fixture that the test does not use": fixture("start_over()", options=""),
    "pytest's own fixtures": "def test_it(tmp_path, monkeypatch, caplog, capsys): pass",
}


@pytest.mark.parametrize("case", [*RESETS, *OTHERS])
def test_a_fixture_is_the_reset_only_if_it_erases_data(pytester, monkeypatch, case):
    found = []

    class Asking:
        @pytest.hookimpl(tryfirst=True)
        def pytest_runtest_teardown(self, item):
            found.append(is_reset_by(internals.fixtures_used(item), item))

    pytester.makepyfile(helpers="def start_over(): return 'DROP TABLE orders'")
    pytester.makepyfile(test_it=HELPERS + (RESETS | OTHERS)[case])
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    pytester.inline_run(plugins=[Asking()]).assertoutcome(passed=1)
    assert found == [case in RESETS]
