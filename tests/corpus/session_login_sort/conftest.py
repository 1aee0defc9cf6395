import pytest
from resetting import fresh_data  # noqa: F401
from serving import base_url, server  # noqa: F401


@pytest.fixture(scope="session")
def signed_in(browser, base_url):  # noqa: F811
    context = browser.new_context(base_url=base_url)
    page = context.new_page()
    page.goto("/login")
    page.get_by_label("User").fill("ann")
    page.get_by_label("Password").fill("dummy-password")
    page.get_by_role("button", name="Sign in").click()
    page.wait_for_url(base_url + "/")
    state = context.storage_state()
    context.close()
    return state


@pytest.fixture(scope="session")
def browser_context_args(browser_context_args, signed_in):
    return {**browser_context_args, "storage_state": signed_in}
