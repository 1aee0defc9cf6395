"""Choose among the selectors that Chrome's Recorder offers for an element, and put one in Playwright's terms."""

import json
import re
from dataclasses import dataclass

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
_PRESSED = ("button", "link", "tab", "menuitem")
(
    _TEST_ID_RANK,
    _ID_RANK,
    _ROLE_RANK,
    _CSS_RANK,
    _CONTROL_RANK,
    _PLACE_RANK,
    _XPATH_RANK,
    _NAME_RANK,
    _TEXT_RANK,
) = range(9)


@dataclass(frozen=True)
class Alternatives:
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
        """What is known of the element itself. Chrome's text/ is a field's value, which may be a secret."""
        lasts = (chain[-1] for chain in self.chains if not chain[-1].startswith("text/"))
        return " ".join(
            last if last.startswith("aria/") else re.split(r" > |\]/", last)[-1] for last in lasts
        )

    @property
    def handles(self) -> list[str]:
        """As `field_kinds` spells them. A name comes last, since another page may have it too."""
        lasts = [chain[-1] for chain in self.chains]
        names = [f"aria/{name_and_role(last)[0]}" for last in lasts if last.startswith("aria/")]
        others = (last for last in lasts if not last.startswith("aria/"))
        return [re.sub(r"""^(?:pierce/)?\w*(?=[#\[])|["']""", "", last) for last in others] + names

    def best(self, *, is_field: bool) -> str | None:
        """Chrome made each one unique, so this asks only which will outlast the deletion of other steps."""
        ranked = []
        for chain in self.chains:
            parts = [self._converted(part, is_field and part is chain[-1]) for part in chain]
            if known := [part for part in parts if part] if all(parts) else None:
                ranked.append(
                    (max(rank for rank, _ in known), " >> ".join(selector for _, selector in known))
                )
        return min(ranked, key=lambda one: one[0])[1] if ranked else None

    def _converted(self, part: str, is_field: bool) -> tuple[int, str] | None:
        engine, _, body = part.partition("/")
        if engine == "aria":
            return self._by_name(part, is_field)
        if engine == "xpath":
            return (_XPATH_RANK, f"xpath={body}") if body else None
        if engine == "text":
            pattern = r"\s+".join(re.sub(r"[^\w\s]", _escaped, word) for word in body.split())
            rank = _ROLE_RANK if self._is_caption(body) else _TEXT_RANK
            return (rank, f"text=/{pattern}/") if pattern and not is_field else None
        # Playwright's CSS sees into shadow roots as it is.
        css = (body if engine == "pierce" else part).strip()
        if not css:
            return None
        if ":nth-" in css or _GENERATED.search(css):
            return _PLACE_RANK, css
        if _TEST_ID.search(css):
            return _TEST_ID_RANK, css
        return (_ID_RANK if _PLAIN_ID.fullmatch(css) else _CSS_RANK), css

    def _is_caption(self, text: str) -> bool:
        """Whether the text names a control, or the control around it, and is not a value or a count."""
        names = (
            name_and_role(part)[0] for chain in self.chains for part in chain if part.startswith("aria/")
        )
        words = " ".join(text.casefold().split())
        is_steady = self.tag not in ("input", "select", "textarea") and not re.search(r"\d", text)
        return is_steady and any(words in name.casefold() for name in names)

    def _by_name(self, part: str, is_field: bool) -> tuple[int, str] | None:
        name, role = name_and_role(part)
        # Chrome's names follow text-transform, and Playwright's do not.
        named = f"[name={_quoted(name)}{' i' * name.isupper()}]" if name else ""
        if role in _ROLES.split():
            return (_ROLE_RANK if name else _NAME_RANK), f"role={role}{named}"
        if not name:
            return None
        # Playwright has no selector for a name of any role.
        controls = [f"role={one}{named}" for one in _PRESSED]
        if self.tag in ("button", "a"):
            return _CONTROL_RANK, _any_of(controls)
        fields = [f"internal:label={json.dumps(name, ensure_ascii=False)}s", f"[placeholder={_quoted(name)}]"]
        others = [f"role={one}{named}" for one in ("option", "heading", "img")]
        return _NAME_RANK, _any_of(fields if is_field else controls + fields + others)


def name_and_role(aria: str) -> tuple[str, str]:
    body = aria.removeprefix("aria/")
    given = {key: value for key, _, value in _ATTRIBUTE.findall(body)}
    role = given.get("role", "")
    return " ".join(given.get("name", _ATTRIBUTE.sub("", body)).split()), {"image": "img"}.get(role, role)


def _any_of(selectors: list[str]) -> str:
    rest = (f"internal:or={json.dumps(one, ensure_ascii=False)}" for one in selectors[1:])
    return " >> ".join([selectors[0], *rest])


def _quoted(text: str) -> str:
    return '"' + re.sub(r'["\\]', r"\\\g<0>", text) + '"'


def _escaped(found: re.Match[str]) -> str:
    """A quote or >> would confuse Playwright's parser, even in a regular expression."""
    character = found[0]
    if character in "\"'`>":
        return f"\\x{ord(character):02x}"
    return f"\\{character}" if character in "\\^$.|?*+()[]{}/" else character
