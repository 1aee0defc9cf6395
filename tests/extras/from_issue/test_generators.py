"""Generator programs are real processes. The providers' APIs are a mock on loopback."""

import json
import shlex
import sys
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.from_issue.candidate import Candidate, Reason, Rejected
from pytest_reproseed.extras.from_issue.generators import PROVIDERS, CommandGenerator, GivenFile
from pytest_reproseed.extras.from_issue.request import LinkedIssue, first_request
from tests.extras.from_issue.slugs import BUGGY, SYMPTOM, TEST, tree_of

KEY = "dummy-provider-key-93ab"
REPLY = json.dumps({"test_content": TEST, "expected_symptom": SYMPTOM, "rationale": "why"})
PART = {"type": "output_text", "text": REPLY, "annotations": []}
ANSWERS = {
    "openai": {
        "id": "r",
        "object": "response",
        "created_at": 1,
        "model": "m",
        "status": "completed",
        "parallel_tool_calls": False,
        "tool_choice": "auto",
        "tools": [],
        "output": [
            {"type": "reasoning", "id": "t", "summary": []},
            {"type": "message", "id": "m", "role": "assistant", "status": "completed", "content": [PART]},
        ],
    },
    "anthropic": {
        "id": "m",
        "type": "message",
        "role": "assistant",
        "model": "m",
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 1, "output_tokens": 1},
        "content": [{"type": "text", "text": f"Here it is:\n```json\n{REPLY}\n```"}],
    },
}


def python(code, *words):
    return shlex.join([sys.executable, "-IS", "-c", code, *words])


def test_a_generator_gets_the_request_and_only_the_named_variables(monkeypatch):
    monkeypatch.setenv("NAMED", "yes")
    monkeypatch.setenv("UNNAMED", "no")
    code = """if True:
        import json, os, sys
        seen = json.dumps([json.load(sys.stdin), sorted(os.environ), sys.argv[1:]])
        print(json.dumps({"test_content": "", "expected_symptom": "", "rationale": seen}))"""
    candidate = CommandGenerator(python(code) + " $NAMED *", ["NAMED"]).propose({"attempt": 1})
    assert json.loads(candidate.rationale) == [{"attempt": 1}, ["LANG", "NAMED", "PATH"], ["$NAMED", "*"]]


@pytest.mark.parametrize(
    ("code", "reason", "said"),
    [
        ("print('hello')", Reason.INVALID_REPLY, "not one JSON object"),
        (f"print({REPLY!r} * 2)", Reason.INVALID_REPLY, "not one JSON object"),
        (f"print({REPLY.replace('why', chr(92) + 'ud800')!r})", Reason.INVALID_REPLY, "UTF-8"),
        (f'print({REPLY[:-1]!r} + \', "more": ""}}\')', Reason.INVALID_REPLY, "exactly these strings"),
        ("print('[]')", Reason.INVALID_REPLY, "exactly these strings"),
        ("while True: print('x' * 999)", Reason.INVALID_REPLY, "over 64 KiB"),
        ("raise SystemExit('no credit')", Reason.GENERATOR_FAILED, "exited with 1. no credit"),
    ],
    ids=range(7),
)
def test_a_generator_that_breaks_the_protocol_is_told_so(code, reason, said):
    with pytest.raises(Rejected, match=said) as raised:
        CommandGenerator(python(code), []).propose({"padding": "x" * 200_000})
    assert raised.value.reason is reason


def test_a_generator_that_hangs_is_ended():
    with pytest.raises(Rejected, match=r"took over 0\.2 s"):
        CommandGenerator("sleep 600", [], seconds=0.2).propose({})


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_is_read_as_its_editor_saved_it(encoding, tmp_path):
    (tmp_path / "t.py").write_bytes(f"{TEST}# é".replace("\n", "\r\n").encode(encoding))
    assert GivenFile(tmp_path / "t.py", SYMPTOM, "").propose({}).content == f"{TEST}# é\n"


