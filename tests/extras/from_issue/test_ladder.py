"""Real pytest runs in the real sandbox. A wrong claim is the worst thing that could happen here."""

import pytest

from pytest_reproseed.extras.from_issue.candidate import Candidate, Claim
from pytest_reproseed.extras.from_issue.judging import Ladder
from pytest_reproseed.extras.sandbox.model import Limits
from tests.extras.from_issue.slugs import BUGGY, FIXED, SYMPTOM, TEST, having, tree_of

WRONG = f"assert slugs.slug('a  b') == 'a-b', '{SYMPTOM}'"
CONFTEST = """
import os, time, pytest

@pytest.fixture
def broken(): raise RuntimeError("duplicate separators remain")
@pytest.fixture
def messy():
    yield
    raise RuntimeError("not cleaned")
@pytest.fixture
def skipping(): pytest.skip("not today")
@pytest.fixture
def expected(request): request.applymarker(pytest.mark.xfail)
@pytest.fixture
def dying(): os._exit(1)
@pytest.fixture
def endless(): time.sleep(600)
"""
FILES = {"slugs.py": BUGGY, "tests/conftest.py": CONFTEST, "pytest.ini": "[pytest]\naddopts = --no-such-flag"}


def slow(*values):
    return pytest.param(*values, marks=pytest.mark.slow)


def climb(content, symptom=SYMPTOM, base=FILES, fixed=None, seconds=120):
    trees = [tree_of(files) for files in (base, fixed) if files]
    with Ladder.on(trees, "tests/reproseed/test_it.py", 2, Limits(seconds=seconds), False, print) as ladder:
        return ladder.climb(Candidate.of(content, symptom))


def verdict(attempt):
    return attempt.claim.value, attempt.rejection and attempt.rejection.reason.value


PARAMETRIZED = "import pytest, slugs\n@pytest.mark.parametrize('text', ['a b', 'a  b', 'a   b'])"
UNITTEST = """import unittest, slugs
class Case(unittest.TestCase):
    def test_it(self):
        self.assertEqual(slugs.slug("a  b"), "a-b")
"""


@pytest.mark.parametrize(
    ("content", "symptom"),
    [
        (having("assert slugs.initial('') == ''"), "IndexError"),
        slow(having("assert slugs.initial('') == ''"), "IndexError: string index out of range"),
        slow(having("with pytest.raises(ValueError):\n    slugs.slug('a  b').index('--')"), "DID NOT RAISE"),
        slow(having(f"assert slugs.slug('A') == 'a'\n{WRONG}"), SYMPTOM),
        slow(having("assert len(slugs.slug('a  b')) == 3"), "assert 4 == 3"),
        slow(having(f"assert slugs.slug(text) == 'a-b', '{SYMPTOM}'", PARAMETRIZED, "text"), SYMPTOM),
        slow(having("assert 'edit' in slugs.RESERVED, 'edit is free'"), "edit is free"),
        slow(having(f"open('note', 'x').close()\n{WRONG} + repr(object())"), SYMPTOM),
        slow(UNITTEST, "'a--b' != 'a-b'"),
        slow(
            having("assert set(slugs.slug('a  b c').split('-')) == set('abc'), 'one is empty'"),
            "one is empty",
        ),
        slow(
            having(f"{WRONG} + repr(datetime.now())", "import slugs\nfrom datetime import datetime"), SYMPTOM
        ),
    ],
    ids=range(11),
)
def test_an_ordinary_test_fails_before_the_fix_and_passes_after(content, symptom):
    attempt = climb(content, symptom, fixed={**FILES, "slugs.py": FIXED})
    assert verdict(attempt) == ("differential_reproduction", None)
    assert [trial.outcome for trial in attempt.runs] == ["failed", "failed", "passed", "passed"]


