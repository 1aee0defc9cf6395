import pytest

TESTS = """
import pytest

REPROSEED_TARGET = {{"origin": "{origin}"}}


@pytest.fixture(scope="{scope}")
def reproseed_reset():
    return {result}


class TestTwo:
    def test_first(self, reproseed_app): ...

    def test_second(self, reproseed_app): ...
"""


@pytest.mark.parametrize(
    ("scope", "result", "is_refused"),
    [
        ("function", "None", False),
        ("class", "None", True),
        ("session", "None", True),
        ("session", "list", False),
    ],
)
def test_a_reset_fixture_is_refused_only_if_it_would_run_once(project, app, scope, result, is_refused):
    project.write("test_two.py", TESTS.format(origin=app.origin, scope=scope, result=result))
    ran = project.pytest()
    assert ran.outcomes == {"errors" if is_refused else "passed": 2}
    assert ("would reset only once" in ran.output) is is_refused
