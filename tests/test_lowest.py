"""The main job, which `make test-lowest` runs at the lowest versions that pyproject.toml allows."""

import importlib
import pkgutil

import pytest

import pytest_reproseed
from tests.project import EMAIL, LAUNCHED, OPEN, SAVE

pytestmark = pytest.mark.slow


def test_every_module_can_be_imported():
    names = [module.name for module in pkgutil.walk_packages(pytest_reproseed.__path__, "pytest_reproseed.")]
    assert len([importlib.import_module(name) for name in names]) > 50


def test_a_scenario_is_minimized_with_its_artifacts(project):
    project.ini(reproseed_artifacts="true", reproseed_standalone="true")
    project.scenario(target=LAUNCHED)
    project.minimize("--reproseed-control=FIXED=1 pytest {}")
    report = project.report()
    assert report["status"] == "verified-one-minimal"
    assert report["keptStepIds"] == [step["id"] for step in (OPEN, EMAIL, SAVE)]
    assert {"trace.zip", "report.html"} <= set(report["artifacts"])
    assert project.pytest("-p", "no:reproseed", *project.emitted(), env={"FIXED": "1"}).outcomes == {
        "passed": 1
    }


def test_a_marked_test_is_minimized(project, app):
    project.write(
        "test_save.py",
        f"""
        import pytest
        from playwright.sync_api import expect

        @pytest.mark.reproseed
        def test_save(page, reproseed_network):
            page.goto("{app.origin}/?needless")
            page.goto("{app.origin}")
            page.click("#save")
            expect(page.locator("#status")).to_have_text("Saved")
            reproseed_network.settle()
            assert reproseed_network.count("/api/records") == 1
        """,
    )
    # The test counts its own requests, and reads nothing that the app has kept.
    project.minimize("--reproseed-shortest", "-o", "reproseed_starts_clean=true")
    (test,) = project.emitted()
    assert "needless" not in test.read_text()
    assert project.pytest(test).outcomes == {"failed": 1}
    app.fixed = True
    assert project.pytest(test).outcomes == {"passed": 1}
