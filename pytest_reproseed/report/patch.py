"""Write the repair of a test as a patch, and apply that only to the very file for which it was proven."""

import difflib
import hashlib
import io
import re
import tokenize
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.git import GitError, git
from pytest_reproseed.scrub.redaction import redact_code, redact_learned

# git passes over what comes before the first file's name.
_HEADER = re.compile(
    rb"pytest-reproseed proved this for the file with the SHA-256 (\w{64})\.\n--- a/(.*?)\t?\n"
)


def make_patch(root: Path, path: Path, before: str, after: str, context: int) -> bytes:
    """`before` and `after` are the file's text. The patch has its bytes, with their encoding and line ends.

    It has fewer lines of context if those would show a secret.
    """
    stored = path.read_bytes()
    old = stored.splitlines(keepends=True)
    encoding = tokenize.detect_encoding(io.BytesIO(stored).readline)[0].removesuffix("-sig")
    newline = "\r\n" if old[0].endswith(b"\r\n") else "\n"
    lines = after.split("\n")[:-1]
    new: list[bytes] = []
    for kind, start, end, first, last in difflib.SequenceMatcher(
        None, before.split("\n")[:-1], lines, False
    ).get_opcodes():
        edited = [(line + newline).encode(encoding, "backslashreplace") for line in lines[first:last]]
        new += old[start:end] if kind == "equal" else edited
    name = path.relative_to(root).as_posix().encode()
    end_of_name = b"\t" * (b" " in name)
    for around in range(context, -1, -1):
        diff = difflib.diff_bytes(
            difflib.unified_diff, old, new, b"a/" + name + end_of_name, b"b/" + name + end_of_name, n=around
        )
        body = b"".join(
            line if line.endswith(b"\n") else line + b"\n\\ No newline at end of file\n" for line in diff
        )
        if not holds_a_secret(body.decode(errors="replace")):
            break
    return f"pytest-reproseed proved this for the file with the SHA-256 {_checksum(path)}.\n".encode() + body


def holds_a_secret(source: str) -> bool:
    return bool(redact_code(redact_learned(source), "test.py") != source)


def apply_patches(root: Path, patches: list[Path]) -> dict[Path, str | None]:
    """Return for each patch why it was refused, or None. Several may be for one file."""
    refusals: dict[Path, str | None] = {}
    for patch in patches:
        header = _HEADER.match(patch.read_bytes())
        name = header[2].decode() if header else "Its file"
        is_same = header and (root / name).is_file() and _checksum(root / name) == header[1].decode()
        refusals[patch] = (
            None if is_same else f"{name} has changed since the repair was proven. Minimize the test again."
        )
    applied = set()
    for patch in [patch for patch in patches if not refusals[patch]]:
        try:
            # Each set of parameters of a test has a run of its own, and often the same repair.
            if (content := patch.read_bytes()) not in applied:
                git(root, "apply", "--whitespace=nowarn", "--unidiff-zero", str(patch))
            applied.add(content)
        except (GitError, ReproseedError) as error:
            refusals[patch] = f"git could not apply it: {error}"
    return refusals


def _checksum(path: Path) -> str:
    return hashlib.sha256(path.read_bytes()).hexdigest()
