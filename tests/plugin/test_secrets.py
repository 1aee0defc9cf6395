"""Secrets that only the browser knows of are in nothing that a run writes, nor in its bundle."""

import base64
import json
import shutil
import sys
import zipfile
from types import SimpleNamespace

import pytest

from tests.planted import holding
from tests.project import OPEN, PATIENCE, Project

PASSWORD = "Maple&Heron 7731"
# The app makes each of these anew or in its page, so no file of the project has one.
MADE_UP = ("cookie0f", "gone0f", "stored0f", "header0f")
PLANTED = ("Maple", "Heron", *MADE_UP)

APP = """
import os, secrets, urllib.parse
from tiny_app import TinyApp

PAGE = '''<!doctype html><link rel="icon" href="data:,"><style>h1 { color: rgb(0, 128, 0) }</style>
<h1>The dark shop</h1>
<form method="post" action="/in"><input id="user" name="user"> <input id="word" name="w" type="password">
<button id="in">Sign in</button></form>'''
HOME = '''<!doctype html><link rel="icon" href="data:,"><p id="hello">Hello, %s of the dark shop</p><p id="said"></p>
<script>
  localStorage.state = JSON.stringify({theme: "dark", pass2: "stored" + "0f93c1e07b55aa"});
  const key = "header" + "0f41d2";
  fetch("/audit", {headers: {"X-Api-Key": key}}).then((reply) => reply.text()).then((text) => {
    console.error("Audit of " + JSON.parse(localStorage.state).pass2 + " failed: " + text);
    said.textContent = text;
  });
</script>'''

def sign_in(handler):
    word = urllib.parse.parse_qs(handler.body.decode())["w"][0]
    handler.server.word = word
    handler.answer(303, location="/check", set_cookie=f"once=gone{'0f' + secrets.token_hex(8)}; HttpOnly")

def check(handler):
    handler.server.once = handler.headers["cookie"].partition("once=")[2].partition(";")[0]
    handler.send_response(303)
    for cookie in ("once=; Max-Age=0", "theme=dark", f"visit=cookie{'0f' + secrets.token_hex(8)}; HttpOnly"):
        handler.send_header("set-cookie", cookie)
    handler.send_header("location", "/home")
    handler.send_header("content-length", "0")
    handler.end_headers()

def audit(handler):
    visit = handler.headers["cookie"].partition("visit=")[2].partition(";")[0]
    handler.answer(500, f"No audit for {visit} after {handler.server.once} with {handler.headers['x-api-key']}")

def made(port=0, app_id="tiny"):
    app = TinyApp(port, app_id)
    home = lambda handler: handler.answer(200, HOME % app.word.replace("&", "&amp;").replace("<", "&lt;"))
    app.routes.update({"GET /": PAGE, "/in": sign_in, "/check": check, "/home": home, "/audit": audit})
    return app

if __name__ == "__main__":
    app = made(int(os.environ["PORT"]), os.environ["REPROSEED_APP_ID"])
    app.credential = os.environ["REPROSEED_RESET_AUTHORIZATION"]
    app.serve_forever()
"""
CONFTEST = f"""
import pytest
from shop import made

@pytest.fixture(scope="session")
def base_url():
    with made() as app:
        yield app.origin

@pytest.fixture
def account():
    return ("ann", "{PASSWORD}")
"""
# A helper is one step, which keeps the replays few.
MARKED = """
import pytest

def sign_in(page, account):
    page.goto("/")
    page.fill("#user", account[0])
    page.locator("#word").press_sequentially(account[1])
    page.click("#in")
    page.wait_for_selector("#said:not(:empty)")
    print(page.inner_text("#said"))

@pytest.mark.reproseed
def test_hello(page, account):
    sign_in(page, account)  # reproseed: keep
    assert page.inner_text("#hello") == "Hello, ann"
"""


def shop(path):
    project = Project(path)
    project.write("shop.py", APP)
    shutil.copy(sys.modules["tests.tiny_app"].__file__, project.path)
    project.env["GITHUB_STEP_SUMMARY"] = str(project.write("out/summary.md", ""))
    project.write(".gitignore", "out\n")
    return project


