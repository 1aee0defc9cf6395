"""Find the secrets that are told by their shape or by the name beside them. Every search is linear."""

import re
from collections.abc import Iterator
from enum import Enum
from functools import cache
from hashlib import sha256
from importlib import import_module
from typing import NamedTuple

from pytest_reproseed.scrub.secret_fields import (
    RANDOM_PART,
    UNQUOTED,
    Syntax,
    fields,
    is_in_comment_or_string,
    is_secret_for_readers,
    is_secret_literal,
    is_written_out,
    line_before,
    whole_setting,
)
from pytest_reproseed.scrub.secret_names import is_word, looks_random, says_nothing


class SecretKind(str, Enum):
    KNOWN = "known secret"
    SEEN = "learned secret"
    VARIABLE = "value of a secret variable"
    PRIVATE_KEY = "private key"
    TOKEN = "token"
    HEADER = "credential header"
    URL = "credentials in a URL"
    FIELD = "value of a secret field"
    RANDOM = "random-looking token"


class Span(NamedTuple):
    start: int
    end: int
    kind: SecretKind
    mask: str = "<redacted>"


# These modules of detect-secrets know a vendor's tokens by their shape alone.
_VENDORS = (
    "aws azure_storage_key discord github_token gitlab_token mailchimp openai pypi_token sendgrid slack "
    "square_oauth stripe telegram_token twilio"
)
_LONG_RUN = re.compile(r"(?<![\w:=+/.-])[\w:=+/.-]{20,1200}(?![\w:=+/.-])", re.ASCII)
_DIGEST = re.compile(r"[0-9a-f]+")
# These are the tokens that detect-secrets lacks, or finds only at one exact length.
# A token may also follow an escape, as in "\nghp_…" or "%20ghp_…".
_TOKEN = re.compile(
    r"(?=[AGSdeghlnprswxy])(?:(?<![\w-])|(?<=\\[nrt])|(?<=%[0-9A-F]{2})|"
    r"(?<=\[[mK])|(?<=[\[;]\d[mJKGH])|(?<=[\[;]\d\dm)|(?<=[\[;]\d{3}m))(?:"
    r"gh[pousr]_[A-Za-z0-9]{20,}|github_pat_\w{22,}|glpat-[\w-]{20,}|npm_[A-Za-z0-9]{30,}|pypi-AgE[\w-]{30,}"
    r"|sk-(?:ant|proj)-[\w-]{8,}|sk-(?=[a-z_-]*[A-Z0-9])[\w-]{20,}|sk-[a-z]{20,}|hf_[A-Za-z0-9]{30,}"
    r"|[sr]k_(?:live|test)_[A-Za-z0-9]{10,}|whsec_[A-Za-z0-9]{20,}|xox[abeprs]-[A-Za-z0-9-]{10,}"
    r"|A[KS]IA[A-Z0-9]{16}\b|AIza[\w-]{35}|ya29\.[\w-]{20,}|GOCSPX-[\w-]{20,}|SG\.[\w-]{20,}\.[\w-]{20,}"
    r"|do[opr]_v1_[a-f0-9]{64}|shp(?:at|ss|ca|pa)_[a-f0-9]{32}|gsk_[A-Za-z0-9]{40,}|xai-[A-Za-z0-9]{60,}"
    r"|dckr_pat_[\w-]{20,}|lin_api_[A-Za-z0-9]{40}|hvs\.[\w-]{24,}|discord(?:app)?\.com/api/webhooks/[\w/-]{30,}"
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
_ENCODED = re.compile(r"[\w+/-]{20,}", re.ASCII)
_LONGEST_TOKEN = 1000
# An embedded file and a lock file's checksum look as random as a token does.
_DATA = re.compile(r"base64,|\b(?:sha\d+|h1)[=:-]")
# The end of an escape, as in "\n" or "%2F", is no part of the word after it.
_ONE_WORD = re.compile(r"(?:(?<=\\)[nrt]|(?<=%)[0-9A-F]{2}|(?<=[\[;])\d{1,3}m)?([^/]+)")
_MIXED = re.compile(r"(?<![A-Za-z0-9])(?=[A-Z0-9]*[a-z])(?=[a-z0-9]*[A-Z])(?=[A-Za-z]*\d)[A-Za-z0-9]{16,}")
# The rest are searched for in lower case, which is several times faster than ignoring case.
_USER_INFO = re.compile(
    r":\\?/\\?/([^\s/?#\"'<>\\]{1,512}"
    # People leave `/`, `?` and `#` in a password unescaped. Before one of those, a number or a blank is a port.
    r"|[^\s/?#\"'<>\\:@\[]{0,100}:(?!(?:\d*|[{$%*:][^/?#\s]{0,40})[/?#])[^\s\"'<>\\@]{1,200})@"
)
_BEARER = re.compile(r"bearer(?: |%20)([\w.~+/-]{12,}=*)")
_AUTHORIZATION = re.compile(
    r"authorization(?:\\?[\"'])?: {0,4}(?:\\?[\"'])?(?:(?:bearer|basic|token|negotiate|ntlm|apikey) +([^\s\"'\\]+)"
    r"|(?:digest|oauth|aws4-hmac-sha256) (\w{1,40}=[^\r\n\\]+))"
)
_COOKIE = re.compile(
    r"cookie(?:: {0,4}|\\?[\"'][:,] ?\\?[\"'])"
    r"([\w.%-]{1,100}=(?:[^\r\n\"'\\]+|(?<==)\"[^\"\s,:\]}]{1,4096}\")*)"
)
_SIGNED = re.compile(
    r"[?&](?:sig|signature|x-amz-signature|x-goog-signature|auth|pwd|pass)=([^\s&#\"'<>\\]+)"
)
# In these, the name of a secret is not the word before it.
_PAIRS = [
    re.compile(pattern)
    for pattern in (
        r"""auth(?: ?= ?)?\([^,()\n]{1,100}, ?["']([^"'\n]{1,200})["']\)""",
        r"""sess(?:ion)?(?:_?id)?["'](?:, ?["']?value["']?)?: ?["']((?=[^"'\d]{0,200}\d)[\w.%=+/:-]{16,4096})["']""",
    )
]
_ALLOWED = re.compile(r"(?:[^\n\\]|\\[^n]){0,200}?pragma: ?allowlist[ -]secret")
_WORD = rf"""(?:"([^"\n]{{1,200}})"|'([^'\n]{{1,200}})'|(<redacted>|{UNQUOTED}))"""
# A one-letter option means something else in each program, so the program or the value must tell.
_SHORT_OPTIONS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:mysql|mariadb)[\w-]{{0,10}} (?:[^\n|;&]{{0,200}}? )?-p{_WORD}",
        rf"(?:sshpass|(?:docker|podman|az) login|mongo\w{{0,10}}) (?:[^\n|;&]{{0,200}}? )??-p ?{_WORD}",
        rf"redis-cli (?:[^\n|;&]{{0,200}}? )?-a {_WORD}",
        rf"""curl (?:[^\n|;&]{{0,200}}? )?(?:-u ?|--user[ =])["']?[\w.@-]{{1,100}}:({UNQUOTED})""",
        r""" (?:-u ?|--(?:user|auth)[ =])["']?[\w.@-]{2,100}:(?![a-z_-]+(?![^\s"']))([^\s"'\\<>]{6,200})""",
        r""" ["']?-p(?=[^\s"']{0,200}[A-Z!@#%])(?=[^\s"']{0,200}\d)([^\s"'\\<>:/=]{6,200})(?![^\s"'])""",
    )
]


