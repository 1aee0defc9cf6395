"""Real traces of this Playwright, and the shapes that older ones wrote."""

import json
import os
import shutil
import subprocess
import zipfile
from contextlib import suppress
from importlib.metadata import version
from pathlib import Path

import pytest
import yaml
from playwright.sync_api import expect

from pytest_reproseed.cli.import_ import import_recording
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording import trace_archive
from pytest_reproseed.scrub import secret_values

PAGE = """<input data-testid="name"> <input id="b" type="password"> <select><option value="1">One</select>
<input type="file" id="f"> <button onclick="confirm('?')">Go</button> <button>Other</button>
<a href="/inner" target="_blank">Open</a> <iframe id="box" src="/inner"></iframe> <p>Hello</p>"""


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch, app):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(secret_values, "_remembered", set())
    app.routes.update({"GET /": PAGE, "/inner": '<input type="checkbox" id="x">'})


def imported(source="trace.zip"):
    saved = import_recording(Path(source), Path("out.yaml"))
    data = yaml.safe_load(saved.path.read_text())
    steps = [tuple(step.values()) for step in data["steps"] if step["kind"] not in ("wait", "delay")]
    return steps, data["oracle"], [warning.removeprefix(f"{source}: ") for warning in saved.warnings]


def pack(events, name="trace.trace"):
    with zipfile.ZipFile("trace.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, events if isinstance(events, str) else "\n".join(map(json.dumps, events)))


def test_a_trace_with_frames_a_popup_and_a_dialog(tab):
    tab.context.tracing.start(snapshots=True)
    tab.goto("/?q=1")
    tab.get_by_test_id("name").fill("Ada")
    tab.click("#b")
    tab.keyboard.type("dummy-horse-7")
    tab.locator("select").select_option(label="One")
    tab.set_input_files("#f", {"name": "../a.txt", "mimeType": "text/plain", "buffer": b"abc"})
    tab.once("dialog", lambda dialog: dialog.accept())
    tab.click("button")
    expect(tab.locator("#gone")).not_to_be_visible()
    tab.evaluate("1")
    tab.frame_locator("#box").locator("#x").check()
    tab.frames[1].uncheck("#x")
    with tab.expect_popup() as opened:
        tab.locator("a").click()
    opened.value.press("#x", "Space")
    with suppress(AssertionError):
        expect(tab.locator("p")).to_have_text("Bye", timeout=50)
    tab.context.tracing.stop(path="trace.zip")
    steps, oracle, warnings = imported()
    assert steps == [
        ("goto", "/?q=1"),
        ("fill", '[data-testid="name"]', "Ada"),
        ("click", "#b"),
        ("type", {"env": "REPROSEED_PASSWORD"}),
        ("select", "select", "One"),
        ("upload", "#f", ["out.files/a.txt"]),
        ("dialog", True),
        ("click", "button >> nth=0"),
        ("waitFor", "#gone", "hidden"),
        ("check", "#x", "#box"),
        ("uncheck", "#x", "iframe >> nth=0"),
        ("click", "a"),
        ("press", "#x", "Space", 2),
    ]
    assert oracle == {"id": "dom-text", "selector": "p", "expect": "Bye"}
    assert "Frame.evaluateExpression was left out" in warnings[0]


def test_the_last_assertion_is_the_oracle_only_if_one_means_the_same(tab):
    tab.context.tracing.start()
    paragraph = expect(tab.locator("p"))
    for check, oracle in [
        (lambda: paragraph.to_have_count(2, timeout=50), {"id": "dom-count", "selector": "p", "expect": 2}),
        (
            lambda: paragraph.not_to_be_visible(timeout=50),
            {"id": "dom-visible", "selector": "p", "expect": False},
        ),
        (lambda: expect(tab).to_have_url("/done?a=1", timeout=50), {"id": "url", "expect": "/done?a=1"}),
        (paragraph.to_be_visible, {"id": "dom-visible", "selector": "p", "expect": True}),
        (lambda: paragraph.to_contain_text("Bye", timeout=50), {"id": "no-errors"}),
        (lambda: paragraph.not_to_have_text("Hello", timeout=50), {"id": "no-errors"}),
    ]:
        tab.context.tracing.start_chunk()
        tab.goto("/")
        with suppress(AssertionError):
            check()
        tab.context.tracing.stop_chunk(path="trace.zip")
        _, found, warnings = imported()
        assert found == oracle
        assert any("no oracle matches" in warning for warning in warnings) == (oracle["id"] == "no-errors")
        assert any("assertion passed" in warning for warning in warnings) == (oracle.get("expect") is True)


def test_the_keyboard_after_the_focus_has_moved_on():
    calls = [
        ("goto", {"url": "https://shop.example/"}),
        ("fill", {"selector": "#password", "value": "dummy-horse-7"}),
        ("keyboardPress", {"key": "Enter"}),
        ("keyboardType", {"text": "milk"}),
    ]
    events = [
        {
            "type": "before",
            "callId": method,
            "class": "Page",
            "startTime": 0,
            "method": method,
            "params": params,
        }
        for method, params in calls
    ]
    pack([{"type": "context-options", "version": 8}, *events])
    steps, _, _ = imported()
    assert steps[-1] == ("type", {"env": "REPROSEED_TYPED"})
    assert "milk" not in Path("out.yaml").read_text()


@pytest.mark.parametrize(
    ("expression", "text"),
    [("to.have.text", "Your password is dummy horse&7"), ("to.have.url", "/in?pw=dummy+horse%267")],
)
def test_an_assertion_that_holds_a_password_does_not_become_the_oracle(expression, text):
    calls = [
        ("goto", {"url": "https://shop.example/"}),
        ("fill", {"selector": "#password", "value": "dummy horse&7"}),
        ("expect", {"selector": "p", "expression": expression, "expectedText": [{"string": text}]}),
    ]
    before = {"type": "before", "class": "Frame", "startTime": 0}
    events = [before | {"callId": method, "method": method, "params": params} for method, params in calls]
    pack([{"type": "context-options", "version": 8}, *events])
    _, oracle, warnings = imported()
    assert oracle == {"id": "no-errors"}
    assert any("holds a password" in warning for warning in warnings)
    assert "horse" not in Path("out.yaml").read_text()


CALLS = [
    ("goto", {"url": "https://shop.example/cart"}, None),
    ("click", {"selector": "#pay"}, None),
    ("expect", {"selector": "li", "expression": "to.have.count", "expectedNumber": 1, "isNot": False}, False),
    ("expect", {"selector": "li", "expression": "to.be.visible", "isNot": False}, True),
]


@pytest.mark.parametrize("format_version", [3, 6])
def test_an_older_format_where_a_failed_assertion_is_a_result(format_version):
    events = [{"type": "context-options", "version": format_version, "options": {}, "sdkLanguage": "java"}]
    for at, (method, params, matches) in enumerate(CALLS):
        begun = {"startTime": at, "method": method, "params": params, "pageId": "page@1"}
        ended = {"endTime": at + 0.5, "result": {"matches": matches}, "log": []}
        if format_version == 3:
            events.append(
                {"type": "action", "metadata": {"id": f"call@{at}", "type": "Frame", **begun, **ended}}
            )
        else:
            events.append({"type": "before", "callId": f"call@{at}", "class": "Frame", **begun})
            events.append({"type": "after", "callId": f"call@{at}", **ended})
    pack(events, "zipped again/0-trace.trace")
    steps, oracle, _ = imported()
    assert steps == [("goto", "/cart"), ("click", "#pay")]
    assert oracle == {"id": "dom-count", "selector": "li", "expect": 1}


@pytest.mark.parametrize(
    ("content", "name", "complaint"),
    [
        ("x", "test/trace.zip", "Unpack it, and import 'test/trace.zip'"),
        ("", "trace.trace", "nothing is done in a page"),
        ('{"type": "stdout"}\n[1]', "trace.trace", "line 2 of 'trace.trace' is not an event"),
        ("[" * 900, "trace.trace", "is not an event"),
        (" " * 1001, "trace.trace", "50 MB each"),
        ("\n" * 101, "trace.trace", "500,000 events"),
        ("\n" * 10_001, "trace.trace", "expand to more than 500 MB"),
    ],
    ids=range(7),
)
def test_a_faulty_or_huge_archive_is_refused(content, name, complaint, monkeypatch):
    for limit, value in {"MAX_EXPANDED_BYTES": 10_000, "MAX_LINE_BYTES": 1000, "MAX_EVENTS": 100}.items():
        monkeypatch.setattr(trace_archive, limit, value)
    pack(content, name)
    with pytest.raises(ReproseedError, match=complaint):
        imported()


def test_an_archive_that_is_cut_short_or_too_large_is_refused():
    pack("{}")
    os.truncate("trace.zip", 40)
    with pytest.raises(ReproseedError, match="the archive cannot be read"):
        imported()
    os.truncate("trace.zip", trace_archive.MAX_ARCHIVE_BYTES + 1)
    with pytest.raises(ReproseedError, match="1 GB at most"):
        imported()
    os.unlink("trace.zip")


SPEC = """
const { test, expect } = require("@playwright/test");
test("greets", async ({ page }) => {
  await page.goto("/");
  await test.step("sign in", () => page.locator("#b").fill("dummy-horse-7"));
  await page.getByRole("button", { name: "Other" }).click();
  await expect(page.locator("p")).toHaveText("Bye", { timeout: 100 });
});
"""


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("npm"), reason="needs npm")
@pytest.mark.parametrize("release", ["1.30", "1.49", ".".join(version("playwright").split(".")[:2])])
def test_a_trace_of_playwright_test(app, browser_type, release):
    browser = shutil.which("chromium-headless-shell") or browser_type.executable_path
    use = {"trace": "on", "baseURL": app.origin, "launchOptions": {"executablePath": browser}}
    Path("package.json").write_text("{}")
    Path("playwright.config.js").write_text(f"module.exports = {json.dumps({'use': use})};")
    Path("shop.spec.js").write_text(SPEC)
    subprocess.run(["npm", "install", f"@playwright/test@{release}"], check=True)
    assert subprocess.run(["node_modules/.bin/playwright", "test"], check=False).returncode == 1
    (trace,) = Path("test-results").glob("*/trace.zip")
    assert imported(trace) == (
        [
            ("goto", "/"),
            ("fill", "#b", {"env": "REPROSEED_PASSWORD"}),
            ("click", 'internal:role=button[name="Other"i]'),
        ],
        {"id": "dom-text", "selector": "p", "expect": "Bye"},
        [],
    )


