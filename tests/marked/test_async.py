"""Async tests are minimized and provoked like sync ones."""

import pytest

from tests.marked.rig import kept, shortest

BODY = """
import contextlib
import pytest

async def add(cart, item):
    cart.append(item)

async def items():
    yield "pen"

@pytest.fixture
def anyio_backend():
    return "asyncio"

@pytest.mark.reproseed
@pytest.mark.{plugin}
async def test_cart():
    cart = []
    async with contextlib.AsyncExitStack():
        await add(cart, "tea")
        await add(cart, "mug")
    async for item in items():
        await add(cart, item)
    assert cart.count("mug") == 0
"""


@pytest.mark.parametrize("plugin", ["asyncio", "anyio"])
def test_an_async_test_is_minimized_inside_its_blocks(project, plugin):
    project.env["PYTEST_ADDOPTS"] = "-p no:django -p no:hypothesispytest"
    project.write("test_cart.py", BODY.format(plugin=plugin))
    shortest(project)
    assert kept(project)[1:3] == ["async with contextlib.AsyncExitStack():", 'await add(cart, "mug")']
    assert len(kept(project)) == 4
    assert project.pytest(*project.emitted()).outcomes == {"failed": 1}
