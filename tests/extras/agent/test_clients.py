"""The providers' own clients, and what a proxy can get wrong on the wire."""

import gzip
import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx
import pytest

from pytest_reproseed.extras.agent.model_calls import error_of, spoken
from pytest_reproseed.extras.agent.paths import Folders
from pytest_reproseed.extras.agent.proxy import Forwarder, Upstream, serving
from tests.extras.agent.conftest import DUMMY_KEY, PROGRAMS
from tests.extras.agent.model_api import Say, turn_of

SECRET = "tangerine-4711-walrus"
ASK = {"model": "test-model", "messages": [{"role": "user", "content": "Hello"}]}


def test_the_real_clients_are_recorded_and_replayed_with_the_provider_gone(repo, api):
    overloaded = iter([True])

    def brain(body):
        if "Be refused." in str(body):
            return Say(f"The key {DUMMY_KEY} is not valid.", status=401)
        if "Break off." in str(body):
            return Say("This reply never reaches its end. " * 3, cut=True)
        if next(overloaded, False):
            return Say("Overloaded", status=529)
        if turn_of(body):
            return Say(f"Naïve, but {SECRET} is done.")
        commands = [f"echo $DEPLOY_TOKEN; echo made >> {repo.path}/log.txt", "pwd"]
        return Say("Let me look.", [("bash", {"command": command}) for command in commands])

    api.brain = brain
    shutil.copy(PROGRAMS / "sdk_agent.py", repo.path)
    assert repo.record(command=["python", "sdk_agent.py"], env={"DEPLOY_TOKEN": SECRET}).code == 0
    api.stop()
    said = ([f"Naïve, but {SECRET} is done."] * 2 + ["Be refused. 401", "Break off. broken"]) * 3
    assert json.loads((repo.path / "said.json").read_text()) == said
    assert all(DUMMY_KEY in (headers.get("x-api-key") or headers["authorization"]) for headers in api.headers)
    for planted in (SECRET, SECRET[:9], SECRET[-6:], DUMMY_KEY, "planted-cookie", str(repo.path)):
        assert planted not in repo.stored()

    expected = json.dumps([text.replace(SECRET, "<redacted>") for text in said])
    compare = "import json, os; assert json.load(open('said.json')) == json.loads(os.environ['EXPECTED'])"
    repo.env["EXPECTED"] = expected
    repo.save(
        f'command:python -S -c "{compare}" && test $(wc -l < log.txt) = 6', "no_repeat:5", "max_calls:19"
    )
    result = repo.json("run", "run", env={"ANTHROPIC_API_KEY": "", "OPENAI_API_KEY": ""})
    assert (result["calls"], result["divergence"], result["warnings"]) == (19, "", [])
    assert [assertion["holds"] for assertion in result["assertions"]] == [True, False, True]
    assert "was called 6 times" in result["assertions"][1]["failure"]
    assert (repo.path / "log.txt").read_text() == "made\n" * 6, "the replay wrote into the checkout"
    calls = repo.json("inspect", "run")["calls"]
    with_tools = [call for call in calls if call["toolCalls"]]
    assert [(call["text"], call["usage"]["output"]) for call in with_tools] == [("Let me look.", 20)] * 6


@pytest.fixture
def tapped(api, tmp_path):
    calls, upstream = [], Upstream(api.url)
    forwarder = Forwarder(upstream, Folders.here(tmp_path), calls.append)
    with (
        serving(forwarder.answer) as origin,
        httpx.Client(base_url=origin, trust_env=False, timeout=60) as client,
    ):
        yield client, calls, upstream
    assert forwarder.errors == []


def test_a_stream_reaches_the_agent_while_the_provider_is_still_sending(api, tapped):
    client, calls, _ = tapped
    api.brain = lambda body: Say("A long answer.", pause=release)
    release = threading.Event()
    with client.stream("POST", "/v1/messages", json=ASK | {"stream": True}) as response:
        lines = response.iter_lines()
        assert next(lines) == "event: message_start"
        assert calls == []
        release.set()
        assert "event: message_stop" in list(lines)
    assert spoken(calls[0].reply) == "A long answer."


def test_a_stream_that_the_agent_left_hanging_is_kept_as_cut(api, tapped):
    client, calls, upstream = tapped
    api.brain = lambda body: Say("A long answer.", pause=release)
    release = threading.Event()
    with client.stream("POST", "/v1/messages", json=ASK | {"stream": True}) as response:
        next(response.iter_lines())
    upstream.settle(0)
    release.set()
    assert [error_of(call.reply) for call in calls] == ["the reply was cut short"]


def test_compressed_and_chunked_requests_are_read_and_other_encodings_refused(api, tapped):
    client, calls, _ = tapped
    packed = gzip.compress(json.dumps(ASK).encode())
    client.post("/v1/messages", content=iter([packed[:9], packed[9:]]), headers={"content-encoding": "gzip"})
    assert api.requests == [ASK] == [calls[0].request]
    assert client.post("/v1/messages", content=b"x", headers={"content-encoding": "zstd"}).status_code == 415
    assert client.get("/openai/v1/responses", headers={"upgrade": "websocket"}).status_code == 426
    api.encoding = "br"
    unreadable = client.post("/v1/messages", json=ASK)
    assert unreadable.status_code == 502
    assert "encoding br" in unreadable.text


def test_a_provider_that_is_down_is_an_error_that_the_agent_sees_and_that_is_kept(api, tapped):
    client, calls, _ = tapped
    api.stop()
    assert client.post("/v1/messages", json=ASK).status_code == 502
    assert f"{api.url}/v1/messages did not answer" in error_of(calls[0].reply)


def test_parallel_calls_are_all_kept(api, tapped):
    client, calls, _ = tapped
    together = threading.Barrier(8, timeout=60)
    api.brain = lambda body: Say(f"reply {together.wait()}")
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda _: client.post("/v1/messages", json=ASK), range(8)))
    assert sorted(call.number for call in calls) == [*range(1, 9)]
    assert sorted(spoken(call.reply) for call in calls) == [f"reply {at}" for at in range(8)]


def test_each_key_goes_only_to_its_own_provider(monkeypatch):
    monkeypatch.setenv("ANTHROPIC_BASE_URL", "http://127.0.0.1:1/claude/")
    monkeypatch.setenv("OPENAI_BASE_URL", "http://127.0.0.1:2/gpt/v2")
    paths = ("/v1/models?x=1", "/openai/v1/models")
    assert list(map(Upstream(None).url_for, paths)) == [
        "http://127.0.0.1:1/claude/v1/models?x=1",
        "http://127.0.0.1:2/gpt/v2/models",
    ]
    for given in ("http://127.0.0.1:3", "http://127.0.0.1:3/v1/"):
        assert list(map(Upstream(given).url_for, paths)) == [
            "http://127.0.0.1:3/v1/models?x=1",
            "http://127.0.0.1:3/v1/models",
        ]


def test_a_stream_with_a_wrong_label_still_loses_its_secret(api, tapped):
    client, calls, _ = tapped
    api.brain, api.stream_label = lambda body: Say("Use ghp_" + "a1B2" * 9), "text/plain"
    client.post("/v1/messages", json=ASK | {"stream": True})
    assert spoken(calls[0].reply) == "Use <redacted>"
    assert "a1B2" not in str(calls[0].as_data())


def test_the_agent_is_not_sent_round_the_proxy_by_a_redirect(api, tapped):
    api.brain = lambda body: Say(status=307)
    response = tapped[0].post("/v1/messages", json=ASK)
    assert response.status_code == 502
    assert "redirects to /moved" in response.text
