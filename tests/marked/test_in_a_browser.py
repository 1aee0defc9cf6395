"""Whole minimizations in a real browser. Each must end in a test that passes once the app is fixed."""

import pytest

from tests.marked.rig import dedent, kept, lead, lint, refused, shortest, unconfirmed
from tests.project import SHORTEST

LIST = """<!doctype html><link rel="icon" href="data:,">
<header><button id="theme" onclick="mode.textContent = 'Dark'">Theme</button> <i id="mode">Light</i></header>
<aside><input id="note"> <a href="/about">About</a></aside>
<section>
  <button id="clear">Clear</button> <button id="erase">Erase</button>
  <button id="export">Export</button> <p id="toast"></p>
</section>
<ul></ul>
<script>
  const fixed = __FIXED__, $ = (selector) => document.querySelector(selector);
  const rows = () => [...document.querySelectorAll("li")];
  for (const name of NAMES) {
    $("ul").insertAdjacentHTML("beforeend", `<li><input type="checkbox"> ${name} <button>x</button></li>`);
  }
  for (const row of rows()) {
    row.querySelector("button").onclick = () => { $("#toast").textContent = "Gone"; if (fixed) row.remove(); };
  }
  $("#clear").onclick = () => rows().forEach((row) => fixed && row.firstChild.checked && row.remove());
  $("#erase").onclick = () => fetch("/erase", {method: "POST"}).then(() => $("#toast").textContent = "Erased");
  $("#export").onclick = () => fixed && window.open("/about");
</script>
"""
CONFTEST = """
    import urllib.request

    import pytest
    from playwright.sync_api import expect

    expect.set_options(timeout=30_000)


    @pytest.fixture(autouse=True)
    def reset(base_url):
        urllib.request.urlopen(base_url + "/reset").close()
"""
# Only the failing assertion is impatient, and only while the bug is there.
HEAD = """\
import os

import pytest
from playwright.sync_api import expect

WAIT = 30_000 if os.environ.get("FIXED") else 400
"""
ROWS = 'expect(page.locator("li")).to_have_count(2, timeout=WAIT)'


def serve_list(app):
    names = []

    def reset(handler):
        names[:] = ["ale", "tea", "tart"]
        handler.answer(204)

    def erase(handler):
        if app.fixed:
            names.pop()
        handler.answer(204)

    app.routes.update(
        {
            "GET /": lambda handler: handler.answer(200, LIST.replace("NAMES", repr(names))),
            "/about": '<a href="/">List</a>',
            "/reset": reset,
            "/erase": erase,
        }
    )


@pytest.fixture
def site(project, app):
    serve_list(app)
    project.ini(base_url=app.origin, pythonpath=".")
    project.write("conftest.py", CONFTEST)
    project.make_few_runs()
    return project


def write(site, body, head="", arguments="page"):
    lines = "".join(f"    {line}\n" for line in dedent(body).splitlines())
    parts = [HEAD, dedent(head), f"@pytest.mark.reproseed\ndef test_it({arguments}):\n{lines}"]
    site.write("test_site.py", "\n\n".join(filter(None, parts)))


def goes_green(site, app):
    app.fixed = True
    return site.pytest(*site.emitted(), env={"FIXED": "1"}).outcomes == {"passed": 1}


def is_red_then_green(site, app):
    return site.pytest(*site.emitted()).outcomes == {"failed": 1} and goes_green(site, app)


@pytest.mark.parametrize(
    "trap",
    [
        pytest.param(
            f"""
page.click("#erase")
expect(page.locator("#toast")).to_have_text("Erased")
page.click("text=About")
page.click("text=List")
{ROWS}""",
            id="a write before moving on",
        ),
        pytest.param(
            'with page.expect_popup(timeout=WAIT) as opened:\n    page.click("#export")\nopened.value.close()',
            id="an event that does not come",
        ),
        pytest.param(f'page.request.post("/erase")\npage.reload()\n{ROWS}', id="a request from the test"),
    ],
)
def test_with_no_control_an_action_that_the_app_ignores_stays(site, app, trap):
    write(site, f'page.goto("/")\npage.fill("#note", "decoy")\n{dedent(trap)}')
    assert '"decoy")  # not needed to fail' in unconfirmed(site)
    assert "decoy" not in str(lead(site))
    assert not lint(site.emitted()[0])
    assert is_red_then_green(site, app)


