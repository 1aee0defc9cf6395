"""What a script or a person does in a real browser becomes one step for each intention."""

import subprocess
import sys
import time
from contextlib import suppress

import pytest
import yaml
from playwright.sync_api import Error

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.recorder import NOTHING_TO_REPRODUCE, Recorder
from tests.project import eventually

FORM = """
<form action="/next"><label>Email <input name="email"></label>
<label for="news">News</label> <input type="checkbox" id="news" name="news">
<label><input type="checkbox" hidden name="styled"> Styled</label>
<label><input type="radio" name="size" value="s"> Small</label>
<select aria-label="Tea"><option value="g">Green<option value="17">Black</select>
<select multiple id="extras"><option>milk<option>sugar</select>
<textarea placeholder="Note"></textarea> <input type="date" id="day"> <div contenteditable id="story">.</div>
<p id="word">word</p> <button data-testid="send"><b>Send</b></button></form>
"""
EMAIL = 'role=textbox[name="Email"]'


def test_a_form_gives_one_step_for_each_intention(studio):
    page = studio.show(FORM, next="<h1>Thanks</h1>")
    page.get_by_text("Email").click(position={"x": 5, "y": 5})
    page.keyboard.type("aé@exx")
    page.keyboard.press("Backspace")
    page.get_by_text("News").click()
    page.uncheck("#news")
    page.get_by_text("Styled").click()
    page.get_by_label("Small").check()
    page.get_by_label("Tea").select_option("17")
    page.select_option("#extras", ["milk", "sugar"])
    page.get_by_placeholder("Note").press_sequentially("a\nb")
    page.keyboard.press("Tab")
    page.fill("#day", "2026-01-05")
    page.fill("#story", "Once")
    page.dblclick("#word")
    page.click("#word", button="right", modifiers=["Shift"])
    page.get_by_label("Email").press("Enter")
    page.wait_for_url("**/next?*")
    assert studio.steps() == [
        ("fill", EMAIL, "aé@ex"),
        ("check", 'role=checkbox[name="News"]'),
        ("uncheck", 'role=checkbox[name="News"]'),
        ("click", 'label:has-text("Styled")'),
        ("check", 'role=radio[name="Small"]'),
        ("select", 'role=combobox[name="Tea"]', "Black"),
        ("select", "#extras", ["milk", "sugar"]),
        ("fill", 'role=textbox[name="Note"]', "a\nb"),
        ("fill", "#day", "2026-01-05"),
        ("fill", "#story", "Once"),
        ("dblclick", "#word"),
        ("click", "#word", "right", ["Shift"]),
        ("press", EMAIL, "Enter"),
    ]
    assert studio.saved.warnings == []


def test_what_the_page_does_by_itself_is_no_step_and_what_a_script_makes_up_is(studio):
    page = studio.show("""
        <button id="a" onclick="b.click(); q.value = 1; q.dispatchEvent(new Event('input', {bubbles: true}))">A</button>
        <button id="b">B</button> <input id="q"> <script>setTimeout(() => b.click())</script>
        <button id="c" disabled>C</button>""")
    page.click("#a")
    page.dispatch_event("#a", "click")
    page.click("#c", force=True)
    for value in ("alpha", "beta", ""):
        page.fill("#q", value)
    page.press("#b", "Space")
    assert studio.steps() == [
        *[("click", 'role=button[name="A"]')] * 2,
        *[("fill", "#q", value) for value in ("alpha", "beta", "")],
        ("press", 'role=button[name="B"]', "Space"),
    ]


def test_a_box_that_the_page_takes_away_is_clicked_and_not_checked(studio):
    page = studio.show(
        """<input type="checkbox" id="a" onchange="this.remove()">
        <form action="/next"><input type="checkbox" id="b" onchange="form.submit()"></form>""",
        next="Next",
    )
    page.click("#a")
    page.evaluate("new Promise((done) => setTimeout(done))")
    with page.expect_navigation():
        page.click("#b")
    assert studio.steps() == [("click", "#a"), ("click", "#b")]


def test_a_page_that_hears_only_keys_is_given_keys(studio):
    page = studio.show("""<input id="q" onkeyup="0"> <input id="tags">
        <script>tags.onkeydown = (e) => { if (e.key == ",") { e.preventDefault(); tags.value = "" } };
        tags.oninput = () => {}</script>""")
    page.locator("#q").press_sequentially("tea")
    page.locator("#tags").press_sequentially("ab,cd")
    assert studio.steps() == [
        ("type", "#q", "tea"),
        ("fill", "#tags", "ab"),
        ("press", "#tags", ","),
        ("fill", "#tags", "cd"),
    ]


