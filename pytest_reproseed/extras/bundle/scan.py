"""Look through files for what should not be shared. It reports places, and never the secrets."""

import io
import re
import zipfile
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path

from pytest_reproseed.extras.bundle.format import MB, MOST_BYTES
from pytest_reproseed.extras.bundle.text import printable
from pytest_reproseed.scrub.redaction import find_secrets
from pytest_reproseed.scrub.secret_names import is_secret_path

_PERSONAL = (
    r"/(?:home|Users)/[\w.-]+|/root/|/(?:private/)?var/folders/|/tmp/pytest-of-|[A-Za-z]:\\{1,2}Users\\"
)


class Severity(str, Enum):
    HIGH = "high"
    LOW = "low"


@dataclass(frozen=True)
class Finding:
    file: str
    line: int | None
    what: str
    severity: Severity

    def describe(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return printable(f"{self.severity.value:<5} {place}: {self.what}")


def scan(
    files: Mapping[str, bytes], root: Path | None = None, paths: Mapping[str, str] | None = None
) -> Iterator[Finding]:
    """Rate as high what is surely a secret, and as low what a person should judge.

    `root` is the project's. `paths` has the real path of each file that is stored under another name.
    """
    ours = [re.escape(str(path)) + r"\b" for path in (root, Path.home()) if path and path.name]
    absolute = re.compile(rf"(?:(?<![\w./-])|(?<=file://))(?:{'|'.join([_PERSONAL, *ours])})")
    for name, content in _with_traces(files):
        if is_secret_path(name):
            yield Finding(name, None, "a file that looks secret", Severity.HIGH)
        text = content.decode(errors="replace")
        sure = dict.fromkeys(find_secrets(text, in_code=True, path=(paths or {}).get(name, name)))
        yield from (Finding(name, one.line, one.kind.value, Severity.HIGH) for one in sure)
        if "\0" in text:
            continue
        lines = {one.line for one in sure}
        for one in dict.fromkeys(find_secrets(text)):
            if one.line not in lines:
                yield Finding(name, one.line, f"perhaps a secret ({one.kind.value})", Severity.LOW)
        for number, line in enumerate(text.split("\n"), 1):
            if absolute.search(line):
                yield Finding(name, number, "absolute path", Severity.LOW)


def _with_traces(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """A trace is a zip, in which nothing would be found."""
    room = MOST_BYTES
    for name, content in sorted(files.items()):
        yield name, content
        if re.fullmatch(r"run/trace.*\.zip", name):
            with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as trace:
                for entry in trace.infolist():
                    if room > 0 and entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        inner = trace.open(entry).read(50 * MB)
                        room -= len(inner)
                        yield f"{name}/{entry.filename}", inner
