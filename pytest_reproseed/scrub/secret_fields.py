"""Find the values that stand beside a secret's name, as in `password: x` or `--token x`.

What people read may lose any such value. A file that must still run loses only literals, so that
`password = form.password` stays.
"""

import re
import string
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from pytest_reproseed.scrub.secret_names import (
    is_password_name,
    is_secret_name,
    is_stand_in,
    is_word,
    says_nothing,
)


class Syntax(Enum):
    """The kind of text decides what a value without quotes is."""

    PROGRAM = auto()
    SETTINGS = auto()
    UNKNOWN = auto()

    @classmethod
    def of(cls, path: str) -> "Syntax":
        name = path.rpartition("/")[2].lower()
        if _PROGRAM_FILE.search(name):
            return cls.PROGRAM
        return cls.SETTINGS if _SETTINGS_FILE.search(name) else cls.UNKNOWN


class Form(Enum):
    QUOTED = auto()
    """`name = "value"`, or `<name>value</name>`."""
    BESIDE = auto()
    """`name == "value"`, or `("NAME", "value")`."""
    TYPED = auto()
    """`locator("#name").fill("value")`."""
    JOINED = auto()
    """`name=value`."""
    BARE = auto()
    """`name: value`, `name = value` or `--name value`."""


class Field(NamedTuple):
    name: str
    value: str
    start: int
    form: Form
    before: str
    """The line up to the name, or the end of that."""

    @property
    def end(self) -> int:
        return self.start + len(self.value)


_PROGRAM_FILE = re.compile(
    r"\.(?:py[iwx]?|[cm]?[jt]sx?|vue|svelte|html?|j2|s?css|rb|go|rs|java|kts?|scala|swift|[ch](?:pp)?|cc|cs|php"
    r"|pl|lua|exs?|dart|sql|tf|proto|graphql|gql)$"
)
_SETTINGS_FILE = re.compile(
    r"\.(?:ya?ml|ini|cfg|co?nf|config|properties|toml|service|(?:ba|z)?sh|mk)$|\.env\b|^(?:docker|make|proc)file"
)
_NAME_END = re.compile(
    r"(?:token|secret|pass(?:w(?:or)?d[12]?|phrase|code)?|pwd?|credentials?|authorization|key(?:_base)?|jwt"
    r"|sess(?:ion[_-]?)?id|confirm(?:ation)?)(?=[\\\"'\]:= \t>]|%5d=)"
)
_IN_NAMES = string.ascii_letters + string.digits + "_.-"
_LOOK_BACK = 200
RANDOM_PART = re.compile(r"(?<![A-Za-z0-9])(?=[A-Za-z]*\d)[A-Za-z0-9]{12,}")
_STRING = (
    r"""[br]?(?:"{2}(?=")|'{2}(?='))?(?:"((?:[^"\\\n]|\\.){1,4096})"|'((?:[^'\\\n]|\\.){1,4096})'"""
    r"""|\\"((?:[^"\\\n]|\\\\\\"|\\[^"]){1,4096})\\")"""
)
_CLOSING = r"""(?:\\?["'])?\]?[ \t]{0,40}"""
# A value without quotes runs to the next space. Only the text around it ends it sooner, with an escaped line
# break, a closing tag, or quotes that nothing of a word follows. `<NAME>` is a placeholder.
UNQUOTED = (
    r"""(?!["'`]|<[a-zA-Z][^<>\n]{0,200}>)(?:[^\s"'`<>\\]|\\{1,8}(?![\\nrt"'\s])|>(?=[^\s"'])"""
    r"""|<(?!/|br\b|redacted>|credential>)|["'`]{1,8}(?=[\w!@#$%^&*~?=|-]))+"""
)
_IN_A_QUERY = re.compile(r"(?:\?|(?<!&)&(?:amp;)?|\\u0026)[\w.%\[\]-]*$")
_PARAMETER = re.compile(r"(?:\]|%5d)?=([^\s&\"'`<>\\]*)(&(?:amp;)?[\w.%\[\]-]{1,100}=)?")
_TYPES = r"(?:fill|type|press_?sequentially|send_?keys)"
_FORMS = (
    (Form.QUOTED, re.compile(rf"{_CLOSING}(?::=?|=>?|: ?\w{{1,20}} ?=)[ \t]{{0,40}}{_STRING}")),
    (Form.TYPED, re.compile(rf"[\"'\]]{{1,3}}\)\.{_TYPES}\({_STRING}")),
    (Form.BESIDE, re.compile(rf"{_CLOSING}(?:[=!]==?|(?<=[\"']),) {{0,4}}{_STRING}")),
    (Form.QUOTED, re.compile(r">([^<>\n]{1,512})</")),
    (Form.JOINED, re.compile(rf"(?:\]|%5d)?=(?!=)({UNQUOTED})")),
    (Form.BARE, re.compile(rf"(?::[ \t]{{1,40}}|[ \t]{{1,40}}[=:][ \t]{{0,40}}|= )(?![=>])({UNQUOTED})")),
)
_AFTER_AN_OPTION = (
    (Form.QUOTED, re.compile(rf" {_STRING}")),
    (Form.BARE, re.compile(rf" (?![<>])({UNQUOTED})")),
)
_REST_OF_A_SETTING = re.compile(r"[^\r\n]{1,4096}?(?=[ \t]+[#;]|[ \t]*(?:[\r\n]|\Z))")