def test_only_navigations_that_the_page_did_not_begin_are_steps(studio, other):
    studio.app.routes["/old"] = lambda handler: handler.answer(302, location="/next")
    page = studio.show(
        """<a href="/old">On</a> <a href="#top">Top</a> <a href="/none">None</a>""",
        next="""<button onclick="history.back()">Back</button> <button onclick="location.reload()">Again</button>
        <button onclick="history.pushState(0, '', '/deep')">Deep</button>""",
    )
    studio.app.routes["/none"] = lambda handler: handler.answer(204)
    for name in ("On", "Again", "Back"):
        with page.expect_navigation():
            page.get_by_text(name, exact=True).click()
    page.get_by_text("Top").click()
    page.goto("/#end")
    page.get_by_text("None").click()
    page.goto("/old?a=1#b")
    page.reload()
    page.get_by_text("Deep").click()
    page.go_back()
    page.go_back()
    page.go_forward()
    page.goto(other.origin)
    assert [step[-1] for step in studio.steps()] == [
        'role=link[name="On"]',
        'role=button[name="Again"]',
        'role=button[name="Back"]',
        'role=link[name="Top"]',
        "/#end",
        'role=link[name="None"]',
        "/old?a=1#b",
        "reload",
        'role=button[name="Deep"]',
        "back",
        "back",
        "/next#b",
    ]
    assert studio.saved.warnings == [
        f"the visit to {other.origin} was left out: it is not on the app.",
        "going forward was written as a goto.",
    ]


def test_frames_popups_dialogs_and_the_click_that_closes_a_window(studio, other):
    other.routes["GET /"] = "<button>Far</button>"
    page = studio.show(
        f"""<iframe title="Pay" src="/inner"></iframe> <iframe src="{other.origin}"></iframe>
        <button onclick="window.open('/popup')">Open</button>
        <button onclick="confirm('Sure?') && prompt('Name?')">Ask</button>""",
        inner='<iframe id="deep" srcdoc="<input id=card>"></iframe>',
        popup='<button onclick="window.close()">Done</button>',
    )
    page.frame_locator("[title=Pay]").frame_locator("#deep").locator("#card").fill("42")
    page.frame_locator("iframe >> nth=1").get_by_text("Far").click()
    with page.expect_popup() as opened:
        page.get_by_text("Open").click()
    # The window may be gone before Playwright hears that its click went through.
    with opened.value.expect_event("close"), suppress(Error):
        opened.value.get_by_text("Done").click(no_wait_after=True)
    page.on("dialog", lambda dialog: dialog.accept("Ada"))
    page.get_by_text("Ask").click()
    page.context.new_page().goto("/popup")
    page.context.close()
    assert studio.steps() == [
        ("fill", "#card", "42", ['iframe[title="Pay"]', "#deep"]),
        ("click", 'role=button[name="Far"]', "iframe >> nth=1"),
        ("click", 'role=button[name="Open"]'),
        ("click", 'role=button[name="Done"]', 2),
        ("dialog", True),
        ("dialog", True, "Ada"),
        ("click", 'role=button[name="Ask"]'),
        ("goto", "/popup", 3),
    ]
    assert f"allow: ['{other.origin}']" in studio.path.read_text()


def test_a_frame_that_is_written_or_touched_early_is_heard_once(studio):
    page = studio.show(
        """<iframe id="editor"></iframe> <iframe id="early" src="/inner"></iframe>
        <script>early.contentWindow.touched = true;
        editor.contentDocument.write("<button>Bold</button>"); editor.contentDocument.close()</script>""",
        inner="<button>In</button>",
    )
    for frame in ("#editor", "#early"):
        page.frame_locator(frame).locator("button").click()
    assert studio.steps() == [
        ("click", 'role=button[name="Bold"]', "#editor"),
        ("click", 'role=button[name="In"]', "#early"),
    ]


def test_a_hover_is_a_step_only_if_it_reveals_the_next_click_or_does_something(studio):
    page = studio.show("""<style>li button {display: none} li:hover button {display: inline}</style>
        <p id="idle" onmouseenter="0">Idle</p> <p id="tip" onmouseenter="missing()">Tip</p>
        <ul><li><span>Milk</span> <button>x</button><li><span>Tea</span> <button>x</button></ul>""")
    page.hover("#idle")
    page.get_by_text("Milk").hover()
    page.get_by_text("Tea").hover()
    page.get_by_role("button").click()
    page.hover("#tip")
    assert studio.steps() == [
        ("hover", 'span:has-text("Tea")'),
        ("click", 'role=button[name="x"]'),
        ("hover", "#tip"),
    ]


