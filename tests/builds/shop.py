"""A tiny shop in a real git repository. Its bug is that a coupon is ignored."""

import os
import subprocess
from importlib.util import find_spec
from pathlib import Path

from tests.project import Project

GOOD = """
class Cart:
    def __init__(self):
        self.prices, self.percent, self.note = [], 0, ""

    def add(self, price):
        self.prices.append(price)

    def coupon(self, percent):
        self.percent = percent

    def total(self):
        return sum(self.prices) * (100 - self.percent) // 100
"""
BAD = GOOD.replace("self.percent = percent", "pass")
TEST = """
import pytest
from shop import Cart


@pytest.mark.reproseed
def test_total():
    cart = Cart()
    cart.add(50)
    cart.coupon(10)
    cart.note = "Ring twice"
    assert cart.total() == 45
"""
SHORT = ["cart = Cart()", "cart.add(50)", "cart.coupon(10)", "assert cart.total() == 45"]


class Shop(Project):
    def __init__(self, path: Path) -> None:
        super().__init__(path)
        self.env |= {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1", "PYTEST_ADDOPTS": "-p pytest_reproseed.plugin"}
        self.env["TMPDIR"] = str(path.with_name(f"{path.name}-tmp"))
        os.mkdir(self.env["TMPDIR"])
        self.write(".gitignore", "__pycache__/\n.pytest_cache/\n")
        self.git("init", "-qb", "main")

    def use_a_browser(self) -> None:
        self.env["PYTEST_ADDOPTS"] += " -p pytest_playwright.pytest_playwright"
        # Before 0.10, pytest-playwright needs it.
        if find_spec("pytest_base_url"):
            self.env["PYTEST_ADDOPTS"] += " -p pytest_base_url.plugin"

    def git(self, *arguments: str, folder: Path | None = None) -> str:
        settings = [
            "user.name=Test",
            "user.email=test@example.com",
            "protocol.file.allow=always",
            "commit.gpgsign=false",
        ]
        command = ["git", *(word for setting in settings for word in ("-c", setting)), *arguments]
        return subprocess.run(
            command, cwd=folder or self.path, check=True, capture_output=True, text=True
        ).stdout.strip()

    def commit(self, message: str, files: dict[str, str] | None = None) -> str:
        for name, text in (files or {"NOTES": message}).items():
            self.write(name, text)
        self.git("add", "-A")
        self.git("commit", "-qm", message)
        return self.git("rev-parse", "HEAD")

    def with_history(self, app: str = "shop.py", test: str = "test_shop.py") -> str:
        """Return the good commit. The test is newer than the bug."""
        good = self.commit("Add the shop", {app: GOOD})
        self.commit("Tidy the shop", {app: BAD, test: TEST})
        return good

    def kept(self) -> list[str]:
        return [step["source"] for step in self.report()["steps"] if step["kept"]]

    def verified_on(self) -> str | None:
        """Return the good revision of a run that gave the right short test."""
        report = self.report()
        assert (report["status"], report["control"]) == ("verified-one-minimal", "passes-on-good-build"), (
            report
        )
        assert self.kept() == SHORT
        return report["goodRevision"]

    def notes(self) -> str:
        return " ".join(self.report()["notes"])

    def files(self) -> dict[str, bytes]:
        """Return all of the project's files, git's own included, without what any pytest run leaves."""
        ours = {".reproseed", "__pycache__", ".pytest_cache"}
        paths = (path for path in self.path.rglob("*") if path.is_file() and ours.isdisjoint(path.parts))
        return {str(path): path.read_bytes() for path in paths if not path.name.endswith("_minimized.py")}

    def scratch(self) -> list[Path]:
        return [*Path(self.env["TMPDIR"]).glob("reproseed-*"), *self.path.rglob("_reproseed_*.py")]
