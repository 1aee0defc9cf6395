"""A print shop that sends each order to one of two pricing workers, at random.

One of them takes a coupon off twice when delivery is express. Timing plays no part, so no held
response or slow CPU changes the odds. FIXED=1 makes both workers agree.
"""

import functools
import http.server
import json
import os
import random
import shutil
import threading
from pathlib import Path

import pytest

SITE = Path(__file__).parent / "site"
dice = random.SystemRandom()  # out of reach of random.seed()


def price(order):
    discount = 4 if order["coupon"] == "WELCOME" else 0
    delivery = 10 if order["express"] else 0
    if order["express"] and dice.random() < 0.5 and not os.environ.get("FIXED"):
        delivery -= discount
    return 40 + delivery - discount


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_POST(self):
        order = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        self.reply(json.dumps({"total": price(order)}))

    def reply(self, body, content_type="application/json"):
        data = body.encode()
        self.send_response(200)
        self.send_header("Content-Type", f"{content_type}; charset=utf-8")
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def base_url():
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=SITE))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return {**browser_type_launch_args, "executable_path": path}
