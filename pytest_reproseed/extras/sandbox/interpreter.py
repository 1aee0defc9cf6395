"""A virtual environment for the sandbox, made of this Python and packages lent from its environment."""

import json
import os
import re
import site
import sys
import sysconfig
from collections.abc import Collection, Iterable
from importlib import metadata
from pathlib import Path

from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

from pytest_reproseed.extras.sandbox.model import VENV, Mount
from pytest_reproseed.extras.sandbox.system import in_place

_LENT = "/sandbox/lent"
_OURS = "pytest-reproseed"
_LAUNCHER = "#!{venv}/bin/python\nimport sys\nimport {module} as module\nsys.exit(module.{function}())\n"


def lendable(names: Collection[str] | None) -> dict[str, metadata.Distribution]:
    """The named distributions and what they require, or with None all."""
    installed: dict[str, metadata.Distribution] = {}
    for one in metadata.distributions(path=[str(folder) for folder in _site_folders()]):
        name = canonicalize_name(one.metadata["Name"] or "")
        # An editable install leads to a checkout, which stays outside.
        if name and (name == _OURS or not _is_editable(one)):
            installed.setdefault(name, one)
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
    """Its entries in site-packages. A system's packages often come without a list of files."""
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
        self.pip = next((Path(str(one.locate_file("pip"))) for one in lendable(["pip"]).values()), None)
        self._make_venv(folder / "venv")
        self._lent_mounts = self._lend(folder / "lent", self._lent.values())

    def mounts(self) -> list[Mount]:
        return [*self._base(), *self._lent_mounts]

    def mounts_for_installing(self) -> list[Mount]:
        """With the network at hand, pip learns which packages are lent, but only its own code is there."""
        folder = self._folder / "listed"
        if not folder.exists():
            folder.mkdir()
            for name, one in self._lent.items():
                listed = folder / f"{name.replace('-', '_')}-{one.version}.dist-info"
                listed.mkdir()
                text = one.read_text("METADATA") or one.read_text("PKG-INFO") or ""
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
        for one in self._lent.values():
            for script in one.entry_points.select(group="console_scripts"):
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
        for one in distributions:
            source = Path(str(one.locate_file("")))
            home = homes.setdefault(source, f"/sandbox/site/{len(homes)}")
            for name in _top_level(one):
                if not os.path.lexists(folder / name):
                    (folder / name).symlink_to(f"{home}/{name}")
        return mounts + [Mount(source, home) for source, home in homes.items()]
