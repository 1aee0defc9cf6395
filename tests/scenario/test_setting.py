"""Reset commands and saved storage, without a browser."""

import json
from pathlib import Path

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.runtime.target import context_options, opened_app
from pytest_reproseed.runtime.traffic import Exchange
from pytest_reproseed.scenario.app_pool import obstacle
from pytest_reproseed.scenario.loader import load
from pytest_reproseed.scenario.state_leak import accepted_writes, gist
from pytest_reproseed.scrub import secret_values
from pytest_reproseed.scrub.redaction import redact
from tests.project import LAUNCHED, eventually, is_listening

APP = Origin("http", "127.0.0.1", 4321)


@pytest.fixture(autouse=True)
def _forget_secrets(monkeypatch):
    monkeypatch.setattr(secret_values, "_remembered", set())


@pytest.fixture
def loaded(project):
    return lambda **changes: load(project.scenario(**changes), "s.json")


@pytest.fixture
def reset(loaded, project, app):
    """Opens the running app with that `reset` key, and returns what resets it."""

    def opened(way):
        target = loaded(reset=way).scenario.runtime_target()
        with opened_app(target, project.path, lambda: app.origin) as client:
            return client.reset

    return opened


def python(code):
    return {"command": ["python", "-c", code, "{port}"]}


def test_a_command_is_told_which_app_and_no_endpoint_is_asked(reset, project, app):
    code = "import os, sys; print(sys.argv[1], os.environ['REPROSEED_ORIGIN'], file=open('told', 'a'))"
    reset(python(code))()
    assert (project.path / "told").read_text().split() == [str(app.server_port), app.origin]
    assert [str(sent) for sent in app.requests] == ["GET /api/records"]


@pytest.mark.parametrize(
    ("way", "said"),
    [
        (python("raise SystemExit('locked')"), "exited with code 1. Its output:\nlocked"),
        (python("import os; exit(os.environ['REPROSEED_RESET_AUTHORIZATION'])"), "output:\n<credential>"),
        (python("import time; time.sleep(600)") | {"timeoutMs": 50}, "was stopped after 0.05 s"),
        ({"command": ["./absent"]}, "could not be started"),
    ],
    ids=["fails", "echoes", "hangs", "is absent"],
)
def test_a_command_that_does_not_succeed_is_an_error(reset, monkeypatch, way, said):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", "dummy-credential-77")
    with pytest.raises(ReproseedError) as caught:
        reset(way)()
    assert (said in str(caught.value), caught.value.about) == (True, "reset.command")


def test_what_a_command_leaves_running_is_stopped(reset, project):
    code = """
import os, socket, time
server = socket.create_server(("127.0.0.1", 0))
with open("port", "w") as file: file.write(str(server.getsockname()[1]))
if not os.fork(): time.sleep(600)
"""
    reset(python(code))()
    eventually(lambda: not is_listening(int((project.path / "port").read_text())))


def test_a_command_may_leave_seed_data_but_not_what_a_replay_made(reset, app):
    app.records.append({"email": "seed"})
    again = reset(python("pass"))
    again()
    again()
    app.records.append({"email": "left"})
    with pytest.raises(ReproseedError, match=r"still lists 2 record\(s\), and listed 1 after the first"):
        again()


def test_with_no_reset_nothing_is_sent_but_the_app_must_be_there(reset, app):
    again = reset("none")
    again()
    assert app.requests == []
    app.stop()
    with pytest.raises(ReproseedError, match="stopped answering"):
        again()


def test_a_list_behind_a_sign_in_is_checked_only_when_asked_for(reset, app):
    app.routes["GET /api/records"] = lambda handler: handler.answer(302, location="/login")
    reset(python("pass"))()
    with pytest.raises(ReproseedError, match="answered 302"):
        reset(python("pass") | {"verify": {"kind": "json-array-empty", "path": "/api/records"}})()


