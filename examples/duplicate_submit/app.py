"""A sign-up form that can be sent twice. With FIXED=1 it cannot."""

import hmac
import json
import os
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

APP_ID = os.environ.get("REPROSEED_APP_ID", "duplicate-submit")
CREDENTIAL = os.environ.get("REPROSEED_RESET_AUTHORIZATION", "")
FIXED = os.environ.get("FIXED") == "1"
PAGE = Path(__file__).with_name("index.html").read_text().replace("__FIXED__", json.dumps(FIXED))

records: list[object] = []


class Handler(BaseHTTPRequestHandler):
    def do_GET(self) -> None:
        if self.path == "/":
            self.answer(200, PAGE, "text/html; charset=utf-8")
        elif self.path == "/api/records":
            self.answer(200, json.dumps(records))
        elif self.path == "/__reproseed/identity":
            self.answer(200, json.dumps({"appId": APP_ID}))
        else:
            self.answer(404)

    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers.get("content-length", 0)))
        if self.path == "/api/records":
            records.append(json.loads(body))
            self.answer(201, json.dumps({"count": len(records)}))
        elif self.path == "/__reproseed/reset" and CREDENTIAL:
            sent = self.headers.get("x-reproseed-reset-authorization", "").encode()
            ours = self.headers.get("x-reproseed-app-id") == APP_ID
            if allowed := ours and hmac.compare_digest(sent, CREDENTIAL.encode()):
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
    ThreadingHTTPServer(("127.0.0.1", int(os.environ.get("PORT", "4010"))), Handler).serve_forever()
