"""The fixtures of the cases that have a page."""

import app
import pytest
import web
from playwright.sync_api import expect

expect.set_options(timeout=1500)


@pytest.fixture(scope="session")
def server():
    server = web.serve(app)
    yield server
    server.shutdown()


@pytest.fixture(scope="session")
def base_url(server):
    return f"http://127.0.0.1:{server.server_port}"