JWT = "eyJhbGciOiJub25lIn0.eyJzdWIiOiJkdW1teSJ9.ZHVtbXk"
HOME = ("goto", {"url": "https://shop.example/"})
SIGN_IN = ("fill", {"selector": "#password", "value": "dummy-horse-7"})


def imported_calls(*calls):
    """Each is a method and its parameters, or an event as it stands in a trace."""

    def event(number, method, params):
        owner = "Dialog" if method == "accept" else "Frame"
        call = {"callId": str(number), "class": owner, "method": method, "params": params}
        return {"type": "before", "startTime": 0, **call}

    events = [call if isinstance(call, dict) else event(at, *call) for at, call in enumerate(calls)]
    pack([{"type": "context-options", "version": 8}, *events])
    return imported()


@pytest.mark.parametrize("secret", [JWT, "dummy-horse-7"], ids=["token", "password"])
def test_a_secret_in_a_path_a_selector_or_an_answer_is_written_nowhere(secret):
    link, frame = f'a[href="/in/{secret}"]', f'iframe[src="/{secret}"]'
    steps, oracle, warnings = imported_calls(
        HOME,
        SIGN_IN,
        ("goto", {"url": f"https://shop.example/login/{secret}?next=1#{secret}"}),
        ("expect", {"expression": "to.have.url", "expectedText": [{"string": f"/in/{secret}/done"}]}),
        ("selectOption", {"selector": "select", "options": [{"value": "a"}, {"value": secret}]}),
        ("click", {"selector": f"{frame} >> internal:control=enter-frame >> {link}"}),
        ("accept", {"promptText": secret}),
        ("expect", {"selector": link, "expression": "to.be.visible"}),
    )
    assert secret not in Path("out.yaml").read_text() + str(warnings)
    variable = {"env": "REPROSEED_TOKEN" if secret == JWT else "REPROSEED_PASSWORD"}
    assert steps[2:4] == [("goto", ["/login/", variable, "?next=1#", variable]), ("waitFor", "/in/*/done")]
    assert oracle == {"id": "no-errors"}
    assert "left out of the selector" in str(warnings)


