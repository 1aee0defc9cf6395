import hashlib
import os
from pathlib import Path

import pytest

from pytest_reproseed import cli
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle import source as source_module
from pytest_reproseed.extras.bundle.source import root_for, take_source
from pytest_reproseed.scrub.secret_names import is_secret_path
from tests.extras.bundle.rig import TOKEN, as_json, draft_of, git, write

FILES = {
    ".gitignore": "*.log\n/dist/\n!\n",
    "app.py": "",
    "é b.txt": "",
    "a.log": "",
    "dist/app.js": "",
    "sub/.gitignore": "!keep.log\ncache\n",
    "sub/keep.log": "",
    "sub/cache/x": "",
    "sub/dist/kept.js": "",
    "node_modules/x/index.js": "",
    "env/pyvenv.cfg": "",
    ".env": "A=1",
    "sub/server.pem": "",
}
STORED = {".gitignore", "app.py", "é b.txt", "sub/.gitignore", "sub/keep.log", "sub/dist/kept.js"}


@pytest.fixture
def root(elsewhere):
    write(elsewhere, FILES)
    return elsewhere


@pytest.mark.parametrize("way", ["git", "no repository", "no git program"])
def test_ignore_rules_hold_with_and_without_git(root, monkeypatch, way):
    for name in ("earlier", "earlier.zip"):
        draft_of("true").write(root / name)
    if way != "no repository":
        git(root, "init", "-q")
    if way == "no git program":
        monkeypatch.setenv("PATH", str(root))
    source = take_source(root)
    assert set(source.files) == STORED
    assert source.left_out == {".env": "looks secret", "sub/server.pem": "looks secret"}


def test_a_tracked_file_is_stored_as_it_is_on_disk(root):
    git(root, "init", "-q")
    git(root, "add", "-f", "a.log", "app.py", "node_modules", "é b.txt")
    write(root, {"app.py": "edited"})
    (root / "app.py").chmod(0o755)
    (root / "é b.txt").unlink()
    files = take_source(root).files
    assert set(files) == STORED - {"é b.txt"} | {"a.log", "node_modules/x/index.js"}
    assert (files["app.py"].content, files["app.py"].executable) == (b"edited", True)
    assert root_for(root / "sub", None) == root
    assert root_for(root / "dist", None) == root / "dist"
    assert set(take_source(root / "sub").files) == {".gitignore", "keep.log", "dist/kept.js"}


def test_a_secret_file_is_included_only_by_its_own_path(root):
    source = take_source(root, include=["/dist/", "*.pem", ".env"], exclude=["*.txt"])
    assert set(source.files) == STORED - {"é b.txt"} | {"dist/app.js", ".env"}
    assert (source.asked_for, list(source.left_out)) == ([".env"], ["sub/server.pem"])


def test_a_link_is_copied_only_if_its_target_is_stored(root, tmp_path):
    (tmp_path / "outside").write_text("private")
    for name, target in {"one": "app.py", "all": "sub/dist", "env.txt": ".env", "out": "../outside"}.items():
        (root / name).symlink_to(target)
    os.mkfifo(root / "pipe")
    source = take_source(root)
    assert set(source.files) == STORED | {"one", "all/kept.js"}
    assert {"env.txt", "out", "pipe"} <= set(source.left_out)


def test_a_token_in_a_file_is_masked_and_other_bytes_stay(root):
    (root / "app.py").write_bytes(b"\xff\r\npassword = 'abc'; key = '%s'" % TOKEN.encode())
    (root / "data.bin").write_bytes(b"\0" + TOKEN.encode())
    source = take_source(root)
    assert source.files["app.py"].content == b"\xff\r\npassword = 'abc'; key = '<redacted>'"
    assert (source.redacted, source.left_out["data.bin"]) == (["app.py"], "binary, and holds a secret")


def test_a_password_is_masked_in_every_file_unless_it_is_also_a_name_there(root):
    files = {
        "compose.yml": "DB_PASSWORD: shopapp\nMAIL_PASSWORD: swordfish\n",
        "app.py": "import shopapp\nAPPS = ['shopapp']\nlogin('ann', 'swordfish')\n",
        "run.sh": "PGPASSWORD=Maple-7731 psql\n",
    }
    write(root, files)
    stored = take_source(root).files
    assert {name: stored[name].content.decode() for name in files} == {
        "compose.yml": "DB_PASSWORD: <redacted>\nMAIL_PASSWORD: <redacted>\n",
        "app.py": "import shopapp\nAPPS = ['shopapp']\nlogin('ann', '<redacted>')\n",
        "run.sh": "PGPASSWORD='<redacted>' psql\n",
    }


def test_too_much_source_is_an_error_with_a_way_out(root, monkeypatch):
    monkeypatch.setattr(source_module, "_MOST_FILES", 3)
    with pytest.raises(ReproseedError, match="--exclude"):
        take_source(root)


def test_secret_files_are_told_from_code_about_secrets():
    secret = ".env.local a/prod.env id_rsa a/secrets/x.txt credentials.json .npmrc playwright/.auth/user.json A.KEY"
    ordinary = (
        ".env.example secrets.py test_credentials.py token.py environment.yml id_rsa.pub keys.js tokens.json"
    )
    assert [name for name in f"{secret} {ordinary}".split() if is_secret_path(name)] == secret.split()


def test_the_snapshot_has_git_state_lockfiles_and_no_values(root, monkeypatch, capsys):
    write(root, {"package-lock.json": "{}"})
    git(root, "init", "-qb", "trunk")
    git(root, "add", "app.py", "package-lock.json")
    git(root, "commit", "-qm", "Start")
    write(root, {"app.py": "edited\n"})
    monkeypatch.setenv("FLAVOR", "a-plain-value")
    monkeypatch.chdir(root / "sub")
    code, data = as_json(capsys, "snapshot", "--output", "../out")
    state = data["git"]
    assert (code, data["formatVersion"], data["workdir"]) == (0, 1, "sub")
    assert (state["commit"], state["branch"], state["changed"]) == (
        git(root, "rev-parse", "HEAD"),
        "trunk",
        ["app.py"],
    )
    assert "é b.txt" in state["untracked"]
    assert ".env" not in state["untracked"]
    assert data["lockfiles"] == {"package-lock.json": hashlib.sha256(b"{}").hexdigest()}
    assert (data["packageManager"]["name"], data["packages"]["pytest"]) == ("npm", pytest.__version__)
    assert cli.main(["snapshot"]) == 0
    for text in (capsys.readouterr().out, Path("../out/snapshot.json").read_text()):
        assert "FLAVOR" in text
        assert "trunk" in text
        assert "a-plain-value" not in text
        assert str(root) not in text