_CALL = re.compile(r"[A-Za-z_][\w.]*(?:[(\[].*|[,)]+:?)|[(\[{].*")
_LISTED = re.compile(r"[\"'][#\w ]*$")
_ARGUMENT = re.compile(r"=(?:[a-z_][\w.]{0,80}[(\[,)]|[(\[{])")
_EXPRESSION = re.compile(rf"{_CALL.pattern}|[A-Za-z_]\w*(?:[?!]?\.\w+)+[;:]?|[A-Za-z_|]+[?;:.`]*")
_TEMPLATE = re.compile(
    r"\{[\w.\[\]'\"!: ]*\}|\{[{%]|\$[({]|^\$[A-Za-z_]\w*$|%[s(]|<[%?]|<redacted>|<credential>"
)
# A version, a path, an address, a selector, an option, a variable's name, or YAML's own syntax.
_SOMETHING_ELSE = re.compile(
    r"[~^<>=v ]*\d+(?:\.[\dx*]+)+.*|(?:workspace|npm|file|https?):.*|latest|[.~]{0,2}/[\w./-]*"
    r"|[#.][A-Za-z_-]+|\w*\[[\w-]+=.*\]|--?[a-z-]+|[A-Z]+(?:_[A-Z]+)+|[!&*][a-z_]+(?: .*)?|[|>][+-]?"
)
# These follow the name in a message or in prose.
_PROSE = re.compile(
    r"required|optional|missing|expired|changed|updated|unknown|mismatch|options|argument|parameter|instead|without"
    r"|boolean|(?:[A-Z][a-z]+){2,}"
)


def fields(text: str, lower: str) -> Iterator[Field]:
    """Yield each value that follows a secret's name. `lower` is the text in lower case."""
    place = 0
    while ending := _NAME_END.search(lower, place):
        place = ending.end()
        line = line_before(text, place)
        before = line.rstrip(_IN_NAMES)
        name = line[len(before) :]
        is_a_constant_key = name.isupper() and name.endswith("_KEY")
        if (is_secret_name(name) or is_a_constant_key) and (
            found := _value_after(name, before, lower, place)
        ):
            form, start, end = found
            field = Field(name, text[start:end], start, form, before)
            # A `CACHE_KEY` is a name, and a `STRIPE_KEY` is not.
            if (is_secret_name(name) or RANDOM_PART.search(field.value)) and not _is_closing_quote(
                field, text
            ):
                place = end if form is Form.JOINED else place
                yield field


def line_before(text: str, place: int) -> str:
    """Return the end of the line up to that place. Text inside JSON has its line breaks escaped."""
    return text[max(0, place - _LOOK_BACK) : place].rpartition("\n")[2].rpartition("\\n")[2]


def _value_after(name: str, before: str, lower: str, place: int) -> tuple[Form, int, int] | None:
    # A traceback shows `login(password=password)`, which gives nothing away.
    if before.endswith(("(", ", ")) and _ARGUMENT.match(lower, place):
        return None
    for form, pattern in (*_FORMS, *(_AFTER_AN_OPTION if name.startswith("--") else ())):
        if form is Form.JOINED and (span := _in_a_query(name, before, lower, place)):
            return (form, *span) if span[0] < span[1] else None
        if found := pattern.match(lower, place):
            start, end = found.span(found.lastindex or 0)
            if lower[place] == ">" and not lower.startswith(f"</{name.lower()}>", end):
                return None
            return form, start, end
    return None


def _in_a_query(name: str, before: str, lower: str, place: int) -> tuple[int, int] | None:
    """Return the value's place if it stands in a query or a form body. Only there does `&` end a value."""
    if not (found := _PARAMETER.match(lower, place)):
        return None
    if _IN_A_QUERY.search(before):
        return found.start(1), found.start(1) + len(found[1].partition("#")[0])
    # Nothing stands before the first field of a form, but another field follows it.
    return found.span(1) if found[2] and not (name.startswith("-") or name.isupper()) else None


