"""A bookshop whose one-click order can be placed twice. With FIXED=1 it cannot."""

import hmac
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

APP_ID = os.environ.get("REPROSEED_APP_ID", "long-journey")
CREDENTIAL = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
FIXED = os.environ.get("FIXED") == "1"
PAGE = Path(__file__).with_name("index.html").read_text().replace("__FIXED__", json.dumps(FIXED))
PAGES = ("/", "/wishlist", "/account", "/basket", "/orders", "/help")
BOOKS = {
    "tides": "A Table of Tides",
    "bread": "Bread Without Hurry",
    "moths": "Moths of the North",
    "maps": "Maps That Were Wrong",
    "knots": "Forty Knots",
    "stars": "Stars for Beginners",
}

lists: dict[str, list[object]] = {"/api/orders": [], "/api/reviews": [], "/api/messages": []}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path in PAGES:
            self.answer(200, PAGE, "text/html; charset=utf-8")
        elif url.path == "/api/books":
            query = parse_qs(url.query).get("q", [""])[0].lower()
            self.answer(200, json.dumps({key: name for key, name in BOOKS.items() if query in name.lower()}))
        elif url.path in lists:
            self.answer(200, json.dumps(lists[url.path]))
        elif self.path == "/__reproseed/identity":
            self.answer(200, json.dumps({"appId": APP_ID}))
        else:
            self.answer(404)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path in lists:
            lists[self.path].extend(json.loads(body))
            self.answer(201, "{}")
        elif self.path == "/__reproseed/reset" and CREDENTIAL:
            sent = self.headers.get("x-reproseed-reset-authorization", "").encode()
            ours = self.headers.get("x-reproseed-app-id") == APP_ID
            if allowed := ours and hmac.compare_digest(sent, CREDENTIAL.encode()):
                for records in lists.values():
                    records.clear()
            self.answer(204 if allowed else 403)
        else:
            self.answer(404)

    def answer(self, status: int, body: str = "", kind: str = "application/json") -> None:
        self.send_response(status)
        self.send_header("content-type", kind)
        self.send_header("content-length", str(len(body.encode())))
        self.end_headers()
        self.wfile.write(body.encode())


if __name__ == "__main__":
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "4012"))), Handler).serve_forever()
