"""Secrets that are told by their shape or by the name beside them. Every search is linear in the text."""

import re
import string
from collections.abc import Iterator
from enum import Enum
from typing import NamedTuple


class SecretKind(str, Enum):
    KNOWN = "known secret"
    VARIABLE = "value of a secret variable"
    PRIVATE_KEY = "private key"
    TOKEN = "token"
    HEADER = "credential header"
    URL = "credentials in a URL"
    FIELD = "value of a secret field"


class Span(NamedTuple):
    start: int
    end: int
    kind: SecretKind
    mask: str = "<redacted>"


_SECRET_NAME = re.compile(
    r"(?:token|secret|passw(?:or)?d[12]?|passphrase|passcode|credentials?|authorization|(?<![a-z])jwt"
    r"|(?:api|access|secret|private|signing|encryption|master|session|subscription|auth)[_-]?key"
    r"|password[_-]?confirm(?:ation)?|session[_-]?id|sessid|[_-](?:pwd|pass))$"
)
# Named like a secret, and no secret: a fetch option, and the headers that concern it.
_HARMLESS = {"", "true", "false", "null", "none", "undefined", "include", "omit", "same-origin"}
_PLACEHOLDER = re.compile(r"(?:\w+ )?(?:<[\w :-]+>|\$\{?\w+\}?|\$?\{\{?[^{}]*\}\}?|\*+|%s)")


def is_secret_name(name: str) -> bool:
    """Of a field or a parameter. The last word decides: `max_tokens` and `token_type` are not."""
    return bool(_SECRET_NAME.search(name[-40:].lower()))


def is_credential_header(name: str) -> bool:
    name = name.lower()
    return name in ("cookie", "set-cookie") or name.endswith("-auth") or is_secret_name(name)


def is_word(value: str) -> bool:
    """It could as well be ordinary text."""
    return len(value) <= 14 and value.isalpha()


def says_nothing(value: str) -> bool:
    return value.lower() in _HARMLESS or bool(_PLACEHOLDER.fullmatch(value))