def leaks(project, ran):
    (project.path / "out/terminal.txt").write_text(ran.output)
    return holding(project.path / ".reproseed", *PLANTED) | holding(project.path / "out", *PLANTED)


@pytest.fixture(scope="module")
def marked(tmp_path_factory, browser_name):
    """This is one run under xdist. Without `browser_name`, pytest's order of tests would make it two."""
    project = shop(tmp_path_factory.mktemp("marked"))
    project.ini(reproseed_artifacts="true", pythonpath=".")
    project.write("conftest.py", CONFTEST)
    project.write("test_hello.py", MARKED)
    ran = project.minimize("-n", "1", "--junitxml=out/junit.xml", "--showlocals")
    (folder,) = (project.path / ".reproseed/runs").iterdir()
    return SimpleNamespace(project=project, ran=ran, folder=folder, report=project.report())


def test_no_file_of_a_marked_tests_run_has_a_secret(marked):
    assert {"trace.zip", "network.har", "report.html"} <= set(marked.report["artifacts"])
    assert leaks(marked.project, marked.ran) == {}
    assert holding(marked.project.path / marked.report["testPath"], *PLANTED) == {}
    assert "Hello, <redacted> of the dark shop" in marked.report["signature"]["facts"]["actual"]
    logged = "Audit of <redacted> failed: No audit for <redacted> after <redacted> with <redacted>"
    assert logged in [anomaly["message"] for anomaly in marked.report["anomalies"]]


def test_the_trace_of_a_page_that_showed_a_secret_has_no_film_strip(marked):
    with zipfile.ZipFile(marked.folder / "trace.zip") as trace:
        assert not [name for name in trace.namelist() if name.endswith(".jpeg")]
        assert b"screencast-frame" not in trace.read("trace.trace")


def test_the_masked_trace_opens_in_playwrights_viewer(marked, page):
    viewer = ("show-trace", "--host", "127.0.0.1", "--port", 0, marked.folder / "trace.zip")
    env = {"BROWSER": "none", "PWTEST_UNDER_TEST": "1"}
    with marked.project.started("playwright", *viewer, env=env) as process:
        address = next(line for line in process.stdout if "Listening on" in line).split()[-1]
        page.set_default_timeout(PATIENCE * 500)
        page.goto(address)
        page.get_by_role("treeitem").filter(has_text="#word").click()
        shown = page.frame_locator("iframe.snapshot-visible")
        assert shown.locator("h1").evaluate("h1 => getComputedStyle(h1).color") == "rgb(0, 128, 0)"
        assert shown.locator("#user").count() == 1
        page.get_by_role("treeitem").filter(has_text="#said:not").click()
        shown.get_by_text("Hello, <redacted> of the dark shop").wait_for()
        page.get_by_role("tab", name="Network").click()
        page.get_by_text("audit", exact=True).click()
        page.get_by_role("tab", name="Response").click()
        page.get_by_role("tabpanel", name="Response").get_by_text("No audit for <redacted> after").wait_for()


def test_the_bundle_of_that_run_has_no_secret_and_still_reproduces(marked, tmp_path):
    bundle = tmp_path / "bug.zip"
    ran = marked.project.reproseed("export", marked.folder, "--include-trace", "-o", bundle)
    assert ran.says("a secret in conftest.py") and holding(bundle, *PLANTED) == {}
    assert marked.project.reproseed("replay", bundle).code == 0


def test_a_scenario_without_artifacts_leaves_no_secret_and_its_tests_still_run(tmp_path):
    project = shop(tmp_path)
    project.scenario(
        target={"command": ["python", "shop.py"]},
        setup=[OPEN, {"id": "word", "kind": "fill", "selector": "#word", "value": PASSWORD}],
        steps=[{"id": "in", "kind": "click", "selector": "#in"}],
        oracle={"id": "dom-text", "selector": "#hello", "expect": "Hello"},
    )
    ran = project.minimize("--junitxml=out/junit.xml")
    assert leaks(project, ran) == {}
    (emitted,) = project.emitted()
    assert PASSWORD in emitted.read_text() and '.fill("<redacted>")' in project.report()["testSource"]
    assert ran.says("To run it, set SECRET_WORD.")
    (scenario,) = project.path.glob(".reproseed/runs/*/minimized.scenario.json")
    assert project.pytest(scenario, env={"SECRET_WORD": PASSWORD}).says("of the dark shop")
    assert project.reproseed("export", scenario.parent, "-o", "out/bug.zip").code == 0
    assert holding(project.path / "out/bug.zip", *PLANTED) == {}


