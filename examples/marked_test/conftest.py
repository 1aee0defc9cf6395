import threading

import pytest
from app import Cart, Shop
from playwright.sync_api import expect

# The shop answers at once, and each replay that fails waits this long.
expect.set_options(timeout=2000)


@pytest.fixture(scope="session")
def shop():
    with Shop() as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def base_url(shop):
    return f"http://127.0.0.1:{shop.server_port}"


@pytest.fixture(autouse=True)
def empty_cart(shop):
    """Function fixtures run again for every replay, so this is all the reset that minimizing needs."""
    shop.cart = Cart()
