"""Put a user's text into Python source so that it stays text."""

import re
import textwrap
import unicodedata
from collections.abc import Mapping, Sequence


def literal(value: object) -> str:
    if isinstance(value, str):
        written = repr(value)
        return written if '"' in value or written[0] == '"' else f'"{written[1:-1]}"'
    if isinstance(value, float) and value.is_integer():
        return repr(int(value))
    if isinstance(value, Mapping):
        return "{" + ", ".join(f"{literal(key)}: {literal(inner)}" for key, inner in value.items()) + "}"
    if isinstance(value, list | tuple):
        return "[" + ", ".join(map(literal, value)) + "]"
    return repr(value)


def arguments(args: Sequence[object], options: Mapping[str, object]) -> str:
    named = (f"{name}={literal(value)}" for name, value in options.items() if value is not None)
    return ", ".join([*map(literal, args), *named])


def docstring(paragraphs: Sequence[str]) -> str:
    def escaped(text: str) -> str:
        plain = "".join(char if char.isprintable() and char != "\\" else repr(char)[1:-1] for char in text)
        return re.sub(r'"(?="")', r'\\"', plain)

    def filled(line: str) -> str:
        hanging = "    " if line.startswith(" ") else ""
        return textwrap.fill(
            escaped(line), 85, subsequent_indent=hanging, break_long_words=False, break_on_hyphens=False
        )

    return '"""' + "\n\n".join("\n".join(map(filled, text.split("\n"))) for text in paragraphs) + '\n"""\n'


def identifier(text: str) -> str:
    """The part of a function or module name that stands for `text`."""
    # Python reads names in this form, and a file's name may have 255 bytes.
    letters = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).lower())
    name = re.sub("_+", "_", "".join(char if f"_{char}".isidentifier() else "_" for char in letters))
    return name.strip("_").encode()[:80].decode(errors="ignore")
