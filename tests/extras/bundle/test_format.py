import hashlib
import json
import os
import shutil
import stat
import struct
import zipfile
from pathlib import Path

import pytest

from pytest_reproseed import cli
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.format import STREAM_BYTES
from pytest_reproseed.extras.bundle.reading import open_bundle
from tests.extras.bundle.rig import TOKEN, as_json, draft_of, states


@pytest.fixture
def folder():
    draft_of("true").write(path := Path("bundle"))
    return path


@pytest.fixture
def archive():
    draft_of("true").write(path := Path("bundle.zip"))
    return path


def refusal(capsys, path):
    said = []
    for command in ("verify", "replay"):
        assert cli.main([command, str(path)]) == 1
        said.append(capsys.readouterr().err)
    assert said[0] == said[1]
    assert said[0].count("\n") == 1
    assert said[0].strip().isprintable()
    return said[0]


def test_the_index_has_the_hash_of_every_other_file(folder):
    index = json.loads((folder / "integrity.json").read_text())["files"]
    files = {path.relative_to(folder).as_posix(): path for path in folder.rglob("*") if path.is_file()}
    del files["integrity.json"]
    assert index == {name: hashlib.sha256(path.read_bytes()).hexdigest() for name, path in files.items()}
    assert "not authorship" in (folder / "EVIDENCE_CARD.md").read_text()


@pytest.mark.parametrize(
    ("name", "content", "detail"),
    [
        ("snapshot/a.txt", "b", "snapshot/a.txt was changed"),
        ("manifest.json", "{", "manifest.json was changed"),
        ("stdout.txt", None, "stdout.txt is missing"),
        ("manifest.json", None, "manifest.json is missing"),
        ("integrity.json", None, "integrity.json is missing"),
        ("integrity.json", "[]", "integrity.json is not valid"),
        ("snapshot/conftest.py", "", "snapshot/conftest.py was added"),
    ],
)
def test_damage_fails_and_nothing_is_run(capsys, folder, name, content, detail):
    (folder / name).unlink() if content is None else (folder / name).write_text(content)
    code, result = as_json(capsys, "verify", folder)
    assert (code, result["checks"]) == (1, [{"name": "integrity", "state": "FAIL", "detail": detail}])
    code, result = as_json(capsys, "replay", folder)
    assert (code, result["status"], result["sandbox"]) == (1, "error", None)


@pytest.mark.parametrize(
    ("name", "mode", "why"),
    [
        ("../out.txt", 0, "leaves the bundle"),
        ("snapshot\\..\\..\\out.txt", 0, "leaves the bundle"),
        ("/out.txt", 0, "is an absolute path"),
        ("C:/out.txt", 0, "is an absolute path"),
        ("snapshot/link", stat.S_IFLNK, "is a link"),
        ("snapshot/pipe", stat.S_IFIFO, "is not an ordinary file"),
        ("snapshot/.git/config", 0, "git repository"),
        ("snapshot/\x1b[2J", 0, "not a portable name"),
        ("snapshot/a.txt/b", 0, "both a file and a folder"),
        ("./stdout.txt", 0, "in it twice"),
    ],
)
def test_a_zip_with_an_unsafe_entry_is_refused(capsys, archive, tmp_path, name, mode, why):
    entry = zipfile.ZipInfo(name)
    entry.external_attr = (mode | 0o644) << 16
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr(entry, "x")
    assert why in refusal(capsys, archive)
    assert not list(tmp_path.rglob("out.txt"))


@pytest.mark.parametrize(
    ("make", "why"), [(os.mkfifo, "ordinary"), (lambda path: path.symlink_to(".."), "link")]
)
def test_a_folder_with_a_special_file_is_refused(capsys, folder, make, why):
    make(folder / "snapshot" / "x")
    assert why in refusal(capsys, folder)


def test_a_huge_expansion_is_refused(capsys, archive, folder):
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED, compresslevel=1) as opened:
        opened.writestr("zeros", bytes(51_000_000))
    assert "too large" in refusal(capsys, archive)
    with (folder / "sparse").open("wb") as file:
        file.truncate(10**10)
    assert "too large" in refusal(capsys, folder)


def test_an_entry_that_understates_its_size_is_refused(capsys, archive):
    with zipfile.ZipFile(archive, "a", zipfile.ZIP_DEFLATED) as opened:
        opened.writestr("zeros", bytes(1_000_000))
    archive.write_bytes(archive.read_bytes().replace(struct.pack("<I", 1_000_000), struct.pack("<I", 10)))
    assert "damaged" in refusal(capsys, archive)


