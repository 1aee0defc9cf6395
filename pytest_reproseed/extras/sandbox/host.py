"""Choose what of this machine the sandbox shows: programs, libraries and Python packages, but no settings."""

import glob
import json
import os
import re
import shutil
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_reproseed.extras.sandbox.model import VENV, Mount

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
    """Make the parents of a mount, which bubblewrap would make for their owner only, who may be root."""
    parents = reversed(Path(target).parents[:-1])
    return [word for parent in parents for word in ("--perms", "0755", "--dir", str(parent))]


def private_folders() -> list[str]:
    """List the private folders that would show through a system folder."""
    home = os.path.realpath(os.path.expanduser("~"))
    # Service accounts have /usr/sbin and the like for a home.
    nested = home.startswith("/usr/") and not home.endswith(("/bin", "/sbin", "/local", "/lib"))
    folders = [*_PRIVATE, *([home] if nested else [])]
    return [folder for folder in folders if os.path.isdir(folder) and not os.path.islink(folder)]


def is_shown(path: Path) -> bool:
    return any(map(path.is_relative_to, _PROGRAMS)) and not any(map(path.is_relative_to, private_folders()))


def in_place(*paths: Path) -> list[Mount]:
    """Mount them at their own paths, since programs have those built in."""
    return [Mount(path, str(path)) for path in paths if path.exists() and not is_shown(path)]


def node(programs: Path) -> list[Mount]:
    """Mount the Node.js on PATH, wherever a version manager put it, and link it into the folder `programs`."""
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
    """Return every place where `runtime.browsers` would look, and the variables that lead there."""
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


_LENT = "/sandbox/lent"
_OURS = "pytest-reproseed"
_LAUNCHER = "#!{venv}/bin/python\nimport sys\nimport {module} as module\nsys.exit(module.{function}())\n"


def lendable(names: Collection[str] | None) -> dict[str, metadata.Distribution]:
    """Return the named distributions and what they require, or with None all."""
    installed: dict[str, metadata.Distribution] = {}
    for package in metadata.distributions(path=[str(folder) for folder in _site_folders()]):
        name = canonicalize_name(package.metadata["Name"] or "")
        # An editable install leads to a checkout, which stays outside.
        if name and (name == _OURS or not _is_editable(package)):
            installed.setdefault(name, package)
    if names is None:
        return installed
    chosen: dict[str, metadata.Distribution] = {}
    wanted = list(names)
    while wanted:
        name = canonicalize_name(wanted.pop())
        if name in installed and name not in chosen:
            chosen[name] = installed[name]
            needs = map(Requirement, installed[name].requires or ())
            wanted += [need.name for need in needs if not need.marker or need.marker.evaluate({"extra": ""})]
    return chosen


def _site_folders() -> list[Path]:
    known = {*site.getsitepackages(), site.getusersitepackages()}
    paths = [path for path in sys.path if path in known or path.endswith(("site-packages", "dist-packages"))]
    return [Path(path) for path in dict.fromkeys(paths) if os.path.isdir(path)]


def _is_editable(distribution: metadata.Distribution) -> bool:
    origin = json.loads(distribution.read_text("direct_url.json") or "{}")
    return bool(origin.get("dir_info", {}).get("editable"))


def _top_level(distribution: metadata.Distribution) -> set[str]:
    """List its entries in site-packages. A system's packages often come without a list of files."""
    record = distribution.read_text("RECORD") or ""
    names = {re.split(r"[/,]", line.lstrip('"'), maxsplit=1)[0] for line in record.splitlines()}
    if not names:
        folder = Path(str(distribution.locate_file("")))
        stems = [distribution.metadata["Name"].replace("-", "_")]
        stems += (distribution.read_text("top_level.txt") or "").split()
        names = {path.name for stem in stems for end in ("", "[.-]*") for path in folder.glob(stem + end)}
    return {name for name in names - {"", ".", "..", "__pycache__"} if not name.endswith(".pth")}


class Interpreter:
    """What gets installed into the environment comes before what is lent to it."""

    def __init__(self, folder: Path, packages: Collection[str] | None) -> None:
        self._folder = folder
        self._lent = lendable(packages)
        self._executable = Path(getattr(sys, "_base_executable", sys.executable)).resolve()
        self.pip = next(
            (Path(str(package.locate_file("pip"))) for package in lendable(["pip"]).values()), None
        )
        self._make_venv(folder / "venv")
        self._lent_mounts = self._lend(folder / "lent", self._lent.values())

    def mounts(self) -> list[Mount]:
        return [*self._base(), *self._lent_mounts]

    def mounts_for_installing(self) -> list[Mount]:
        """Show pip which packages are lent, but no code except its own, since the network is at hand."""
        folder = self._folder / "listed"
        if not folder.exists():
            folder.mkdir()
            for name, package in self._lent.items():
                listed = folder / f"{name.replace('-', '_')}-{package.version}.dist-info"
                listed.mkdir()
                text = package.read_text("METADATA") or package.read_text("PKG-INFO") or ""
                (listed / "METADATA").write_text(text, encoding="utf-8")
            if self.pip:
                (folder / "pip").mkdir()
        pip = [Mount(self.pip, f"{_LENT}/pip")] if self.pip else []
        return [*self._base(), Mount(folder, _LENT), *pip]

    def _base(self) -> list[Mount]:
        # Not the whole prefix, which may be a home.
        prefixes = {Path(sys.base_prefix), Path(sys.base_prefix).resolve()}
        parts = [prefix / part for prefix in sorted(prefixes) for part in ("lib", "lib64", "include")]
        return in_place(self._executable, *parts)

    def _make_venv(self, venv: Path) -> None:
        version = sysconfig.get_python_version()
        packages = Path(sysconfig.get_path("purelib", "posix_prefix", {"base": str(venv)}))
        packages.mkdir(parents=True)
        (packages / "lent.pth").write_text(f"{_LENT}\n")
        (venv / "lib64").symlink_to("lib")
        (venv / "pyvenv.cfg").write_text(
            f"home = {self._executable.parent}\ninclude-system-site-packages = false\n", encoding="utf-8"
        )
        (venv / "bin").mkdir()
        for name in ("python", "python3", f"python{version}"):
            (venv / "bin" / name).symlink_to(self._executable)
        for package in self._lent.values():
            for script in package.entry_points.select(group="console_scripts"):
                path = venv / "bin" / Path(script.name).name
                if not path.is_symlink():
                    path.write_text(_LAUNCHER.format(venv=VENV, module=script.module, function=script.attr))
                    path.chmod(0o755)

    def _lend(self, folder: Path, distributions: Iterable[metadata.Distribution]) -> list[Mount]:
        folder.mkdir()
        homes: dict[Path, str] = {}
        mounts = [Mount(folder, _LENT)]
        if _OURS in self._lent:
            ours = Path(__file__).resolve().parents[2]
            (folder / ours.name).mkdir()
            mounts.append(Mount(ours, f"{_LENT}/{ours.name}"))
        for package in distributions:
            source = Path(str(package.locate_file("")))
            home = homes.setdefault(source, f"/sandbox/site/{len(homes)}")
            for name in _top_level(package):
                if not os.path.lexists(folder / name):
                    (folder / name).symlink_to(f"{home}/{name}")
        return mounts + [Mount(source, home) for source, home in homes.items()]
