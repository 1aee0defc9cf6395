"""An expense sheet that shows its report after a fixed delay, trusting the sums to be done by then.

They take 60 ms of CPU and the delay is 190 ms, so the race is lost only on a CPU over three times
slower. No request is involved. FIXED=1 shows the report when the sums are done.
"""

import functools
import http.server
import json
import os
import shutil
import threading
from pathlib import Path

import pytest

SITE = Path(__file__).parent / "site"
CONFIG = {}
FASTEST_ROUNDS_PER_MS = """() => {
  const rounds = 1e6;
  let fastest = Infinity;
  for (let sample = 0; sample < 40; sample++) {
    const start = performance.now();
    crunch(rounds);
    fastest = Math.min(fastest, performance.now() - start);
  }
  return Math.round(rounds / fastest);
}"""


@pytest.fixture(scope="session", autouse=True)
def calibrate(browser):
    """Sizes the work to this CPU, once and unthrottled, so that the race is as close on any machine."""
    page = browser.new_page()
    page.add_script_tag(path=SITE / "crunch.js")
    CONFIG["roundsPerMs"] = page.evaluate(FASTEST_ROUNDS_PER_MS)
    page.close()


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path == "/config.js":
            config = {**CONFIG, "fixed": bool(os.environ.get("FIXED"))}
            self.reply(f"const config = {json.dumps(config)};", "text/javascript")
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