SECOND_RUN = "os.environ['PYTHONHASHSEED'] == '2'"
CASES = [
    (having(WRONG, "import slugs, absent"), SYMPTOM, "rejected", "import_error"),
    slow(having(WRONG, "import slugs\nX = 1 / 0"), SYMPTOM, "rejected", "collection_error"),
    slow(having(WRONG, "import slugs\n__test__ = False"), SYMPTOM, "rejected", "collection_error"),
    slow(having("import absent\nslugs.slug(absent)"), "No module named", "collected", "import_error"),
    slow(having("from slugs import absent\nabsent()"), "cannot import name", "collected", "import_error"),
    (having(WRONG, arguments="broken"), SYMPTOM, "collected", "setup_error"),
    slow(having(WRONG, arguments="absent"), SYMPTOM, "collected", "setup_error"),
    slow(UNITTEST + "    def setUp(self): slugs.initial('')", "IndexError", "collected", "setup_error"),
    slow(having(WRONG, arguments="messy"), SYMPTOM, "collected", "setup_error"),
    (having(WRONG, arguments="skipping"), SYMPTOM, "collected", "skipped"),
    slow(having(WRONG, arguments="expected"), SYMPTOM, "collected", "skipped"),
    slow(having(WRONG, arguments="dying"), SYMPTOM, "collected", "crash"),
    slow(having("assert slugs.slug('A') == 'a'"), SYMPTOM, "collected", "passes_on_base"),
    # The symptom is in the traceback, in the output or among the values, but it is not the failure.
    (
        having(f"print('{SYMPTOM}')\nassert slugs.initial(''), '{SYMPTOM}'"),
        SYMPTOM,
        "collected",
        "unrelated_failure",
    ),
    slow(
        having(f"assert slugs.initial('a') == '{SYMPTOM}'\n{WRONG}"),
        SYMPTOM,
        "collected",
        "unrelated_failure",
    ),
    slow(having("assert slugs.slug('a') == 'IndexError'"), "IndexError", "collected", "unrelated_failure"),
    slow(having("slugs.slug(separators)"), "separators", "collected", "unrelated_failure"),
    slow(having("slugs.initial('')"), "builtins", "collected", "unrelated_failure"),
    (having(f"if not {SECOND_RUN}:\n    {WRONG}"), SYMPTOM, "collected", "inconsistent_failure"),
    slow(having(f"{WRONG} + str({SECOND_RUN})"), SYMPTOM, "collected", "inconsistent_failure"),
    (having(f"assert os.sep == 'x', '{SYMPTOM}'"), SYMPTOM, "collected", "project_not_used"),
    slow(having(f"slugs.slug = str\n{WRONG}"), SYMPTOM, "collected", "project_not_used"),
    slow(having(f"open('slugs.py', 'a').write('#')\n{WRONG}"), SYMPTOM, "collected", "source_changed"),
    slow(having("open('/' + slugs.slug('f'), 'w')"), "OSError", "collected", "caused_by_sandbox"),
    slow(having("slugs.slug('x' * 2**34)"), "MemoryError", "collected", "resource_limit"),
]


@pytest.mark.parametrize(("content", "symptom", "claim", "reason"), CASES, ids=lambda value: value[-20:])
def test_anything_else_is_rejected_by_name(content, symptom, claim, reason):
    assert verdict(climb(content, symptom)) == (claim, reason)


HIDDEN_IMPORT = f"""
try:
    from slugs import slugg
except ImportError:
    slugg = None
assert slugs.slug("a") and slugg, "{SYMPTOM}"
"""
HIDDEN_CALL = f"""
try:
    slugs.slug(slugs.slug("a"), "b")
except TypeError:
    pytest.fail("{SYMPTOM}")
"""
MISTAKES = [
    (having("assert slugs.initial('a')['x'] == 'a'"), "TypeError"),
    (having(HIDDEN_IMPORT), SYMPTOM),
    slow(having(HIDDEN_CALL), SYMPTOM),
    slow(having(f"assert slugs.slug('a') and getattr(slugs, 'slugg', None), '{SYMPTOM}'"), SYMPTOM),
    slow(having(f"assert hasattr(slugs, 'slugg'), '{SYMPTOM}'"), SYMPTOM),
    slow(having("json.loads(slugs.slug('a'))", "import json, slugs"), "JSONDecodeError"),
    slow(having("slugs.slug(Text())", "import slugs\nclass Text:\n def lower(self): 1 / 0"), "ZeroDivision"),
]