def is_secret_for_readers(field: Field) -> bool:
    if says_nothing(field.value):
        return False
    if field.form in (Form.QUOTED, Form.JOINED):
        return True
    if field.form is Form.BARE and not _CALL.fullmatch(field.value):
        # "Unexpected token: end" is prose. `token: hunter2` and `X-Api-Key: abc` are not.
        is_odd = len(field.value) >= 6 and not re.fullmatch(r"[A-Za-z_.]{1,19}[.,;:]?|-.*", field.value)
        if is_odd or field.name.lower().startswith("x-"):
            return True
    return is_secret_literal(field, Syntax.UNKNOWN)


def whole_setting(field: Field, text: str) -> Field:
    """Extend a value to the end of its line, as YAML and INI files read it."""
    is_setting = field.form is Form.BARE and _begins_its_line(field) and not field.name.startswith("--")
    rest = _REST_OF_A_SETTING.match(text, field.start) if is_setting else None
    return field._replace(value=rest[0]) if rest else field


def is_secret_literal(field: Field, syntax: Syntax) -> bool:
    """Say whether the value is written out there, and is no name, label or template."""
    name, value = field.name, field.value
    if not is_written_out(value) or _SOMETHING_ELSE.fullmatch(value) or _is_label(name, value):
        return False
    if not is_password_name(name) and (
        len(value) < 8 or is_word(value) or re.fullmatch(r"[A-Za-z_]{1,24}|\W.*|.*\s.*", value)
    ):
        return False
    if field.form in (Form.QUOTED, Form.TYPED):
        return True
    if field.form is Form.BESIDE and re.search(rf"{_TYPES}\([\"'][^\"']*$", field.before):
        return True
    if field.form is Form.BESIDE:
        # `["password", "address1"]` is a list of names, and `getenv("DB_PASSWORD", "x")` has a default.
        is_list = _LISTED.search(field.before) and not (name.isupper() or name.startswith("--"))
        return not (is_list or is_secret_name(value) or (is_word(value) and not value.islower()))
    if syntax is Syntax.PROGRAM and not is_in_comment_or_string(field.before):
        return len(re.findall(r"\d+[A-Za-z]", value)) >= 3 and value.isalnum()
    if syntax is Syntax.SETTINGS and (field.form is Form.JOINED or _begins_its_line(field)):
        return not _CALL.fullmatch(value) or not value.endswith((")", "]", "}", "(", "[", "{", ","))
    if is_secret_name(value.rstrip(",;)")):
        return False
    if not _EXPRESSION.fullmatch(value):
        return len(value) >= 6
    is_given = name.startswith("--") or name.isupper() or field.before.endswith(("?", "&", ";"))
    is_setting = syntax is Syntax.UNKNOWN and _begins_its_line(field)
    return (is_given or is_setting) and value.isalpha() and len(value) >= 7 and not _PROSE.fullmatch(value)


def is_written_out(value: str) -> bool:
    return len(value) >= 4 and not (says_nothing(value) or is_stand_in(value) or _TEMPLATE.search(value))


def is_in_comment_or_string(before: str) -> bool:
    """Judge by the line so far. The start of a very long one is not known, and it is taken for code."""
    if len(before) > _LOOK_BACK - 50:
        return False
    return bool(re.search(r"(?:^|\s)(?:#|//|--|/?\*) ", before)) or any(before.count(q) % 2 for q in "\"'`")


def _begins_its_line(field: Field) -> bool:
    return not field.before.strip(" \t-+#")


def _is_closing_quote(field: Field, text: str) -> bool:
    """Say whether the quote after the name ends a string, as in `ask("Password: "), ask("Again")`."""
    quote = text[field.start - 1]
    if quote not in "\"'" or field.value[0] not in " ),+;.%]}":
        return False
    line = text[max(0, field.start - _LOOK_BACK) : field.start].rpartition("\n")
    return line[2].count(quote) % 2 == 0 or (not line[1] and field.start > _LOOK_BACK)


def _is_label(name: str, value: str) -> bool:
    """Say whether the value only repeats the name, as in `RESET_PASSWORD = "reset-password"`."""
    letters, named = (re.sub(r"[\W_]", "", text.lower()) for text in (value, name))
    is_sentence = " " in value and re.search(r"(?i)\b(?:password|secret|key)s?\b", value)
    return bool(is_sentence) or bool(letters and letters in named)
