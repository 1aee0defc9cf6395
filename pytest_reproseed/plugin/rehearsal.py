"""Run the test that will probably be emitted while its result is still being verified.

It runs under another name, so that nothing unverified ever stands where the emitted test goes.
"""

import os
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import pytest

from pytest_reproseed.evidence.files import put_module
from pytest_reproseed.plugin.children import complaint_about, same_pytest, started_child

# After that the usual run, at the end of the session, decides.
_WAIT_SECONDS = 60


class Rehearsal:
    def __init__(
        self, config: pytest.Config, folder: Path, text: str, orders: dict[str, Any], stack: ExitStack
    ) -> None:
        """The child and its file go with `stack`."""
        self._rehearsed = (text, orders)
        path = folder / f"_reproseed_rehearsal_{os.getpid()}.py"
        stack.callback(put_module, path, None)
        # Of a defect test, it is the regression test that must fail. The test itself runs at the end.
        put_module(path, orders.get("regression", text).encode())
        child = started_child(
            config, lambda scratch: same_pytest(config, scratch), {**orders, "file": str(path)}
        )
        self._wait = stack.enter_context(child)

    def vouches_for(self, text: str, orders: dict[str, Any]) -> bool:
        """Whether these very bytes were run, and failed as they must."""
        return (text, orders) == self._rehearsed and not complaint_about(self._wait(_WAIT_SECONDS))
