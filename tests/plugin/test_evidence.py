"""What a run leaves for people: the trace, the screenshot, the HAR, anomalies, timelines and CI's summaries."""

import base64
import json
import os
import shutil
import signal
import subprocess
import time
import zipfile
from types import SimpleNamespace
from xml.etree import ElementTree

import pytest

from tests.planted import holding
from tests.project import EMAIL, OPEN, SAVE, Project, eventually
from tests.tiny_app import PAGE, TinyApp

TOKEN = "ghp_" + "a1B2c3D4e5F6g7H8i9J0k1L2m3N4o5P6q7R8"
COOKIE = "dummy-session-93c1f07b"
PASSWORD = "dummy-password-71ad"
RACE = f"""<!doctype html><link rel="icon" href="data:,">
<input id="code"> <button id="a">A</button> <button id="b">B</button> <p id="shown">None</p>
<p id="token" style="position: fixed; left: 0; top: 200px; width: 400px; height: 40px; margin: 0">{TOKEN}</p>
<script src="/app.js"></script>
"""
SCRIPT = f"""\
const show = (name) => fetch("/" + name).then((reply) => reply.text()).then((text) => shown.textContent = text);
a.onclick = () => show("a");
b.onclick = async () => {{
  show("b");
  await fetch("/audit?token={TOKEN}", {{method: "POST", headers: {{Authorization: "Bearer {TOKEN}"}}}});
  console.error("audit failed for", code.value);
  null.retry;
}};
"""
RACE_STEPS = [
    OPEN,
    {"id": "code", "kind": "fill", "selector": "#code", "value": {"env": "SHOP_CODE"}, "keep": True},
    {"id": "slow", "kind": "delay", "url": "/a", "until": "GET /b", "ms": 3000},
    {"id": "first", "kind": "click", "selector": "#a", "dependsOn": ["open"]},
    {"id": "second", "kind": "click", "selector": "#b", "dependsOn": ["open"]},
]


def folder_of(project):
    (folder,) = (project.path / ".reproseed/runs").iterdir()
    return folder


@pytest.fixture(scope="module")
def race(tmp_path_factory, browser_name):
    """One run, on a page where a late answer overwrites a newer one and much else goes wrong.

    pytest sorts tests by `browser_name`, so without it this would run twice.
    """
    project = Project(tmp_path_factory.mktemp("race"))
    project.ini(reproseed_artifacts="true")
    project.scenario(steps=RACE_STEPS, oracle={"id": "dom-text", "selector": "#shown", "expect": "b"})
    project.write("summary.md", "Earlier text\n")
    # The token straddles the end of the snippet, and the page never reads this body.
    error = "disk full " + "." * 480 + TOKEN + "." * 500
    with TinyApp() as app:
        app.routes.update(
            {
                "GET /": lambda handler: handler.answer(200, RACE, set_cookie=f"sid={COOKIE}"),
                "/app.js": lambda handler: handler.answer(200, SCRIPT, content_type="text/javascript"),
                "/a": "a",
                "/b": lambda handler: (time.sleep(0.2), handler.answer(200, "b")),
                "/audit": lambda handler: handler.answer(500, error, cache_control="no-store"),
            }
        )
        env = {**app.env, "SHOP_CODE": PASSWORD, "GITHUB_STEP_SUMMARY": str(project.path / "summary.md")}
        ran = project.minimize("--junitxml=junit.xml", "--tracing=on", env=env)
    report = project.report()
    assert report["status"] == "verified-one-minimal", report["message"]
    return SimpleNamespace(project=project, ran=ran, report=report, folder=folder_of(project), app=app)


@pytest.mark.slow
def test_one_extra_replay_leaves_the_files_and_the_users_own_trace_stays(race):
    names = ["failure.png", "minimized.scenario.json", "network.har", "report.html", "trace.zip"]
    assert race.report["artifacts"] == names
    assert sorted(path.name for path in race.folder.iterdir()) == sorted(
        [*names, "replay.json", "report.json"]
    )
    phases = [replay["phase"] for replay in race.report["replays"]]
    assert (phases.count("artifacts"), phases[-1]) == (1, "artifacts")
    counts = race.report["counts"]
    assert counts["replayExecutions"] == len(phases)
    assert counts["otherReplays"] == sum(phase in ("control", "calibrate", "artifacts") for phase in phases)
    with zipfile.ZipFile(race.folder / "trace.zip") as trace:
        assert b'"#b"' in trace.read("trace.trace")
    assert len(list(race.project.path.glob("test-results/*/trace.zip"))) == 1


