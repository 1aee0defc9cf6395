"""The parts of this machine that bubblewrap shows: programs and libraries, but nobody's settings."""

import glob
import os
import shutil
from pathlib import Path

from pytest_reproseed.extras.sandbox.model import Mount

_PROGRAMS = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/nix/store")
_SETTINGS = (
    "alternatives chromium chromium.d debian_version fonts ld.so.* ld-musl-* mime.types os-release "
    "protocols python3* services ssl/certs ssl/cert.pem ssl/openssl.cnf ca-certificates/extracted "
    "pki/ca-trust/extracted pki/tls/certs pki/tls/cert.pem crypto-policies"
)
# Below /usr, but where people keep settings and checkouts.
_PRIVATE = ("/usr/etc", "/usr/local/etc", "/usr/src", "/usr/local/src", "/usr/app")


def system_arguments(network: bool) -> list[str]:
    arguments = []
    for folder in _PROGRAMS:
        if os.path.islink(folder):
            arguments += ["--symlink", os.readlink(folder), folder]
        elif os.path.isdir(folder):
            arguments += ["--ro-bind", folder, folder]
    names = _SETTINGS.split() + (["resolv.conf", "hosts"] if network else [])
    for path in sorted(found for name in names for found in glob.glob(f"/etc/{name}")):
        if os.path.exists(path):
            arguments += [*parents_of(path), "--ro-bind", path, path]
    return arguments


def parents_of(target: str) -> list[str]:
    """Left to itself, bubblewrap makes them for their owner only, who may be root."""
    parents = reversed(Path(target).parents[:-1])
    return [word for parent in parents for word in ("--perms", "0755", "--dir", str(parent))]


def private_folders() -> list[str]:
    """Those that would show through a system folder."""
    home = os.path.realpath(os.path.expanduser("~"))
    # Service accounts have /usr/sbin and the like for a home.
    nested = home.startswith("/usr/") and not home.endswith(("/bin", "/sbin", "/local", "/lib"))
    folders = [*_PRIVATE, *([home] if nested else [])]
    return [folder for folder in folders if os.path.isdir(folder) and not os.path.islink(folder)]


def is_shown(path: Path) -> bool:
    return any(map(path.is_relative_to, _PROGRAMS)) and not any(map(path.is_relative_to, private_folders()))


def in_place(*paths: Path) -> list[Mount]:
    """At their own paths, since programs have those built in."""
    return [Mount(path, str(path)) for path in paths if path.exists() and not is_shown(path)]


def node(programs: Path) -> list[Mount]:
    """The Node.js on PATH, wherever a version manager put it, linked into the folder `programs`."""
    mounts = []
    for name in ("node", "npm", "npx"):
        if found := shutil.which(name):
            real = Path(found).resolve()
            (programs / name).symlink_to(real)
            if name == "node":
                mounts += in_place(real, real.parent.parent / "include/node")
                if (real.parent.parent / "conda-meta").is_dir():
                    mounts += in_place(real.parent.parent / "lib")
            elif real.parent.parent.name == "npm":
                mounts += in_place(real.parent.parent)
    return list(dict.fromkeys(mounts))


def browsers() -> tuple[list[Mount], dict[str, str]]:
    """Every place where `runtime.browsers` would look, and the variables that lead there."""
    mounts, env = in_place(Path("/opt/google/chrome")), {}
    cache = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"))
    downloads = os.environ.get("PLAYWRIGHT_BROWSERS_PATH") or str(cache / "ms-playwright")
    if downloads == "0":
        env["PLAYWRIGHT_BROWSERS_PATH"] = downloads
    elif os.path.isdir(downloads):
        env["PLAYWRIGHT_BROWSERS_PATH"] = "/sandbox/browsers"
        # The folder may also hold browser profiles, with their cookies.
        for build in sorted(Path(downloads).glob("*/INSTALLATION_COMPLETE")):
            mounts.append(Mount(build.parent.resolve(), f"/sandbox/browsers/{build.parent.name}"))
    if named := shutil.which(os.environ.get("REPROSEED_BROWSER", "")):
        real = Path(named).resolve()
        # Only a folder that is plainly the browser's own: the program may lie in a home.
        mounts += in_place(real.parent if (real.parent / "icudtl.dat").exists() else real)
        env["REPROSEED_BROWSER"] = str(real)
    return mounts, env
