"""What users install works outside the checkout, and what it emits works without it."""

import json
import os
import shutil
import subprocess
import sys
import zipfile
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path

import pytest

from tests.examples import committed, current

ROOT = Path(__file__).resolve().parent.parent
# Each example, and what its emitted test says on the buggy app.
RED = {"duplicate_submit": "assert 2 == 1", "stale_search": "assert 'Results for"}


def uv(*arguments: object) -> None:
    subprocess.run([sys.executable, "-m", "uv", "--quiet", *map(str, arguments)], check=True)


@dataclass(frozen=True)
class Venv:
    path: Path

    @classmethod
    def holding(cls, requirement: str, path: Path) -> "Venv":
        uv("venv", "--python", sys.executable, path)
        # A browser that Playwright downloaded serves only the release that asked for it.
        pinned = f"playwright=={version('playwright')}"
        uv("pip", "install", "--python", path, "--reinstall-package", "pytest-reproseed", requirement, pinned)
        return cls(path)

    def run(self, program: str, *arguments: str, cwd: Path, **env: str) -> subprocess.CompletedProcess[str]:
        inherited = {
            name: value
            for name, value in os.environ.items()
            if name == "REPROSEED_BROWSER"
            or not name.startswith(("PYTHON", "PYTEST_", "REPROSEED_", "FIXED"))
        }
        return subprocess.run(
            [self.path / ("Scripts" if os.name == "nt" else "bin") / program, *arguments],
            cwd=cwd,
            env=inherited | env,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            check=False,
        )


@pytest.fixture(scope="module")
def wheel(tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("wheel")
    subprocess.run([sys.executable, "-m", "pip", "wheel", "-q", "--no-deps", "-w", folder, ROOT], check=True)
    [built] = folder.glob("*.whl")
    return built


@pytest.fixture(scope="module")
def without_the_plugin(tmp_path_factory: pytest.TempPathFactory) -> Venv:
    venv = Venv.holding("pytest-playwright", tmp_path_factory.mktemp("venv"))
    assert "ModuleNotFoundError" in venv.run("python", "-c", "import pytest_reproseed", cwd=venv.path).stdout
    return venv


def copy_example(name: str, to: Path, *, without: str) -> Path:
    ignore = shutil.ignore_patterns(without, "__pycache__", ".*")
    return shutil.copytree(ROOT / "examples" / name, to / name, ignore=ignore)


def assert_red_then_green(venv: Venv, folder: Path, *arguments: str) -> None:
    red = venv.run("pytest", "--strict-markers", *arguments, cwd=folder)
    assert red.returncode == pytest.ExitCode.TESTS_FAILED and RED[folder.name] in red.stdout, red.stdout
    green = venv.run("pytest", "--strict-markers", *arguments, cwd=folder, FIXED="1")
    assert green.returncode == pytest.ExitCode.OK and " 1 passed" in green.stdout, green.stdout


def assert_does_the_main_job(venv: Venv, scratch: Path) -> None:
    folder = copy_example("duplicate_submit", scratch, without="*_minimized.py")
    where = venv.run("python", "-c", "import pytest_reproseed as it; print(it.__file__)", cwd=folder)
    assert Path(where.stdout.strip()).resolve().is_relative_to(venv.path.resolve())
    doctor = venv.run("reproseed", "doctor", "scenario.yaml", cwd=folder)
    assert doctor.returncode == 0, doctor.stdout

    run = venv.run("pytest", "--reproseed-minimize", cwd=folder)

    assert run.returncode == pytest.ExitCode.TESTS_FAILED, run.stdout
    [path] = folder.glob(".reproseed/runs/*/report.json")
    report = json.loads(path.read_text())
    assert report["status"] == "verified-one-minimal", run.stdout
    assert report["keptStepIds"] == ["open", "email", "slow", "submit", "gap", "submit-again"]
    assert_red_then_green(venv, folder, report["testPath"])


def test_the_wheel_holds_the_whole_package_and_nothing_else(wheel: Path) -> None:
    with zipfile.ZipFile(wheel) as archive:
        packed = {name for name in archive.namelist() if ".dist-info/" not in name}
    modules = {path.relative_to(ROOT).as_posix() for path in (ROOT / "pytest_reproseed").rglob("*.py")}
    assert packed >= modules | {"pytest_reproseed/py.typed"}
    assert {name.partition("/")[0] for name in packed} == {
        "pytest_reproseed",
        "pytest_reproseed.pth",
        "_reproseed_startup.py",
    }


@pytest.mark.slow
@pytest.mark.skipif(not (ROOT / ".git").exists(), reason="not a git checkout")
def test_an_install_from_a_git_url_does_the_main_job(tmp_path: Path) -> None:
    """The installer clones the repository, so this sees only what is committed."""
    assert_does_the_main_job(Venv.holding(f"git+{ROOT.as_uri()}", tmp_path / "venv"), tmp_path)


@pytest.mark.slow
@pytest.mark.parametrize("example", RED)
def test_a_standalone_test_needs_only_pytest_playwright(
    without_the_plugin: Venv, example: str, tmp_path: Path
) -> None:
    folder = copy_example(example, tmp_path, without="scenario.yaml")
    (folder / committed(example).name).write_text(current(example, standalone=True), encoding="utf-8")
    assert_red_then_green(without_the_plugin, folder)


def test_the_changelog_has_the_current_version() -> None:
    assert f"\n## {version('pytest-reproseed')}\n" in (ROOT / "CHANGELOG.md").read_text(encoding="utf-8")
