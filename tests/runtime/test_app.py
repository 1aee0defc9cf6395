"""Choosing, launching and resetting the app, and where the credential may go."""

import shutil
import sys
from contextlib import contextmanager

import pytest

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runtime import target as launcher
from pytest_reproseed.runtime.app import count_matching, find_records
from pytest_reproseed.runtime.origins import Origin
from pytest_reproseed.runtime.target import opened_app
from tests import tiny_app
from tests.project import LAUNCHED, eventually, is_listening


@pytest.fixture
def opened(tmp_path, monkeypatch):
    shutil.copy(tiny_app.__file__, tmp_path / "app.py")

    @contextmanager
    def open_with(env=None, base_url=None, **target):
        for name, value in (env or {}).items():
            monkeypatch.setenv(name, value)
        with opened_app(target, tmp_path, lambda: base_url) as client:
            yield client

    return open_with


@pytest.fixture
def complaint(opened):
    def of_a_reset(*args, **target):
        with pytest.raises(ReproseedError) as caught, opened(*args, **target) as client:
            client.reset()
        return str(caught.value)

    return of_a_reset


def test_a_reset_checks_the_identity_first_and_the_clean_state_last(opened, app):
    app.records.append({})
    with opened(app.env, reset={"verify": {"path": "/api/records"}}) as client:
        client.reset()
    assert [(str(sent), app.credential in str(sent.headers)) for sent in app.requests] == [
        ("GET /__reproseed/identity", False),
        ("POST /__reproseed/reset", True),
        ("GET /api/records", False),
    ]


@pytest.mark.parametrize(
    ("status", "body", "said"),
    [
        (200, {"appId": "production"}, 'has the id "production", not "tiny"'),
        (200, {"appId": ["tiny"]}, 'has the id ["tiny"]'),
        (200, "<html>", "Add that endpoint"),
        (200, ["tiny"], "Add that endpoint"),
        (500, {"appId": "tiny"}, "answered 500"),
    ],
)
def test_an_app_that_does_not_prove_its_identity_is_not_sent_the_credential(
    complaint, app, status, body, said
):
    app.routes["GET /__reproseed/identity"] = lambda handler: handler.answer(status, body)
    assert said in complaint(app.env)
    assert [str(sent) for sent in app.requests] == ["GET /__reproseed/identity"]


def test_the_identity_is_checked_before_every_reset(opened, app):
    with opened(app.env) as client:
        client.reset()
        app.app_id = "another"
        with pytest.raises(ReproseedError, match="was not reset"):
            client.reset()
    assert len(app.seen("POST")) == 1


@pytest.mark.parametrize("route", ["GET /__reproseed/identity", "POST /__reproseed/reset"])
def test_a_redirect_is_not_followed(complaint, app, other, route):
    app.routes[route] = lambda handler: handler.answer(307, location=other.origin + handler.path)
    assert "307" in complaint(app.env)
    assert other.connections == 0


def test_proxy_variables_are_not_used(opened, app, other):
    proxies = {
        spell(name): other.origin for name in ("http_proxy", "all_proxy") for spell in (str, str.upper)
    }
    with opened(app.env | proxies | {"no_proxy": "", "NO_PROXY": ""}) as client:
        client.reset()
    assert (other.connections, len(app.seen("POST"))) == (0, 1)


@pytest.mark.parametrize(
    ("env", "said"),
    [
        (
            {"REPROSEED_RESET_AUTHORIZATION": "another-dummy"},
            "answered 403. Give the app and the tests the same",
        ),
        ({"REPROSEED_RESET_AUTHORIZATION": ""}, "REPROSEED_RESET_AUTHORIZATION is not set"),
        ({"REPROSEED_RESET_AUTHORIZATION": "another-dummy\nline"}, "one line of printable ASCII"),
        ({"REPROSEED_APP_ID": ""}, "No app id is set"),
        ({"REPROSEED_ORIGIN": ""}, "There is no app to test"),
    ],
)
def test_a_faulty_environment_is_named_and_nothing_is_erased(complaint, app, env, said):
    app.records.append({})
    message = complaint(app.env | env)
    assert said in message
    assert "dummy" not in message
    assert app.records == [{}]


@pytest.mark.parametrize("app_id", ["店", "two\nlines"])
def test_an_app_id_that_no_header_can_carry_is_refused_in_words(complaint, app, app_id):
    app.app_id = app_id
    assert "printable ASCII" in complaint(app.env)


def test_a_credential_that_is_an_ordinary_short_word_does_not_garble_what_the_page_shows(opened, app):
    with opened(app.env | {"REPROSEED_RESET_AUTHORIZATION": "test"}) as client:
        assert client.scrub("Results for test") == "Results for test"


def test_a_missing_reset_endpoint_is_named(complaint, app):
    del app.routes["POST /__reproseed/reset"]
    assert "answered 404. Start the app with its reset endpoint enabled" in complaint(app.env)


def test_records_that_survive_the_reset_are_a_dirty_state(complaint, app):
    app.routes["/left"] = {"rows": [1, 2]}
    message = complaint(app.env, reset={"records": {"path": "/left"}})
    assert "not clean after its reset: GET /left still lists 2" in message


def test_a_reset_of_the_users_own_needs_no_endpoint_and_may_leave_seed_data(opened, app):
    app.records.append({})
    calls = []
    with opened({"REPROSEED_ORIGIN": app.origin}, reset={"records": {"path": "/api/records"}}) as client:
        client.own_reset = lambda: calls.append(1)
        client.reset()
    assert (calls, app.requests) == ([1], [])


