"""These tests open `report.html` in a real browser."""

import random
import re

import pytest
from playwright.sync_api import expect

from pytest_reproseed.engine.control import ControlKind
from pytest_reproseed.engine.result import Status
from pytest_reproseed.report.model import Finding, ReplayRecord, Report
from pytest_reproseed.report.page import page_of
from pytest_reproseed.report.page.grid import grid_of
from pytest_reproseed.report.page.lanes import lanes_of
from tests.project import ROOT

HOSTILE = (
    """</script></style></pre></title>"'><img src=x onerror=alert(1)><script>alert(1)</script>{{7*7}}\u202e"""
    + "W" * 300
)
SOURCE = "def test_x(page):\n\t# é <b> & \"\n    assert page.title() == '</pre>'  \n"
DIFF = (
    "--- a/test_x.py\n+++ b/test_x.py\n@@ -3,1 +3,2 @@\n+    expect(total).to_be_visible()\n     assert total"
)
PHONE = {"width": 360, "height": 700}
LAPTOP = {"width": 1280, "height": 800}


def report_with(steps=9, replays=12, text="", **changes):
    """Return a report for every part of the page, with `text` in each place that an app or a scenario can fill."""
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
    stretches = [{"id": name, "beganMs": 300 * n, "endedMs": 300 * n + 50} for n, name in enumerate(kept)]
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
        "goodRevision": "a" * 40,
        "firstBadRevision": "b" * 40,
        "firstBadSubject": f"Tidy{text}",
        "firstBadFiles": [f"shop.py{text}"],
        "pollutedBy": [f"test_a.py::test_b{text}"],
        "repair": {"path": f"test_x.py{text}", "diff": DIFF + text, "runs": 20},
        "baselineRate": {"failures": 3, "runs": 20, "low": 0, "high": 1},
        "testPath": f"test_x.py{text}",
        "testSource": SOURCE + text,
        "diff": f"- a{text}\n+ b",
        "setup": [f"goto(){text}"],
        "notes": [f"A note.{text}"],
        "warnings": [f"A warning.{text}"],
        "blockedOrigins": [f"http://cdn{text}"],
        "artifacts": ["trace.zip", "repair.patch"],
        "anomalies": [
            {
                "kind": "pageerror",
                **dict.fromkeys(["message", "stepId", "selector", "source", "body"], f"x{text}"),
            }
        ],
        "steps": [
            {
                "id": name,
                "source": f"click({name})",
                "kept": name in kept,
                "why": "dependency",
                "becauseOf": name,
            }
            for name in ids
        ],
        "replays": [
            {
                "number": n + 1,
                "phase": "search" if n else "baseline",
                "stepIds": [name for name in ids if name in kept or ids.index(name) < steps - n % steps],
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
                "activities": [{"kind": "timer", "name": f"the timer{text}", "beganMs": 0, "endedMs": 9}],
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
    for part in (
        "#first-bad",
        "#finding",
        "#repair",
        "#failure",
        "#steps",
        "#anomalies",
        "#failing",
        "#detail",
        "#run",
    ):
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
    tab_to("copy-source")
    page.keyboard.press("Enter")
    expect(page.locator("#test").get_by_role("status")).to_have_text("Copied")
    assert page.evaluate("navigator.clipboard.readText()") == SOURCE
    tab_to("grid")
    for key in ["ArrowDown", "Shift+ArrowRight"]:
        page.keyboard.press(key)
    detail = page.locator("#detail")
    expect(detail).to_contain_text("Replay 2: 1.5 s search: passed", use_inner_text=True)
    assert "s8" not in report_with().kept_step_ids
    expect(detail).to_contain_text(
        "(replay 1), without step s8. Step s8 is left out: click(s8)", use_inner_text=True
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
  const grounds = (element) => element ? [...grounds(element.parentElement), getComputedStyle(element).backgroundColor] : [];
  const hasText = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.trim());
  const ratios = [...document.querySelectorAll("body :not(script)")].filter(hasText).map((element) => {
    const ratio = light([getComputedStyle(element).color]) / light(grounds(element));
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


def on_screen(locator):
    """Return whether all of its height is in the window, with nothing on top of its middle."""
    return locator.evaluate(
        """(element) => {
          const {top, bottom, left, right} = element.getBoundingClientRect();
          const front = document.elementFromPoint((left + right) / 2, (top + bottom) / 2);
          const owner = element.closest(".row") ?? element;
          return top >= -1 && bottom <= innerHeight + 1 && owner.contains(front) && !front.closest(".about");
        }"""
    )


@pytest.fixture
def copied(page):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])

    def copied(name):
        page.locator(f"#copy-{name}").press("Enter")
        expect(page.locator(f"[role=status]:has(+ #copy-{name})")).to_have_text("Copied")
        return page.evaluate("navigator.clipboard.readText()")

    return copied


def test_the_first_screen_has_the_results_with_the_control_beside_the_status(page, show):
    page.set_viewport_size(LAPTOP)
    show(report_with(steps=40, control="passes-on-good-build"))
    parts = ["#status", "#control", "#first-bad", "#finding", "#repair"]
    assert [part for part in parts if not on_screen(page.locator(part))] == []
    assert page.locator("#status").bounding_box()["y"] == page.locator("#control").bounding_box()["y"]
    expect(page.locator("#control")).to_contain_text("a" * 12)
    expect(page.locator("#first-bad")).to_contain_text("b" * 12 + " Tidy (shop.py)")


def test_every_control_and_finding_is_said_in_plain_words():
    for changes in [*({"control": kind} for kind in ControlKind), *({"finding": kind} for kind in Finding)]:
        top = page_of(report_with(**changes)).partition('id="answer"')[2].partition('id="repair"')[0]
        words = re.sub("<[^>]*>", "", top)
        assert not re.search(r"control|\bfaults?\b|passes-|one-minimal|app-race", words), changes


def test_a_result_that_was_not_seen_to_pass_is_not_green(page, show):
    show(report_with(control="none"))
    expect(page.locator(".boxes .good")).to_have_count(0)
    expect(page.locator("#control")).to_contain_text("Not seen to pass")


def test_an_unconfirmed_result_has_its_shortest_steps_and_what_to_do_next(page, show, copied):
    shortest = report_with().kept_step_ids[:2]
    show(report_with(status="unconfirmed", control="none", shortestStepIds=shortest))
    expect(page.locator("#shortest .id")).to_have_text(shortest)
    expect(page.locator("#next")).to_contain_text("--reproseed-good")
    assert copied("next-command") == "pytest shop.scenario.yaml --reproseed-minimize"


def test_the_repair_and_the_command_that_applies_it_can_be_copied(page, show, copied):
    show(report_with())
    assert copied("repair-diff") == DIFF + "\n"
    assert copied("repair-command") == "pytest shop.scenario.yaml --reproseed-repair"
    show(report_with(artifacts=[]))
    expect(page.locator("#repair .foot")).to_have_text("There is no patch file, so make the edit by hand.")


def test_the_polluting_tests_come_with_their_command(page, show, copied):
    polluters, command = ["test_a.py::test_b", "test_c.py"], "pytest test_a.py::test_b test_c.py test_x.py"
    found = {"finding": "order-dependent", "polluted_by": polluters, "order_command": command}
    show(Report(node_id="test_x.py", status=Status.ORDER_DEPENDENT, message="", **found))
    expect(page.locator("#polluters li")).to_have_text(polluters)
    assert copied("next-command") == command


def test_a_spent_budget_names_its_limit_and_the_command_that_raises_it(page, show, copied):
    show(report_with(status="budget-exhausted", budget={"limit": "seconds", "value": 600}))
    expect(page.locator("h1")).to_have_text("The run reached its limit of 600 seconds")
    assert copied("next-command").endswith(" --reproseed-resume --reproseed-max-seconds=1200")


def test_a_kept_loop_shows_only_its_kept_items_and_the_ids_are_explained(page, show):
    sources = {"10": 'for tea in ["a", "b", "c"]:', "11": "add(tea)"}
    sources |= {f"10[{number}]": f"tea = {name!r}" for number, name in enumerate("abc")}
    kept = [name for name in sources if name != "10[1]"]
    steps = [{"id": name, "source": source, "kept": name in kept} for name, source in sources.items()]
    ids = {"input_step_ids": list(sources), "kept_step_ids": kept}
    show(Report(node_id="test_x.py::test_x", status=Status.VERIFIED, message="", steps=steps, **ids))
    expect(page.locator("#steps li code").first).to_have_text("for tea in ['a', 'c']:")
    expect(page.locator("#steps")).to_contain_text("10[0] is round 0 of the loop at line 10")


def race(**timeline):
    """The steps begin at 0, 300, 600 and 900 ms."""
    failing = report_with().timelines[0].model_dump(by_alias=True)
    return report_with(timelines=[failing | {"requests": [], "activities": []} | timeline])


def exchange(method, target, began, **more):
    return {"method": method, "target": target, "beganMs": began, **more}


@pytest.mark.parametrize(
    ("timeline", "label", "caption"),
    [
        (
            {"requests": [exchange("POST", "/save", 200, fault="held-request", forwardedMs=500)]},
            "POST /save held",
            "While POST /save was held before the app saw it, the test began step {}.",
        ),
        (
            {
                "requests": [
                    exchange("WS-IN", "/live", 200, fault="held", answeredMs=200, deliveredMs=500),
                    exchange("WS-OUT", "/live", 350, answeredMs=350, deliveredMs=350),
                ]
            },
            "message to the page, /live held",
            (
                "While a WebSocket message on /live was held, the test began step {}; "
                "the page sent a WebSocket message on /live."
            ),
        ),
        *(
            (
                {
                    "activities": [
                        {"kind": kind, "name": name, "beganMs": 200, "endedMs": 500, "slowed": True}
                    ]
                },
                f"{name.removeprefix('the ')} slowed",
                f"While {name} was running, the test began step {{}}.",
            )
            for kind, name in [("timer", "the timer at /a.js:3"), ("animation", "the animation of #menu")]
        ),
    ],
    ids=["request", "message", "timer", "animation"],
)
def test_whatever_was_delayed_has_its_band_and_its_own_words(page, show, timeline, label, caption):
    show(report := race(**timeline))
    track, band = (page.locator(f"#failing {part}").bounding_box() for part in (".under", ".band"))
    assert [(band["x"] - track["x"]) / track["width"], band["width"] / track["width"]] == pytest.approx(
        [0.2, 0.3], abs=0.01
    )
    assert page.locator("#failing .label:has(em)").inner_text().split() == label.split()
    expect(page.locator("#failing .caption")).to_have_text(caption.format(report.kept_step_ids[1]))
    assert "WS-" not in page.locator("#timeline").inner_html()


def searched(*replays):
    """Each replay is its steps out of 0 to 99, and whether it failed. The last that failed is kept."""
    ids = [f"s{number}" for number in range(100)]
    records = [
        {
            "number": number,
            "phase": "search",
            "stepIds": [ids[step] for step in steps],
            "outcome": "failed" if failed else "passed",
            "reproduced": failed,
            "signature": None,
            "at": None,
            "detail": "",
            "ms": 1,
        }
        for number, (steps, failed) in enumerate(replays, 1)
    ]
    kept = [record for record in records if record["reproduced"]][-1]["stepIds"]
    report = report_with(steps=100, keptStepIds=kept, unreplayed=[])
    report.replays = [ReplayRecord.model_validate(record) for record in records]
    for step in report.steps:
        step.kept = step.id in kept
    return report


def test_a_candidate_names_its_difference_from_the_best_list_at_that_time():
    report = searched(
        (range(100), True), (range(92, 100), True), ([92, 93, 99], False), (range(93, 100), True)
    )
    assert [row.difference for row in grid_of(report).rows] == [
        "It has 100 steps. It is the original.",
        "It has 8 steps. It is the best list so far (replay 1), without these 92: s0 to s91.",
        "It has 3 steps. It is the best list so far (replay 2), without these 5: s94 to s98.",
        "It has 7 steps. It is the best list so far (replay 2), without step s92.",
    ]


def test_steps_after_the_failure_are_no_part_of_the_best_list():
    report = searched((range(100), True), ([0, 2], True))
    report.replays[0].at = "s2"
    assert grid_of(report).rows[1].difference.endswith("(replay 1), without step s1.")


def test_a_list_that_the_search_went_back_from_explains_no_removal():
    report = searched((range(100), True), ([5], True), ([4, 5, 6], True), ([4, 5], True))
    grid = grid_of(report)
    assert (grid.failed_without["s0"], grid.failed_without["s6"]) == (3, 4)
    assert "(replay 1)" in grid.rows[2].difference


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_a_removed_step_leads_to_the_replay_that_failed_without_it(page, show, size):
    page.set_viewport_size(size)
    show(searched((range(100), True), *[([1], False)] * 60, (range(50, 100), True), ([98, 99], True)))
    page.get_by_role("checkbox", name="reproduced").uncheck()
    page.get_by_text("98 steps removed").click()
    page.locator("a[data-step=s70]").press("Enter")
    expect(page.locator("#detail-title")).to_contain_text("Replay 63")
    expect(page.locator("#detail-step")).to_have_text("Step s70 is left out:")
    expect(page.locator("#grid")).to_be_focused()
    assert on_screen(page.locator(".cursor")) and on_screen(page.locator("#detail"))


@pytest.mark.parametrize(("steps", "size"), [(9, LAPTOP), (100, LAPTOP), (9, PHONE), (100, PHONE)])
def test_a_click_on_the_first_row_in_sight_shows_its_card(page, show, steps, size):
    page.set_viewport_size(size)
    show(report_with(steps=steps, replays=80))
    row = page.locator("#replay-2")
    row.evaluate("row => scrollBy(0, row.getBoundingClientRect().bottom - innerHeight)")
    box = row.bounding_box()
    page.mouse.click(box["x"] + 20, box["y"] + 9)
    expect(page.locator("#detail-title")).to_contain_text("Replay 2")
    assert on_screen(page.locator("#detail-title")) and row.bounding_box() == box


def test_spreading_the_steps_out_keeps_the_selected_cell_in_view(page, show):
    show(report_with(steps=300))
    cells = page.locator("#replay-2 .cells")
    cells.click(position={"x": cells.bounding_box()["width"] * 0.9, "y": 5})
    page.get_by_label("fit all 300").uncheck()
    assert on_screen(page.locator(".cursor"))


def test_a_filter_that_leaves_nothing_says_so(page, show):
    show(report_with())
    message = page.get_by_text("No candidate matches")
    for phase in ("baseline", "search"):
        expect(message).to_be_hidden()
        page.get_by_role("checkbox", name=phase).uncheck()
    expect(message).to_be_visible()
    page.get_by_role("checkbox", name="search").check()
    expect(page.locator("#detail-title")).to_contain_text("Replay 2")


@pytest.mark.parametrize("size", [LAPTOP, PHONE], ids=["laptop", "phone"])
def test_enlarging_makes_the_screenshot_larger(page, show, size):
    page.set_content("<p>A narrow page</p>")
    picture = page.screenshot()
    page.set_viewport_size(size)
    show(report_with(), picture)
    preview = page.locator("#enlarge img").bounding_box()["width"]
    page.locator("#enlarge").click()
    assert page.locator("dialog img").bounding_box()["width"] > 1.3 * preview
    assert on_screen(page.get_by_role("button", name="Close")) and not overflows(page)