def test_names_that_only_sound_secret_stay_in_paths_and_selectors():
    selectors = ["#new-password", 'input[name="password"]', "text=Token: expired1", '[data-token="row12345"]']
    steps, _, warnings = imported_calls(
        HOME,
        *(("fill", {"selector": "#password", "value": value}) for value in ("admin", "new-password")),
        ("goto", {"url": "https://shop.example/admin/new-password/summer-sale-2026-for-members"}),
        *(("click", {"selector": selector}) for selector in selectors),
    )
    assert [step[1] for step in steps[3:]] == ["/admin/new-password/summer-sale-2026-for-members", *selectors]
    assert warnings == []


UUID = "123e4567-e89b-12d3-a456-426614174000"


def has_url(path):
    return "expect", {"expression": "to.have.url", "expectedText": [{"string": path}]}


@pytest.mark.parametrize(
    ("start", "token"),
    [
        ("/m/", "9f86d081884c7d659a2feaa0c55ad015"),
        ("/in?token=", "k3J9x0Qw7Lm2"),
        ("/d#", "Zq7Xw-2Vk9Jm_4Hb6Gd-8F"),
        ("/invite/", UUID),
        ("/reset-password/", "k3j9x0qw"),
    ],
)
def test_a_token_of_no_known_shape_is_a_variable_in_a_visit_and_a_wildcard_in_a_pattern(start, token):
    steps, _, warnings = imported_calls(("goto", {"url": f"https://shop.example{start}{token}"}))
    assert steps == [("goto", [start, {"env": "REPROSEED_TOKEN"}])]
    assert token not in str(warnings)
    secret_values._remembered.clear()
    steps, oracle, _ = imported_calls(HOME, has_url(start + token), ("reload", {}), has_url(start + token))
    assert steps[1] == ("waitFor", f"{start}*")
    assert oracle in ({"id": "url", "expect": f"{start}**"}, {"id": "no-errors"})


