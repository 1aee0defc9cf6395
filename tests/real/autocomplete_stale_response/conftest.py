"""A trip planner around autoComplete.js, whose searches are answered under random latency.

The widget renders whichever answer arrives last, even one to an older query. It is served unchanged;
FIXED=1 serves it with one line added that drops such answers.
"""

import functools
import http.server
import json
import os
import random
import shutil
import threading
import time
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

SITE = Path(__file__).parent / "site"
WIDGET = Path(__file__).parent / ".deps" / "dist" / "autoComplete.js"
STORE_ANSWER = "ctx.feedback = data.store = $await_7;"
DROP_IF_STALE = "if (query !== getQuery(ctx.input)) return;"
CITIES = ["Belfast", "Belgrade", "Bergen", "Berlin", "Bern", "Lisbon", "Madrid", "Oslo", "Porto"]
LATENCY_SECONDS = (0.02, 0.3)
dice = random.SystemRandom()  # out of reach of random.seed()


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/api/cities":
            query = parse_qs(url.query)["q"][0].lower()
            time.sleep(dice.uniform(*LATENCY_SECONDS))
            self.reply(json.dumps([city for city in CITIES if city.lower().startswith(query)]))
        elif url.path == "/autoComplete.js":
            source = WIDGET.read_text(encoding="utf-8")
            if os.environ.get("FIXED"):
                source = source.replace(STORE_ANSWER, DROP_IF_STALE + STORE_ANSWER)
            self.reply(source, "text/javascript")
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
    assert WIDGET.exists(), "run ./setup.sh first"
    server = http.server.ThreadingHTTPServer(("127.0.0.1", 0), functools.partial(Handler, directory=SITE))
    threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
    yield f"http://127.0.0.1:{server.server_port}"
    server.shutdown()
    server.server_close()


@pytest.fixture(scope="session")
def browser_type_launch_args(browser_type_launch_args):
    path = shutil.which("chromium-headless-shell") or shutil.which("chromium")
    return {**browser_type_launch_args, "executable_path": path}
