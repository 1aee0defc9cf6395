import json

from tests.project import scenario


def test_which_files_are_collected(project):
    ours = ["a.scenario.json", "b.scenario.yaml", "c.scenario.yml", "d/scenario.json", "e/scenario.yaml"]
    for name in [*ours, "named.json", "unnamed.json"]:
        project.scenario(name)
    project.write("molecule/scenario.yaml", "steps:\n  - run: make\n")
    project.write("runs/one/minimized.scenario.json", json.dumps(scenario()))
    project.write("runs/one/report.json", "{}")
    project.ini(python_functions="check_*")

    def collected(*args):
        ran = project.pytest("--collect-only", "-q", *args)
        return [line.partition("::")[0] for line in ran.stdout.splitlines() if "::" in line]

    assert collected() == ours
    assert collected("named.json", "--browser=chromium", "--browser=firefox") == ["named.json"] * 2


def test_an_unused_plugin_imports_nothing_heavy_and_prints_and_writes_nothing(project):
    project.write("settings.yaml", "steps: []\noracle: {}\n")
    project.write(
        "test_plain.py",
        """
        import sys, pytest

        @pytest.mark.reproseed
        def test_plain(pytestconfig):
            assert pytestconfig.pluginmanager.has_plugin("reproseed")
            heavy = ("pydantic", "yaml", "playwright", "greenlet", "pytest_reproseed.engine")
            assert [name for name in sys.modules if name.startswith(heavy)] == []
        """,
    )
    before = set(project.path.rglob("*"))
    env = {"PYTHONDONTWRITEBYTECODE": "1"}
    ran = project.pytest("-q", "--strict-markers", "-p", "no:cacheprovider", "-p", "no:playwright", env=env)
    assert ran.outcomes == {"passed": 1}
    assert "reproseed" not in ran.output
    assert set(project.path.rglob("*")) == before