def test_the_request_is_bounded_leads_with_the_relevant_file_and_has_no_secret():
    token = f"ghp_{'a1B2' * 9}"
    files = {f"other/m{number}.py": "x = 1\n" * 2000 for number in range(600)}
    tree = tree_of({**files, "slugs.py": f"{BUGGY}TOKEN = '{token}'", ".env": "A=dummy-in-dotenv"})
    request = first_request(
        LinkedIssue("https://github.com", "a/b", 1, "slug() doubles", "y" * 99_000), tree, "t.py"
    )
    text = json.dumps(request)
    assert request["source"]["files"][0]["path"] == "slugs.py"
    assert len(text) < 160_000
    assert token not in text
    assert "dotenv" not in text


@pytest.fixture
def api(monkeypatch):
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            body = json.loads(self.rfile.read(int(self.headers["content-length"])))
            server.calls.append((self.path, self.headers, body))
            status, answer = server.answer or (
                200,
                ANSWERS["openai" if "responses" in self.path else "anthropic"],
            )
            self.send_response(status)
            self.send_header("content-type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(answer).encode())

        def log_message(self, *_):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.calls, server.answer = [], None
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("OPENAI_BASE_URL", f"http://127.0.0.1:{server.server_port}/v1")
        monkeypatch.setenv("ANTHROPIC_BASE_URL", f"http://127.0.0.1:{server.server_port}")
        monkeypatch.delenv("ANTHROPIC_AUTH_TOKEN", raising=False)
        for name in PROVIDERS:
            monkeypatch.setenv(f"{name.upper()}_API_KEY", KEY)
        yield server
        server.shutdown()


def test_each_provider_is_asked_once_in_its_own_way(api):
    for provider in PROVIDERS.values():
        assert provider("chosen").propose({"attempt": 1}) == Candidate(TEST, SYMPTOM, "why")
    (path, headers, body), (other_path, other_headers, other_body) = api.calls
    assert (path, headers["authorization"], body["store"]) == ("/v1/responses", f"Bearer {KEY}", False)
    assert (other_path, other_headers["authorization"]) == ("/v1/messages", f"Bearer {KEY}")
    assert body["model"] == other_body["model"] == "chosen"
    assert body["input"] == other_body["messages"][0]["content"] == '{"attempt": 1}'


@pytest.mark.parametrize("name", PROVIDERS)
@pytest.mark.parametrize(
    ("answer", "said"),
    [
        ((401, {"error": {"message": f"{KEY} is wrong"}}), "answered 401 .* is wrong.*_API_KEY"),
        ((500, "down"), "answered 500"),
        ((200, []), "did not answer as"),
        ((200, "x" * 1_100_000), "over 1 MiB"),
        ((200, {"output": [], "status": "incomplete", "stop_reason": "max_tokens"}), "cut off"),
    ],
    ids=range(5),
)
def test_a_providers_failure_is_told_without_the_key_and_not_retried(name, answer, said, api):
    api.answer = answer
    with pytest.raises(Rejected, match=said) as raised:
        PROVIDERS[name](None).propose({})
    assert KEY not in raised.value.detail
    assert len(api.calls) == 1


def test_a_provider_needs_its_key(api, monkeypatch):
    monkeypatch.delenv("OPENAI_API_KEY")
    with pytest.raises(ReproseedError, match="OPENAI_API_KEY"):
        PROVIDERS["openai"](None)


@pytest.mark.slow
def test_the_official_clients_send_the_same_and_accept_the_mock(api):
    import anthropic
    import openai

    for provider in PROVIDERS.values():
        provider(None).propose({})
    with openai.OpenAI(_strict_response_validation=True) as client:
        assert client.responses.create(**api.calls[0][2]).output_text == REPLY
    with anthropic.Anthropic(_strict_response_validation=True) as client:
        assert REPLY in client.messages.create(**api.calls[1][2]).content[0].text
    for ours, theirs in zip(api.calls[:2], api.calls[2:], strict=True):
        assert (ours[0], ours[2]) == (theirs[0], theirs[2])
        for name in ("authorization", "x-api-key", "anthropic-version"):
            assert (name, ours[1][name]) == (name, theirs[1][name])
