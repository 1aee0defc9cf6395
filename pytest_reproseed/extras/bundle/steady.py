"""A Python failure's text, without what differs between two runs or two machines."""

import re

from pytest_reproseed.scrub.volatile import normalize

_MASKS = [
    (r"[^\s'\"]{0,200}/pytest-of-[^/\s]+/pytest-\d+(?:/popen-gw\d+)?", "<tmp>"),
    (r"(?:(?:/private)?/var/folders/[\w+/-]+/T|/tmp)/tmp\w{8}", "<tmp>"),
    (
        r"[^\s'\"(]{0,200}/(?:(?:site|dist)-packages|sandbox/lent|sandbox/site/\d+|lib/python3\.\d+)/",
        "<library>/",
    ),
    # Whether pytest names the type depends on quotes in the explanation.
    (r"^AssertionError: (?=assert )", ""),
    (r"/tmp/home\b", "~"),
    # pytest shortens a long value in the middle, which leaves the ends of an address or a path.
    (r"\.\.\.[\w ]{0,30}?(?:0?x)?[0-9a-f]{6,}>", "...>"),
    (r"\b(pid[ =:]+)\d+", r"\1<pid>"),
    (r"(?<= id=')\d+(?='>)", "<mock>"),
    # A time that has microseconds was read from a clock.
    (r"\bdatetime\((?:\d+, ){6}\d+", "datetime(<now>"),
]
_SET = re.compile(r"""\{((?:'[^'\n]{0,500}'|"[^"\n]{0,500}"|[^{}:'"]){1,2000})\}""")


def masked(text: str) -> str:
    for pattern, mask in _MASKS:
        text = re.sub(pattern, mask, text)
    # The order of a set changes from process to process.
    return _SET.sub(lambda found: "{" + ", ".join(sorted(found[1].split(", "))) + "}", text)


def steady(text: str, most: int = 2000) -> str:
    """Its start, on one line. It is cut after the masking, since a path is longer on one machine."""
    return " ".join(normalize(masked(text[: 2 * most])).split())[:most]
