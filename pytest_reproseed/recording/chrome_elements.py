"""Work out an element of a Chrome recording: its sturdiest selector, and what kind of field it is."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from enum import IntEnum, auto
from html.parser import HTMLParser

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.app import App

_TEST_ID = re.compile(r"\[data-(?:test[\w-]*|cy|qa[\w-]*)=")
_PLAIN_ID = re.compile(r"#[^\W\d][\w-]*")
_GENERATED = re.compile(r"\d{3}|\d[a-f]+\d|^#(?:_r_|(?:mui|ember|radix|headlessui|mat|cdk|rc)[-_\d])")
_ATTRIBUTE = re.compile(r"""\[\s*(role|name)\s*=\s*(["'])(.*?)\2\s*\]""")
# Chrome has further roles of its own, such as "generic", which Playwright cannot find by name.
_ROLES = (
    "alert alertdialog article banner button cell checkbox columnheader combobox complementary contentinfo "
    "dialog form grid gridcell group heading img link list listbox listitem main menu menuitem menuitemcheckbox "
    "menuitemradio navigation option radio radiogroup region row rowheader search searchbox slider spinbutton "
    "status switch tab table tablist tabpanel textbox toolbar tree treeitem"
)
_MOST_PAGES = 20
_PRESSED = ("button", "link", "tab", "menuitem")


class _Rank(IntEnum):
    """The kinds of selector, the sturdiest first."""

    TEST_ID = auto()
    ID = auto()
    ROLE = auto()
    CSS = auto()
    CONTROL = auto()
    PLACE = auto()
    XPATH = auto()
    NAME = auto()
    TEXT = auto()


@dataclass(frozen=True)
class Alternatives:
    """These are the selectors that Chrome offers for one element."""

    chains: list[list[str]]
    """Each leads from an ancestor or a shadow host to the element."""

    @property
    def tag(self) -> str | None:
        for chain in self.chains:
            last = chain[-1]
            if last.startswith("xpath/"):
                found = re.search(r"/([a-z][\w-]*)(?:\[[^\]]*\])?$", last.removeprefix("xpath/"))
            elif last.startswith(("aria/", "text/")):
                continue
            else:
                bare = re.sub(r"\[[^\]]*\]|\([^)]*\)|\\.", "", last.removeprefix("pierce/"))
                found = re.match(r"([a-z][\w-]*)", re.split(r"[\s>+~]+", bare.strip())[-1])
            if found:
                return found[1]
        return None

    @property
    def description(self) -> str:
        """Describe the element itself. Chrome's text/ is a field's value, and may be a secret."""
        lasts = (chain[-1] for chain in self.chains if not chain[-1].startswith("text/"))
        return " ".join(
            last if last.startswith("aria/") else re.split(r" > |\]/", last)[-1] for last in lasts
        )

    @property
    def handles(self) -> list[str]:
        """Return its keys in `field_kinds`. A name comes last, since another page may have it too."""
        lasts = [chain[-1] for chain in self.chains]
        names = [f"aria/{_name_and_role(last)[0]}" for last in lasts if last.startswith("aria/")]
        others = (last for last in lasts if not last.startswith("aria/"))
        return [re.sub(r"""^(?:pierce/)?\w*(?=[#\[])|["']""", "", last) for last in others] + names

    def best(self, *, is_field: bool) -> str | None:
        """Return, in Playwright's terms, the selector that will best outlast the deletion of other steps."""
        ranked = []
        for chain in self.chains:
            parts = [self._converted(part, is_field and part is chain[-1]) for part in chain]
            known = [part for part in parts if part]
            if known and len(known) == len(parts):
                ranks, selectors = zip(*known, strict=True)
                ranked.append((max(ranks), " >> ".join(selectors)))
        return min(ranked, key=lambda pair: pair[0])[1] if ranked else None

    def _converted(self, part: str, is_field: bool) -> tuple[_Rank, str] | None:
        engine, _, body = part.partition("/")
        if engine == "aria":
            return self._by_name(part, is_field)
        if engine == "xpath":
            return (_Rank.XPATH, f"xpath={body}") if body else None
        if engine == "text":
            pattern = r"\s+".join(re.sub(r"[^\w\s]", _escaped, word) for word in body.split())
            rank = _Rank.ROLE if self._is_caption(body) else _Rank.TEXT
            return (rank, f"text=/{pattern}/") if pattern and not is_field else None
        # Playwright's CSS sees into shadow roots as it is.
        css = (body if engine == "pierce" else part).strip()
        if not css:
            return None
        if ":nth-" in css or _GENERATED.search(css):
            return _Rank.PLACE, css
        if _TEST_ID.search(css):
            return _Rank.TEST_ID, css
        return (_Rank.ID if _PLAIN_ID.fullmatch(css) else _Rank.CSS), css

    def _is_caption(self, text: str) -> bool:
        """Say whether the text names a control, or the control around it, and is not a value or a count."""
        names = (
            _name_and_role(part)[0] for chain in self.chains for part in chain if part.startswith("aria/")
        )
        words = " ".join(text.casefold().split())
        is_steady = self.tag not in ("input", "select", "textarea") and not re.search(r"\d", text)
        return is_steady and any(words in name.casefold() for name in names)

    def _by_name(self, part: str, is_field: bool) -> tuple[_Rank, str] | None:
        name, role = _name_and_role(part)
        # Chrome's names follow text-transform, and Playwright's do not.
        named = f"[name={_quoted(name)}{' i' * name.isupper()}]" if name else ""
        if role in _ROLES.split():
            return (_Rank.ROLE if name else _Rank.NAME), f"role={role}{named}"
        if not name:
            return None
        # Playwright has no selector for a name of any role.
        controls = [f"role={control}{named}" for control in _PRESSED]
        if self.tag in ("button", "a"):
            return _Rank.CONTROL, _any_of(controls)
        fields = [f"internal:label={json.dumps(name, ensure_ascii=False)}s", f"[placeholder={_quoted(name)}]"]
        others = [f"role={other}{named}" for other in ("option", "heading", "img")]
        return _Rank.NAME, _any_of(fields if is_field else controls + fields + others)


def _name_and_role(aria: str) -> tuple[str, str]:
    body = aria.removeprefix("aria/")
    given = {key: value for key, _, value in _ATTRIBUTE.findall(body)}
    role = given.get("role", "")
    return " ".join(given.get("name", _ATTRIBUTE.sub("", body)).split()), {"image": "img"}.get(role, role)


def _any_of(selectors: list[str]) -> str:
    rest = (f"internal:or={json.dumps(selector, ensure_ascii=False)}" for selector in selectors[1:])
    return " >> ".join([selectors[0], *rest])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _escaped(found: re.Match[str]) -> str:
    """Escape a character. A quote or >> would confuse Playwright's parser, even in a regular expression."""
    character = found[0]
    if character in "\"'`>":
        return f"\\x{ord(character):02x}"
    return f"\\{character}" if character in "\\^$.|?*+()[]{}/" else character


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
            labels = [
                label for label in self._labels if label is around or label.target == given.get("id", "")
            ]
            names = [given.get("aria-label"), *(label.text for label in labels), given.get("placeholder")]
            if named := next(filter(None, names), None):
                yield f"aria/{' '.join(named.split())}", kind


def field_kinds(app: App, paths: Iterable[str]) -> dict[str, str]:
    """Ask the running app what kind each field is, since an export does not say.

    A key is `#id`, `[name=value]` or `aria/Label`, and a kind is select, textarea or an input's type.
    Only the pages' own HTML is seen. A key that stands for fields of several kinds is left out.
    """
    found: dict[str, set[str]] = defaultdict(set)
    for path in list(dict.fromkeys(path.partition("#")[0] for path in paths))[:_MOST_PAGES]:
        page = _Page()
        with suppress(ReproseedError, AssertionError):  # The parser asserts on some faulty markup.
            page.feed(app.request("GET", path)[1].decode(errors="replace"))
        for handle, kind in page.kinds():
            found[handle].add(kind)
    return {handle: kinds.pop() for handle, kinds in found.items() if len(kinds) == 1}
