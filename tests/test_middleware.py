"""The middleware, called as servers call it, and the docs' snippets on the real frameworks."""

import asyncio
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from pytest_reproseed.middleware import ASGIResetMiddleware, WSGIResetMiddleware
from pytest_reproseed.runtime.app import IDENTITY_PATH, RESET_PATH
from pytest_reproseed.runtime.target import opened_app
from tests.frameworks import FRAMEWORKS

CREDENTIAL = "dummy-credential-4f9a"
RIGHT = {
    "host": "127.0.0.1:8000",
    "x-reproseed-app-id": "shop",
    "x-reproseed-reset-authorization": CREDENTIAL,
}


def over_wsgi(reset, method, path, peer, headers):
    def app(environ, start_response):
        start_response("200 OK", [])
        return [b"the app"]

    environ = {f"HTTP_{name.upper().replace('-', '_')}": value for name, value in headers.items()}
    environ |= {"REQUEST_METHOD": method, "PATH_INFO": path, "REMOTE_ADDR": peer}
    statuses = []
    body = b"".join(WSGIResetMiddleware(app, reset)(environ, lambda status, _: statuses.append(status)))
    return int(statuses[0][:3]), body


def over_asgi(reset, method, path, peer, headers):
    async def app(scope, receive, send):
        await send({"status": 200})
        await send({"body": b"the app"})

    async def send(message):
        sent.append(message)

    sent = []
    raw = [(name.encode(), value.encode("latin-1")) for name, value in headers.items()]
    scope = {
        "type": "http",
        "method": method,
        "path": path,
        "headers": raw,
        "client": (peer, 1) if peer else None,
    }
    asyncio.run(ASGIResetMiddleware(app, reset)(scope, None, send))
    return sent[0]["status"], sent[1]["body"]


def in_a_thread(function, *args):
    """Playwright may have left an event loop running in this one."""
    with ThreadPoolExecutor(1) as pool:
        return pool.submit(function, *args).result()


@pytest.fixture(params=[over_wsgi, over_asgi])
def ask(request, monkeypatch):
    monkeypatch.setenv("REPROSEED_APP_ID", "shop")
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", CREDENTIAL)

    def asked(method="POST", path=RESET_PATH, peer="127.0.0.1", headers=None, reset=None):
        reset = reset or (lambda: asked.resets.append(path))
        return in_a_thread(request.param, reset, method, path, peer, RIGHT | (headers or {}))

    asked.resets = []
    return asked


@pytest.mark.parametrize(
    ("peer", "host"),
    [
        ("127.0.0.1", "localhost:80"),
        ("::1", "[::1]:8000"),
        ("::ffff:127.0.0.1", "127.0.0.1"),
        ("127.0.0.1", "acme.localhost:8000"),
        ("127.0.0.1", "0.0.0.0:8000"),
    ],
)
def test_it_names_the_app_and_resets_it(ask, peer, host):
    status, body = ask("GET", IDENTITY_PATH, peer, {"host": host})
    assert (status, json.loads(body), ask.resets) == (200, {"appId": "shop"}, [])
    assert (ask(peer=peer, headers={"host": host}), ask.resets) == ((204, b""), [RESET_PATH])


@pytest.mark.parametrize(
    ("changes", "status"),
    [
        ({"headers": {"x-reproseed-reset-authorization": CREDENTIAL[:-1]}}, 403),
        ({"headers": {"x-reproseed-reset-authorization": ""}}, 403),
        ({"headers": {"x-reproseed-reset-authorization": "caf\xe9"}}, 403),
        ({"headers": {"x-reproseed-app-id": "other"}}, 403),
        ({"method": "GET"}, 405),
        ({"peer": "192.0.2.7"}, 404),
        ({"peer": ""}, 404),
        ({"method": "GET", "path": IDENTITY_PATH, "peer": "192.0.2.7"}, 404),
        ({"headers": {"x-forwarded-for": "127.0.0.1"}}, 404),
        ({"headers": {"forwarded": "for=192.0.2.7"}}, 404),
        ({"headers": {"x-real-ip": "192.0.2.7"}}, 404),
        ({"headers": {"via": "1.1 proxy"}}, 404),
        ({"headers": {"host": "shop.invalid"}}, 404),
        ({"headers": {"host": "[broken"}}, 404),
    ],
    ids=ascii,
)
def test_any_other_request_resets_nothing(ask, changes, status):
    assert (ask(**changes)[0], ask.resets) == (status, [])


def test_it_is_off_without_the_credential(ask, monkeypatch):
    monkeypatch.setenv("REPROSEED_RESET_AUTHORIZATION", "")
    assert ask(headers={"x-reproseed-reset-authorization": ""})[0] == ask("GET", IDENTITY_PATH)[0] == 404
    assert (ask.resets, ask("GET", "/")) == ([], (200, b"the app"))


def test_it_resets_no_app_that_has_no_id(ask, monkeypatch):
    monkeypatch.delenv("REPROSEED_APP_ID")
    assert (ask(headers={"x-reproseed-app-id": ""})[0], ask.resets) == (500, [])


def test_an_async_reset_has_ended_before_the_answer(ask):
    async def reset():
        await asyncio.sleep(0)
        done.append(True)

    done = []
    assert (ask(reset=reset)[0], ask(reset=lambda: reset())[0], done) == (204, 204, [True, True])


def test_a_reset_that_fails_is_not_answered_as_done(ask):
    with pytest.raises(ZeroDivisionError):
        ask(reset=lambda: 1 / 0)


def test_a_reset_that_would_never_run_is_refused(ask):
    def reset():
        yield

    with pytest.raises(TypeError, match="does not yield"):
        ask(reset=reset)


@pytest.mark.parametrize("scope", [{"type": "lifespan"}, {"type": "websocket", "path": RESET_PATH}], ids=str)
def test_lifespan_and_websockets_pass_through(scope):
    async def app(*args):
        calls.append(args)

    calls = []
    in_a_thread(asyncio.run, ASGIResetMiddleware(app, list)(scope, "receive", "send"))
    assert calls == [(scope, "receive", "send")]


def test_importing_it_pulls_in_only_the_standard_library():
    code = "import sys; old = set(sys.modules); import pytest_reproseed.middleware; print(*set(sys.modules) - old)"
    names = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    foreign = {name for name in names if name.partition(".")[0] not in sys.stdlib_module_names}
    assert foreign == {"pytest_reproseed", "pytest_reproseed.middleware"}


@pytest.mark.parametrize("name", FRAMEWORKS)
def test_the_documented_snippet_resets_a_real_app(project, name):
    with opened_app({"command": FRAMEWORKS[name](project)}, project.path, lambda: None) as app:
        assert app.request("POST", "/api/records?email=a")[0] == 200
        right = {name.replace("_", "-").lower(): value for name, value in app.variables().items()}
        right = {f"x-{name}": value for name, value in right.items() if "origin" not in name}
        assert app.request("POST", RESET_PATH, right | {"x-reproseed-reset-authorization": "wrong"})[0] == 403
        assert app.request("POST", RESET_PATH, right | {"x-forwarded-for": "127.0.0.1"})[0] == 404
        assert app.get_json("/api/records") == [{"email": "a"}]
        app.reset()
        assert app.get_json("/api/records") == []