def test_an_app_that_is_not_running_is_said_to_be_so(complaint, app):
    app.stop()
    assert "Start the app, or correct its origin" in complaint(app.env)


def test_a_file_that_contradicts_the_environment_is_an_error(complaint, app, other):
    assert "but REPROSEED_ORIGIN is" in complaint(app.env, origin=other.origin)
    assert "but REPROSEED_APP_ID is" in complaint(app.env, app_id="other")
    assert app.connections == other.connections == 0


def test_base_url_serves_only_when_no_origin_is_given(opened, app, other):
    with opened(base_url=f"{other.origin}/shop/?x=1") as client:
        assert client.origin == other.origin
    with opened(app.env, base_url=other.origin) as client:
        assert client.origin == app.origin


@pytest.mark.parametrize("text", ["http://127.0.0.1:8000", "http://localhost", "https://[::1]:8443"])
def test_loopback_origins_are_accepted(text):
    assert str(Origin.of_app(f" {text}/", "origin")) == text


@pytest.mark.parametrize(
    "text",
    [
        "http://shop.invalid",
        "http://127.0.0.1.shop.invalid",
        "http://localhost:hunter2@shop.invalid",
        "http://user:hunter2@localhost",
        "localhost:8000",
        "ftp://localhost:21",
        "//localhost:8000",
        "http://localhost:99999",
        "http://localhost:0",
        "http://localhost/app",
        "http://[::1",
    ],
)
def test_any_other_text_is_refused_as_an_origin_and_no_password_is_echoed(text):
    with pytest.raises(
        ReproseedError, match=r"^the origin (must be an origin|is .* not a loopback)"
    ) as caught:
        Origin.of_app(text, "the origin")
    assert "hunter2" not in str(caught.value)


def test_a_launched_app_gets_a_port_and_a_fresh_credential_and_is_stopped_afterwards(opened):
    credentials = set()
    for _ in range(2):
        with opened({"REPROSEED_RESET_AUTHORIZATION": "inherited-dummy"}, **LAUNCHED) as client:
            client.reset()
            credentials.add(str(client.require_credential()))
        assert not is_listening(client.address.port)
    assert len(credentials - {"inherited-dummy"}) == 2


@pytest.mark.parametrize("name", ["注文", "two\nlines", "nul\0", " padded "])
def test_a_launched_app_can_be_reset_whatever_its_scenario_is_called(opened, name):
    with opened(name=name, **LAUNCHED) as client:
        client.reset()


def test_nothing_is_launched_when_the_environment_names_an_origin(opened, app, tmp_path):
    with opened(app.env, **LAUNCHED) as client:
        assert client.origin == app.origin
    assert not (tmp_path / "launches.log").exists()


def test_the_port_is_put_into_the_command_and_cwd_is_followed(opened, tmp_path):
    (tmp_path / "site").mkdir()
    (tmp_path / "site" / "list.json").write_text("[1]")
    with opened(command=["python", "-m", "http.server", "-b", "127.0.0.1", "{port}"], cwd="site") as client:
        assert client.get_json("/list.json") == [1]


def test_the_children_of_a_launched_app_are_stopped_too_even_if_they_ignore_sigterm(opened):
    with opened(command=["sh", "-c", f"(trap '' TERM; exec '{sys.executable}' app.py) & wait"]) as client:
        client.reset()
    eventually(lambda: not is_listening(client.address.port))


def test_an_app_that_fails_to_start_has_its_output_shown_without_the_credential(complaint):
    script = "import os; print('no database for', os.environ['REPROSEED_RESET_AUTHORIZATION']); exit(3)"
    message = complaint(command=["python", "-c", script])
    assert "exited with code 3. Its output:\nno database for <credential>" in message


def test_an_app_that_never_listens_is_told_where_to(complaint, monkeypatch):
    monkeypatch.setattr(launcher, "START_SECONDS", 0.1)
    assert "must listen on $PORT" in complaint(command=["python", "-c", "import time; time.sleep(600)"])


@pytest.mark.parametrize(
    "target", [{"command": ["./absent"]}, {"command": ["python", "a\0"]}, {"cwd": "absent", **LAUNCHED}]
)
def test_a_command_that_cannot_be_run_is_named(complaint, target):
    assert "could not be started" in complaint(**target)


def test_an_app_is_not_launched_on_an_origin_that_is_in_use(complaint, app):
    assert "is in use" in complaint(origin=app.origin, **LAUNCHED)
    assert not app.requests


@pytest.mark.parametrize(
    ("reply", "within"),
    [([1], None), ({"data": {"rows": [1]}, "total": 1}, None), ({"a": {"b": [1]}, "c": []}, "a.b")],
)
def test_the_list_of_records_may_be_nested(reply, within):
    assert find_records(reply, within, "/r") == [1]


@pytest.mark.parametrize(
    ("reply", "within", "said"),
    [
        ({"a": [], "b": []}, None, r"several lists \(a, b\)"),
        (7, None, "no list"),
        ({"a": 1}, "a", "no list at"),
    ],
)
def test_a_reply_without_one_list_is_not_guessed_at(reply, within, said):
    with pytest.raises(ReproseedError, match=said):
        find_records(reply, within, "/r")


@pytest.mark.parametrize(
    ("field", "value", "count"),
    [("n", 3, 3), ("n", "3", 3), ("n", None, 1), ("n", True, 1), ("n", 1, 0), ("who.mail", "a", 2)],
)
def test_records_are_counted_by_any_field(field, value, count):
    records = [{"n": n} for n in (3, "3", 3.0, None, True)] + [{"who": {"mail": "a"}}, {"who.mail": "a"}, "n"]
    assert count_matching(records, field, value) == count