@pytest.mark.parametrize(("content", "symptom"), MISTAKES, ids=range(len(MISTAKES)))
def test_a_mistake_in_the_test_is_no_reproduction_even_if_it_is_caught(content, symptom):
    assert verdict(climb(content, symptom)) == ("collected", "fails_in_own_code")


@pytest.mark.parametrize(
    ("fixed", "expected"),
    [(FIXED, ("differential_reproduction", None)), slow(f"{BUGGY}#", ("collected", "not_passing_on_fix"))],
    ids=["fixed", "not fixed"],
)
def test_only_a_fix_shows_that_an_exception_in_the_test_comes_from_the_bug(fixed, expected):
    content = having("assert slugs.RESERVED[1] == 'edit'")
    assert verdict(climb(content, "IndexError", fixed={"slugs.py": fixed})) == expected


@pytest.mark.parametrize(
    "before",
    [
        "with pytest.raises(IndexError):\n    slugs.initial('')",
        slow("try:\n    raise ValueError\nexcept ValueError:\n    pass"),
        slow("def words():\n    yield 'a'\nfor word in words():\n    next(words()), hasattr(slugs, 'slug')"),
    ],
    ids=range(3),
)
def test_an_exception_of_the_projects_or_one_raised_on_purpose_is_no_mistake(before):
    assert verdict(climb(having(f"{before}\n{WRONG}"))) == ("repeatable_base_failure", None)


def test_a_test_that_never_ends_is_a_timeout():
    attempt = climb(having(WRONG, arguments="endless"), seconds=0.5)
    assert attempt.rejection.reason.value == "timeout"
    assert not attempt.claim.reproduces


@pytest.mark.parametrize(
    "fixed",
    [
        slow({"renamed.py": FIXED}),
        slow({"slugs.py": FIXED, "conftest.py": "import pytest\ndef pytest_runtest_setup(): pytest.skip()"}),
        slow({"slugs.py": f"{BUGGY}\nimport os\nif not {SECOND_RUN}: slug = lambda text: 'alpha-beta'"}),
    ],
)
def test_only_a_pass_in_every_run_on_the_fix_is_differential(fixed):
    assert verdict(climb(TEST, fixed=fixed)) == ("repeatable_base_failure", "not_passing_on_fix")


@pytest.mark.slow
def test_a_conftest_that_cannot_be_imported_is_an_import_error():
    assert verdict(climb(TEST, base={"slugs.py": BUGGY, "conftest.py": "import absent"})) == (
        "rejected",
        "import_error",
    )


@pytest.mark.slow
@pytest.mark.parametrize("folder", ["", "src/"])
def test_the_commit_is_tested_though_a_package_of_its_name_is_installed(folder):
    # pytest brings `packaging` with it.
    files = {
        f"{folder}packaging/__init__.py": BUGGY,
        f"{folder}packaging/version.py": "Version = InvalidVersion = 0",
    }
    assert climb(TEST.replace("slugs", "packaging"), base=files).claim is Claim.REPEATABLE


@pytest.mark.slow
def test_a_fixture_for_every_test_is_no_use_of_the_project():
    conftest = "import pytest, slugs\n@pytest.fixture(autouse=True)\ndef warm(): slugs.slug('')"
    attempt = climb(
        having(f"assert os.sep == 'x', '{SYMPTOM}'"), base={"slugs.py": BUGGY, "conftest.py": conftest}
    )
    assert verdict(attempt) == ("collected", "project_not_used")


def test_an_installed_copy_does_not_count():
    content = having(f"assert iniconfig.IniConfig is None, '{SYMPTOM}'", "import iniconfig")
    assert verdict(climb(content, base={"python/iniconfig/__init__.py": BUGGY})) == (
        "collected",
        "installed_copy",
    )
