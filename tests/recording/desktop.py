"""A virtual screen, with a real mouse and keyboard."""

import os
import shutil
import subprocess
import time
from contextlib import contextmanager

import pytest

from tests.project import eventually

needs_a_desktop = pytest.mark.skipif(
    not all(map(shutil.which, ("Xvfb", "xdotool", "chromium"))), reason="needs Xvfb, xdotool and chromium"
)


class Desktop:
    def __init__(self, display):
        self.env = {"DISPLAY": display, "REPROSEED_BROWSER": "chromium"}

    def do(self, *words):
        command = ["xdotool", *map(str, words)]
        return subprocess.run(
            command, env=os.environ | self.env, capture_output=True, text=True, check=False
        ).stdout

    def wait_for(self, title):
        """Until a window has that title and has drawn it. With no window manager, keys go where the pointer is."""
        eventually(lambda: self.do("search", "--onlyvisible", "--name", f"^{title}"))
        self.do("mousemove", 700, 600)
        time.sleep(1.5)


@contextmanager
def desktop():
    with subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-screen", "0", "1400x1000x24"], stdout=subprocess.PIPE, text=True
    ) as server:
        try:
            yield Desktop(f":{server.stdout.readline().strip()}")
        finally:
            server.terminate()
