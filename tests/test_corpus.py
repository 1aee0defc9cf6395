"""The promise, on small suites of many kinds: the emitted test is red on the bug and green once it is fixed.

The cases are synthetic and model-labelled. With FIXED=1 each app is correct, and the product never knows of that.
"""

import ast
import shutil

import pytest

from tests.builds.shop import Shop
from tests.project import ROOT

CORPUS = ROOT / "tests" / "corpus"
SWITCH = 'FIXED = os.environ.get("FIXED") == "1"'
# How many statements a good short test has.
CASES = {
    "acl_revoke": 7,
    "api_assert": 6,
    "api_setup": 7,
    "cart_discount": 4,
    "filter_ignored": 5,
    "no_reset_fixed_name": 7,
    "page_objects_undo": 6,
    "session_login_sort": 6,
    "setting_lost": 6,
    "sqlite_session_db": 4,
    "stale_cache": 7,
    "tick_loop": 7,
}
# With no good build every action stays, whatever the app. These differ in their checks and in their state.
ALONE = ["acl_revoke", "cart_discount", "sqlite_session_db"]


def statements(path):
    (test,) = (
        node for node in ast.parse(path.read_text()).body if getattr(node, "name", "").startswith("test_")
    )
    return sum(isinstance(node, ast.stmt) for node in ast.walk(test)) - 1


@pytest.mark.parametrize(
    ("case", "has_a_good_build"),
    [
        *(pytest.param(case, True, id=f"history-{case}") for case in CASES),
        *(pytest.param(case, False, id=f"alone-{case}") for case in ALONE),
    ],
)
def test_the_emitted_test_is_red_on_the_bug_and_green_once_fixed(tmp_path, case, has_a_good_build):
    shop = Shop(tmp_path / case)
    shutil.copytree(CORPUS / case, shop.path, dirs_exist_ok=True)
    buggy = (shop.path / "app.py").read_text()
    shop.make_few_runs()
    if "def handle(" in buggy:
        shop.use_a_browser()
        for shared in CORPUS.glob("*.py"):
            shutil.copy(shared, shop.path)
    assert SWITCH in buggy
    first = shop.commit(
        "Add the app", {"app.py": buggy.replace(SWITCH, "FIXED = True") if has_a_good_build else buggy}
    )
    shop.commit("Tidy the app", {"app.py": buggy, "NOTES": ""} if has_a_good_build else None)

    shop.minimize("test_case.py")
    report = shop.report()
    if has_a_good_build:
        assert (report["status"], report["goodRevision"]) == ("verified-one-minimal", first)
        assert statements(*shop.emitted()) <= CASES[case] + 1
        # Its assertion reads the API once, so without this wait it would pass only by luck.
        assert case != "api_assert" or "row.wait_for()" in shop.kept()
    else:
        assert (report["status"], report["control"]) == ("unconfirmed", "none")
    assert shop.pytest(*shop.emitted()).outcomes == {"failed": 1}
    assert shop.pytest(*shop.emitted(), env={"FIXED": "1"}).outcomes == {"passed": 1}


def test_no_case_is_left_out():
    assert {path.parent.name for path in CORPUS.glob("*/app.py")} == set(CASES)
