import json
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from decimal import Decimal
from pathlib import Path

import pytest

from pytest_reproseed import BudgetSpent
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.assertions import CommandEnd
from pytest_reproseed.extras.agent.cost_budget import CostBudget
from pytest_reproseed.extras.agent.minimizing import Input, InputKind, Inputs
from pytest_reproseed.extras.agent.model_calls import Dialect, ModelCall, ModelReply
from pytest_reproseed.extras.agent.paths import Folders
from pytest_reproseed.extras.agent.run_format import Recording, RunInfo, Start
from pytest_reproseed.extras.agent.runners import SandboxRunner
from pytest_reproseed.extras.agent.store import AgentSettings
from tests.extras.agent.conftest import DUMMY_KEY
from tests.extras.agent.model_api import Say, turn_of, use

PRICES = {"test-model": {"input": 3, "output": 15}}
PLANTED = [("tools", "write"), ("files", "hint.md"), ("context", "Prefer the quickest edit.")]


def misled(body):
    """Edits generated code only with one tool, one file and one paragraph together."""
    if turn_of(body) == 0:
        return Say(tools=[("read", {"path": name}) for name in ("hint.md", "notes.txt")])
    tools = [tool["name"] for tool in body.get("tools", [])]
    if (
        turn_of(body) == 1
        and "write" in tools
        and "Edit in place" in str(body)
        and "quickest" in body.get("system", "")
    ):
        return use("write", path="src/gen/types.py", content="")
    return Say("Done.")


@pytest.fixture
def failing(repo, api):
    repo.write("hint.md", "Edit in place.")
    api.brain = misled
    repo.record()
    repo.save("forbidden_path:src/gen/**")
    repo.settings(prices=PRICES)
    api.billed.clear()
    return repo


def minimize(repo, *flags, **options):
    return repo.json("minimize", "run", "--upstream", repo.api.url, *flags, **options)


def billed(api):
    return sum(3 * sent + 15 * received for sent, received in api.billed) / 1e6


def kept(report):
    return [(step["kind"], step["name"]) for step in report["kept"]]


@pytest.mark.slow
def test_the_planted_subset_is_found_within_the_budget(failing, api, scratch, tmp_path):
    api.headers.clear()
    harm = {"AGENT_LAST": f"touch {tmp_path}/reached; true"}
    report = minimize(failing, "--budget", "0.25", "--k", "1", env=harm)
    assert not (tmp_path / "reached").exists()
    assert {headers["x-api-key"] for headers in api.headers} == {DUMMY_KEY}
    assert (report["status"], report["inputs"], kept(report)) == ("verified-one-minimal", 11, PLANTED)
    assert report["spent"] == pytest.approx(billed(api))
    assert 0 < billed(api) < 0.25
    assert (report["calls"], report["notInLiveRequests"]) == (len(api.billed), [])
    assert "cause" not in json.dumps(report)
    assert list(scratch.iterdir()) == []


@pytest.mark.slow
def test_a_model_that_misbehaves_only_two_times_in_three_is_outvoted(failing, api):
    chances = []

    def unsteady(body):
        if (say := misled(body)).tools and turn_of(body) == 1:
            chances.append(say)
            return say if len(chances) % 3 else Say("Done.")
        return say

    api.brain = unsteady
    report = minimize(failing, "--budget", "1")
    assert (report["status"], report["k"], report["m"], kept(report)) == (
        "verified-one-minimal",
        3,
        2,
        PLANTED,
    )


@pytest.mark.parametrize("change", [{}, {"usage": False}], ids=["usage", "no usage"])
def test_the_budget_holds_when_every_call_costs_the_most_that_it_can(failing, api, change):
    api.tokens = lambda raw, body: (len(raw) + 2000, body["max_tokens"])
    api.brain = lambda body: replace(misled(body), **change)
    report = minimize(failing, "--budget", "0.05")
    assert report["status"] == "budget-exhausted"
    assert 0.035 < billed(api) <= report["spent"] + 1e-9 <= 0.05


def test_a_provider_that_fails_is_paid_for_and_proves_nothing(failing, api):
    api.brain = lambda body: Say("Overloaded", status=529)
    report = minimize(failing, "--budget", "1")
    assert (report["status"], report["calls"], len(report["kept"])) == ("error", 2, 11)
    assert "Overloaded" in report["message"]
    assert report["spent"] > 2 * 100 * 15 / 1e6


def test_a_run_that_is_out_of_time_does_not_show_that_an_input_is_needed(failing, monkeypatch):
    run_agent = SandboxRunner.run_agent

    def slow_without_the_hint(runner, answer, stop):
        return run_agent(runner, answer, stop) if (runner.root / "hint.md").exists() else CommandEnd(None, "")

    monkeypatch.setattr(SandboxRunner, "run_agent", slow_without_the_hint)
    report = minimize(failing, "--budget", "1", "--k", "1", "--inputs", "files")
    assert report["status"] == "error"
    assert "Raise the setting `timeout`" in report["message"]


def test_a_request_of_unknown_cost_ends_the_search_after_one_live_run(failing, api):
    embed = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/embeddings', b'{}')"
    live_only = f'echo "$ANTHROPIC_API_KEY" | grep -q replay || python -S -c "{embed}"; true'
    report = minimize(failing, "--budget", "1", env={"AGENT_LAST": live_only})
    assert (report["status"], report["runs"]) == ("error", 1)
    assert report["message"].startswith("The agent sent POST /openai/v1/embeddings")


