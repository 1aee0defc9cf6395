import threading

import pytest
from app import server
from playwright.sync_api import expect

expect.set_options(timeout=2000)


@pytest.fixture(scope="session")
def base_url():
    with server() as running:
        threading.Thread(target=running.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{running.server_port}"
        running.shutdown()