def test_with_no_control_a_check_goes_only_if_it_waits_for_no_action(site, app):
    steps = [
        'page.goto("/")',
        'page.click("#erase")',
        'expect(page.locator("#toast")).to_have_text("Erased")',
        "page.reload()",
        ROWS,
    ]
    idle = 'expect(page.locator("#mode")).to_have_text("Light")'
    write(site, "\n".join([steps[0], idle, *steps[1:], 'page.click("#theme")']))
    unconfirmed(site)
    assert kept(site) == steps
    assert is_red_then_green(site, app)


@pytest.mark.parametrize(
    ("bug", "event", "status"),
    [
        ("null.x", "pageerror", "verified-one-minimal"),
        pytest.param("console.error('No')", "console", "unconfirmed", id="console"),
    ],
)
def test_only_an_uncaught_exception_needs_no_good_build(site, app, bug, event, status):
    app.routes["GET /"] = (
        f'<link rel="icon" href="data:,"><input><button onclick="__FIXED__ || {bug}">Go</button>'
    )
    body = f"""
        errors = []
        page.on("{event}", lambda error: errors.append(str(error)))
        page.goto("/")
        page.fill("input", "decoy")
        page.click("button")
        page.evaluate("1")  # reproseed: keep
        assert errors == []
    """
    write(site, body)
    site.minimize()
    assert site.report()["status"] == status
    assert ("decoy" in str(kept(site))) == (status == "unconfirmed")
    assert is_red_then_green(site, app)


def test_a_value_that_a_blank_page_gives_too_does_not_let_the_visit_go(site, app):
    app.routes["GET /"] = "<script>if (__FIXED__) document.title = 'Shop'</script>"
    write(site, 'page.goto("/")\nassert page.title() == "Shop"')
    unconfirmed(site)
    assert is_red_then_green(site, app)


@pytest.mark.slow
def test_decoys_right_before_the_assertion_are_not_among_the_shortest_steps(site, app):
    app.routes["GET /"] = """<!doctype html><p><button id="add">Add</button></p><ul><li>one</li></ul>
        <p><input id="note"><button id="theme" onclick="this.className = 'dark'">Theme</button></p>
        <script>add.onclick = () => document.querySelector("ul").innerHTML += "<li>x".repeat(__FIXED__ ? 1 : 2)
        </script>"""
    steps = ['page.goto("/")', 'page.click("#add")', "page.wait_for_load_state()", ROWS]
    write(site, "\n".join([*steps[:2], 'page.click("#theme")', 'page.fill("#note", "decoy")', *steps[2:]]))
    unconfirmed(site)
    assert steps[2] in kept(site)
    assert lead(site) == [*steps[:2], ROWS]


@pytest.mark.slow
def test_page_objects_logins_popups_frames_dialogs_uploads_and_routes_work_together(site, app):
    app.routes.update(
        {
            "/login": """<button onclick="document.cookie = 'user=ann'">Log in</button>""",
            "/desk": """<button onclick="window.open('/form')">Open</button>""",
            "/form": '<iframe src="/inner"></iframe>',
            "/inner": """<input type="file" id="file"><input id="note"><button id="send">Send</button>
                <p><output id="out"></output></p><script>send.onclick = async () => {
                  if (!confirm("Sure?")) return;
                  const price = await (await fetch("/price")).text();
                  out.textContent = [document.cookie, file.files.length * price * (__FIXED__ ? 1 : 2)];
                }</script>""",
        }
    )
    head = """
        class Desk:
            def __init__(self, page):
                self.page = page

            def open(self):
                self.page.goto("/desk")


        @pytest.fixture(scope="session")
        def state(browser, base_url):
            with browser.new_context(base_url=base_url) as context:
                page = context.new_page()
                page.goto("/login")
                page.click("button")
                return context.storage_state()


        @pytest.fixture
        def desk(new_context, state):
            return Desk(new_context(storage_state=state).new_page())
    """
    body = """
        desk.page.context.route("**/price", lambda route: route.fulfill(body="7"))
        desk.open()
        with desk.page.expect_popup() as opened:
            desk.page.click("button")
        form = opened.value.frame_locator("iframe")
        opened.value.on("dialog", lambda dialog: dialog.accept())
        form.locator("#note").fill("decoy")
        form.locator("#file").set_input_files(__file__)
        form.locator("#send").click()
        form.locator("#out:not(:empty)").wait_for()  # reproseed: keep
        expect(form.locator("#out")).to_have_text("user=ann,7", timeout=WAIT)
    """
    write(site, body, head, "desk")
    shortest(site)
    assert kept(site) == [
        line.partition("  #")[0].strip() for line in dedent(body).splitlines() if "decoy" not in line
    ]
    assert goes_green(site, app)