def test_passwords_are_written_nowhere(studio, monkeypatch):
    monkeypatch.setenv("SHOP_PASSWORD", "right-horse-7")
    page = studio.show(
        """<form action="/next"><label>Key <input type="password" name="k" id="k"></label><input id="plain">
        <button type="button" onclick="k.type = 'text'">Show</button> <button>Go</button></form>""",
        next="<script>console.error('refused ' + location.search)</script>",
    )
    page.get_by_text("Show").click()
    page.locator("#k").press_sequentially("wrong guess&1")
    page.fill("#plain", "wrong guess&1")
    page.fill("#k", "right-horse-7")
    with page.expect_navigation():
        page.press("#k", "Enter")
    page.goto(page.url + "&again")
    assert [step[-1] for step in studio.steps()[1:]] == [
        {"env": "REPROSEED_PASSWORD"},
        {"env": "REPROSEED_PASSWORD"},
        {"env": "SHOP_PASSWORD"},
        "Enter",
        ["/next?k=", {"env": "SHOP_PASSWORD"}, "&again"],
    ]
    said = f"{studio.path.read_text()} {studio.saved} {studio.saved.warnings} {studio.recorder.anomalies}"
    assert "refused" in said
    assert "Set REPROSEED_PASSWORD to" in said
    assert "horse" not in said
    assert "guess" not in said


def test_a_second_click_during_a_slow_classic_form_is_kept_with_its_pause(studio):
    def slow(handler):
        studio.app.wait_for("POST /save", 2)
        time.sleep(0.4)
        handler.answer(200, "<h1>Saved</h1>")

    studio.app.routes["POST /save"] = slow
    page = studio.show('<form method="post" action="/save"><button>Save</button></form>')
    box = page.get_by_text("Save").bounding_box()
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    page.wait_for_timeout(500)
    page.mouse.click(box["x"] + 5, box["y"] + 5)
    page.get_by_text("Saved").wait_for()
    _, delay, click, pause, *_, again = studio.all_steps()
    assert (delay["kind"], delay["method"], delay["url"]) == ("delay", "POST", "/save")
    assert click == again == {"kind": "click", "selector": 'role=button[name="Save"]'}
    assert pause["kind"] == "wait"
    assert 450 <= pause["ms"] < delay["ms"]


def test_an_error_on_a_timer_is_waited_for(studio):
    page = studio.show('<button onclick="setTimeout(() => missing(), 300)">Go</button>')
    page.click("button")
    eventually(lambda: studio.recorder.anomalies, lambda: page.wait_for_timeout(20))
    last = studio.all_steps()[-1]
    assert last["kind"] == "wait"
    assert last["ms"] >= 300
    assert studio.recorder.anomalies == ["pageerror: ReferenceError: missing is not defined"]
    assert NOTHING_TO_REPRODUCE not in str(studio.saved)


def test_an_error_that_would_hide_the_bug_is_pointed_out(studio):
    page = studio.show('<img src="/lost.png"> <button onclick="missing()">Go</button>')
    page.wait_for_timeout(100)
    page.click("button")
    studio.steps()
    (warning,) = studio.saved.warnings
    assert "404 from GET /lost.png" in warning
    assert "`ignore`" in warning


def test_an_upload_is_kept_and_a_drag_is_named(studio):
    page = studio.show('<input type="file" id="cv"> <p id="from" draggable="true">From</p> <p id="to">To</p>')
    page.set_input_files("#cv", {"name": "my cv.txt", "mimeType": "text/plain", "buffer": b"\x00hi"})
    page.drag_and_drop("#from", "#to")
    assert studio.steps() == [("upload", "#cv", ["visit.files/my cv.txt"])]
    assert (studio.path.parent / "visit.files/my cv.txt").read_bytes() == b"\x00hi"
    assert studio.saved.warnings == ["a drag from #from was left out."]


def test_an_upload_that_looks_secret_is_not_copied(studio):
    files = {
        ".env": "MODE=on",
        "notes.txt": "ghp_" + "a1B2" * 9,
        "deploy": "-----BEGIN PRIVATE KEY-----\n" + "MIIa1B2c" * 8 + "\n-----END PRIVATE KEY-----\n",
        "cv.txt": "Ada",
    }
    page = studio.show('<input type="file" id="cv" multiple>')
    payloads = [
        {"name": name, "mimeType": "text/plain", "buffer": text.encode()} for name, text in files.items()
    ]
    page.set_input_files("#cv", payloads)
    assert len(studio.steps()[0][2]) == 4
    assert [path.name for path in studio.path.with_name("visit.files").iterdir()] == ["cv.txt"]
    assert ["looks secret" in warning for warning in studio.saved.warnings] == [True] * 3


