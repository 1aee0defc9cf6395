"""Serve the identity and reset endpoints in front of a WSGI or ASGI app.

An app imports this, so it uses the standard library only. Other requests, WebSockets and lifespan events
reach the app untouched. The two endpoints refuse a request with:

- 404 if REPROSEED_RESET_AUTHORIZATION is not set, if the peer or the Host header is not loopback, or if a
  header such as Forwarded shows a proxy;
- 405 for the wrong method;
- 500 if REPROSEED_APP_ID is not set;
- 403 if a reset has the wrong id or credential. Both are compared in constant time.

An exception from the reset function is left to the server. Under ASGI a plain function runs in a thread,
which needs asyncio.
"""

import asyncio
import hmac
import inspect
import ipaddress
import json
import os
from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from http import HTTPStatus
from typing import Any
from urllib.parse import urlsplit

__all__ = ["ASGIResetMiddleware", "WSGIResetMiddleware"]

_METHODS = {"/__reproseed/identity": "GET", "/__reproseed/reset": "POST"}
# A reverse proxy on this machine is a loopback peer too, whoever it speaks for.
_PROXY_HEADERS = ("forwarded", "x-forwarded-", "x-real-ip", "via", "cf-connecting-ip", "true-client-ip")


@dataclass(frozen=True)
class _Answer:
    status: HTTPStatus
    body: bytes = b""
    allow: str = ""

    @property
    def headers(self) -> list[tuple[str, str]]:
        headers = [("cache-control", "no-store")]
        if self.status is not HTTPStatus.NO_CONTENT:
            headers += [("content-type", "application/json"), ("content-length", str(len(self.body)))]
        return [*headers, ("allow", self.allow)] if self.allow else headers


_RESET = _Answer(HTTPStatus.NO_CONTENT)


class WSGIResetMiddleware:
    """This calls `reset()` before each replay. It is off unless REPROSEED_RESET_AUTHORIZATION is set."""

    def __init__(self, app: Callable[..., Iterable[bytes]], reset: Callable[[], object]) -> None:
        self.app = app
        self._reset = _checked(reset)

    def __call__(self, environ: dict[str, Any], start_response: Callable[..., Any]) -> Iterable[bytes]:
        if (path := environ.get("PATH_INFO")) not in _METHODS:
            return self.app(environ, start_response)
        headers = {
            name.removeprefix("HTTP_").replace("_", "-").lower(): value
            for name, value in environ.items()
            if name.startswith("HTTP_")
        }
        answer = _decide(environ["REQUEST_METHOD"], path, environ.get("REMOTE_ADDR") or "", headers)
        if answer is _RESET and inspect.isawaitable(result := self._reset()):
            asyncio.run(_finish(result))
        start_response(f"{answer.status.value} {answer.status.phrase}", answer.headers)
        return [answer.body]


class ASGIResetMiddleware:
    """This runs `reset()` before each replay. It is off unless REPROSEED_RESET_AUTHORIZATION is set."""

    def __init__(self, app: Callable[..., Awaitable[None]], reset: Callable[[], object]) -> None:
        self.app = app
        self._reset = _checked(reset)

    async def __call__(
        self, scope: Mapping[str, Any], receive: Callable[..., Any], send: Callable[..., Any]
    ) -> None:
        if scope["type"] != "http" or scope["path"] not in _METHODS:
            await self.app(scope, receive, send)
            return
        headers = {
            name.decode("latin-1").lower(): value.decode("latin-1") for name, value in scope["headers"]
        }
        peer, *_ = scope.get("client") or ("",)
        answer = _decide(scope["method"], scope["path"], peer, headers)
        if answer is _RESET and inspect.isawaitable(result := await self._begin_reset()):
            await result
        raw = [(name.encode(), value.encode()) for name, value in answer.headers]
        await send({"type": "http.response.start", "status": answer.status.value, "headers": raw})
        await send({"type": "http.response.body", "body": answer.body})

    async def _begin_reset(self) -> object:
        if inspect.iscoroutinefunction(self._reset):
            return self._reset()
        # Django's ORM, for one, refuses to run in the event loop's thread.
        return await asyncio.to_thread(self._reset)


def _checked(reset: Callable[[], object]) -> Callable[[], object]:
    # Calling a generator function runs none of it, and the app would pass for clean.
    if not callable(reset) or inspect.isgeneratorfunction(reset) or inspect.isasyncgenfunction(reset):
        raise TypeError("reset must be a function that clears the app's state, and does not yield.")
    return reset


async def _finish(result: Awaitable[object]) -> None:
    await result


def _decide(method: str, path: str, peer: str, headers: Mapping[str, str]) -> _Answer:
    credential = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
    app_id = os.environ.get("REPROSEED_APP_ID", "")
    if not (credential.strip() and _is_local(peer, headers)):
        return _Answer(HTTPStatus.NOT_FOUND, b'{"error": "not found"}')
    if method != _METHODS[path]:
        return _Answer(HTTPStatus.METHOD_NOT_ALLOWED, allow=_METHODS[path])
    if not app_id:
        return _Answer(HTTPStatus.INTERNAL_SERVER_ERROR, b'{"error": "REPROSEED_APP_ID is not set"}')
    if method == "GET":
        return _Answer(HTTPStatus.OK, json.dumps({"appId": app_id}).encode())
    matches = [
        # As bytes, since compare_digest raises on text that is not ASCII.
        hmac.compare_digest(headers.get(name, "").encode("latin-1", "replace"), os.fsencode(expected))
        for name, expected in (
            ("x-reproseed-app-id", app_id),
            ("x-reproseed-reset-authorization", credential),
        )
    ]
    return _RESET if all(matches) else _Answer(HTTPStatus.FORBIDDEN, b'{"error": "wrong id or credential"}')


def _is_local(peer: str, headers: Mapping[str, str]) -> bool:
    if any(name.startswith(_PROXY_HEADERS) for name in headers):
        return False
    try:
        # Another name is how a proxy, or a page whose DNS points here, gives itself away.
        host = urlsplit(f"//{headers.get('host', 'localhost')}").hostname or ""
        is_ours = host in ("localhost", "0.0.0.0") or host.endswith(".localhost")
        return _is_loopback(peer) and (is_ours or _is_loopback(host))
    except ValueError:
        return False


def _is_loopback(text: str) -> bool:
    address = ipaddress.ip_address(text)
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback
