"""Remake docs/report.png from a fresh run of the marked example."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from playwright.sync_api import sync_playwright

from pytest_reproseed.report.model import Report
from pytest_reproseed.runtime.browsers import patch_launch

ROOT = Path(__file__).resolve().parent.parent
PICTURE = ROOT / "docs" / "report.png"
# These would point the run at another app, or at the fixed one.
NOT_INHERITED = ("FIXED", "PYTEST_ADDOPTS", "REPROSEED_ORIGIN", "REPROSEED_APP_ID")


def minimize(folder: Path) -> Path:
    unwanted = shutil.ignore_patterns("*_minimized.py", "__pycache__", ".*")
    shutil.copytree(ROOT / "examples" / "marked_test", folder, ignore=unwanted, dirs_exist_ok=True)
    env = {name: value for name, value in os.environ.items() if name not in NOT_INHERITED}
    # The example's control command runs a bare `pytest`.
    env["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), *os.get_exec_path()])
    # pytest exits with 1, since the example's test fails.
    subprocess.run(["pytest", "-q", "--reproseed-minimize"], cwd=folder, env=env, check=False)
    (page,) = folder.glob(".reproseed/runs/*/report.html")
    report = Report.model_validate_json(page.with_name("report.json").read_bytes())
    if not report.status.verified:
        sys.exit(f"The run ended as {report.status}, so the picture stays as it is.")
    return page


def photograph(report: Path) -> None:
    with sync_playwright() as playwright:
        patch_launch(playwright.chromium)
        page = playwright.chromium.launch().new_page(viewport={"width": 1280, "height": 600})
        page.goto(report.as_uri())
        # Only the first section fits into a README.
        page.locator("section:not(#answer)").evaluate_all("all => all.forEach(section => section.remove())")
        page.locator("main").evaluate("main => main.style.paddingBottom = '24px'")
        page.screenshot(path=PICTURE, full_page=True)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        photograph(minimize(Path(scratch)))
    print(f"Wrote {PICTURE.relative_to(ROOT)}")
