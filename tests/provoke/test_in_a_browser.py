"""Marked tests and scenarios on a page with one of each kind of race."""

import json
import textwrap

import pytest

PAGE = """
    <link rel="icon" href="data:,"><h1>Shop</h1>
    <button id="a">A</button> <button id="b">B</button> <button id="dice">Dice</button>
    <button id="rules">Rules</button> <button id="apply">Apply</button> <button id="chain">Chain</button>
    <p id="result">none</p> <div><p id="pending">0</p></div>
    <script>
      const fixed = __FIXED__, $ = (id) => document.getElementById(id);
      const get = async (query) => (await fetch(`/api/${query}`)).text();
      let asked = 0, chains = 0, rules;
      for (const id of ["a", "b"]) $(id).onclick = async () => {
        const number = ++asked;
        $("pending").textContent++;
        const text = await get(`find?q=${id}`);
        if (!fixed || number === asked) $("result").textContent = text;
        $("pending").textContent--;
      };
      $("dice").onclick = async () => ($("result").textContent = await get("dice"));
      $("rules").onclick = async () => ((rules = await get("rules")), ($("rules").className = "loaded"));
      $("apply").onclick = () => ($("result").textContent = rules || fixed ? "applied" : "ignored");
      $("chain").onclick = async () => {
        for (let link = 0; link < 3; link++) await get("link");
        $("result").textContent = `chain ${++chains}`;
        console.log("chained");
      };
    </script>
"""
CONFTEST = """
    import itertools, json, os, random, threading, time
    from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
    from pathlib import Path

    import pytest

    FIXED = "FIXED" in os.environ
    dice = random.Random(1)
    throws = itertools.chain(["bad", "good"], iter(lambda: dice.choice(["bad", "good"]), None))

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            body = self.path[-1]
            if self.path == "/":
                body = Path(__file__).with_name("page.html").read_text().replace("__FIXED__", json.dumps(FIXED))
            elif self.path == "/api/dice":
                body = "good" if FIXED else next(throws)
            elif self.path.endswith("q=b"):
                time.sleep(0.1)  # So the first answer is never late by itself.
            self.send_response(200)
            self.send_header("Content-Type", "text/html")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body.encode())

        def log_message(self, *args):
            pass

    @pytest.fixture(scope="session")
    def base_url():
        with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
            threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
            yield f"http://127.0.0.1:{server.server_port}"
            server.shutdown()

    @pytest.fixture
    def reproseed_reset():
        pass

    @pytest.fixture
    def with_rules(page):
        page.goto("/")
        with page.expect_request("**/rules"):
            page.click("#rules")
        page.wait_for_timeout(400)
        return page

    @pytest.fixture(autouse=True, params=range(int(os.environ["RUNS"])) if "RUNS" in os.environ else None)
    def run():
        pass
"""
FIXED = {"FIXED": "1"}
OPEN = {"id": "open", "kind": "goto", "path": "/"}


@pytest.fixture(autouse=True)
def shop(project):
    project.write("page.html", PAGE)
    project.write("conftest.py", CONFTEST)


