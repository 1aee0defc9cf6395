"""Ask the running app what kind of field an id stands for, since an export of Chrome's does not say."""

from collections.abc import Iterable
from contextlib import suppress
from html.parser import HTMLParser

from pytest_reproseed.runtime.app import App
from pytest_reproseed.runtime.errors import ReproseedError

_MOST_PAGES = 20


class _Fields(HTMLParser):
    def __init__(self) -> None:
        super().__init__()
        self.kinds: dict[str, str] = {}

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if tag in ("input", "select", "textarea"):
            kind = (dict(attrs).get("type") or "text").lower() if tag == "input" else tag
            for name, value in attrs:
                if name == "id" or name == "name" or name.startswith("data-"):
                    self.kinds[f"#{value}" if name == "id" else f"[{name}={value}]"] = kind


def field_kinds(app: App, paths: Iterable[str]) -> dict[str, str]:
    """By `#id` or `[name=value]`: select, textarea, or an input's type. Only the pages' own HTML is seen."""
    fields = _Fields()
    for path in list(dict.fromkeys(one.partition("#")[0] for one in paths))[:_MOST_PAGES]:
        with suppress(ReproseedError, AssertionError):  # The parser asserts on some faulty markup.
            fields.reset()
            fields.feed(app.request("GET", path)[1].decode(errors="replace"))
    return fields.kinds
