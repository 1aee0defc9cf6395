"""Which files belong to the tests and not to the app. Those stay as they are today, in any revision.

A wrong guess cannot give a wrong result, since a build counts as good only if the whole test passes on it.
"""

import ast
import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from fnmatch import fnmatch
from pathlib import Path, PurePosixPath

from pytest_reproseed.builds.repository import Changes

_TEST_FOLDER = re.compile(r"tests?|e2e|testing|specs?", re.IGNORECASE)
_LIKE_A_TEST_FOLDER = re.compile(r".*[_-](tests?|e2e)|(tests?|e2e)[_-].*", re.IGNORECASE)
_TOOLS = {"pytest", "playwright"}
_PROSE = re.compile(r".*\.(md|rst|adoc)|(.*/)?[A-Z_]+(\.txt)?|(docs?|\.github)/.*")
_MOST_GUESSES = 3


@dataclass(frozen=True)
class Suite:
    top: Path
    test: Path
    config: Path | None
    patterns: Sequence[str]
    """pytest's `python_files`."""

    def app_changes(self, changes: Changes) -> Changes:
        """Return those of the changes that are not to the tests."""
        imported = self._imported()
        return {
            name: file
            for name, file in changes.items()
            if not (self.is_of_the_tests(name) or (file is None and self._is_near(name, imported)))
        }

    def with_todays_helpers(self, changes: Changes) -> Iterator[Changes]:
        """Yield further guesses, for a revision on which today's test could not run.

        A module that lies beside the test may be a helper, or it may be the app itself.
        """
        imported = self._imported()
        unsure = [module for module in imported if any(_is_in(name, module) for name in changes)]
        all_but_one = ([other for other in unsure if other != module] for module in unsure)
        for helpers in [*all_but_one, unsure][:_MOST_GUESSES]:
            left = {name: file for name, file in changes.items() if not any(_is_in(name, m) for m in helpers)}
            if helpers and left:
                yield left

    def is_of_the_tests(self, name: str) -> bool:
        path, here = PurePosixPath(name), self.top / name
        around = filter(self._holds_only_tests, self._relative(self.test).parents)
        return (
            here in (self.test, self.config)
            or path.name == "conftest.py"
            or any(fnmatch(path.name, pattern) for pattern in self.patterns)
            or any(path.is_relative_to(folder) for folder in around)
            or (path.suffix == ".py" and not _TOOLS.isdisjoint(_imports_of(here)))
            # This plugin may be installed from the same repository.
            or here.is_relative_to(Path(__file__).resolve().parents[1])
        )

    def _holds_only_tests(self, folder: PurePosixPath) -> bool:
        """A folder such as `test-runner` that has pytest's configuration is more likely a whole project."""
        is_a_project = self.config and self.config.is_relative_to(self.top / folder)
        return bool(
            _TEST_FOLDER.fullmatch(folder.name)
            or (_LIKE_A_TEST_FOLDER.fullmatch(folder.name) and not is_a_project)
        )

    def _is_near(self, name: str, imported: Sequence[str]) -> bool:
        return (self.top / name).parent == self.test.parent or any(
            _is_in(name, module) for module in imported
        )

    def _imported(self) -> list[str]:
        """Return the modules that the test and its conftests may import from their own folders."""
        folders = [self.top / folder for folder in self._relative(self.test).parents]
        files = [self.test, *(folder / "conftest.py" for folder in folders)]
        return sorted(
            {str(self._relative(file.parent / name)) for file in files for name in _imports_of(file)}
        )

    def _relative(self, path: Path) -> PurePosixPath:
        return PurePosixPath(path.relative_to(self.top).as_posix())


def without_prose(changes: Changes) -> Changes:
    """Leave out what is probably written for people, or for CI."""
    return {name: file for name, file in changes.items() if not _PROSE.fullmatch(name)}


def _is_in(name: str, module: str) -> bool:
    return name == f"{module}.py" or name.startswith(f"{module}/")


def _imports_of(path: Path) -> set[str]:
    names = set()
    with suppress(OSError, SyntaxError, ValueError):
        for node in ast.walk(ast.parse(path.read_bytes())):
            if isinstance(node, ast.ImportFrom) and node.module:
                names.add(node.module.partition(".")[0])
            elif isinstance(node, ast.Import | ast.ImportFrom):
                names.update(alias.name.partition(".")[0] for alias in node.names)
    return names
