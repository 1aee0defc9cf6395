"""Run the test that will probably be emitted while its result is still being verified.

It runs under another name, so that nothing unverified ever stands where the emitted test goes.
"""

from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.files import scratch_module
from pytest_reproseed.plugin.children import complaint_about, started_child

# After that the usual run, at the end of the session, decides.
_WAIT_SECONDS = 60


class Rehearsal:
    def __init__(
        self, config: pytest.Config, folder: Path, text: str, orders: dict[str, Any], stack: ExitStack
    ) -> None:
        """The child and its file go with `stack`."""
        self._rehearsed = (text, orders)
        # Of a defect test, it is the regression test that must fail. The test itself runs at the end.
        path = stack.enter_context(scratch_module(folder, orders.get("regression", text)))
        self._wait = stack.enter_context(started_child(config, {**orders, "file": str(path)}))

    def vouches_for(self, text: str, orders: dict[str, Any]) -> bool:
        """Whether these very bytes were run, and failed as they must."""
        return (text, orders) == self._rehearsed and not complaint_about(self._wait(_WAIT_SECONDS))