@pytest.mark.parametrize("change", [{"formatVersion": 2}, {"kind": "video"}])
def test_a_newer_bundle_asks_for_an_upgrade(capsys, folder, change):
    manifest = folder / "manifest.json"
    manifest.write_text(json.dumps(json.loads(manifest.read_text()) | change))
    assert "Upgrade" in refusal(capsys, folder)


def test_what_is_no_bundle_is_told_so(capsys, archive):
    assert "no such bundle" in refusal(capsys, "missing")
    assert "has no manifest.json" in refusal(capsys, ".")
    archive.write_bytes(archive.read_bytes()[:500])
    assert "not a zip, or a damaged one" in refusal(capsys, archive)


@pytest.mark.parametrize("change", [{"cwd": "../.."}, {"argv": []}, {"exitCode": "x"}])
def test_a_faulty_command_with_true_hashes_fails(capsys, change):
    draft = draft_of("true")
    draft.add_json("command.json", {"argv": ["true"], "exitCode": 0, **change})
    draft.write(Path("bundle"))
    code, result = as_json(capsys, "verify", "bundle")
    assert (code, states(result)["format"]) == (1, "FAIL")


def test_a_folder_that_someone_zipped_opens(folder):
    zipped = Path(shutil.make_archive("packed", "zip", ".", "bundle"))
    with zipfile.ZipFile(zipped, "a") as opened:
        opened.writestr("__MACOSX/bundle/._stdout.txt", "x")
    assert open_bundle(zipped).files == open_bundle(folder).files


def test_only_a_bundle_is_replaced_and_only_when_asked(folder, archive):
    for path in (folder, archive):
        with pytest.raises(ReproseedError, match="--force"):
            draft_of("false").write(path)
        draft_of("false", files={"b.txt": "b"}).write(path, force=True)
        assert list(open_bundle(path).source) == ["b.txt"]
    Path("work").mkdir()
    Path("work/notes.txt").write_text("mine")
    for path in ("work", "work/notes.txt", "work/notes.txt/bundle", "."):
        with pytest.raises(ReproseedError, match="Choose"):
            draft_of("true").write(Path(path), force=True)
    assert sorted(os.listdir()) == ["bundle", "bundle.zip", "work"]


@pytest.mark.parametrize("name", ["my-notes.md", "snapshot/a.txt", "snapshot/deep/fix.py", ".git/HEAD"])
def test_force_loses_nothing_that_was_added_to_a_bundle_or_changed_in_it(folder, name):
    (folder / name).parent.mkdir(exist_ok=True)
    (folder / name).write_text("A day's work")
    with pytest.raises(ReproseedError, match="would lose"):
        draft_of("false").write(folder, force=True)
    assert (folder / name).read_text() == "A day's work"


def test_force_loses_nothing_that_was_added_to_a_zip(archive):
    with zipfile.ZipFile(archive, "a") as opened:
        opened.writestr("my-notes.md", "A day's work")
    with pytest.raises(ReproseedError, match=r"my-notes\.md was added"):
        draft_of("false").write(archive, force=True)


def test_force_replaces_a_bundle_that_has_only_lost_a_file(folder):
    (folder / "stdout.txt").unlink()
    draft_of("false").write(folder, force=True)
    assert open_bundle(folder).manifest.title == "false"


def test_the_card_holds_no_secret_and_no_markup_of_the_commands():
    draft = draft_of("echo", TOKEN, "`<b>\n# Title")
    draft.sections["Output"] = f"```\n# Forged\n\x1b[2J{TOKEN}"
    card = draft.files()["EVIDENCE_CARD.md"].decode()
    assert "`` echo <redacted> `<b>\\n# Title ``" in card
    assert "````text\n```\n# Forged\n\\x1b[2J" in card
    assert TOKEN not in card


@pytest.mark.slow
def test_a_long_stream_keeps_both_ends_and_even_content_still_opens():
    draft = draft_of("true", stdout="first\n" + "é" * STREAM_BYTES + "\nlast")
    draft.add("zeros", bytes(60_000_000))
    draft.write(Path("bundle.zip"))
    stored = open_bundle(Path("bundle.zip")).read("stdout.txt")
    assert STREAM_BYTES - 10 < len(stored) <= STREAM_BYTES
    assert stored.decode().startswith("first")
    assert stored.endswith(b"last")
    assert b"truncated" in stored