def minimized(project, body, fixture="page"):
    """The body starts on line 5."""
    head = f"import pytest\nfrom playwright.sync_api import expect\n@pytest.mark.reproseed\ndef test_it({fixture}):\n"
    project.write("test_shop.py", head + textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    "))
    return project.minimize(), project.report()


def assert_red_then_green(project, runs=3):
    env = {"RUNS": str(runs)}
    assert project.pytest(*project.emitted(), env=env).outcomes == {"failed": runs}
    assert project.pytest(*project.emitted(), env=env | FIXED).outcomes == {"passed": runs}


def test_an_action_during_a_hold_gets_a_repair_that_is_applied_only_to_the_same_file(project):
    body = """
        page.goto("/")
        page.click("#rules")
        page.wait_for_timeout(250)
        page.click("#apply")
        assert page.inner_text("#result") == "applied"
    """
    _, report = minimized(project, body)
    assert (report["finding"], report["control"]) == ("acted-while-pending", "passes-when-patient")
    assert report["keptStepIds"] == ["fault-1", "5", "6", "8", "9"]
    assert_red_then_green(project, runs=2)
    original = (path := project.path / "test_shop.py").read_text()
    path.write_text(original + "# edited\n")
    assert (project.pytest("--reproseed-repair").code, path.read_text()) == (1, original + "# edited\n")
    path.write_text(original)
    assert project.pytest("--reproseed-repair").code == 0
    wait = '    expect(page.locator("#rules")).to_have_class("loaded")\n'
    assert path.read_text() == original.replace('    page.click("#apply")', wait + '    page.click("#apply")')


def test_a_race_that_only_the_tests_own_run_wins_is_not_taken_for_leaking_state(project):
    body = """
        page.goto("/")
        page.evaluate("void setTimeout(() => result.textContent = 'b', 1500)")
        page.wait_for_timeout(0 if "has_run" in vars(pytest) else 3000)
        pytest.has_run = True
        assert page.inner_text("#result") == "b"
    """
    head = "import pytest\n@pytest.mark.reproseed\ndef test_it(page):\n"
    project.write("test_shop.py", head + textwrap.indent(textwrap.dedent(body).lstrip("\n"), "    "))
    assert project.minimize("--reproseed-max-replays=12").outcomes == {"passed": 1}
    report = project.report()
    assert (report["status"], report["replays"][-1]["phase"]) == ("budget-exhausted", "provoke")


@pytest.mark.slow
def test_a_test_that_always_loses_its_race_is_repaired_too(project):
    _, report = minimized(
        project, 'page.goto("/")\npage.click("#b")\nassert page.inner_text("#result") == "b"\n'
    )
    assert (report["status"], report["finding"]) == ("verified-one-minimal", "impatient-test")
    assert '+    expect(page.locator("#result")).to_have_text("b")' in report["repair"]["diff"]


@pytest.mark.slow
@pytest.mark.parametrize("read", ['page.inner_text("#result")', 'page.evaluate("result.textContent")'])
def test_a_read_that_comes_too_early_is_reported_with_its_line(project, read):
    body = f"""
        page.goto("/")
        page.click("#a")
        page.wait_for_timeout(250)
        shown = {read}
        title = page.inner_text("h1")
        assert (title, shown) == ("Shop", "a")
    """
    _, report = minimized(project, body)
    assert report["finding"] == "impatient-test" and "at line 8" in report["findingInWords"]


@pytest.mark.slow
@pytest.mark.parametrize(
    "body",
    [
        """
        page.goto("/")
        for number in (1, 2):
            page.click("#chain")
            expect(page.locator("#result")).to_have_text(f"chain {number}", timeout=2000)
        """,
        """
        page.goto("/")
        with page.expect_console_message(lambda message: message.text == "chained", timeout=2000):
            page.click("#chain")
        """,
    ],
    ids=["twice", "in-a-block"],
)
def test_a_fault_that_only_outlasts_a_timeout_is_no_finding(project, body):
    ran, report = minimized(project, body)
    assert (ran.code, report["status"], report["finding"]) == (0, "no-reproducible-failure", None)
    assert project.emitted() == []
    assert ran.says("held response(s), 2 slow CPU(s)") and ran.says("only outlasted the test's own timeouts")


@pytest.mark.slow
def test_a_request_made_by_a_fixture_is_held_from_a_fixture(project):
    body = """
        with_rules.click("#apply")
        assert with_rules.inner_text("#result") == "applied"
    """
    minimized(project, body, "with_rules")
    assert "def provoking_fault(reproseed_network):" in project.emitted()[0].read_text()
    assert_red_then_green(project, runs=2)


@pytest.mark.slow
def test_settling_ends_on_a_page_that_keeps_polling_a_held_url(project):
    test = """
        def test_it(page, reproseed_network):
            reproseed_network.delay(url="/api/poll", ms=600)
            page.goto("/")
            with page.expect_request("**/poll"):
                page.evaluate("setInterval(() => get(`poll`), 200)")
            reproseed_network.settle()
    """
    project.write("test_poll.py", test)
    ran = project.pytest("--timeout=60")
    assert ran.outcomes == {"passed": 1} and ran.says("The page was still busy with GET /api/poll")


def click(name):
    return {"id": name, "kind": "click", "selector": f"#{name}", "dependsOn": ["open"]}


def scenario(project, steps, expect, **more):
    oracle = {"id": "dom-text", "selector": "#result", "expect": expect}
    project.write("shop.scenario.json", json.dumps({"steps": [OPEN, *steps], "oracle": oracle, **more}))


def test_a_flaky_scenario_that_does_not_say_so_stops(project):
    scenario(project, [click("dice")], "good")
    project.minimize()
    assert (project.report()["status"], project.emitted()) == ("flaky-baseline", [])


@pytest.mark.slow
def test_a_scenario_that_opts_in_is_provoked(project):
    scenario(project, [click("apply"), click("a"), click("b")], "b", flaky=True)
    project.minimize()
    report = project.report()
    assert (report["finding"], report["keptStepIds"]) == ("app-race", ["fault-1", "open", "a", "b"])
    assert_red_then_green(project, runs=2)


@pytest.mark.slow
def test_a_scenario_that_no_fault_steadies_is_minimized_by_counts(project):
    scenario(project, [click("rules"), click("dice")], "good", flaky=True)
    project.minimize()
    report = project.report()
    assert (report["status"], report["finding"], report["keptStepIds"]) == (
        "verified-flaky",
        None,
        ["open", "dice"],
    )
    assert project.pytest(*project.emitted(), "-x").code == 1
    assert project.pytest(*project.emitted(), env=FIXED).code == 0


@pytest.mark.slow
def test_tuning_shortens_a_scenarios_holds_and_waits(project):
    hold = {"id": "hold", "kind": "delay", "url": "/api/find?q=a", "ms": 3000}
    gap = {"id": "gap", "kind": "wait", "ms": 500, "keep": True}
    scenario(project, [hold, click("a"), gap, click("b")], "b")
    ran = project.minimize("--reproseed-tune")
    (path,) = project.path.glob(".reproseed/runs/*/minimized.scenario.json")
    times = {step["id"]: step.get("ms") for step in json.loads(path.read_text())["steps"]}
    assert times["hold"] < 3000 and times["gap"] < 500
    assert ran.says("With these times it failed 5 of 5 again.")
    assert_red_then_green(project, runs=2)
