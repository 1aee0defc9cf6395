"""Remake docs/report.png from a fresh run of the duplicate-submit example."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_reproseed.runtime.browsers import patch_launch

ROOT = Path(__file__).resolve().parent.parent
PICTURE = ROOT / "docs" / "report.png"
# These would point the run at another app, or at the fixed one.
NOT_INHERITED = ("FIXED", "PYTEST_ADDOPTS", "REPROSEED_ORIGIN", "REPROSEED_APP_ID")


def minimize(folder: Path) -> Path:
    unwanted = shutil.ignore_patterns("test_*", "__pycache__", ".*")
    shutil.copytree(ROOT / "examples" / "duplicate_submit", folder, ignore=unwanted, dirs_exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
    command = [str(Path(sys.executable).with_name("reproseed")), "minimize", "scenario.yaml"]
    subprocess.run(command, cwd=folder, env=env, check=True)
    (page,) = folder.glob(".reproseed/runs/*/report.html")
    return page


def photograph(report: Path) -> None:
    with sync_playwright() as playwright:
        patch_launch(playwright.chromium)
        page = playwright.chromium.launch().new_page(viewport={"width": 1160, "height": 600})
        page.goto(report.as_uri())
        # The answer and the race, which is what fits into a README.
        page.locator("#test, #explorer, #run").evaluate_all("all => all.forEach(one => one.remove())")
        page.screenshot(path=PICTURE, full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        photograph(minimize(Path(scratch)))
    print(f"Wrote {PICTURE.relative_to(ROOT)}")