def test_each_anomaly_has_its_step_selector_and_source(race):
    reply, logged, uncaught = race.report["anomalies"]
    assert {(one["stepId"], one["selector"]) for one in (reply, logged, uncaught)} == {("second", "#b")}
    assert (reply["kind"], reply["method"], reply["status"]) == ("http_error", "POST", 500)
    assert reply["body"].startswith("disk full") and len(reply["body"]) == 500
    assert (logged["message"], logged["source"]) == (
        "audit failed for <redacted>",
        f"{race.app.origin}/app.js:6:11",
    )
    assert (uncaught["kind"], uncaught["source"]) == ("pageerror", f"{race.app.origin}/app.js:7:8")
    assert race.ran.says("Anomaly: console.error: audit failed for <redacted> (after step second, #b, at ")


def test_every_file_is_redacted(race):
    for path in (race.folder, race.project.path / "summary.md", race.project.path / "junit.xml"):
        assert holding(path, TOKEN[:10], COOKIE, PASSWORD, race.app.credential) == {}


def test_the_screenshot_covers_a_token_that_the_page_shows(race, page):
    picture = base64.b64encode((race.folder / "failure.png").read_bytes()).decode()
    inside, outside = page.evaluate(
        """async (picture) => {
          const image = Object.assign(new Image(), {src: "data:image/png;base64," + picture});
          await image.decode();
          const canvas = new OffscreenCanvas(image.width, image.height).getContext("2d");
          canvas.drawImage(image, 0, 0);
          return [202, 302].map((top) => [...new Set(canvas.getImageData(2, top, 396, 36).data)]);
        }""",
        picture,
    )
    assert (inside, outside) == ([0x55, 255], [255])


