"""The folders of one run of an agent, and the marks that stand for them in a recording."""

import json
import re
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pytest_reproseed.extras.agent.paths import HOME, ROOT

# A path may follow a tag, a redirection, a colour code or an escaped line break, but not another path.
_BEGINS = rf"(?<!{ROOT})(?<!{HOME})(?:(?<![\w.-])|(?<=\\[nrt])|(?<=\dm))"
# In XML, `</root>` is no folder.
_NO_CLOSING_TAG = r"(?!(?<=<)/\w+>)"


@dataclass(frozen=True)
class Places:
    root: str
    home: str
    checkout: str | None = None
    """In a replay, the user's own folder, which files and tools may still name."""

    @classmethod
    def here(cls, root: Path, checkout: Path | None = None) -> "Places":
        return cls(str(root), str(Path.home()), str(checkout) if checkout else None)

    @cached_property
    def _marks(self) -> dict[str, str]:
        """A replay has a home of its own, and the programs that it runs may still lie in the user's."""
        marks = {str(Path.home()): HOME, self.home: HOME, self.checkout or self.root: ROOT, self.root: ROOT}
        return {
            spelling: marks[path]
            for path in sorted(marks, key=len, reverse=True)
            for spelling in (path, json.dumps(path)[1:-1])
            if len(path) > 1
        }

    def hide(self, text: str) -> str:
        if not any(spelling in text for spelling in self._marks):
            return text
        folders = "|".join(map(re.escape, self._marks))
        whole = rf"{_BEGINS}{_NO_CLOSING_TAG}(?:{folders})(?![\w-]|\.\w)"
        return re.sub(whole, lambda found: self._marks[found[0]], text)

    def restore(self, text: str) -> str:
        return text.replace(ROOT, self.root).replace(HOME, self.home)
