"""A repair's patch fits the file as it was saved, and no other."""

import subprocess

import pytest

from pytest_reproseed.report.patch import apply_patches, make_patch

BEFORE = "# coding: {}\ndef test():\n    read('é')\n    done()\n"
SAVED = {
    "plain": ("utf-8", lambda text: text.encode()),
    "CRLF": ("utf-8", lambda text: text.replace("\n", "\r\n").encode()),
    "BOM": ("utf-8", lambda text: text.encode("utf-8-sig")),
    "latin-1": ("latin-1", lambda text: text.encode("latin-1")),
    "no last newline": ("utf-8", lambda text: text.encode()[:-1]),
}


def repaired(text):
    return text.replace("    read", "    wait('é')\n    read")


def patched(root, coding="utf-8", save=str.encode):
    path, before = root / "my tests" / "test_a.py", BEFORE.format(coding)
    path.parent.mkdir(parents=True)
    path.write_bytes(save(before))
    (patch := root / "repair.patch").write_bytes(make_patch(root, path, before, repaired(before), 3))
    return path, patch


@pytest.mark.parametrize(("coding", "save"), SAVED.values(), ids=SAVED)
def test_only_the_new_line_changes_however_the_file_was_saved(tmp_path, coding, save):
    path, patch = patched(tmp_path, coding, save)
    assert apply_patches(tmp_path, [patch]) == {patch: None}
    assert path.read_bytes() == save(repaired(BEFORE.format(coding)))


def test_it_applies_in_a_rootdir_below_the_top_of_a_repository(tmp_path):
    subprocess.run(["git", "init", "-q", tmp_path], check=True)
    path, patch = patched(tmp_path / "backend")
    subprocess.run(["git", "apply", patch], cwd=tmp_path / "backend", check=True)
    assert "wait" in path.read_text()


def test_a_file_that_has_changed_anywhere_is_refused(tmp_path):
    path, patch = patched(tmp_path)
    path.write_text(edited := path.read_text() + "\n" * 9 + "more = 1\n")
    assert "has changed since" in apply_patches(tmp_path, [patch])[patch]
    assert path.read_text() == edited


def test_a_secret_beside_the_repair_stays_out_of_a_patch_that_still_applies(tmp_path):
    before = "def test():\n    sign_in(password='dummy-horse-7')\n    read()\n    done()\n"
    (path := tmp_path / "test_a.py").write_text(before)
    (patch := tmp_path / "repair.patch").write_bytes(make_patch(tmp_path, path, before, repaired(before), 3))
    assert b"horse" not in patch.read_bytes()
    assert apply_patches(tmp_path, [patch]) == {patch: None}
    assert path.read_bytes() == repaired(before).encode()
