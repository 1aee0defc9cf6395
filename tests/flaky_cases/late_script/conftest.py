"""A ticket shop whose checkout enables "Apply" before the deferred /coupon.js binds it.

The script normally arrives long before the click. Hold its response and the click is lost.
FIXED=1 keeps the button disabled until the script has run.
"""

import functools
import http.server
import os
import shutil
import threading
from pathlib import Path

import pytest

SITE = Path(__file__).parent / "site"


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if os.environ.get("FIXED") and self.path == "/checkout.html":
            html = (SITE / "checkout.html").read_text(encoding="utf-8")
            self.reply(html.replace('<button id="apply">', '<button id="apply" disabled>'), "text/html")
        else:
            super().do_GET()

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
