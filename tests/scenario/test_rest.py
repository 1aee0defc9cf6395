"""An oracle is read once the page has finished what the steps started."""

import re

import pytest

from pytest_reproseed.browser.skipped_time import SkippedTime
from pytest_reproseed.runtime.timers import WATCH_TIMERS
from pytest_reproseed.scenario.emitter import as_test
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.subject.protocol import Style
from tests.project import OPEN

PAGE = """<!doctype html><link rel="icon" href="data:,"><button id=go>Go</button><p id=out>old</p><p id=host></p>
<script>
  const say = (text) => () => (out.textContent = text), done = say("new");
  const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));
  {load};
  go.onclick = async () => {{ {click} }};
</script>"""
DEBOUNCE = "setTimeout(() => fetch('/').then(() => setTimeout(done, 100)), 300)"
FINISHING = {
    "debounce": DEBOUNCE,
    "sleeps": "await sleep(100); await sleep(100); done()",
    "interval": "let n = 0; const id = setInterval(() => ++n === 3 && (done(), clearInterval(id)), 70)",
    "frames": "let n = 0; (function next() { ++n < 12 ? requestAnimationFrame(next) : done(); })()",
    "transition": "out.ontransitionend = done; out.style = 'transition: opacity 200ms; opacity: 0.5'",
    "shadow": "host.attachShadow({mode: 'open'}).appendChild(new Image()).animate({opacity: 0}, 200).onfinish = done",
    "toast": "done(); setTimeout(say('gone'), 3000)",
    "cancelled": "done(); clearTimeout(setTimeout(say('gone'), 100))",
}
TICKING = """
  setInterval(() => 0, 100);
  (function frame() { requestAnimationFrame(frame); })();
  (function tick() { setTimeout(tick, 100 - Date.now() % 100); })();
  (async () => { for (;;) await sleep(120); })();
  out.animate({opacity: 0.5}, {duration: 100, iterations: Infinity})
"""


@pytest.fixture
def click(reproseed_network, page, app):
    page.context.add_init_script(WATCH_TIMERS)

    def click(script, load=""):
        app.routes["GET /"] = PAGE.format(load=load, click=script)
        page.goto(app.origin)
        page.click("#go")
        return page.locator("#out")

    return click


@pytest.mark.filterwarnings("error:The page was still busy")
def test_what_a_step_started_is_waited_for_and_a_long_timer_is_not(click, reproseed_network):
    for name, script in FINISHING.items():
        out = click(script)
        reproseed_network.settle(timers=True)
        assert out.text_content() == "new", name


@pytest.mark.filterwarnings("error:The page was still busy")
@pytest.mark.parametrize("starts", ["by itself", "on a click"])
def test_a_page_that_ticks_for_ever_comes_to_rest(click, reproseed_network, starts):
    out = click(DEBOUNCE, TICKING) if starts == "by itself" else click(f"{TICKING}; {DEBOUNCE}")
    reproseed_network.settle(timers=True)
    assert (out.text_content(), reproseed_network.finishing_ms()) == ("new", 0)


def test_a_search_skips_to_the_end_of_a_timer(click, page, reproseed_network):
    time = SkippedTime(page, reproseed_network)
    out = click("setTimeout(done, 1900)")
    time.finish_timers()
    reproseed_network.settle(timers=True)
    assert out.text_content() == "new"
    assert reproseed_network.gateway.traffic.skipped


def test_a_scenario_and_its_emitted_tests_judge_the_page_at_rest(served, app):
    for name, script in {"late": DEBOUNCE, "undone": "done(); setTimeout(say('old'), 300)"}.items():
        app.routes[f"GET /{name}"] = PAGE.format(load="", click=script)
        steps = [OPEN | {"path": f"/{name}"}, {"kind": "click", "selector": "#go"}]
        oracle = {"id": "dom-text", "selector": "#out", "expect": "new"}
        file = load(served.scenario(f"{name}.scenario.json", steps=steps, oracle=oracle), name)
        served.write(f"test_{name}.py", as_test(file, file.scenario.steps, Style(standalone=True)).encode())
    for args, count in [((), 2), (("-p", "no:reproseed"), 1)]:
        ran = served.pytest("-rf", *args)
        assert ran.outcomes == {"passed": count, "failed": count}
        assert not re.search("FAILED .*late", ran.stdout)


def test_a_brief_state_can_be_read_after_a_last_wait_or_a_plain_settle(served, app, click, reproseed_network):
    brief = "done(); setTimeout(say('gone'), 1900)"
    out = click(brief)
    reproseed_network.settle()
    assert out.text_content() == "new"

    steps = [OPEN, {"kind": "click", "selector": "#go"}, {"kind": "waitFor", "selector": "text=new"}]
    oracle = {"id": "dom-text", "selector": "#out", "expect": "new"}
    file = load(served.scenario(steps=steps, oracle=oracle), "brief")
    served.write("test_brief.py", as_test(file, file.scenario.steps, Style()).encode())
    assert served.pytest().outcomes == {"passed": 2}