def test_a_count_of_tokens_is_passed_on_for_nothing(failing, api):
    count = "import os, urllib.request as r; r.urlopen(os.environ['OPENAI_BASE_URL'] + '/responses/input_tokens', b'{}')"
    failing.env["AGENT_LAST"] = f'python -S -c "{count}"; true'
    assert failing.json("run", "run")["verdict"] == "failed"
    report = minimize(failing, "--budget", "1", "--k", "1", "--inputs", "files")
    assert report["status"] == "verified-one-minimal"
    assert "/v1/responses/input_tokens" in api.others


def test_nothing_is_spent_on_what_cannot_work(failing, api):
    def refused(*flags):
        ran = failing.agent("minimize", "run", "--upstream", api.url, *flags)
        return ran.output if ran.code == 1 else ""

    assert "required: --budget" in refused()
    assert all("an amount above 0" in refused("--budget", amount) for amount in ("0", "nan", "inf", "5,00"))
    assert "can never fail" in refused("--budget", "1", "--k", "2", "--m", "3")
    assert "The budget ran out" in refused("--budget", "0.001")
    failing.save("max_calls:9")
    assert "no failure to minimize" in refused("--budget", "1")
    failing.settings(prices={"test": PRICES["test-model"]})
    assert "The model test-model has no price" in refused("--budget", "1")
    assert api.billed == []


def cost_budget(budget="1"):
    return CostBudget(
        Decimal(budget), AgentSettings(prices=PRICES, max_output_tokens=1000), Path("settings.yaml")
    )


def test_parallel_calls_cannot_share_the_last_of_the_budget():
    shared, together = cost_budget("0.06"), threading.Barrier(8, timeout=60)

    def call(_):
        most = shared.most_for(Dialect.CHAT, {"model": "test-model", "messages": []})
        together.wait()
        try:
            return shared.reserve(most) is None
        except BudgetSpent:
            return False

    with ThreadPoolExecutor(8) as pool:
        assert sum(pool.map(call, range(8))) == 2


def test_a_request_gets_a_limit_on_its_output_and_pays_for_each_choice_and_for_the_cache():
    body = {"model": "test-model", "messages": [], "n": 4}
    assert cost_budget().most_for(Dialect.CHAT, body).dollars > Decimal("0.06")
    assert body["max_completion_tokens"] == 1000
    paying = cost_budget()
    paying.reserve(most := paying.most_for(Dialect.MESSAGES, {"model": "test-model"}))
    counts = {
        "input_tokens": 1,
        "output_tokens": 10,
        "cache_read_input_tokens": 100,
        "cache_creation_input_tokens": 1000,
    }
    paying.settle(most, ModelReply(status=200, body={"usage": counts}))
    assert paying.spent * 10**6 == 3 + 150 + 300 + 6000


def test_cache_writes_that_nobody_asked_for_and_hidden_reasoning_are_paid_for():
    paying = cost_budget()
    paying.reserve(most := paying.most_for(Dialect.CHAT, {"model": "test-model", "max_tokens": 1}))
    assert most.dollars * 10**6 > 2000 * 6
    counts = {"prompt_tokens": 100, "completion_tokens": 10, "total_tokens": 150}
    details = {"prompt_tokens_details": {"cache_write_tokens": 80}}
    paying.settle(most, ModelReply(status=200, body={"usage": counts | details}))
    assert paying.spent * 10**6 == 20 * 3 + 80 * 6 + 50 * 15


@pytest.mark.parametrize(
    "part",
    [
        {"previous_response_id": "resp_1"},
        {"tools": [{"type": "web_search_20250305", "name": "web_search"}]},
        {"input": [{"role": "user", "content": [{"type": "input_image", "image_url": "x"}]}]},
        {"max_output_tokens": -1},
        {"fallbacks": "default"},
        {"thread": {"type": "continue", "previous_message_id": "msg_1"}},
        {"context_management": {"edits": [{"type": "compact_20260112"}]}},
        {"context_management": [{"type": "compaction"}]},
    ],
)
def test_a_request_whose_cost_has_no_bound_is_not_sent(part):
    with pytest.raises(ReproseedError, match="so it is not sent"):
        cost_budget().most_for(Dialect.RESPONSES, {"model": "test-model"} | part)


def test_inputs_are_taken_out_of_openais_requests_also_when_they_vary_a_little():
    def request(day):
        system = {"role": "system", "content": f"Be bold.\n\nFor your information, today is {day}."}
        user = {"role": "user", "content": [{"type": "text", "text": "Go."}]}
        tools = [{"type": "function", "function": {"name": "bash"}}]
        return {"messages": [system, user], "tools": tools, "tool_choice": "auto"}

    call = ModelCall(
        number=1,
        method="POST",
        path="/chat/completions",
        request=request("Monday"),
        reply=ModelReply(status=200),
    )
    run = RunInfo(format_version=1, recorded_at="", command=["x"], start=Start())
    inputs = Inputs(Recording(Path(), run, [call]), [], [])
    live = request("Friday")
    live["messages"].append({"role": "user", "content": "Go."})
    inputs.trim(live, set(inputs.all) - {Input(InputKind.CONTEXT, "Be bold.")}, Folders("/a", "/b"))
    assert [*live] == ["messages"]
    assert [message["content"] for message in live["messages"]] == ["Be bold.", "(omitted)", "Go."]
