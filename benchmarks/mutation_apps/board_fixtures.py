"""The `conftest.py` of the board's tests. It serves the board as a form, with a new board for each test."""

import threading
from html import escape
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl

import pytest
from board import App

BUTTONS = ("Add", "Finish next", "Archive done", "Filter", "Theme")
PAGE = """<!doctype html>
<title>Board</title>
<link rel="icon" href="data:,">
<form method="post"><label>Title <input name="title"></label> {buttons}</form>
{texts}
"""


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        texts = self.server.board.texts()
        body = PAGE.format(
            buttons=" ".join(f'<button name="button" value="{name}">{name}</button>' for name in BUTTONS),
            texts="".join(f'<p data-testid="{name}">{escape(text)}</p>' for name, text in texts.items()),
        ).encode()
        self.send_response(200)
        self.send_header("content-type", "text/html; charset=utf-8")
        self.send_header("content-length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["content-length"])).decode()))
        self.server.board.press(form["button"], form.get("title", ""))
        self.do_GET()

    def log_message(self, *_):
        pass


@pytest.fixture(scope="session")
def server():
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture(scope="session")
def base_url(server):
    return f"http://127.0.0.1:{server.server_port}"


@pytest.fixture(autouse=True)
def new_board(server):
    server.board = App()
