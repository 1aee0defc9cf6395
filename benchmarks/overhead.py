"""One real-time replay of ours beside a bare Playwright script that takes the same steps."""

import json
import time
from collections.abc import Mapping
from statistics import median
from typing import Any
from urllib.request import ProxyHandler, Request, build_opener

from playwright.sync_api import Browser, expect, sync_playwright

from benchmarks.commands import Sampling, Unmeasurable
from benchmarks.races import Effort
from benchmarks.results import Check, Row
from benchmarks.workloads import example_copy, scenario_of, started_by_hand, warm_up, with_peer_plugin
from pytest_reproseed.runtime.browsers import patch_launch

MOST = 0.2
RUNS = {"duplicate_submit": 9, "stale_search": 9, "long_journey": 3}
_open = build_opener(ProxyHandler({})).open


def overhead(effort: Effort) -> Row:
    warm_up()
    row = Row("Overhead of a replay", table=[["Steps, median", "Bare script", "Our replay", "Overhead"]])
    for example, usual in RUNS.items():
        # A bare script cannot hold a response without stalling, so neither side has the delay.
        scenario = scenario_of(example)
        scenario["steps"] = [step for step in scenario["steps"] if step["kind"] != "delay"]
        runs = effort.times(usual)
        with example_copy(example, steps=scenario["steps"]) as folder, started_by_hand(folder) as env:
            result = with_peer_plugin(folder, f"--only-replay={runs}", env=env, sampling=Sampling.NONE)
            bare = _bare_ms(scenario, env, runs)
        replays = [
            replay for replay in result.require_verified().report["replays"] if replay["phase"] == "verify"
        ]
        if any(replay["outcome"] != "passed" for replay in replays):
            raise Unmeasurable(f"Without its delay {example} should pass, and it did not.")
        ours = median(replay["ms"] for replay in replays)
        share = ours / bare - 1
        row.table.append([scenario["id"], f"{bare:.0f} ms", f"{ours:.0f} ms", f"{share:+.0%}"])
        measured = f"{share:+.0%} ({ours - bare:+.0f} ms)"
        row.checks.append(Check(f"at most {MOST:.0%} on {scenario['id']}", measured, share <= MOST))
    return row


def _bare_ms(scenario: Mapping[str, Any], env: Mapping[str, str], runs: int) -> float:
    times = []
    with sync_playwright() as playwright:
        patch_launch(playwright.chromium)
        browser = playwright.chromium.launch()
        for _ in range(1 + runs):
            began = time.perf_counter()
            _bare_replay(browser, scenario, env)
            times.append((time.perf_counter() - began) * 1000)
        browser.close()
    # The first use of a browser is slow, and ours is left out too.
    return median(times[1:])


def _bare_replay(browser: Browser, scenario: Mapping[str, Any], env: Mapping[str, str]) -> None:
    origin, oracle = env["REPROSEED_ORIGIN"], scenario["oracle"]
    headers = {
        "x-reproseed-app-id": env["REPROSEED_APP_ID"],
        "x-reproseed-reset-authorization": env["REPROSEED_RESET_AUTHORIZATION"],
    }
    _open(Request(f"{origin}/__reproseed/reset", method="POST", headers=headers)).close()
    with browser.new_context(base_url=origin) as context:
        page = context.new_page()
        for step in scenario["steps"]:
            if step["kind"] == "goto":
                page.goto(step["path"], wait_until="domcontentloaded")
            elif step["kind"] == "click":
                page.locator(step["selector"]).click(no_wait_after=True)
            elif step["kind"] == "fill":
                page.locator(step["selector"]).fill(step["value"])
            else:
                page.wait_for_timeout(step["ms"])
        if oracle["id"] == "dom-text":
            expect(page.locator(oracle["selector"])).to_have_text(oracle["expect"])
            return
        with _open(origin + oracle["request"]["path"]) as reply:
            values = [record[oracle["match"]["field"]] for record in json.load(reply)]
        if values.count(oracle["match"]["value"]) != oracle["expect"]:
            raise Unmeasurable(f"The bare script should pass on {scenario['id']}, and it did not.")