# A token may also follow an escape, as in "\nghp_…" or "%20ghp_…".
_TOKEN = re.compile(
    r"(?=[AGSeghnprswxy])(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|"
    r"(?<=\[[mK])|(?<=[\[;]\d[mJKGH])|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m))(?:"
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}"
    r"|sk-(?:ant|proj)-[\w-]{8,}|sk-(?=[a-z_-]*[A-Z0-9])[\w-]{20,}|sk-[a-z]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}|xox[abeprs]-[A-Za-z0-9-]{10,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}|SG\.[\w-]{20,}\.[\w-]{20,}"
    r"|hooks\.slack\.com/services/[\w/]{20,}|eyJ[\w-]{8,}\.[\w-]{2,}\.[\w-]*)",
    re.ASCII,
)
_SHORTENED = re.compile(
    r"(?<![\w-])(?:gh[pousr]_|github_pat_|glpat-|sk-|[sr]k_live_|xox[abeprs]-|AIza)[\w-]{1,40}\.\.\.[\w-]{6,}"
)
_PRIVATE_KEY = re.compile(
    r"-----BEGIN [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    r"(?:[^-]*(?:-(?!----)[^-]*){0,40}-----END [A-Z0-9 ]{0,20}PRIVATE KEY(?: BLOCK)?-----"
    # Output that was cut short has no last line.
    r"|(?:(?:\s|\\{1,2}[nr]){1,40}[A-Za-z0-9+/=]{16,})+)"
)
# The rest are searched for in lower case, which is several times faster than ignoring case.
_USER_INFO = re.compile(r":\\?/\\?/([^\s/?#\"'<>\\]{1,512})@")
_BEARER = re.compile(r"bearer(?: |%20)([\w.~+/-]{12,}=*)")
_AUTHORIZATION = re.compile(
    r"authorization: {0,4}(?:(?:bearer|basic|token|negotiate|ntlm|apikey) +([^\s\"'\\]+)"
    r"|(?:digest|oauth|aws4-hmac-sha256) (\w{1,40}=[^\r\n\\]+))"
)
_COOKIE = re.compile(
    r"cookie(?:: {0,4}|\\?[\"'][:,] ?\\?[\"'])"
    r"([\w.%-]{1,100}=(?:[^\r\n\"'\\]+|(?<==)\"[^\"\s,:\]}]{1,4096}\")*)"
)
_SIGNED = re.compile(
    r"[?&](?:sig|signature|x-amz-signature|x-goog-signature|auth|pwd|pass)=([^\s&#\"'<>\\]+)"
)
_NAME_END = re.compile(
    r"(?:token|secret|pass(?:w(?:or)?d[12]?|phrase|code)?|pwd|credentials?|authorization|key|jwt|sess(?:ion[_-]?)?id"
    r"|confirm(?:ation)?)(?=((?:\\?[\"'])?\]? {0,4}[:=]|%5d=)| )"
)
_IN_NAMES = string.ascii_lowercase + string.digits + "_.-"
_LONGEST_PREFIX = len("subscription_")
_QUOTED = re.compile(
    r"""(?:\\?["'])?\]? {0,4}(?::|=>?) {0,4}b?(?:"((?:[^"\\\n]|\\.){1,4096})"|'((?:[^'\\\n]|\\.){1,4096})'"""
    r"""|\\"((?:[^"\\\n]|\\\\\\"|\\[^"]){1,4096})\\")"""
)
_PARAMETER = re.compile(r"(?:\]|%5d)?=([^\s&#\"'<>\\=][^\s&#\"'<>\\]*)")
_BARE = re.compile(r"(?:: {1,4}| = | )([^\s\"'<>\\]+)")
_GLANCE = 80
_CODE = re.compile(r"[a-z_][\w.]*(?:[(\[].*|[,)]+:?)|[(\[{].*")


def sure_shapes(text: str) -> Iterator[Span]:
    """Those that are secrets wherever they stand, be it in code."""
    for kind, pattern in ((SecretKind.PRIVATE_KEY, _PRIVATE_KEY), (SecretKind.TOKEN, _TOKEN)):
        for found in pattern.finditer(text):
            yield Span(*found.span(), kind)
    for found in _USER_INFO.finditer(text):
        password = found[1].partition(":")[2]
        if len(password) >= 6 and not is_word(password) and not re.search(r"[{$(\[*]|%[s(]", password):
            yield Span(found.end(1) - len(password), found.end(1), SecretKind.URL)


def shapes(text: str) -> Iterator[Span]:
    yield from sure_shapes(text)
    for found in _SHORTENED.finditer(text) if "..." in text else ():
        yield Span(*found.span(), SecretKind.TOKEN)
    # The one letter whose lower case is longer would shift every place after it.
    lower = text.replace("\u0130", "I").lower()
    for found in _USER_INFO.finditer(lower):
        user, colon, password = found[1].partition(":")
        if not says_nothing(password) if colon else len(user) >= 16 and not says_nothing(user):
            yield Span(*found.span(1), SecretKind.URL)
    for found in _BEARER.finditer(lower):
        if not is_word(found[1].rstrip(".")):
            yield Span(*found.span(1), SecretKind.HEADER)
    for kind, pattern in (
        (SecretKind.HEADER, _AUTHORIZATION),
        (SecretKind.HEADER, _COOKIE),
        (SecretKind.URL, _SIGNED),
    ):
        for found in pattern.finditer(lower):
            if not says_nothing(found[found.lastindex or 0]):
                yield Span(*found.span(found.lastindex or 0), kind)
    yield from _fields(lower)


def _fields(lower: str) -> Iterator[Span]:
    place = 0
    while ending := _NAME_END.search(lower, place):
        place = ending.end()
        before = lower[max(0, place - 80) : place]
        lead = before.rstrip(_IN_NAMES)
        name = before[len(lead) :]
        # Without a colon or an equals sign, only an option has a value.
        if not (ending[1] or name.startswith("--")):
            continue
        if is_secret_name(name[-len(ending[0]) - _LONGEST_PREFIX :]) and (
            value := _value(lower, place, name, lead)
        ):
            place = value.end()
            group = value.lastindex or 0
            if not says_nothing(value[group]):
                yield Span(*value.span(group), SecretKind.FIELD)


def _value(lower: str, place: int, name: str, before: str) -> re.Match[str] | None:
    if found := _QUOTED.match(lower, place):
        return found
    if found := _PARAMETER.match(lower, place, place + _GLANCE):
        # A traceback shows `login(password=password)`, which gives nothing away.
        is_code = before.endswith(("(", ", ")) and _CODE.fullmatch(found[1])
        return None if is_code else _PARAMETER.match(lower, place)
    if not (found := _BARE.match(lower, place)) or _CODE.fullmatch(found[1]):
        return None
    if name.startswith("x-") and lower[place] == ":":
        return found
    # "Unexpected token: end" is prose. `password: hunter2` and `--password hunter2` are not.
    is_setting = name.startswith("--") or found[0].startswith((":", " = "))
    is_odd = len(found[1]) >= 6 and not re.fullmatch(r"[a-z_.]{1,19}[.,;:]?|-.*", found[1])
    return found if is_setting and is_odd else None