@pytest.mark.parametrize(
    "path", [f"/orders/{UUID}?tab=2", "/users/507f1f77bcf86cd799439011", "/confirm/4711?at=2026-01-02T10:00"]
)
def test_an_ordinary_id_stays_in_an_address(path):
    assert imported_calls(("goto", {"url": f"https://shop.example{path}"}))[0] == [("goto", path)]


def test_a_password_that_reaches_over_several_segments_is_not_written_in_part():
    visit = ("goto", {"url": "https://shop.example/in/dummy/horse-7"})
    steps, _, _ = imported_calls(HOME, ("fill", {"selector": "#password", "value": "dummy/horse-7"}), visit)
    assert steps[-1] == ("goto", ["/", {"env": "REPROSEED_TOKEN"}])


def test_single_keys_that_may_spell_a_password_become_a_variable():
    keys = [("keyboardPress", {"key": key}) for key in (*"horse", "Enter", "j")]
    steps, _, _ = imported_calls(HOME, *keys)
    assert steps[1:] == [("type", {"env": "REPROSEED_TYPED"}), ("press", "Enter"), ("press", "j")]


def test_a_trace_that_lists_no_requests_does_not_say_reset_none(app):
    del app.routes["GET /__reproseed/identity"]
    _, _, (warning,) = imported_calls(("goto", {"url": app.origin}))
    assert "does not show whether the page writes" in warning
    assert "reset" not in Path("out.yaml").read_text()


@pytest.mark.parametrize(
    ("question", "written"), [("Your PIN?", {"env": "REPROSEED_PASSWORD"}), ("Year?", "4711")]
)
def test_the_answer_to_a_prompt_for_a_secret_is_a_variable(question, written):
    asked = {"type": "event", "method": "dialog", "params": {"type": "prompt", "message": question}}
    steps, _, _ = imported_calls(
        HOME, ("click", {"selector": "a"}), asked, ("accept", {"promptText": "4711"})
    )
    assert steps[1] == ("dialog", True, written)


def test_each_option_and_detail_that_is_left_out_is_named():
    options = {"userAgent": "a", "javaScriptEnabled": False, "locale": "en-US", "offline": False}
    _, _, warnings = imported_calls(
        {"type": "context-options", "version": 8, "options": options},
        HOME,
        ("dblclick", {"selector": "a", "modifiers": ["Shift"]}),
        ("click", {"selector": "a", "modifiers": ["Shift"], "button": "left"}),
        ("tap", {"selector": "a"}),
    )
    assert warnings == [
        "the context's userAgent was left out.",
        "the context's javaScriptEnabled was left out.",
        "call 2: the modifiers of this dblclick was left out.",
        "call 4: the touch of this tap was left out.",
    ]


def test_a_token_of_no_known_shape_and_a_short_password_are_written_nowhere():
    token = "Zk3v9QpL2xWm8RtY4bNc"
    imported_calls(
        HOME,
        *(("fill", {"selector": "#password", "value": value}) for value in ("k7x2q", "739")),
        ("goto", {"url": "https://shop.example/in/k7x2q?pin=739"}),
        ("fill", {"selector": "#note", "value": token}),
        *(("click", {"selector": f'text="{text}"'}) for text in (token, "k7x2q")),
    )
    assert [secret for secret in (token, "k7x2q", "739") if secret in Path("out.yaml").read_text()] == []
