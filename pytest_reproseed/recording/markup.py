"""Ask the running app what kind each field is, since an export of Chrome's does not say."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from html.parser import HTMLParser

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.app import App

_MOST_PAGES = 20


@dataclass
class _Label:
    target: str | None
    text: str = ""


class _Page(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self._fields: list[tuple[str, dict[str, str | None], _Label | None]] = []
        self._labels: list[_Label] = []
        self._label: _Label | None = None
        self._in_field = False

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = dict(attrs)
        if tag == "label":
            self._label = _Label(given.get("for"))
            self._labels.append(self._label)
        elif tag in ("input", "select", "textarea"):
            kind = (given.get("type") or "text").lower() if tag == "input" else tag
            self._fields.append((kind, given, self._label))
            self._in_field = tag != "input"

    def handle_endtag(self, tag: str) -> None:
        if tag == "label":
            self._label = None
        elif tag in ("select", "textarea"):
            self._in_field = False

    def handle_data(self, data: str) -> None:
        if self._label and not self._in_field:
            self._label.text += data

    def kinds(self) -> Iterator[tuple[str, str]]:
        for kind, given, around in self._fields:
            for name, value in given.items():
                if name in ("id", "name") or name.startswith("data-"):
                    yield f"#{value}" if name == "id" else f"[{name}={value}]", kind
            labels = [one for one in self._labels if one is around or one.target == given.get("id", "")]
            names = [given.get("aria-label"), *(one.text for one in labels), given.get("placeholder")]
            if named := next(filter(None, names), None):
                yield f"aria/{' '.join(named.split())}", kind


def field_kinds(app: App, paths: Iterable[str]) -> dict[str, str]:
    """By `#id`, `[name=value]` or `aria/Label`: select, textarea, or an input's type.

    Only the pages' own HTML is seen. What stands for fields of several kinds says nothing.
    """
    found: dict[str, set[str]] = defaultdict(set)
    for path in list(dict.fromkeys(one.partition("#")[0] for one in paths))[:_MOST_PAGES]:
        page = _Page()
        with suppress(ReproseedError, AssertionError):  # The parser asserts on some faulty markup.
            page.feed(app.request("GET", path)[1].decode(errors="replace"))
        for handle, kind in page.kinds():
            found[handle].add(kind)
    return {handle: kinds.pop() for handle, kinds in found.items() if len(kinds) == 1}
