"""Write `report.html`, one file that needs no other and can make no request."""

import base64
import hashlib
import re
from collections.abc import Sequence
from importlib import resources
from pathlib import Path

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from pytest_reproseed.engine.rate import Rate
from pytest_reproseed.files import write_atomically
from pytest_reproseed.report import summary
from pytest_reproseed.report.folder import PAGE, SCREENSHOT
from pytest_reproseed.report.model import Report
from pytest_reproseed.report.page import wording
from pytest_reproseed.report.page.grid import grid_of
from pytest_reproseed.report.page.lanes import lanes_of, legend_of

# These are the control characters, and those that turn the direction of the text around them.
_UNSEEN = re.compile("[\0-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")
_TOKENS = re.compile(
    r"""(?P<comment>\#.*)|(?P<string>(?s:\"\"\".*?\"\"\")|"(?:\\.|[^"\\\n])*"|'(?:\\.|[^'\\\n])*')"""
    r"|(?P<keyword>\b(?:and|as|assert|class|def|elif|else|except|finally|for|from|if|import|in|not|or|return|try|while|with|yield)\b)"
)


def write_page(report: Report, folder: Path, flags: Sequence[str] = ()) -> None:
    """`report` has been redacted, and so have the `flags` that the page's commands repeat."""
    picture = (folder / SCREENSHOT).read_bytes() if SCREENSHOT in report.artifacts else None
    write_atomically(folder / PAGE, page_of(report, picture, flags).encode(errors="backslashreplace"))


def page_of(report: Report, screenshot: bytes | None = None, flags: Sequence[str] = ()) -> str:
    grid, lanes = grid_of(report), lanes_of(report)
    # The policy allows no style attribute, so what varies goes in here.
    style = _asset("page.css") + f":root {{ --steps: {len(grid.columns)}; --cell: {grid.cell}px; }}\n"
    script = _asset("page.js")
    templates = Environment(
        loader=PackageLoader(__name__, "."),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_visible,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    templates.filters.update(duration=wording.duration, why=wording.why, highlighted=_highlighted)
    return templates.get_template("page.html.j2").render(
        report=report,
        flags=flags,
        grid=grid,
        lanes=lanes,
        legend=legend_of(lanes),
        wording=wording,
        summary=summary,
        Rate=Rate,
        screenshot=screenshot and base64.b64encode(screenshot).decode(),
        style=Markup(style),
        script=Markup(script),
        policy=f"default-src 'none'; img-src data:; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'",
    )


def _asset(name: str) -> str:
    return resources.files(__name__).joinpath(name).read_text(encoding="utf-8")


def _hash(text: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(text.encode()).digest()).decode()}'"


def _visible(value: object) -> object:
    if isinstance(value, str) and not isinstance(value, Markup):
        return _UNSEEN.sub(lambda found: ascii(found[0])[1:-1], value.replace("\r\n", "\n"))
    return value


def _highlighted(source: str) -> Markup:
    """Every character stays, since this is what the copy button takes."""
    parts: list[str] = []
    place = 0
    for token in _TOKENS.finditer(source):
        parts += [
            source[place : token.start()],
            Markup('<span class="{}">{}</span>').format(token.lastgroup, token[0]),
        ]
        place = token.end()
    return Markup().join([*parts, source[place:]])