@pytest.mark.parametrize("scope", ["module", "session"])
def test_a_shared_page_is_fresh_and_behind_the_gateway_in_each_replay_and_still_serves_later_tests(
    site, app, scope
):
    app.routes["/crash"] = lambda handler: handler.answer(204 if app.fixed else 500)
    head = f"""
        @pytest.fixture(scope="{scope}")
        def page(browser, base_url):
            return browser.new_page(base_url=base_url)
    """
    body = f"""
        page.goto("/")
        page.fill("#note", "decoy")
        page.evaluate("fetch('/crash').then(() => 0)")
        page.click("li button >> nth=0")
        {ROWS}
    """
    write(site, body, head)
    with (site.path / "test_site.py").open("a") as file:
        file.write('\n\ndef test_later(page):\n    page.goto("/")\n')
    assert site.minimize(SHORTEST).outcomes == {"failed": 1, "passed": 1}
    # Only the gateway sees the 500, and only the 500 keeps its step.
    assert site.report()["signature"]["facts"]["anomalies"] == "500 from GET /crash"
    emitted = site.emitted()[0].read_text()
    assert "page.evaluate" in emitted and "decoy" not in emitted


@pytest.mark.slow
def test_an_uncaught_exception_is_part_of_the_failure(site):
    throw = 'page.add_script_tag(content="throw new Error(`boom`)")'
    write(site, f'page.goto("/")\n{throw}\npage.fill("#note", "decoy")\npage.click("#clear")\n{ROWS}')
    shortest(site)
    assert site.report()["signature"]["facts"]["anomalies"] == "uncaught boom"
    assert kept(site) == ['page.goto("/")', throw, ROWS]


@pytest.mark.slow
def test_the_first_soft_failure_is_the_one_that_is_minimized(site, app):
    soft = ROWS.replace("expect(", "expect.soft(")
    later = 'expect.soft(page.locator("#mode")).to_have_text("decoy", timeout=WAIT)'
    write(site, f'page.goto("/")\npage.click("li button >> nth=0")\n{soft}\n{later}')
    assert "decoy" not in unconfirmed(site)
    assert goes_green(site, app)


@pytest.mark.slow
def test_a_candidate_that_hangs_inside_playwright_ends_only_its_replay(site):
    steps = [
        'page.evaluate("window.ready = true")',
        'count = page.evaluate("window.ready ? 3 : new Promise((done) => (window.done = done))")',
        "assert count == 2",
    ]
    write(site, "\n".join(steps))
    shortest(site)
    assert kept(site) == steps
    assert any("hung at line 12" in replay["detail"] for replay in site.report()["replays"])


# pytest's own run has no gateway, so a route answers it. The replays get none.
FIRST_RUN_ONLY = """
    RUNS = []


    @pytest.fixture(autouse=True)
    def answered(page):
        if not RUNS:
            page.route("http://*.invalid/**", lambda route: route.fulfill(body="window.loaded = 3"))
        RUNS.append(1)
"""


def test_a_test_aimed_at_another_host_is_refused(site):
    write(site, 'page.goto("http://shop.invalid/")\nassert page.title() == "Shop"', FIRST_RUN_ONLY)
    assert "aimed at shop.invalid" in refused(site)["message"]


def test_a_base_url_on_another_host_is_refused_before_any_replay(project):
    project.ini(base_url="http://shop.invalid")
    write(project, "print()\nassert not base_url", arguments="base_url")
    report = refused(project)
    assert "aimed at shop.invalid" in report["message"] and not report["replays"]


def test_a_blocked_origin_that_changes_the_failure_is_named(site, app):
    app.routes["GET /"] = '<script src="http://cdn.invalid/a.js"></script>'
    write(site, 'page.goto("/")\nassert page.evaluate("window.loaded") == 2', FIRST_RUN_ONLY)
    message = refused(site)["message"]
    assert "cdn.invalid" in message and "reproseed_allow" in message


@pytest.mark.parametrize(("fixture", "leaks"), [("", True), ("tidy", False)])
def test_a_write_that_nothing_resets_is_never_deleted(project, app, fixture, leaks):
    app.routes["POST /api/reset"] = lambda handler: (app.records.clear(), handler.answer(204))
    project.write(
        "test_saving.py",
        f"""
        import pytest

        @pytest.fixture
        def tidy(page):
            page.request.post("{app.origin}/api/reset")

        @pytest.mark.reproseed
        def test_it(page, {fixture}):
            page.goto("{app.origin}")
            page.evaluate("post()")
            page.evaluate("field('status').textContent = 'Wrong'")
            assert page.inner_text("#status") == "Old"
        """,
    )
    assert ("post()" in shortest(project)) == leaks
    assert ("State may leak between replays" in project.report()["message"]) == leaks
