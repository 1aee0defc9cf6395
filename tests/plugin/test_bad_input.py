"""Each mistake gets one clear message, with its place, and loses nothing."""

import json
import re
import sys

import pytest

from tests.project import EMAIL, LAUNCHED, OPEN, SAVE, scenario


def line_of(path, text):
    return f"{path.name}:{path.read_text().partition(text)[0].count(chr(10)) + 1}"


def shows_our_code(ran):
    return "Traceback" in ran.output or bool(
        re.search(r"pytest_reproseed/\S+\.py:\d+: (?!\w*Warning)", ran.output)
    )


def test_without_the_flag_a_failure_shows_the_signature_and_the_line_and_nothing_is_written(served):
    path = served.scenario()
    ran = served.pytest()
    assert ran.says(f"{line_of(path, 'oracle')}: DUPLICATE (email=a@example.com, actual=2, expect=1)")
    assert not shows_our_code(ran)
    assert (served.emitted(), served.reports()) == ([], [])


def test_a_faulty_file_is_one_collection_error_with_its_line(served, app):
    faulty = {
        "key": ([OPEN | {"pth": "/"}], '"pth"', 'step "open" has an unknown key "pth"'),
        "twice": (
            [OPEN, {"kind": "wait", "ms": 7, "id": "open"}],
            '"id": "open"\n',
            'the id "open" is taken',
        ),
        "unknown": ([OPEN, SAVE], '"email"\n', 'step "save" depends on "email", which is not a step'),
        "cycle": (
            [OPEN | {"dependsOn": ["open"]}],
            "dependsOn",
            "these steps depend on each other in a cycle",
        ),
    }
    expected = [
        f"{line_of(served.scenario(f'{name}.scenario.json', steps=steps), place)}: {said}"
        for name, (steps, place, said) in faulty.items()
    ]
    served.write("cut.scenario.json", '{\n"steps": [')
    far = served.scenario("far.scenario.json", target={"origin": f"http://shop.invalid:{app.server_port}"})
    expected += [
        "cut.scenario.json:2: not valid JSON",
        f"{line_of(far, 'origin')}: target.origin is http://shop",
    ]
    ran = served.minimize()
    assert [text for text in expected if not ran.says(text)] == []
    assert (ran.outcomes, shows_our_code(ran), app.connections) == ({"errors": 6}, False, 0)


def test_an_app_that_must_not_or_cannot_be_used_ends_as_an_error_that_says_why(project, app):
    app.routes["/left"] = [1]
    app.routes["POST /closed"] = lambda handler: handler.answer(403)
    target = {"origin": app.origin, "appId": app.app_id}
    cases = {
        "crash": (
            {"target": {"command": ["python", "-c", "exit('no database')"]}},
            "Its output:\nno database",
        ),
        "dirty": ({"reset": {"verify": {"kind": "json-array-empty", "path": "/left"}}}, "not clean"),
        "refused": ({"reset": {"path": "/closed"}}, "refused the reset: POST /closed answered 403"),
        "wrong": ({"target": target | {"appId": "shop"}}, 'has the id "tiny", not "shop"'),
    }
    for name, (changes, _) in cases.items():
        project.scenario(f"{name}.scenario.json", **{"target": target} | changes)
    ran = project.minimize(env={"REPROSEED_RESET_AUTHORIZATION": app.credential})
    for report, (name, (_, said)) in zip(project.reports(), cases.items(), strict=True):
        assert report["status"] == "error"
        assert report["message"].startswith(f"{name}.scenario.json:")
        assert said in report["message"]
    assert (ran.outcomes, shows_our_code(ran), project.emitted()) == ({"errors": 4}, False, [])


def test_a_step_or_an_oracle_that_cannot_run_is_named_with_its_line(served):
    text = {"id": "dom-text", "selector": "input", "expect": ""}
    cases = {
        "absent": (
            {"steps": [{"kind": "click", "selector": "#no"}], "budget": {"stepTimeoutMs": 200}},
            "Timeout 200ms",
        ),
        "long": (
            {"steps": [{"kind": "wait", "ms": 9e6}], "budget": {"attemptTimeoutMs": 1e6}},
            "attemptTimeoutMs",
        ),
        "offline": ({"steps": [{"kind": "offline"}, OPEN]}, "ERR_INTERNET_DISCONNECTED"),
        "page": (
            {"steps": [OPEN | {"path": "/nowhere"}]},
            'step "open" (page.scenario.json:3) could not run',
        ),
        "selector": (
            {"steps": [{"kind": "click", "selector": "a[["}]},
            'step "click#1" (selector.scenario.json:3)',
        ),
        "several": (
            {"steps": [OPEN], "oracle": text},
            "the oracle (several.scenario.json:9) could not be read",
        ),
    }
    for name, (changes, _) in cases.items():
        served.scenario(f"{name}.scenario.json", **changes)
    ran = served.minimize()
    for report, (_, said) in zip(served.reports(), cases.values(), strict=True):
        assert (report["status"], report["counts"]["replayExecutions"]) == ("no-reproducible-failure", 1)
        assert said in report["message"]
    assert (ran.outcomes, shows_our_code(ran)) == ({"failed": 6}, False)


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (
            {"REPROSEED_BROWSER": "/no/such/browser"},
            "REPROSEED_BROWSER is /no/such/browser, which is not a program",
        ),
        ({"REPROSEED_BROWSER": "", "PATH": "", "PLAYWRIGHT_BROWSERS_PATH": "none"}, "No browser was found"),
    ],
    ids=["named", "none"],
)
def test_a_missing_browser_is_said_to_be_missing(served, env, said):
    served.scenario()
    ran = served.minimize(env=env)
    assert (served.report()["status"], shows_our_code(ran)) == ("error", False)
    assert served.report()["message"].startswith(said)


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_headed_without_a_display_says_so(served):
    served.scenario()
    ran = served.minimize("--headed", env={"DISPLAY": "", "WAYLAND_DISPLAY": ""})
    assert (served.report()["status"], shows_our_code(ran)) == ("error", False)
    assert "no display" in served.report()["message"]