def test_a_clean_visit_to_an_open_page_says_so_and_replaces_nothing(tab, tmp_path):
    tab.goto("/?a=1")
    with Recorder(tab) as recorder:
        tab.fill("#note", "during")
    tab.fill("#note", "after")
    saved = recorder.save(path := tmp_path / "visit.json")
    text = path.read_text()
    assert NOTHING_TO_REPRODUCE in str(saved)
    assert recorder.anomalies == []
    assert '"path": "/?a=1"' in text
    assert "during" in text
    assert "after" not in text
    with pytest.raises(ReproseedError, match="is there already"):
        recorder.save(path, oracle={"id": "url", "expect": "/"})
    with pytest.raises(ReproseedError, match="would not load"):
        recorder.save(path, oracle={"id": "dom-txt"}, force=True)
    assert [file.read_text() for file in tmp_path.iterdir()] == [text]


ASYNC = """
import asyncio, shutil, sys
from playwright.async_api import async_playwright
from pytest_reproseed.recording.recorder import Recorder

async def main():
    async with async_playwright() as playwright:
        found = shutil.which("chromium-headless-shell")
        page = await (await playwright.chromium.launch(executable_path=found)).new_page()
        async with Recorder(page) as recorder:
            await page.goto(sys.argv[1])
            await page.click("#save")
        recorder.save("bot.yaml")

asyncio.run(main())
"""


@pytest.mark.slow
def test_an_async_page_is_recorded_too(app, tmp_path):
    ran = subprocess.run(
        [sys.executable, "-c", ASYNC, app.origin], cwd=tmp_path, capture_output=True, text=True, check=False
    )
    assert (ran.returncode, ran.stderr) == (0, "")
    assert """{kind: click, selector: 'role=button[name="Save"]'}""" in (tmp_path / "bot.yaml").read_text()


def test_a_token_or_a_key_in_a_plain_field_or_an_address_is_written_nowhere(studio):
    token = "ghp_" + "dummy0Token1" * 3
    page = studio.show('<label>API key <input></label> <input id="note"> <input id="city">')
    page.get_by_label("API key").fill("made-up-key-71")
    page.fill("#note", f"use {token}")
    page.fill("#city", "Oslo")
    page.goto(f"/?invite={token}&page=2")
    steps = studio.all_steps()
    assert [step["value"] for step in steps if "value" in step] == [
        {"env": "REPROSEED_PASSWORD"},
        {"env": "REPROSEED_PASSWORD_2"},
        "Oslo",
    ]
    assert [step["path"] for step in steps if "path" in step] == [
        "/",
        ["/?invite=", {"env": "REPROSEED_TOKEN"}, "&page=2"],
    ]
    assert token not in studio.path.read_text()


@pytest.mark.parametrize(("method", "reset"), [("GET", "none"), ("POST", None)])
def test_an_app_without_endpoints_is_said_to_need_no_reset_only_if_the_page_wrote_nothing(
    studio, app, method, reset
):
    del app.routes["GET /__reproseed/identity"]
    page = studio.show(f"""<button onclick="fetch('/a', {{method: '{method}'}})">Go</button>""", a="")
    with page.expect_response("**/a"):
        page.click("button")
    studio.all_steps()
    assert yaml.safe_load(studio.path.read_text()).get("reset") == reset
    assert any("POST /a" in warning for warning in studio.saved.warnings) is (reset is None)


def test_whatever_a_script_does_beside_the_page_is_named(studio, app):
    studio.page.route("**/a", lambda route: route.abort())
    page = studio.show("""<button>Go</button><p style="height: 9999px" onwheel="fetch('/more')">""")
    page.context.request.post("/b")
    page.context.add_cookies([{"name": "a", "value": "b", "url": app.origin}])
    page.locator("button").evaluate("button => button.title = 'a'")
    page.click("button")
    page.mouse.move(200, 200)
    with page.expect_request("**/more"):
        page.mouse.wheel(0, 100)
    studio.steps()
    named = {warning.partition(" was left out")[0] for warning in studio.saved.warnings}
    assert named >= {"Page.route", "APIRequestContext.fetch", "BrowserContext.addCookies", "scrolling"}
    assert any(name.endswith(".evaluate") for name in named)


def test_what_the_context_began_with_and_what_another_page_does_is_named(tab, app):
    app.routes["GET /"] = "<button>Go</button>"
    with tab.context.browser.new_context(color_scheme="dark") as context:
        context.add_cookies([{"name": "a", "value": "b", "url": app.origin}])
        with Recorder(context.new_page()) as recorder:
            tab.goto("/")
    assert recorder.draft().warnings == [
        "the context began with colorScheme, which a replay lacks.",
        "the context began with cookies, which a replay lacks.",
        "what was done in a page that is not recorded was left out.",
    ]


def test_a_page_with_a_websocket_is_not_said_to_need_no_reset(studio, app):
    del app.routes["GET /__reproseed/identity"]
    with studio.page.expect_websocket():
        studio.show("<script>new WebSocket(`ws://${location.host}/live`)</script>")
    studio.all_steps()
    assert "reset" not in yaml.safe_load(studio.path.read_text())
