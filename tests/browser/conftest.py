import pytest

from pytest_reproseed.browser.activity import WATCH_ACTIVITY


@pytest.fixture
def show(reproseed_network, page, app):
    """Open that markup in a page that is watched as in a replay."""
    page.context.add_init_script(WATCH_ACTIVITY)

    def show(markup, path="/"):
        app.routes["GET " + path.partition("#")[0]] = (
            f'<!doctype html><link rel="icon" href="data:,">{markup}'
        )
        page.goto(app.origin + path)

    return show
