"""A search page where a slow answer overwrites a newer one. With FIXED=1 it does not."""

import hmac
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

APP_ID = os.environ.get("REPROSEED_APP_ID", "stale-search")
CREDENTIAL = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
FIXED = os.environ.get("FIXED") == "1"
PAGE = Path(__file__).with_name("index.html").read_text().replace("__FIXED__", json.dumps(FIXED))

history: list[str] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        url = urlsplit(self.path)
        if url.path == "/":
            self.answer(200, PAGE, "text/html; charset=utf-8")
        elif url.path == "/api/search":
            history.append(query := parse_qs(url.query).get("q", [""])[0])
            self.answer(200, json.dumps({"text": f"Results for {query}"}))
        elif url.path == "/api/search-history":
            self.answer(200, json.dumps(history))
        elif self.path == "/__reproseed/identity":
            self.answer(200, json.dumps({"appId": APP_ID}))
        else:
            self.answer(404)

    def do_POST(self) -> None:
        if self.path == "/__reproseed/reset" and CREDENTIAL:
            sent = self.headers.get("x-reproseed-reset-authorization", "").encode()
            ours = self.headers.get("x-reproseed-app-id") == APP_ID
            if allowed := ours and hmac.compare_digest(sent, CREDENTIAL.encode()):
                history.clear()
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
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "4011"))), Handler).serve_forever()
