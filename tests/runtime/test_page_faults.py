"""Stretched timers and slowed animations."""

import pytest

HOUR_MS = 3_600_000
PAGE = """<!doctype html><link rel="icon" href="data:,">
<style>
  .fade { transition: opacity 20ms } .fade.out, #tip:hover { opacity: 0 }
  .pulse { animation: pulse 20ms } .spin { animation: pulse 20ms infinite } @keyframes pulse { to { opacity: 0 } }
</style>
<p id="box" class="fade">Box</p> <p id="tip" class="fade">Tip</p> <p id="host"></p> <iframe srcdoc="Frame"></iframe>
<script>host.attachShadow({mode: "open"}).innerHTML = "<b style='transition: opacity 20ms'>In</b>"</script>
"""
# An interval is not stretched, so it tells whether a timeout came before its own time.
FIRED = """(ms) => new Promise((done) => {
  const fired = [];
  for (const delay of [14, 15]) setTimeout((name) => fired.push(name), delay, delay);
  const mark = setInterval(() => (clearInterval(mark), done(fired)), ms);
})"""
LASTS = """(animations) => animations.map(
  (animation) => Math.round(animation.effect.getComputedTiming().duration / animation.playbackRate))"""
ANIMATE = f"({LASTS})([document.body.animate({{opacity: 0}}, 20)])"


@pytest.fixture
def network(reproseed_network, page, app):
    app.routes["GET /"] = PAGE
    page.goto(app.origin)
    return reproseed_network


def test_timers_are_stretched_in_every_frame_until_the_faults_are_cleared(network, page, app, new_context):
    network.stretch_timers(HOUR_MS)
    network.slow_animations(HOUR_MS)
    later = new_context().new_page()
    later.goto(app.origin)
    frames = [*page.frames, *later.frames]
    seen = [(frame.evaluate(FIRED, 40), frame.evaluate(ANIMATE)) for frame in frames]
    assert seen == [([14], [HOUR_MS + 20])] * 4
    network.clear()
    later.reload()
    frames = [*page.frames, *later.frames]
    assert [(frame.evaluate(FIRED, 40), frame.evaluate(ANIMATE)) for frame in frames] == [
        ([14, 15], [20])
    ] * 4


def test_a_second_call_replaces_the_first(network, page):
    for ms in (HOUR_MS, 50, 50):
        network.stretch_timers(ms)
        network.slow_animations(ms)
    for _ in ("open", "reloaded"):
        assert (page.evaluate(FIRED, 100), page.evaluate(ANIMATE)) == ([14, 15], [70])
        page.reload()


@pytest.mark.parametrize("watcher_first", [True, False])
def test_another_wrapper_can_learn_the_stretched_delay(network, page, watcher_first):
    watch = """() => { window.setTimeout = new Proxy(setTimeout, { apply(real, self, args) {
      const id = Reflect.apply(real, self, args), last = window.__reproseedFaults?.lastTimer;
      window.seen = last?.id === id ? last.ms : args[1];
    } }) }"""
    installs = [lambda: page.evaluate(watch), lambda: network.stretch_timers(700)]
    for install in installs if watcher_first else reversed(installs):
        install()
    assert page.evaluate("setTimeout(() => {}, 20), seen") == 720
    assert page.evaluate("setTimeout(() => {}, 5), seen") == 5


@pytest.mark.parametrize("clock", [False, True])
def test_playwright_polls_at_its_own_pace(network, page, clock):
    if clock:
        page.clock.install()
    network.stretch_timers(HOUR_MS)
    page.reload()
    page.wait_for_function("() => (window.looks = (window.looks ?? 0) + 1) > 2", polling=20)
    assert page.evaluate(FIRED, 40) == [14]


@pytest.mark.parametrize(
    ("start", "root", "lasts"),
    [
        ("box.classList.add('out')", "document", 20 + HOUR_MS),
        ("box.className = 'pulse'", "document", 20 + HOUR_MS),
        ("box.className = 'spin'", "document", 20),
        ("host.shadowRoot.firstChild.style.opacity = 0", "host.shadowRoot", 20 + HOUR_MS),
    ],
    ids=["transition", "animation", "endless", "shadow"],
)
def test_a_finite_animation_lasts_that_much_longer(network, page, start, root, lasts):
    network.slow_animations(HOUR_MS)
    for _ in ("open", "reloaded"):
        page.locator("#host b").wait_for()
        page.evaluate(start)
        page.evaluate(FIRED, 40)
        assert page.evaluate(f"({LASTS})({root}.getAnimations())") == [lasts]
        page.reload()


def test_a_transition_that_no_script_starts_is_slowed_and_ends_once_cleared(network, page):
    network.slow_animations(HOUR_MS)
    page.hover("#tip")
    page.evaluate(FIRED, 40)
    assert page.evaluate(f"({LASTS})(document.getAnimations())") == [20 + HOUR_MS]
    network.clear()
    page.wait_for_function("!document.getAnimations().length")


def test_an_animation_that_runs_already_keeps_its_pace(network, page):
    page.evaluate(f"void box.animate({{opacity: 0}}, {HOUR_MS})")
    network.slow_animations()
    page.evaluate("box.title = 'changed'")
    assert page.evaluate(f"({LASTS})(document.getAnimations())") == [HOUR_MS]
