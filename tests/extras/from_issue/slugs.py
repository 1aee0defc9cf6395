"""A small project with bugs, as trees in memory and as a git repository."""

import os
import subprocess
import textwrap

from pytest_reproseed.extras.from_issue.commit_tree import CommitTree, Mode, TreeEntry, object_id, tree_id

SYMPTOM = "duplicate separators remain"
BUGGY = """
RESERVED = ["new"]

def slug(text):
    return text.lower().replace(" ", "-")

def initial(text):
    return text[0]
"""
FIXED = """
RESERVED = ["new", "edit"]

def slug(text):
    return "-".join(text.lower().split())

def initial(text):
    return text[:1]
"""
TEST = f"""from slugs import slug


def test_issue_1_reproduction():
    assert slug("Alpha  Beta") == "alpha-beta", "{SYMPTOM}"
"""


def having(body, head="import os\nimport pytest\nimport slugs\n", arguments=""):
    return f"{head}\ndef test_it({arguments}):\n{textwrap.indent(textwrap.dedent(body), '    ')}\n"


def tree_of(files):
    like = "0" * 40
    contents = {name: text.encode() for name, text in files.items()}
    entries = {
        name: TreeEntry(Mode.FILE, object_id("blob", data, like), data) for name, data in contents.items()
    }
    return CommitTree(tree_id(entries, like)[::-1], tree_id(entries, like), entries)


def git(folder, *words, stdin=None):
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *map(str, words)]
    return subprocess.check_output(command, cwd=folder, env=env, input=stdin).decode().strip()


def commit(folder, files, tag):
    folder.mkdir(parents=True, exist_ok=True)
    if not (folder / ".git").exists():
        git(folder, "init", "--quiet", "--initial-branch=main")
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    git(folder, "add", "--all", "--force")
    git(folder, "commit", "--quiet", "--message", tag)
    git(folder, "tag", tag)
    return git(folder, "rev-parse", "HEAD")


def repository(folder):
    """In a src/ layout, with the tags `buggy` and `fixed`."""
    commit(folder, {"src/slugs/__init__.py": BUGGY, ".env": "KEY=dummy-in-dotenv\n"}, "buggy")
    commit(folder, {"src/slugs/__init__.py": FIXED}, "fixed")
    return folder
