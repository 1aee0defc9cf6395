import zlib

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.from_issue.commit_tree import Clone, lay_out, place_for_test
from pytest_reproseed.extras.from_issue.request import LinkedIssue
from tests.extras.from_issue.slugs import BUGGY, commit, git, repository, tree_of


@pytest.mark.parametrize("hashing", ["sha1", "sha256"])
def test_the_files_are_the_commits_whatever_the_checkout_has(hashing, tmp_path):
    git(tmp_path, "init", "--quiet", f"--object-format={hashing}", "clone")
    clone, laid = tmp_path / "clone", tmp_path / "laid"
    (clone / "link").symlink_to("a.b")
    (clone / "run").touch(0o755)
    files = {
        "a.b": "$Format:%H$",
        "a/é b": "1",
        "a0": "2",
        ".gitattributes": "a.b export-subst\na0 export-ignore",
    }
    sha = commit(clone, files, "v1")
    (clone / "a0").write_text("not committed")
    tree = Clone(clone).tree("v1")
    assert (tree.commit, tree.id) == (sha, git(clone, "rev-parse", "v1^{tree}"))
    laid.mkdir()
    lay_out(tree.entries, laid)
    assert {name: (laid / name).read_text() for name in files} == files
    assert (laid / "link").is_symlink()
    assert (laid / "run").stat().st_mode & 0o100


def test_an_object_that_was_swapped_is_noticed(tmp_path):
    blob = git(repository(tmp_path), "rev-parse", "buggy:src/slugs/__init__.py")
    (path := tmp_path / ".git/objects" / blob[:2] / blob[2:]).unlink()
    path.write_bytes(zlib.compress(b"blob 1\0x"))
    with pytest.raises(ReproseedError, match="does not match its id"):
        Clone(tmp_path).tree("buggy")


def test_a_replacement_ref_is_ignored(tmp_path):
    git(
        repository(tmp_path),
        "replace",
        *(git(tmp_path, "rev-parse", f"{tag}^{{tree}}") for tag in ("buggy", "fixed")),
    )
    assert Clone(tmp_path).tree("buggy").entries["src/slugs/__init__.py"].content == BUGGY.encode()


@pytest.mark.parametrize("name", ["..", ".git", "a/b"])
def test_a_tree_that_git_would_not_check_out_is_refused(name, tmp_path):
    blob = bytes.fromhex(git(repository(tmp_path), "rev-parse", "buggy:.env"))
    entry = b"100644 %s\0%s" % (name.encode(), blob)
    tree = git(tmp_path, "hash-object", "-w", "--literally", "-t", "tree", "--stdin", stdin=entry)
    with pytest.raises(ReproseedError, match="git would refuse"):
        Clone(tmp_path).tree(git(tmp_path, "commit-tree", "-m", "odd", tree))


def test_a_remote_gives_any_kind_of_revision(tmp_path):
    origin = repository(tmp_path / "origin")
    buggy, fixed = (git(origin, "rev-parse", tag) for tag in ("buggy", "fixed"))
    (tmp_path / "empty").mkdir()
    clone = Clone(tmp_path / "empty", origin.as_uri())
    asked = ["HEAD", buggy, "buggy", buggy[:8], "HEAD~1", "main"]
    assert [clone.tree(revision).commit for revision in asked] == [fixed, buggy, buggy, buggy, buggy, fixed]
    for revision in ("absent", "--upload-pack=x", "main:refs/x", ""):
        with pytest.raises(ReproseedError, match="Give a commit"):
            clone.tree(revision)


def test_the_test_goes_beside_the_projects_own_and_over_none():
    assert place_for_test(7, [tree_of({"test/a.py": ""})]) == "test/reproseed/test_issue_7.py"
    taken = [tree_of({"a.py": ""}), tree_of({"tests/test_issue_7.py": ""})]
    assert place_for_test(7, taken) == "tests/reproseed/test_issue_7_2.py"


def test_only_an_issues_url_is_taken(monkeypatch):
    monkeypatch.delenv("GITHUB_API_URL", raising=False)
    monkeypatch.delenv("GITHUB_SERVER_URL", raising=False)
    issue = LinkedIssue.at("https://github.com/acme/shop/issues/83#issuecomment-1")
    assert (issue.url, issue.remote) == (
        "https://github.com/acme/shop/issues/83",
        "https://github.com/acme/shop.git",
    )
    for url in (
        "github.com/acme/shop/pull/1",
        "other.example/a/b/issues/1",
        "me@github.com/a/b/issues/1",
        "github.com/a/../issues/1",
    ):
        with pytest.raises(ReproseedError):
            LinkedIssue.at(f"https://{url}")
