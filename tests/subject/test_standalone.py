"""What `reproseed_standalone = true` emits, with the plugin and without."""

import pytest

from pytest_reproseed.subject.standalone import MARK, runtime_copy

WITHOUT_THE_PLUGIN = ("-p", "no:reproseed")
NOT_INSTALLED = "import sys\nsys.modules['pytest_reproseed'] = None\n"

WRAPPING = """
import pytest

@pytest.fixture
def reproseed_page(reproseed_page):
    reproseed_page.sign_ins = getattr(reproseed_page, "sign_ins", 0) + 1
    return reproseed_page
"""


@pytest.mark.parametrize(
    ("files", "args"),
    [
        ({"conftest.py": WRAPPING}, ()),
        ({"conftest.py": NOT_INSTALLED + WRAPPING}, WITHOUT_THE_PLUGIN),
        ({"shop/conftest.py": WRAPPING}, WITHOUT_THE_PLUGIN),
        ({"conftest.py": "pytest_plugins = ['signing']", "signing.py": WRAPPING}, WITHOUT_THE_PLUGIN),
    ],
    ids=["installed", "not installed", "in a folder", "in a plugin"],
)
@pytest.mark.slow
def test_the_users_own_page_fixture_wins_over_the_copy(served, files, args):
    for name, text in files.items():
        served.write(name, text)
    test = "def test_it(reproseed_page):\n    assert reproseed_page.sign_ins == 1 and reproseed_page.goto('/').ok\n"
    for name in "ab":
        served.write(f"shop/test_{name}.py", f"{test}\n\n{runtime_copy()}".encode())
    assert served.pytest(*args).outcomes == {"passed": 2}


@pytest.mark.parametrize(
    ("args", "home"), [((), "pytest_reproseed.runtime.network"), (WITHOUT_THE_PLUGIN, "test_it")]
)
def test_the_copy_gives_way_to_an_installed_plugin_and_keeps_the_modules_own_plugins(project, args, home):
    project.write("helping.py", "import pytest\n\n@pytest.fixture\ndef helper():\n    return 1\n")
    test = f"""
pytest_plugins = "helping"

def test_it(reproseed_network, helper):
    assert type(reproseed_network).__module__ == {home!r}
"""
    project.write("test_before.py", f"def test_before():\n    pass\n\n\n{runtime_copy()}".encode())
    project.write("test_it.py", f"{test}\n\n{runtime_copy()}".encode())
    ran = project.pytest("-W", "error::pytest.PytestAssertRewriteWarning", *args)
    assert ran.outcomes == {"passed": 2}


@pytest.mark.parametrize("standalone", [False, True])
def test_a_marked_test_is_checked_with_the_fixtures_that_it_will_have(served, standalone):
    served.ini(**{"reproseed_standalone": "true"} if standalone else {})
    served.env["CODE"] = "dummy-code-31"
    served.write(
        "conftest.py",
        """
        import pytest

        @pytest.fixture
        def code(reproseed_secret):
            with open("homes", "a") as log:
                print(type(reproseed_secret).__module__, file=log)
            return reproseed_secret("CODE")
        """,
    )
    served.write(
        "test_code.py",
        """
        import pytest

        @pytest.mark.reproseed
        def test_code(code):
            print("needless")
            assert len(code) == 3
        """,
    )
    served.minimize()
    (test,) = served.emitted()
    assert (MARK in test.read_text()) is standalone
    last = (served.path / "homes").read_text().split()[-1]
    assert last.startswith("pytest_reproseed") is not standalone
    assert served.pytest(test, *WITHOUT_THE_PLUGIN).outcomes == {"failed" if standalone else "errors": 1}