def shapes(text: str) -> Iterator[Span]:
    """Yield all that a reader should not see, at the price of some false alarms."""
    yield from tokens(text)
    for found in _SHORTENED.finditer(text) if "..." in text else ():
        yield Span(*found.span(), SecretKind.TOKEN)
    lower = _lower(text)
    for found in _USER_INFO.finditer(lower):
        user, colon, password = found[1].partition(":")
        if not says_nothing(password) if colon else len(user) >= 16 and not says_nothing(user):
            yield Span(*found.span(1), SecretKind.URL)
    yield from _headers(lower)
    yield from _pairs(text, lower)
    yield from _short_options(text)
    for field in fields(text, lower):
        if is_secret_for_readers(field):
            yield Span(field.start, field.end, SecretKind.FIELD)


def code_shapes(text: str, path: str = "") -> Iterator[Span]:
    """Yield the secrets that are written out, and nothing that could be a name. `path` tells the syntax."""
    return (span for span in _written_out(text, path) if not is_made_up(text, span))


def is_made_up(text: str, span: Span) -> bool:
    """Say whether the line goes on with the comment by which detect-secrets is told of a made-up value."""
    return bool(_ALLOWED.match(text, span.end))


def _written_out(text: str, path: str) -> Iterator[Span]:
    yield from tokens(text)
    lower, syntax = _lower(text), Syntax.of(path)
    for found in _USER_INFO.finditer(text):
        user, colon, password = found[1].partition(":")
        secret = password if colon else user
        if is_written_out(secret) and (password != user if colon else RANDOM_PART.search(user)):
            yield Span(found.end(1) - len(secret), found.end(1), SecretKind.URL)
    yield from _pairs(text, lower)
    for span in (*_headers(lower), *_short_options(text)):
        value = text[span.start : span.end]
        is_text = syntax is not Syntax.PROGRAM or is_in_comment_or_string(line_before(text, span.start))
        is_opaque = span.kind is SecretKind.FIELD or (len(value) >= 8 and re.search(r"\d|[a-z][A-Z]", value))
        if is_text and is_opaque and is_written_out(value):
            yield span
    for field in fields(text, lower):
        if syntax is Syntax.SETTINGS:
            field = whole_setting(field, text)
        if is_secret_literal(field, syntax):
            yield Span(field.start, field.end, SecretKind.FIELD)


