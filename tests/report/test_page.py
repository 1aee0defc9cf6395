"""`report.html` in a real browser."""

import random

import pytest
from playwright.sync_api import expect

from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.model import Report
from pytest_reproseed.report.page import page_of
from pytest_reproseed.report.page.lanes import lanes_of
from tests.project import ROOT

HOSTILE = (
    """</script></style></pre></title>"'><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}\u202e"""
    + "W" * 300
)
SOURCE = "def test_x(page):\n\t# é <b> & \"\n    assert page.title() == '</pre>'  \n"


def report_with(steps=9, replays=12, text="", **changes):
    """Every part of the page, with `text` in each place that an app or a scenario can fill."""
    dice = random.Random(steps)
    ids = [f"s{n}{text}" for n in range(steps)]
    kept = sorted(dice.sample(ids, 4), key=ids.index)
    signature = {"code": f"DUPLICATE{text}", "facts": {f"actual{text}": f"2{text}"}}
    request = {
        "method": f"POST{text}",
        "target": f"/save{text}",
        "status": 201,
        "beganMs": 100,
        "answeredMs": 110,
    }
    stretches = [{"id": one, "beganMs": 300 * n, "endedMs": 300 * n + 50} for n, one in enumerate(kept)]
    outcomes = [("failed", True), ("passed", False), ("broken", False), ("failed", False)]
    data = {
        "nodeId": f"shop.scenario.yaml{text}",
        "status": "verified-one-minimal",
        "message": f"No single step can be deleted.{text}\n{text}",
        "inputStepIds": ids,
        "keptStepIds": kept,
        "signature": signature,
        "control": "passes-without-fault",
        "finding": "app-race",
        "findingInWords": text,
        "baselineRate": {"failures": 3, "runs": 20, "low": 0, "high": 1},
        "testPath": f"test_x.py{text}",
        "testSource": SOURCE + text,
        "diff": f"- a{text}\n+ b",
        "setup": [f"goto(){text}"],
        "notes": [f"A note.{text}"],
        "warnings": [f"A warning.{text}"],
        "blockedOrigins": [f"http://cdn{text}"],
        "artifacts": ["trace.zip"],
        "anomalies": [
            {
                "kind": "pageerror",
                **dict.fromkeys(["message", "stepId", "selector", "source", "body"], f"x{text}"),
            }
        ],
        "steps": [
            {"id": one, "source": f"click({one})", "kept": one in kept, "why": "dependency", "becauseOf": one}
            for one in ids
        ],
        "replays": [
            {
                "number": n + 1,
                "phase": "search" if n else "baseline",
                "stepIds": [one for one in ids if one in kept or ids.index(one) < steps - n % steps],
                "outcome": outcomes[n % 4][0],
                "reproduced": outcomes[n % 4][1],
                "signature": signature if n % 4 in (0, 3) else None,
                "at": kept[0] if n % 4 == 2 else None,
                "detail": text,
                "ms": 1500,
            }
            for n in range(replays)
        ],
        "unreplayed": [{"after": 2, "phase": "search", "stepIds": kept, "why": "cached"}],
        "timelines": [
            {
                "outcome": outcome,
                "phase": phase,
                "stepIds": step_ids,
                "ms": 1000,
                "steps": stretches,
                "requests": [request | more],
            }
            for outcome, phase, step_ids, more in [
                ("failed", "artifacts", kept, {"fault": "held", "deliveredMs": 700, "endedMs": 700}),
                ("passed", "control", kept[1:], {"deliveredMs": 110, "endedMs": 111}),
            ]
        ],
    }
    return Report.model_validate(data | changes)


@pytest.fixture
def show(page, tmp_path):
    """Whatever is shown must need no request, and raise no error or dialog."""
    troubles = []
    page.on("console", lambda message: troubles.append(message.text))
    page.on("pageerror", lambda error: troubles.append(error))
    page.on("dialog", lambda dialog: (troubles.append(dialog.message), dialog.dismiss()))
    page.on("request", lambda request: request.is_navigation_request() or troubles.append(request.url))

    def show(report, screenshot=None):
        (path := tmp_path / "report.html").write_text(page_of(report, screenshot), encoding="utf-8")
        page.goto(path.as_uri())
        return troubles

    yield show
    assert troubles == []


def overflows(page):
    return page.evaluate("document.documentElement.scrollWidth > innerWidth")


def test_hostile_text_is_shown_as_text_and_fits_a_phone(page, show):
    show(report_with())
    elements = page.locator("body *:not(#source *, #answer > pre)").count()
    show(report_with(text=HOSTILE))
    assert page.locator("body *:not(#source *, #answer > pre)").count() == elements
    shown = HOSTILE.replace("\u202e", "\\u202e")
    for part in ("#failure", "#steps", "#anomalies", "#failing", "#detail", "#run"):
        assert shown[:60] in page.locator(part).text_content(), part
    assert shown in page.title()
    for width in (1280, 800, 360):
        page.set_viewport_size({"width": width, "height": 700})
        assert not overflows(page), width


def test_the_policy_stops_markup_that_got_in_some_other_way(page, show, other):
    troubles = show(report_with())
    page.evaluate(
        """async (origin) => {
          document.body.insertAdjacentHTML("beforeend", `<img src="${origin}/leak" onerror="window.ran = 1">`);
          await new Promise((done) => document.body.lastChild.addEventListener("error", done));
          await fetch(origin).catch(() => {});
        }""",
        other.origin,
    )
    assert (page.evaluate("window.ran"), other.requests) == (None, [])
    page.goto("about:blank")
    troubles.clear()


