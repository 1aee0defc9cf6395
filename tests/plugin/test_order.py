"""A marked test that fails only after other tests. None of these needs a browser."""

import shlex

import pytest

from pytest_reproseed.plugin.order import _options
from pytest_reproseed.report.model import Report
from pytest_reproseed.report.step_summary import step_summary

CONFTEST = """
    def pytest_sessionstart():
        with open("sessions.log", "a") as log:
            log.write("started\\n")
"""
REVERSING = """
    def pytest_collection_modifyitems(items):
        items.reverse()
"""
VICTIM = """
    import os

    import pytest
    import shop

    @pytest.mark.reproseed
    def test_unit():
        spare = 1
        unit = {}
        assert unit == "km"
"""
READS = 'shop.settings.get("unit", "km")'
SETS = 'shop.settings["unit"] = "mi"'


@pytest.fixture
def suite(project):
    """Write a suite whose marked test reads the unit like that, after one test with that body."""

    def write(reads=READS, earlier="pass"):
        project.write("shop.py", "settings = {}\n")
        project.write("conftest.py", CONFTEST)
        project.write("test_a.py", f"import os\nimport shop\n\ndef test_earlier():\n    {earlier}\n")
        project.write("test_m.py", VICTIM.format(reads))

    project.env["PYTEST_DISABLE_PLUGIN_AUTOLOAD"] = "1"
    project.env["PYTEST_ADDOPTS"] = "-p pytest_reproseed.plugin"
    return write


def polluters(project, *args):
    """Minimize, check that the printed command fails in the marked test, and return `pollutedBy`."""
    ran = project.minimize(*args)
    report = project.report()
    assert (report["status"], report["finding"]) == ("order-dependent", "order-dependent"), report["message"]
    assert f"Next:     {report['orderCommand']}" in ran.stdout.splitlines()
    assert not project.emitted()
    pasted = project.run(*shlex.split(report["orderCommand"]))
    assert pasted.outcomes["failed"] == 1 and pasted.says(f"FAILED {report['nodeId']}")
    assert "warning" not in pasted.output
    return report["pollutedBy"]


def has_no_finding(project):
    project.minimize()
    report = project.report()
    return (report["finding"], report["pollutedBy"], report["orderCommand"]) == (None, [], None)


def sessions(project):
    return len((project.path / "sessions.log").read_text().splitlines())


@pytest.mark.slow
def test_the_earlier_test_is_named_wherever_the_result_is_shown(project, suite):
    suite(earlier=SETS)
    ran = project.reproseed("minimize", ".")
    report = project.report()
    assert (ran.code, report["pollutedBy"]) == (2, ["test_a.py::test_earlier"])
    command = report["orderCommand"]
    assert command == "pytest test_a.py::test_earlier test_m.py::test_unit"
    assert command in next(project.path.glob(".reproseed/runs/*/report.html")).read_text()
    assert command.encode() in step_summary([(Report.model_validate(report), {})], 10_000)


@pytest.mark.slow
def test_two_tests_that_are_needed_together_are_found_among_hundreds(project, suite):
    suite('"mi" if len(shop.settings) == 2 else "km"')
    project.write(
        "test_b.py",
        """
        import unittest

        import pytest
        import shop

        @pytest.mark.parametrize("name", [f"it's no. {number}" for number in range(200)])
        def test_many(name):
            if name.endswith(" 77"):
                shop.settings["first"] = 1

        class TestOld(unittest.TestCase):
            def test_second(self):
                shop.settings["second"] = 1
        """,
    )
    assert polluters(project) == ["test_b.py::test_many[it's no. 77]", "test_b.py::TestOld::test_second"]


@pytest.mark.slow
def test_a_later_module_that_pollutes_when_it_is_imported_is_named(project, suite):
    suite()
    project.write("test_z.py", f"import shop\n{SETS}\n\ndef test_later():\n    assert False\n")
    assert polluters(project) == ["test_z.py"]


def test_pollution_that_the_first_run_clears_is_found(project, suite):
    suite('shop.settings.pop("unit", "km")', SETS)
    assert polluters(project) == ["test_a.py::test_earlier"]


def test_a_variable_that_a_test_has_set_does_not_reach_the_run_alone(project, suite):
    suite('os.environ.get("UNIT", "km")', 'os.environ["UNIT"] = "mi"')
    assert polluters(project) == ["test_a.py::test_earlier"]


@pytest.mark.slow
def test_the_command_keeps_its_order_beside_a_plugin_that_reorders(project, suite):
    suite()
    project.write("conftest.py", REVERSING)
    project.write("test_z.py", f"import shop\n\ndef test_last():\n    {SETS}\n")
    assert polluters(project) == ["test_z.py::test_last"]


@pytest.mark.slow
def test_a_worker_of_xdist_searches_its_own_tests(project, suite):
    suite(earlier=SETS)
    project.ini(addopts="-p xdist.plugin -n1")
    assert polluters(project) == ["test_a.py::test_earlier"]


def test_a_file_that_outlives_the_process_is_not_about_order(project, suite):
    suite('"mi" if os.path.exists("miles") else "km"', 'open("miles", "w").close()')
    assert has_no_finding(project)


@pytest.mark.parametrize("last_lucky", [5, 12])
def test_a_test_whose_luck_looks_like_order_for_a_while_gets_no_finding(project, suite, last_lucky):
    lucky = f'len(open("sessions.log").readlines()) <= {last_lucky + 1}'
    suite(f'shop.settings.pop("unit", "km") if {lucky} else "km"', SETS)
    assert has_no_finding(project)
    assert sessions(project) > last_lucky + 1


def test_another_failure_after_the_earlier_tests_is_no_finding(project, suite):
    suite('shop.settings.pop("unit", "km")', 'shop.settings["unit"] = str(len(open("sessions.log").read()))')
    assert has_no_finding(project)


@pytest.mark.parametrize("reads", ['"mi"', '"mi" * spare'])
@pytest.mark.slow
def test_an_ordinary_failure_costs_no_more_pytests_after_other_tests(project, suite, reads):
    suite(reads)
    project.minimize("test_m.py")
    alone = sessions(project)
    assert has_no_finding(project)
    assert sessions(project) == 2 * alone and project.emitted()


def test_a_budget_that_runs_out_names_no_test(project, suite):
    suite('shop.settings.pop("unit", "km")', SETS)
    project.minimize("--reproseed-max-replays=4")
    report = project.report()
    assert (report["status"], report["finding"], report["pollutedBy"]) == ("budget-exhausted", None, [])
    assert "order" in report["message"]


def test_the_command_keeps_the_options_that_bear_on_a_test():
    given = "-qx --rootdir tests -n 2 tests --browser firefox -k cart --reproseed-good v1 --junitxml=out.xml"
    assert _options(given.split(), ["tests"]) == ["--rootdir", "tests", "--browser", "firefox"]
