import os
import shutil

import pytest
from django.conf import settings
from playwright.sync_api import expect

# Playwright's sync API keeps an event loop running in this thread, and the ORM refuses to run beside one.
os.environ.setdefault("DJANGO_ALLOW_ASYNC_UNSAFE", "1")


@pytest.fixture(scope="session")
def django_db_modify_db_settings(tmp_path_factory):
    settings.DATABASES["default"]["TEST"]["NAME"] = str(tmp_path_factory.mktemp("db") / "billing.sqlite")


@pytest.fixture(scope="session")
def base_url(live_server):
    return live_server.url


@pytest.fixture
def admin_page(live_server, django_user_model, page):
    django_user_model.objects.create_superuser("clerk", password="test-only")
    page.goto("/admin/")
    page.get_by_label("Username").fill("clerk")
    page.get_by_label("Password").fill("test-only")
    page.get_by_role("button", name="Log in").click()
    expect(page.get_by_role("heading", name="Site administration")).to_be_visible()
    return page


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return {**browser_type_launch_args, "executable_path": path}