def test_every_status_has_a_page_even_with_nothing_to_show(page, show):
    headlines = set()
    for status in Status:
        show(report_with(status=status))
        expect(page.locator("#control")).to_have_count(int(status.has_test))
        headlines.add(page.locator("h1").inner_text())
        if not status.has_test:
            show(Report(node_id="n", status=status, message="It stopped.\nIts output"))
            assert "Its output" in page.locator("#answer").inner_text()
            assert page.locator("nav a").all_inner_texts() == ["Run"]
    assert len(headlines) == len(Status) - 1 and "9 steps reduced to 4" in headlines


def test_a_report_of_the_first_release_has_a_page(page, show):
    report = Report.model_validate_json((ROOT / "tests/samples/v1/report.json").read_text())
    show(report)
    expect(page.get_by_role("option")).to_have_count(len(report.replays))


def test_the_keyboard_reaches_the_picture_the_copy_button_and_every_cell(page, show):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    show(report_with(), page.screenshot(clip={"x": 0, "y": 0, "width": 40, "height": 30}))

    def tab_to(name):
        for _ in range(40):
            page.keyboard.press("Tab")
            if page.evaluate("document.activeElement.id") == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    tab_to("enlarge")
    page.keyboard.press("Enter")
    expect(page.locator("dialog img")).to_be_visible()
    page.keyboard.press("Escape")
    tab_to("copy")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == SOURCE
    tab_to("grid")
    for key in ["ArrowDown", "Shift+ArrowRight"]:
        page.keyboard.press(key)
    detail = page.locator("#detail")
    expect(detail).to_contain_text("Replay 2: 1.5 s search: passed", use_inner_text=True)
    assert "s8" not in report_with().kept_step_ids
    expect(detail).to_contain_text(
        "8 of 9 steps, without s8. Step s8 is left out: click(s8)", use_inner_text=True
    )
    page.keyboard.press("ArrowDown")
    expect(detail).to_contain_text("No replay was needed")


def test_the_held_response_is_drawn_to_scale_across_the_steps_that_ran_meanwhile(page, show):
    report = report_with()
    show(report)
    track = page.locator("#failing .under").bounding_box()
    held = page.locator("#failing rect.held").bounding_box()
    assert [(held["x"] - track["x"]) / track["width"], held["width"] / track["width"]] == pytest.approx(
        [0.11, 0.59], abs=0.01
    )
    _, second, third, _ = report.kept_step_ids
    expect(page.locator("#failing .caption")).to_have_text(
        f"While the answer to POST /save was held, the test began steps {second}, {third}."
    )
    expect(page.locator("#passing rect.held")).to_have_count(0)


def test_three_hundred_steps_fit_the_width_and_can_be_filtered_and_spread_out(page, show):
    show(report_with(steps=300, replays=200))
    grid, rows = page.locator("#grid"), page.get_by_role("option")
    assert page.locator("*").count() < 5000
    assert grid.evaluate("grid => grid.scrollWidth <= grid.clientWidth")
    page.get_by_role("checkbox", name="passed").uncheck()
    page.get_by_role("checkbox", name="baseline").uncheck()
    expect(rows).to_have_count(201 - 50 - 1)
    cells = rows.nth(1).locator(".cells")
    cells.click(position={"x": cells.bounding_box()["width"] * 150.5 / 300, "y": 5})
    expect(page.locator("#detail-step")).to_have_text("Step s150 is in it:")
    page.get_by_label("fit all 300").uncheck()
    grid.press("End")
    expect(page.locator("#detail-title")).to_contain_text("Replay 200")
    expect(page.locator("#columns .current")).to_have_text("s150")
    cursor, frame = page.locator(".cursor").bounding_box(), grid.bounding_box()
    assert 0 < cursor["x"] - frame["x"] < frame["width"] and 0 < cursor["y"] - frame["y"] < frame["height"]
    assert page.locator("#columns .current").bounding_box()["x"] == pytest.approx(cursor["x"], abs=3)


LEAST_CONTRAST = """() => {
  const canvas = new OffscreenCanvas(1, 1).getContext("2d", {willReadFrequently: true});
  const light = (colors) => {
    for (const color of colors) { canvas.fillStyle = color; canvas.fillRect(0, 0, 1, 1); }
    const [r, g, b] = [...canvas.getImageData(0, 0, 1, 1).data].map((value) => value / 255)
      .map((value) => value <= 0.04045 ? value / 12.92 : ((value + 0.055) / 1.055) ** 2.4);
    return 0.2126 * r + 0.7152 * g + 0.0722 * b + 0.05;
  };
  const grounds = (one) => one ? [...grounds(one.parentElement), getComputedStyle(one).backgroundColor] : [];
  const hasText = (one) => [...one.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const ratios = [...document.querySelectorAll("body :not(script)")].filter(hasText).map((one) => {
    const ratio = light([getComputedStyle(one).color]) / light(grounds(one));
    return Math.max(ratio, 1 / ratio);
  });
  return [Math.min(...ratios), light(grounds(document.body))];
}"""


def test_all_text_can_be_read_in_light_and_in_dark(page, show):
    show(report_with())
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        contrast, ground = page.evaluate(LEAST_CONTRAST)
        assert (contrast >= 4.5, ground > 0.5) == (True, scheme == "light"), (scheme, contrast)


def test_an_assertion_that_waits_out_its_timeout_does_not_squeeze_the_race():
    report = report_with()
    report.timelines[0].ms = report.timelines[0].steps[-1].ended_ms = 30_000
    failing, _ = lanes_of(report)
    assert failing.holds[0].width > 40
    assert max(bar.left + bar.width for line in failing.lines for bar in line.bars) == pytest.approx(100)
