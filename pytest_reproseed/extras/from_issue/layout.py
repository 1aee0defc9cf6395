"""Where a project keeps its code, and where a new test goes."""

import re
from collections.abc import Collection, Sequence
from itertools import count
from pathlib import PurePosixPath

from pytest_reproseed.extras.from_issue.tree import Tree

TEST_PATH = r"^(tests|test|testing)/reproseed/test_\w+\.py$"
_TEST_FOLDERS = ("tests", "test", "testing")


def place_for_test(number: int | None, trees: Sequence[Tree]) -> str:
    """Below the project's own tests, so that their fixtures apply, and over no file of any tree."""
    paths = trees[0].entries
    folder = next((one for one in _TEST_FOLDERS if any(path.startswith(f"{one}/") for path in paths)), None)
    folder = folder or next((one for one in _TEST_FOLDERS if one not in paths), "tests")
    # Two test modules of one name abort pytest's collection.
    taken = {PurePosixPath(path).name for tree in trees for path in tree.entries}
    stem = f"test_issue_{number}" if number else "test_reproduction"
    names = (f"{stem}.py" if attempt == 1 else f"{stem}_{attempt}.py" for attempt in count(1))
    return f"{folder}/reproseed/{next(name for name in names if name not in taken)}"


def is_test_file(path: str) -> bool:
    """A package may have a `testing` module of its own, so only a top folder counts by that name."""
    parts = path.split("/")
    named = re.fullmatch(r"conftest\.py|test_.*\.py|.*_test\.py|tests\.py", parts[-1])
    return bool(named) or parts[0] in _TEST_FOLDERS or "tests" in parts[:-1]


def import_roots(paths: Collection[str]) -> list[str]:
    """The folders for PYTHONPATH, which comes before anything installed."""
    holding = {path.split("/")[0] for path in paths if path.endswith(".py")}
    return [one for one in ("src", "lib") if one in holding and f"{one}/__init__.py" not in paths] + ["."]


def importable_names(paths: Collection[str]) -> set[str]:
    """The top-level names under which this project's code could be imported, wherever it lies."""
    roots = import_roots(paths)
    names = set()
    for path in map(PurePosixPath, paths):
        if path.suffix != ".py" or is_test_file(str(path)):
            continue
        if path.name == "__init__.py" and not any(f"{up}/__init__.py" in paths for up in path.parents[1:]):
            names.add(path.parent.name)
        root = next(root for root in roots if path.is_relative_to(root))
        names.add(path.relative_to(root).parts[0].removesuffix(".py"))
        if path.parent.name == "src":
            names.add(path.stem)
    return names
