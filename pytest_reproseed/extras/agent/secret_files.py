"""Find the files that look secret in a folder that git ignores, and spare those that installed programs need.

A name alone would also take certifi's `cacert.pem` and every module called `secrets/`. So a file stays if it came
with a package, or holds only certificates. A Python package lists its files. Other packages do not, so all of
theirs stay but the settings that people keep their own secrets in, such as `.env` and `.npmrc`.
"""

import csv
import os
import re
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from pytest_reproseed.extras.sandbox.model import MIB
from pytest_reproseed.git import try_git
from pytest_reproseed.scrub.secret_names import is_secret_path

_SITES = ("site-packages", "dist-packages")
# A folder of such a name holds packages, if their installer has left one of these files in it or beside it.
_STORES = {
    **dict.fromkeys([*_SITES, "node_modules"], (".",)),
    "vendor": ("autoload.php", "modules.txt"),
    "gems": ("../specifications",),
    "mod": ("cache/download",),
}
_CODE = (".py", ".pyc", ".pyi", ".js", ".mjs", ".cjs", ".ts", ".map", ".md", ".h", ".so")
_PERSONAL = re.compile(r"\..*|.*\.env|id_(?:rsa|dsa|ecdsa|ed25519).*")
_CERTIFICATE = re.compile(rb"-----BEGIN (?:TRUSTED )?CERTIFICATE-----")


def secret_files_in(checkout: Path, folder: str) -> list[str]:
    """Return their paths from the checkout."""
    installed = cache(_installed_in)

    def came_with_a_package(path: Path) -> bool:
        stores = (above for above in path.parents[1:] if checkout in above.parents and _is_a_store(above))
        if not (store := next(stores, None)):
            return False
        package, *own = (inside := path.relative_to(store)).parts
        if package in installed(store):
            return inside.as_posix() in installed(store)[package] or "__pycache__" in own
        is_personal = is_secret_path("/".join(own)) and any(map(_PERSONAL.fullmatch, own))
        # `node_modules/.cache` is no package.
        return not (package.startswith(".") or is_personal)

    spared = (came_with_a_package, _is_a_program, _has_only_certificates)
    names = _named_like_secrets(checkout, folder)
    return sorted(name for name in names if not any(spares(checkout / name) for spares in spared))


def secret_files_of_library(folder: Path) -> list[str]:
    """Return those of another project that Python imports from, by their paths from its folder.

    Its modules and tracked files are its code. Its installed packages are not searched, as that would slow each replay.
    """
    if _is_a_store(folder):
        return []
    names = _named_like_secrets(folder, ".", skips_packages=True)
    found = {name[2:] for name in names if "/." in name or not name.endswith(_CODE)}
    if found:
        found -= set((try_git(folder, "ls-files", "-z") or "").split("\0"))
    return sorted(name for name in found if not _has_only_certificates(folder / name))


def _named_like_secrets(checkout: Path, top: str, *, skips_packages: bool = False) -> Iterator[str]:
    """Each replay does this for all of `node_modules`, so it asks for no file's status and judges few names."""
    folders = [top]
    while folders:
        folder = folders.pop()
        is_secret = is_secret_path(f"{folder}/")
        with suppress(OSError), os.scandir(f"{checkout}/{folder}") as entries:
            for entry in entries:
                if entry.is_dir(follow_symlinks=False):
                    is_skipped = entry.name == ".git" or (skips_packages and _is_a_store(Path(entry)))
                    folders += [] if is_skipped else [f"{folder}/{entry.name}"]
                elif is_secret or entry.name[0] == "." or not entry.name.endswith(_CODE):
                    name = f"{folder}/{entry.name}"
                    if is_secret_path(name) and os.path.isfile(entry):
                        yield name


def _is_a_store(folder: Path) -> bool:
    return any(os.path.exists(folder / sign) for sign in _STORES.get(folder.name, ()))


def _installed_in(site: Path) -> dict[str, set[str]]:
    """Return the files that Python's installers have listed, by their top folder."""
    listed: dict[str, set[str]] = {}
    for record in site.glob("*.dist-info/RECORD") if site.name in _SITES else ():
        with suppress(OSError, csv.Error), record.open(encoding="utf-8", errors="replace") as rows:
            for name, *_ in filter(None, csv.reader(rows)):
                listed.setdefault(name.partition("/")[0], set()).add(name)
    return listed


def _is_a_program(path: Path) -> bool:
    is_named_so = path.parent.name in ("bin", ".bin") and "." not in path.name
    return is_named_so and os.access(path, os.X_OK) and not _PERSONAL.fullmatch(path.name)


def _has_only_certificates(path: Path) -> bool:
    with suppress(OSError):
        if path.suffix == ".pem" and path.stat().st_size < 2 * MIB:
            content = path.read_bytes()
            return 0 < len(_CERTIFICATE.findall(content)) == content.count(b"-----BEGIN ")
    return False
