import logging
import shutil
import threading

import pytest
from pages import LoginPage
from shop import create_app, db
from werkzeug.serving import make_server


@pytest.fixture(scope="session")
def app(tmp_path_factory):
    return create_app(tmp_path_factory.mktemp("db") / "shop.sqlite")


@pytest.fixture(scope="session")
def base_url(app):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    server = make_server("127.0.0.1", 0, app, threaded=True)
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()


@pytest.fixture(autouse=True)
def clean_db(app):
    with app.app_context():
        db.drop_all()
        db.create_all()


@pytest.fixture
def admin_page(page):
    LoginPage(page).log_in("clerk", "test-only")
    return page


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return {**browser_type_launch_args, "executable_path": path}
