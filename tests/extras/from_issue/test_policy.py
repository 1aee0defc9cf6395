import pytest

from pytest_reproseed.extras.from_issue.candidate import Candidate, Reason, Rejected, examine
from tests.extras.from_issue.slugs import SYMPTOM, TEST, git, having

ORDINARY = [
    TEST,
    TEST + "import pytest, sys\nif __name__ == '__main__':\n    sys.exit(pytest.main([__file__]))",
    "import typing\nif typing.TYPE_CHECKING:\n    import os\n" + TEST,
    "try:\n    import tomllib\nexcept ImportError:\n    import tomli as tomllib\n" + TEST,
    having("with pytest.raises(ValueError, match='x'):\n    slugs.slug('')"),
    having("words = slugs.slug('a b')\nassert len(words) == 1\nassert words[0] == 'a'"),
    having("slugs.initial('')"),
    having("try:\n    slugs.initial('')\nexcept IndexError:\n    pytest.fail('it raises')"),
    having("try:\n    slugs.slug(None)\nexcept TypeError:\n    return\nassert False, 'it is accepted'"),
    having("if slugs.slug('a'):\n    raise AssertionError('wrong')"),
    having("seen = []\nslugs.each(seen.append)\nassert seen == [1]"),
    having("count = 0\nfor _ in slugs.all():\n    count += 1\nassert count == 1"),
    having("(tmp_path / 'f').write_text(os.sep)\nassert slugs.read(tmp_path)", arguments="tmp_path"),
    having("assert compile('{}').parse(re.compile('x'))", "import re\nfrom parse import compile"),
    having("socket = slugs.Fake()\nassert socket.closed"),
    having("assert slugs.slug(text)", "import pytest, slugs\n@pytest.mark.parametrize('text', 'ab')", "text"),
    having("assert slugs.slug(test_text)", "import pytest, slugs\n@pytest.fixture\ndef test_text(): ..."),
    '"""Why."""\nimport slugs\nWANTED: str = "a"\nclass TestIt:\n    def test_it(self):\n        assert slugs.slug("A") == WANTED',
]
VIOLATIONS = [
    (having("assert False, 'x'"), "does not depend on the project"),
    (having("slugs.slug('')\nobserved = 1\nassert observed == 2"), "does not depend on the project"),
    (having("assert slugs.slug('a') and False"), "does not depend on the project"),
    (having("raise ValueError('x')"), "does not depend on the project"),
    (having("if True:\n    pytest.fail('x')"), "does not depend on the project"),
    (having("with open('f'):\n    assert 0"), "does not depend on the project"),
    (having("import subprocess"), "subprocess starts"),
    (having("run('x')", "from os import system as run"), "os.system starts"),
    (having("o._exit(1)", "import os as o"), "os._exit starts"),
    (having("system('x')", "from os import *"), "import the names that you need"),
    (having("import socket"), "uses the network"),
    (having("exec('1')"), "cannot be reviewed"),
    (having("from _pytest import runner"), "interferes"),
    (having("slugs.slug('')", "pytest_plugins = ['x']"), "hooks and plugins"),
    (having("slugs.slug('')", "print(1)"), "outside a function"),
    (TEST + "if True:\n    print(1)", "outside a function"),
    (TEST + "if __name__ == '__main__':\n    import subprocess", "subprocess starts"),
    (TEST + having("slugs.slug('')"), "there are 2"),
    ("import slugs", "there are 0"),
    (TEST.replace("def ", "async def "), "synchronous"),
    (TEST + "#" * 33_000, "over 32 KiB"),
    ("# coding: utf-7\n" + having("slugs.slug('') #+AAo-    import subprocess"), "subprocess starts"),
]


def rejection(content, symptom=SYMPTOM):
    with pytest.raises(Rejected) as raised:
        examine(Candidate.of(content, symptom))
    return raised.value


@pytest.mark.parametrize("content", ORDINARY, ids=range(len(ORDINARY)))
def test_an_ordinary_test_is_accepted(content):
    assert examine(Candidate.of(content, SYMPTOM)).used & {"slugs", "parse"}


@pytest.mark.parametrize(("content", "said"), VIOLATIONS, ids=[said for _, said in VIOLATIONS])
def test_a_violation_is_named(content, said):
    found = rejection(content)
    assert found.reason is Reason.POLICY_VIOLATION
    assert said in found.detail


@pytest.mark.parametrize(
    "content", ["def test_it(:", "return", "x = '\0'", "x = " + "(" * 5000, "x = '\ud800'"], ids=range(5)
)
def test_what_python_cannot_read_is_a_syntax_error(content):
    assert rejection(content).reason is Reason.SYNTAX_ERROR


def test_a_skip_is_called_a_skip():
    assert rejection(having("pytest.skip()")).reason is Reason.SKIPPED
    assert (
        rejection(having("slugs.slug('')", "from pytest import mark\n@mark.xfail")).reason is Reason.SKIPPED
    )


@pytest.mark.parametrize(
    "symptom", ["", " ", "e", "Error", "AssertionError", "assert", "Exception", "\x1b[2J"]
)
def test_a_symptom_that_fits_any_failure_is_refused(symptom):
    assert "symptom" in rejection(TEST, symptom).detail


@pytest.mark.parametrize(
    "content", [TEST, "\ufeff" + TEST.replace("\n", "\r\n"), "x = '\u2028\f'\n\n--- a\n+++ b"], ids=range(3)
)
def test_git_applies_the_patch_and_gets_what_is_run(content, tmp_path):
    candidate = Candidate.of(content, SYMPTOM)
    git(tmp_path, "init", "--quiet")
    git(tmp_path, "apply", stdin=candidate.patch("tests/reproseed/test_issue_1.py").encode())
    assert (tmp_path / "tests/reproseed/test_issue_1.py").read_bytes() == candidate.content.encode()