def test_a_child_pytests_own_cookie_is_masked_in_its_output(tmp_path):
    project = shop(tmp_path)
    project.ini(pythonpath=".")
    project.write("conftest.py", CONFTEST)
    # Only the emitted file fails here, with a cookie that the parent never saw, which pytest shortens.
    trap = """assert __name__ == "test_hello" or page.inner_text("#said").split()[3] * 2 == ''"""
    project.write("test_hello.py", MARKED.replace("    print(", f"    {trap}\n    print("))
    ran = project.minimize()
    assert ran.says("'<redacted>' == ''")
    assert leaks(project, ran) == {}


def test_secrets_given_to_a_context_or_sent_beside_the_page_are_learned(project, app):
    app.routes["/api/in"] = lambda handler: handler.answer(
        200, set_cookie="a=jar0f93c1e07b55; Path=/; HttpOnly"
    )
    app.routes["/echo"] = lambda handler: handler.answer(
        200, " and ".join(part.split("=")[-1] for part in handler.headers["cookie"].split(";"))
    )
    state = {"cookies": [{"name": "sid", "value": "state0f93", "url": app.origin, "httpOnly": True}]}
    project.write("state.json", json.dumps(state))
    project.ini(reproseed_artifacts="true")
    project.write(
        "test_api.py",
        f"""
        import pytest

        @pytest.mark.reproseed
        def test_api(new_context):
            basic = {{"username": "ann", "password": "basic" + "0f93", "send": "always"}}
            page = new_context(storage_state="state.json", http_credentials=basic).new_page()
            page.request.post("{app.origin}/api/in", form={{"password": "form" + "0f93"}})  # reproseed: keep
            page.goto("{app.origin}/echo")
            assert page.inner_text("body") == ""
        """,
    )
    ran = project.minimize()
    planted = ("jar0f", "state0f", "basic0f", "form0f", base64.b64encode(b"ann:basic0f93").decode())
    assert "trace.zip" in project.report()["artifacts"] and ran.says("<redacted> and <redacted>")
    assert holding(project.path / ".reproseed", *planted) == {}
    assert not [secret for secret in planted if secret in ran.output]


def test_a_short_password_and_those_that_only_have_a_name_are_in_no_file_of_the_run(project, app):
    app.routes["GET /"] = """<form action="/pay"><input id="pin" name="n" type="password"></form>"""
    app.routes["/pay"] = "<p>Sold q7z hats to Zk3v9QpL2xWm8RtY4bNc</p>"
    project.ini(reproseed_artifacts="true")
    project.write("conftest.py", "def pytest_addoption(parser): parser.addoption('--db-password')")
    project.write(
        "test_pay.py",
        f"""
        import pytest

        def pay(page, pin, password):
            page.goto("{app.origin}")
            page.fill("#pin", pin)
            with page.expect_navigation():
                page.press("#pin", "Enter")

        @pytest.mark.reproseed
        def test_pay(page):
            pay(page, "q7z", password="Maple7731")  # reproseed: keep
            assert page.locator("p").count() == 0
        """,
    )
    project.minimize("--db-password=Heron7731")
    runs = project.path / ".reproseed/runs"
    assert "trace.zip" in project.report()["artifacts"] and holding(runs, "Sold q7z hats")
    assert holding(runs, '"q7z', "'q7z", "=q7z", "Maple", "Heron", "Zk3v9QpL") == {}


def test_the_text_of_a_rejected_test_has_no_password(project):
    project.write(
        "test_a.py",
        """
        import pytest

        @pytest.mark.reproseed
        def test_a():
            assert __name__ == "test_a"  # reproseed: keep
            assert len(dict(password="Maple7731")) == 2
        """,
    )
    project.minimize()
    (rejected,) = project.path.glob(".reproseed/runs/*/minimized.rejected.txt")
    assert holding(rejected.parent, "Maple") == {}