@pytest.mark.parametrize(
    ("way", "method", "said"),
    [
        ({"command": ["make", "clean"]}, "GET", "has no {port}"),
        ({"command": ["make", "clean", "PORT={port}"]}, "POST", None),
        ("none", "POST", "the steps write"),
        ("none", "GET", None),
    ],
)
def test_copies_run_side_by_side_only_if_each_is_clean_by_itself(loaded, way, method, said):
    sent = [Exchange(method, "/", status=200)]
    why = obstacle(loaded(target=LAUNCHED, reset=way), set(), sent)
    assert said in why if said else why is None


def test_only_a_write_that_the_server_took_counts_as_one():
    sent = [
        Exchange("POST", "/kept?a=1", status=201),
        Exchange("PUT", "/refused", status=422),
        Exchange("POST", "/held"),
    ]
    assert accepted_writes(sent) == ["POST /kept"]


def test_answers_are_compared_by_what_they_say():
    page = '<script nonce="{0}">n = {0}</script><input value="{0}" {1}><p>At 12:3{0}, {2} left'.format
    first = gist(page(1, "", 3).encode())
    same = [gist(page(*values).encode()) == first for values in [(2, "", 3), (1, "checked", 3), (1, "", 4)]]
    assert same == [True, False, False]


def test_paths_still_lead_there_from_another_folder(loaded, project):
    file = loaded(
        reset={"command": ["make"]}, storageState="auth/me.json", target={"cwd": "server", "appId": "a"}
    )
    assert file.scenario.rebased(project.path, project.path / "runs" / "one") == {
        "target": {"cwd": "../../server", "appId": "a"},
        "storageState": "../../auth/me.json",
    }


def saved(*origins, domain="localhost", value="dummy-session-91c7"):
    cookies = [{"name": "session", "value": value, "domain": domain, "path": "/"}]
    stored = [{"origin": site, "localStorage": [{"name": "from", "value": site}]} for site in origins]
    return json.dumps({"cookies": cookies, "origins": stored})


def state_of(project, content, allow=()):
    project.write("auth.json", content)
    return context_options({"storage_state": "auth.json", "allow": allow}, project.path, APP)["storage_state"]


def test_only_the_apps_own_storage_moves_to_its_new_port(project):
    api, foreign = "http://localhost:9000", "https://id.invalid"
    state = state_of(project, saved(api, "http://localhost:3000", foreign).encode("utf-16"), [f"{api}/"])
    assert [site["origin"] for site in state["origins"]] == [api, str(APP), foreign]
    assert [cookie["domain"] for cookie in state["cookies"]] == ["localhost", "127.0.0.1"]
    assert "dummy-session" not in repr(state)


def test_another_sites_cookie_is_not_given_to_the_app(project):
    assert [cookie["domain"] for cookie in state_of(project, saved(domain=".id.invalid"))["cookies"]] == [
        ".id.invalid"
    ]


@pytest.mark.parametrize(
    ("content", "said"),
    [
        (saved("http://localhost:1", "http://localhost:2"), "List those that are not the app"),
        *(
            (text, "is not a storage state")
            for text in ("", "[]", "{}", '{"cookies": [{"name": "a"}]}', saved(value=1))
        ),
    ],
    ids=lambda text: text[:20],
)
def test_a_state_that_cannot_be_used_is_an_error(project, content, said):
    with pytest.raises(ReproseedError, match=said):
        state_of(project, content)


def test_an_absent_state_is_named(tmp_path: Path):
    with pytest.raises(ReproseedError, match=r"storageState auth\.json cannot be read"):
        context_options({"storage_state": "auth.json"}, tmp_path, APP)


def test_saved_values_are_hidden_unless_the_scenario_shows_them(loaded, project):
    values = ["dummy-session-91c7", '{"jwt": "dummy.inner.0123456789"}', "a@example.com", "true"]
    stored = [{"name": str(n), "value": value} for n, value in enumerate(values)]
    project.write("auth.json", json.dumps({"origins": [{"origin": str(APP), "localStorage": stored}]}))
    loaded(storageState="auth.json")
    shown = redact("dummy-session-91c7 dummy.inner.0123456789 a@example.com true")
    assert shown == "<redacted> <redacted> a@example.com true"