def _lower(text: str) -> str:
    # The one letter whose lower case is longer would shift every place after it.
    return text.replace("\u0130", "I").lower()


def tokens(text: str) -> Iterator[Span]:
    """Yield the secrets that their own shape gives away, whatever stands beside them."""
    for kind, pattern in ((SecretKind.PRIVATE_KEY, _PRIVATE_KEY), (SecretKind.TOKEN, _TOKEN)):
        for found in pattern.finditer(text):
            yield Span(*found.span(), kind)
    # Some of the library's patterns go back over a long text, and loading them takes a while.
    for run in _LONG_RUN.finditer(text):
        if RANDOM_PART.search(run[0]) and not _DIGEST.fullmatch(run[0]):
            for found in _vendor_tokens().finditer(text, *run.span()):
                yield Span(*found.span(), SecretKind.TOKEN)


def random_tokens(text: str) -> Iterator[Span]:
    """Yield the words that only look random. They may be ids, so each mask ends in a hash that tells them apart."""
    for run in _ENCODED.finditer(text):
        if len(run[0]) > _LONGEST_TOKEN or _DATA.search(text, max(0, run.start() - 8), run.start() + 7):
            continue
        for word in _ONE_WORD.finditer(text, *run.span()):
            if len(word[1]) >= 20 and any(map(looks_random, _MIXED.findall(word[1]))):
                mask = f"redacted-{sha256(word[1].encode()).hexdigest()[:6]}"
                yield Span(*word.span(1), SecretKind.RANDOM, mask)


@cache
def _vendor_tokens() -> re.Pattern[str]:
    patterns = [
        pattern.pattern
        for vendor in _VENDORS.split()
        for detector in vars(import_module(f"detect_secrets.plugins.{vendor}")).values()
        if isinstance(detector, type) and isinstance(rules := vars(detector).get("denylist"), list | tuple)
        for pattern in rules
        if not pattern.flags & re.VERBOSE
    ]
    return re.compile(rf"(?<![A-Za-z0-9])(?:{'|'.join(patterns)})(?![A-Za-z0-9])")


def _headers(lower: str) -> Iterator[Span]:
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


def _pairs(text: str, lower: str) -> Iterator[Span]:
    for found in (found for pattern in _PAIRS for found in pattern.finditer(lower)):
        if is_written_out(text[found.start(1) : found.end(1)]):
            yield Span(*found.span(1), SecretKind.FIELD)


def _short_options(text: str) -> Iterator[Span]:
    for pattern in _SHORT_OPTIONS if "-" in text else ():
        for found in pattern.finditer(text):
            if found.lastindex and not says_nothing(found[found.lastindex]):
                yield Span(*found.span(found.lastindex), SecretKind.FIELD)
