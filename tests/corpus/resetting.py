"""The reset of the cases that have one."""

import app
import pytest


@pytest.fixture(autouse=True)
def fresh_data(server):
    server.state = app.new_state()
