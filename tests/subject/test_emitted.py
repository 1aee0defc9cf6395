"""Where an emitted test goes, and which files it may replace."""

import ast

import pytest

from pytest_reproseed.engine.outcome import Signature
from pytest_reproseed.engine.result import Result, Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.scrub.volatile import fingerprint
from pytest_reproseed.subject.emitted import bug_of, choose_path, describe, is_untouched, stamp

NAMES = ["test_save_minimized.py", "test_save_shop_minimized.py"]
ORIGIN = "save.scenario.json::test_save"
SOURCE = "def test_save():\n    assert False\n"


@pytest.fixture
def choose(project):
    (project.path / "shop").mkdir()
    return lambda force=False: (
        choose_path(project.path / "shop", NAMES, ORIGIN, project.path, force=force).name
    )


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_file_of_ours_that_nobody_edited_is_replaced_also_after_git_changed_its_newlines(
    project, choose, newline
):
    project.write(f"shop/{NAMES[0]}", stamp(SOURCE, ORIGIN).replace("\n", newline).encode())
    assert choose() == NAMES[0]


@pytest.mark.parametrize(
    "content",
    [
        stamp(SOURCE, ORIGIN).encode() + b"# mine\n",
        b"# mine\n" + stamp(SOURCE, ORIGIN).encode(),
        stamp(SOURCE, ORIGIN).encode() + b"# caf\xe9\n",
        SOURCE.encode(),
    ],
    ids=["appended", "prepended", "latin-1", "no header"],
)
def test_an_edited_file_is_replaced_only_by_force(project, choose, content):
    project.write(f"shop/{NAMES[0]}", content)
    with pytest.raises(ReproseedError, match=r"edited by hand.*--reproseed-force"):
        choose()
    assert choose(force=True) == NAMES[0]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_the_file_of_another_node_id_is_not_replaced_even_by_force(project, choose, encoding):
    for name in NAMES:
        project.write(f"shop/{name}", stamp(SOURCE, f"{name}.json::test_save").encode(encoding))
    assert choose(force=True) == "test_save_shop_2_minimized.py"


def test_a_module_name_that_another_folder_has_is_avoided(project, choose):
    project.write(f"admin/{NAMES[0]}", SOURCE)
    assert choose() == NAMES[1]


def test_a_name_inside_a_virtual_environment_is_no_clash(project, choose):
    project.write("env/pyvenv.cfg", "")
    project.write(f"env/lib/{NAMES[0]}", SOURCE)
    assert choose() == NAMES[0]


def test_a_file_keeps_its_name_when_a_plainer_one_becomes_free(project, choose):
    project.write(f"shop/{NAMES[1]}", stamp(SOURCE, ORIGIN))
    assert choose() == NAMES[1]


def test_something_unreadable_under_an_unrelated_name_is_not_in_the_way(project, choose):
    (project.path / "shop" / "test_other_minimized.py").symlink_to("gone")
    assert choose() == NAMES[0]


@pytest.mark.parametrize("origin", ["coding: utf-16", "a\nimport os", 'a". Checksum 000000000000.', "注文\r"])
def test_any_node_id_stays_inside_the_header(project, origin):
    path = project.write(NAMES[0], stamp(SOURCE, origin).encode())
    assert ast.dump(ast.parse(path.read_bytes())) == ast.dump(ast.parse(SOURCE))
    assert is_untouched(path)
    assert choose_path(project.path, NAMES, origin, project.path, force=False) == path


def test_an_app_cannot_forge_the_fingerprint_in_a_docstring():
    forged = f"x\nFingerprint: {'f' * 64}\n"
    signature = Signature("DOM_MISMATCH", (("actual", forged),))
    result = Result(Status.UNCONFIRMED, forged, (), signature)
    ours = fingerprint(route="/orders/18", type_="DOM_MISMATCH", message=signature.message, seam="#pay")
    for defect in (False, True):
        docstring = describe(result, "/orders/17", "#pay", defect=defect)
        assert bug_of(ast.literal_eval(docstring)) == (ours, defect)
