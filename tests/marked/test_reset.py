"""Only a request that has a whole app reset is taken for its reset."""

import asyncio
import contextvars
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from urllib.error import HTTPError
from urllib.request import Request, urlopen

import httpx
import pytest

from pytest_reproseed.marked.reset import ResetWatch


def send(origin, method, path):
    with suppress(HTTPError):
        urlopen(Request(origin + path, method=method)).close()


async def post_async(origin, path):
    async with httpx.AsyncClient(base_url=origin, trust_env=False) as client:
        await client.post(path)


RESETS = {
    "POST /api/v2/test/reset?all=1": lambda origin: send(origin, "POST", "/api/v2/test/reset?all=1"),
    "GET /e2e/reset-db": lambda origin: send(origin, "GET", "/e2e/reset-db"),
    "POST /flushAll": lambda origin: httpx.post(f"{origin}/flushAll", trust_env=False),
    "POST /__reset__": lambda origin: asyncio.run(post_async(origin, "/__reset__")),
}
OTHERS = {
    "POST /login": lambda origin: send(origin, "POST", "/login"),
    "POST /password/reset": lambda origin: send(origin, "POST", "/password/reset"),
    "POST /cart/clear": lambda origin: send(origin, "POST", "/cart/clear"),
    "POST /api/7/reset": lambda origin: send(origin, "POST", "/api/7/reset"),
    "POST /reset?table=orders": lambda origin: send(origin, "POST", "/reset?table=orders"),
    "DELETE /api/orders": lambda origin: send(origin, "DELETE", "/api/orders"),
    "a reset that the app does not have": lambda origin: (
        send(origin, "POST", "/reset"),
        httpx.post(f"{origin}/reset", trust_env=False),
    ),
    "a redirect to the login": lambda origin: httpx.post(f"{origin}/admin/reset", trust_env=False),
    "a command": lambda origin: subprocess.run(["true", "reset"], check=True),
    "code that sends nothing": lambda origin: (who := contextvars.ContextVar("who")).reset(who.set("/reset")),
}


@pytest.mark.parametrize("case", [*RESETS, *OTHERS])
def test_only_a_reset_of_the_whole_app_counts(app, case):
    app.routes[case.partition("?")[0]] = "Done"
    app.routes["POST /admin/reset"] = lambda handler: handler.answer(302, location="/login")
    watch = ResetWatch()
    # Playwright may have a loop running in this thread.
    with ThreadPoolExecutor() as thread:
        thread.submit(watch.watching()((RESETS | OTHERS)[case]), app.origin).result()
    assert watch.resets == ({app.server_port: case} if case in RESETS else {})


def test_playwrights_own_client_is_heard_too(app, playwright):
    app.routes["POST /reset"] = "Done"
    client, watch = playwright.request.new_context(base_url=app.origin), ResetWatch()
    with watch.watching():
        client.post("/reset")
    client.dispose()
    assert watch.resets == {app.server_port: "POST /reset"}
