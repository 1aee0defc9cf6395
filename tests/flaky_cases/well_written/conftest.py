"""Three apps with no bug: a draft that saves itself, a drawer that slides, and a poll over a WebSocket."""

import base64
import functools
import hashlib
import http.server
import threading
from pathlib import Path

import pytest


class Handler(http.server.SimpleHTTPRequestHandler):
    def do_GET(self):
        if self.path != "/votes":
            return super().do_GET()
        key = self.headers["Sec-WebSocket-Key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
        accept = base64.b64encode(hashlib.sha1(key.encode()).digest())
        self.wfile.write(b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n")
        self.wfile.write(b"Sec-WebSocket-Accept: " + accept + b"\r\n\r\n")
        # Each short text frame is a vote, and is answered with their number.
        votes = 0
        while (head := self.rfile.read(2))[:1] == b"\x81":
            self.rfile.read(4 + (head[1] & 127))
            votes += 1
            self.wfile.write(b"\x81\x01%d" % votes)

    def log_message(self, *args):
        pass


@pytest.fixture(scope="session")
def base_url():
    handler = functools.partial(Handler, directory=Path(__file__).parent / "site")
    with http.server.ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        yield f"http://127.0.0.1:{server.server_port}"
        server.shutdown()
