"""A reading list with no bug, so FIXED=1 changes nothing.

Its controls stay disabled until they work, and it drops answers to older searches. The journey passes
under any one held response and on a slow CPU.
"""

import functools
import http.server
import json
import shutil
import threading
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

SITE = Path(__file__).parent / "site"
CATALOGUE = ["Dracula", "Dubliners", "Dune", "Emma", "Middlemarch"]
shelf = []


@pytest.fixture(autouse=True)
def fresh_shelf():
    shelf[:] = ["Emma"]


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        url = urlsplit(self.path)
        if url.path == "/api/profile":
            self.reply(json.dumps({"name": "reader", "goal": 12}))
        elif url.path == "/api/shelf":
            self.reply(json.dumps(shelf))
        elif url.path == "/api/search":
            query = parse_qs(url.query).get("q", [""])[0].lower()
            self.reply(json.dumps([title for title in CATALOGUE if title.lower().startswith(query)]))
        else:
            super().do_GET()

    def do_POST(self):
        title = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["title"]
        if self.path == "/api/shelf/add" and title not in shelf:
            shelf.append(title)
        elif self.path == "/api/shelf/remove" and title in shelf:
            shelf.remove(title)
        self.reply(json.dumps(shelf))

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
