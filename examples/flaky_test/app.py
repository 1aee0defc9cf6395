"""A fruit shop whose searches take a random time, and whose page shows whichever answer comes last.

With FIXED=1 the page drops answers to older searches.
"""

import json
import os
import random
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

FIXED = os.environ.get("FIXED") == "1"
PAGE = Path(__file__).with_name("index.html").read_text().replace("__FIXED__", json.dumps(FIXED))
FRUIT = ["Apple", "Apricot", "Peach", "Pear", "Plum"]


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/api/search":
            query = parse_qs(url.query).get("q", [""])[0].lower()
            time.sleep(random.uniform(0, 0.3))
            self.answer(json.dumps([name for name in FRUIT if name.lower().startswith(query)]))
        else:
            self.answer(PAGE, "text/html; charset=utf-8")

    def answer(self, body: str, kind: str = "application/json") -> None:
        self.send_response(200)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *args: object) -> None:
        pass


def server(port: int = 0) -> ThreadingHTTPServer:
    return ThreadingHTTPServer(("127.0.0.1", port), Handler)


if __name__ == "__main__":
    server(int(os.environ.get("PORT", "4012"))).serve_forever()