def test_a_report_folder_that_cannot_be_written_is_named_before_any_replay(served, app):
    served.scenario()
    served.write("runs", "a file is in the way")
    ran = served.minimize("--reproseed-report-dir=runs")
    assert ran.says("cannot be written") and ran.says("--reproseed-report-dir")
    assert (len(app.seen("POST /__")), shows_our_code(ran), ran.code) == (1, False, 1)


def test_a_test_folder_that_cannot_be_written_is_named_before_any_replay(served, app):
    served.scenario()
    # Permissions do not bind root, who runs the tests in many a container.
    served.write(
        "conftest.py",
        """
        import os, pathlib

        real, here = os.access, pathlib.Path(__file__).parent
        os.access = lambda path, mode, **more: (path, mode) != (here, os.W_OK) and real(path, mode, **more)
        """,
    )
    served.minimize()
    assert "is not writable" in served.report()["message"]
    assert len(app.seen("POST /__")) == 1


@pytest.mark.parametrize(
    ("option", "said"),
    [
        ("--reproseed-max-replays=0", "must be a whole number above 0"),
        ("--reproseed-max-seconds=nan", "must be a number above 0"),
        ("--reproseed-control=pytest", "needs {} where the test file goes"),
        ("-oreproseed_max_replays=many", "reproseed_max_replays: must be a whole number"),
        ("-oreproseed_allow=cdn", "reproseed_allow must be an origin"),
        ("-oreproseed_xfail=perhaps", "reproseed_xfail"),
    ],
)
def test_a_wrong_option_is_a_usage_error(project, option, said):
    ran = project.minimize(option, "-p", "no:playwright")
    assert (ran.code, ran.says(said), shows_our_code(ran)) == (4, True, False)


def leaks(project, ran, credential):
    files = [
        path
        for path in project.path.rglob("*")
        if path.is_file() and credential.encode() in path.read_bytes()
    ]
    return [*files, *(["the output"] if credential in ran.output else [])]


@pytest.mark.parametrize("trace", ["--tb=long", pytest.param("--full-trace", marks=pytest.mark.slow)])
def test_the_credential_is_in_no_file_and_no_output_even_if_the_app_shows_it(served, app, trace):
    app.routes["/debug"] = f"<p id=status>token {app.credential}</p>"
    app.routes["POST /hang-up"] = lambda handler: setattr(handler, "close_connection", True)
    app.routes["POST /echo"] = lambda handler: handler.answer(500, str(handler.headers))
    served.scenario("a.scenario.json", steps=[OPEN, EMAIL, SAVE])
    served.scenario("b.scenario.json", reset={"path": "/hang-up"})
    served.scenario("c.scenario.json", reset={"path": "/echo"})
    oracle = {"id": "dom-text", "selector": "#status", "expect": ""}
    served.scenario("d.scenario.json", steps=[OPEN | {"path": "/debug"}], oracle=oracle)
    served.write(
        "test_own.py",
        """
        def test_get(reproseed_app):
            reproseed_app.get_json("/debug")

        def test_locals(reproseed_app):
            assert not vars(reproseed_app)
        """,
    )
    ran = served.minimize("-l", trace, "-vv", "--junitxml=junit.xml")
    assert [report["status"] for report in served.reports()][:3] == ["unconfirmed", "error", "error"]
    assert ran.outcomes == {"failed": 4, "errors": 2}
    assert leaks(served, ran, app.credential) == []


def test_the_credential_of_a_launched_app_is_in_no_file_and_no_output(project, tmp_path):
    keep = f"open({str(tmp_path / 'kept')!r}, 'a').write(os.environ['REPROSEED_RESET_AUTHORIZATION'] + ' ')"
    project.scenario("a.scenario.json", target=LAUNCHED, reset={"path": "/absent"})
    project.write("app.py", f"import os; {keep}\n" + (project.path / "app.py").read_text())
    script = f"import os; {keep}; print(os.environ['REPROSEED_RESET_AUTHORIZATION'])"
    project.write("b.scenario.json", json.dumps(scenario(target={"command": ["python", "-c", script]})))
    ran = project.minimize("-l", "--full-trace", "-vv")
    credentials = (tmp_path / "kept").read_text().split()
    assert len(credentials) >= 2
    assert [place for credential in credentials for place in leaks(project, ran, credential)] == []


def test_a_wrong_app_id_is_reported_at_the_line_that_gives_it(project, app):
    path = project.scenario(target={"origin": app.origin, "appId": "another"})
    line = next(n for n, text in enumerate(path.read_text().splitlines(), 1) if "appId" in text)
    assert project.pytest().says(f'save.scenario.json:{line}: The app at {app.origin} has the id "tiny"')