def test_the_har_has_each_request_and_the_start_of_an_error_reply(race):
    log = json.loads((race.folder / "network.har").read_text())["log"]
    entries = {
        one["request"]["url"].removeprefix(race.app.origin).partition("?")[0]: one for one in log["entries"]
    }
    assert (log["version"], list(entries)) == ("1.2", ["/", "/app.js", "/a", "/b", "/audit"])
    audit = entries["/audit"]
    assert audit["response"]["content"]["text"].startswith("disk full")
    assert {"name": "authorization", "value": "Bearer <redacted>"} in audit["request"]["headers"]
    assert audit["request"]["queryString"] == [{"name": "token", "value": "<redacted>"}]
    assert "text" not in entries["/b"]["response"]["content"]
    assert all(one["time"] == sum(one["timings"].values()) for one in log["entries"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
def test_the_har_satisfies_the_published_schema(race, tmp_path):
    subprocess.run(["npm", "install", "--silent", "--prefix", tmp_path, "har-validator@5"], check=True)
    har = json.loads((race.folder / "network.har").read_text())
    check = "require('har-validator').har(JSON.parse(require('fs').readFileSync(0))).catch(e => { console.log(e.errors); process.exit(1) })"

    def is_valid():
        done = subprocess.run(
            ["node", "-e", check], input=json.dumps(har), text=True, cwd=tmp_path, check=False
        )
        return done.returncode == 0

    assert is_valid()
    del har["log"]["entries"][0]["timings"]
    assert not is_valid()


def test_the_timelines_show_the_order_that_fails_and_the_order_that_passes(race):
    failing, passing = race.report["timelines"]
    assert [(one["outcome"], one["phase"]) for one in (failing, passing)] == [
        ("failed", "artifacts"),
        ("passed", "control"),
    ]
    assert [step["id"] for step in passing["steps"]] == ["open", "code", "first", "second"]
    late, calm = ({one["target"]: one for one in timeline["requests"]} for timeline in (failing, passing))
    assert (late["/a"]["fault"], calm["/a"]["fault"]) == ("held", None)
    assert late["/a"]["answeredMs"] < late["/b"]["deliveredMs"] < late["/a"]["deliveredMs"] <= failing["ms"]
    assert calm["/a"]["deliveredMs"] < calm["/b"]["deliveredMs"]
    assert ("/app.js" in late, failing["otherRequests"]) == (False, 1)


def test_the_report_says_when_and_with_what_it_was_made(race, browser):
    report = race.report
    assert report["environment"]["browserVersion"] == browser.version
    assert report["environment"]["pytest"] == pytest.__version__
    assert (report["route"], report["seam"], report["startedAt"][-1]) == ("/", "#b", "Z")
    assert report["testSource"] in (race.project.path / report["testPath"]).read_text()
    assert "def test_save" in report["testSource"] and "_reproseed_support" not in report["testSource"]


def test_the_page_of_a_real_run_shows_its_picture_and_its_race(race, page):
    page.goto((race.folder / "report.html").as_uri())
    assert page.get_by_alt_text("The page at the failure").evaluate("image => image.naturalWidth") == 1280
    assert "While the answer to GET /a was held" in page.locator("#failing .caption").inner_text()
    assert "without slow" in page.locator("#passing h3").inner_text()
    for link in page.locator("#run a").all():
        assert (race.folder / link.get_attribute("href")).is_file()


def properties_in(path):
    cases = ElementTree.parse(path).iterfind(".//testcase")
    return [{one.get("name"): one.get("value") for one in case.iterfind(".//property")} for case in cases]


def test_junit_and_the_step_summary_point_to_the_files(race):
    (properties,) = properties_in(race.project.path / "junit.xml")
    properties.pop("playwright_trace", None)
    assert properties.pop("reproseed_status") == "verified-one-minimal"
    assert properties.pop("reproseed_fingerprint") == race.report["fingerprint"]
    assert {name.removeprefix("reproseed_") for name in properties} == {
        "report",
        "page",
        "test",
        "scenario",
        "trace",
        "screenshot",
        "har",
    }
    assert all((race.project.path / path).is_file() for path in properties.values())
    summary = (race.project.path / "summary.md").read_text()
    assert summary.startswith("Earlier text\n\n## reproseed: 1 of 1 verified\n")
    assert properties["reproseed_page"] in summary and "def test_save" in summary


MARKED = """
    import pytest

    @pytest.fixture(autouse=True)
    def own_trace(context):
        context.tracing.start(snapshots=True)
        yield
        context.tracing.stop(path="own.zip")

    @pytest.mark.reproseed
    def test_total(page):
        page.goto("/total")
        page.get_by_role("button").click()
        assert page.inner_text("#total b") == "1"
"""


def test_a_marked_test_gets_the_same_evidence_though_its_fixture_traces_too(project, app):
    app.routes["/total"] = """<p id="total">0</p><button onclick="setTimeout(add, 300)">Add</button>
        <script>function add() { console.error('added twice'); total.innerHTML = '<b>2</b>' }</script>"""
    project.ini(reproseed_artifacts="true", base_url=app.origin)
    project.write("test_total.py", MARKED)
    project.minimize()
    report = project.report()
    assert (report["status"], report["warnings"]) == ("unconfirmed", [])
    assert report["artifacts"] == ["failure.png", "network.har", "report.html", "trace.zip"]
    assert [(one["message"], one["stepId"], one["selector"]) for one in report["anomalies"]] == [
        ("added twice", "13", "role=button")
    ]
    (timeline,) = report["timelines"]
    assert [step["id"] for step in timeline["steps"]] == ["12", "13", "14"]
    assert [one["target"] for one in timeline["requests"]] == ["/total"]


# Runs `trouble` in the replay that is traced, and in no other.
WHEN_TRACED = """
    import os, pathlib, signal, urllib.request, pytest

    @pytest.fixture(autouse=True)
    def when_traced(browser, reproseed_page, reproseed_app):
        from pytest_reproseed.browser.artifacts import ArtifactRecorder
        attach = ArtifactRecorder.attach

        def trouble(self, network):
            attach(self, network)
            {}

        ArtifactRecorder.attach = trouble
        yield
        ArtifactRecorder.attach = attach
"""
KILL = """os.kill(*(one["id"] for one in browser.new_browser_cdp_session().send("SystemInfo.getProcessInfo")["processInfo"] if one["type"] == "browser"), signal.SIGKILL)"""


@pytest.fixture
def short(served):
    served.ini(reproseed_artifacts="true")
    served.scenario(steps=[OPEN, EMAIL, SAVE])
    return served


def with_its_test(project):
    report = project.report()
    assert (report["status"], len(project.emitted())) == ("unconfirmed", 1)
    return report


def test_when_tracing_hides_the_failure_the_verdict_stands_and_no_old_picture_stays(short, app):
    def once_fixed(handler):
        app.routes["GET /"] = PAGE
        handler.answer(200, PAGE.replace("__FIXED__", "true"))

    app.routes["/fix"] = lambda handler: (app.routes.update({"GET /": once_fixed}), handler.answer())
    short.write(
        "conftest.py", WHEN_TRACED.format('urllib.request.urlopen(reproseed_app.origin + "/fix").close()')
    )
    short.write(".reproseed/runs/save.scenario.json--test_save-chromium/failure.png", "of an earlier run")
    ran = short.minimize()
    report = with_its_test(short)
    assert ran.says("The replay with tracing on passed") and ran.says("The verdict stands.")
    assert "trace.zip" in report["artifacts"] and not (folder_of(short) / "failure.png").exists()
    assert report["timelines"][0]["phase"] == "verify"


@pytest.mark.slow
def test_a_browser_that_dies_in_the_extra_replay_costs_only_the_artifacts(short):
    short.write("conftest.py", WHEN_TRACED.format(KILL))
    ran = short.minimize()
    assert with_its_test(short)["artifacts"] == ["minimized.scenario.json", "report.html"]
    assert ran.says("There is no trace, screenshot or HAR, since their replay could not be carried out")


@pytest.mark.slow
def test_ctrl_c_in_the_extra_replay_still_gives_the_test(short):
    stall = 'pathlib.Path("stalled").touch(); reproseed_page.wait_for_timeout(3_000_000)'
    short.write("conftest.py", WHEN_TRACED.format(stall))
    with short.started(
        "pytest", "--reproseed-minimize", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)
    ) as process:
        eventually(lambda: (short.path / "stalled").exists() or process.poll() is not None)
        os.killpg(process.pid, signal.SIGINT)
        ran = short.finish(process)
    with_its_test(short)
    assert (ran.code, ran.says("the HAR was interrupted"), "Traceback" in ran.output) == (2, True, False)


@pytest.mark.slow
def test_the_extra_replay_keeps_to_the_budget_and_can_be_turned_off(short):
    short.minimize("--reproseed-no-artifacts")
    report = with_its_test(short)
    assert report["artifacts"] == ["minimized.scenario.json", "report.html"]
    assert report["timelines"][0]["phase"] == "verify"
    needed = report["counts"]["replayExecutions"]
    ran = short.minimize(f"--reproseed-max-replays={needed}")
    assert with_its_test(short)["counts"]["replayExecutions"] == needed
    assert ran.says("the budget had no room")


@pytest.mark.slow
def test_under_xdist_failures_are_grouped_and_junit_has_the_paths_and_old_runs_go(project):
    tests = "".join(
        f"@pytest.mark.reproseed\ndef test_{name}():\n    total = {total}\n    assert total == 1\n\n"
        for name, total in [("a", 2), ("b", 3), ("c", 2)]
    )
    project.write("test_sums.py", f"import pytest\n\n{tests}def test_plain(): pass\n")
    old = project.write(
        ".reproseed/runs/gone.py--test_old/report.json",
        json.dumps({"formatVersion": 1, "nodeId": "gone.py::test_old", "keptStepIds": []}),
    )
    os.utime(old, (0, time.time() - 8 * 24 * 3600))
    ran = project.minimize("-n", "2", "--junitxml=junit.xml")
    heading, _, group = ran.stdout.partition("= reproseed: 3 failures, 2 distinct =")[2].partition("\n")
    assert heading and group.startswith("2 share the fingerprint ")
    assert sorted(line.split()[0] for line in group.splitlines()[1:3]) == [
        "test_sums.py::test_a",
        "test_sums.py::test_c",
    ]
    pages = sorted(one.get("reproseed_page", "") for one in properties_in(project.path / "junit.xml"))
    assert pages == ["", *(f".reproseed/runs/test_sums.py--test_{name}/report.html" for name in "abc")]
    assert not old.parent.exists()
