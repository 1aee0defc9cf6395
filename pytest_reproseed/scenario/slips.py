"""The usual slips in a JSON or YAML file. Parsers say where they stopped, and this says why."""

import json
import re

_IN_ANY = {
    r"^```": "Remove the Markdown fence.",
    r"(^ *|:)\xa0": "Replace the no-break space with a plain one.",
}
_IN_JSON = {r",\s*[}\]]": "JSON allows no comma before } or ].", r"(^|\s)/[/*]": "JSON has no comments."}
_IN_YAML = {r"^ *\t": "Indent with spaces, not tabs."}
# What was meant as a part of the value, going by its key. A comment proper has a space after the "#".
_NO_COMMENT = r"#[^\s#]"
_A_NUMBER = r"#(?!\d+(?:st|nd|rd|th)\b)\d"
_ELEMENTS = (
    "a|article|aside|b|button|dd|dialog|div|dt|em|fieldset|footer|form|h[1-6]|header|i|iframe|img|input|label|li|"
    "main|nav|ol|option|output|p|section|select|span|strong|summary|svg|table|tbody|td|textarea|th|thead|tr|ul"
)
# "#the save button" is prose, and "#cart button" is not.
_A_SELECTOR = rf"{_A_NUMBER}|#(?!\w+[:,]? (?!(?:{_ELEMENTS})\b)\w+(?:\s|$))[^\s#]"
_CUT_OFF = {"selector": _A_SELECTOR, "frame": _A_SELECTOR, "value": _A_NUMBER, "expect": _A_NUMBER}
# The patterns would be slow on a file that is one line.
_WIDEST = 500


def hint_for(text: str, line: int, *, is_json: bool) -> str:
    near = "\n".join(row[:_WIDEST] for row in text.split("\n")[max(0, line - 2) : line])
    slips = _IN_ANY | (_IN_JSON if is_json else _IN_YAML)
    return next((f" {hint}" for slip, hint in slips.items() if re.search(slip, near, re.MULTILINE)), "")


def comment_in_braces(text: str, last_line: int) -> tuple[int, str] | None:
    """Inside { }, a comment takes the closing brace with it, and the parser notices lines later."""
    for number, line in enumerate(text.split("\n")[:last_line], 1):
        unquoted = re.sub(r"\"[^\"]*\"|'[^']*'", '""', line[:_WIDEST])
        if found := re.match(rf"[^#]*?\b(\w+):\s+((?:[^,{{}}#]*\s)?{_NO_COMMENT}[^,{{}}]*)[,}}]", unquoted):
            return number, _about_a_comment(found[1], found[2])
    return None


def comment_after(text: str, end: int, key: object, value: str) -> str | None:
    """`selector: #pay` would be no selector at all, and `selector: form #pay` would be `form`."""
    if key not in _CUT_OFF:
        return None
    # More than one space sets a comment apart from its value.
    start = f" (?:{_CUT_OFF[str(key)]})" if value else rf"[ \t]+{_NO_COMMENT}"
    rest = re.compile(f"{start}.*").match(text, end)
    return _about_a_comment(key, value + rest[0].partition(" # ")[0]) if rest else None


def _about_a_comment(key: object, meant: str) -> str:
    return (
        'in YAML, "#" after a space starts a comment, so a value that starts with "#" needs quotes, as does '
        f'one with " #" in it. Write {key}: {json.dumps(meant.strip()[:80], ensure_ascii=False)}'
    )
