"""A small app with the identity and reset endpoints. Tests run it in a thread or as a script.

Its page saves a record twice on one click, unless the app is fixed. Nothing in that depends on timing.
"""

import json
import os
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import urlsplit

PAGE = """<!doctype html>
<link rel="icon" href="data:,">
<input id="email"> <input id="note"> <button id="save">Save</button> <p id="status">New</p>
<script>
  const fixed = __FIXED__;
  const field = (id) => document.getElementById(id);
  const post = () => fetch("/api/records", {method: "POST", body: JSON.stringify({email: field("email").value})});
  field("save").onclick = () => {
    post().then((reply) => reply.ok ? "Saved" : "Refused", () => "Lost").then((text) => field("status").textContent = text);
    if (!fixed) post();
  };
</script>
"""


@dataclass(frozen=True)
class Request:
    method: str
    target: str
    headers: Message
    body: bytes
    connection: int
    """The client's port."""

    def __str__(self) -> str:
        return f"{self.method} {self.target}"


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "TinyApp"

    def serve(self) -> None:
        self.body = self.rfile.read(int(self.headers.get("content-length", 0)))
        self.server.note(Request(self.command, self.path, self.headers, self.body, self.client_address[1]))
        path = urlsplit(self.path).path
        route = self.server.routes.get(f"{self.command} {path}", self.server.routes.get(path))
        if callable(route):
            route(self)
        else:
            self.answer(404 if route is None else 200, route or "")

    do_GET = do_HEAD = do_POST = do_PUT = do_DELETE = do_OPTIONS = serve

    def answer(self, status: int = 200, body: object = "", **headers: str) -> None:
        """Text goes out as HTML, and anything else as JSON."""
        text = body if isinstance(body, str) else json.dumps(body)
        data = text.replace("__FIXED__", json.dumps(self.server.fixed)).encode()
        kind = "text/html; charset=utf-8" if isinstance(body, str) else "application/json"
        self.begin(status, **{"content_type": kind, "content_length": str(len(data)), **headers})
        if self.command != "HEAD":
            self.wfile.write(data)

    def begin(self, status: int, **headers: str) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name.replace("_", "-"), value)
        self.end_headers()

    def log_message(self, *_: object) -> None:
        pass


class TinyApp(ThreadingHTTPServer):
    """`routes` maps "/path" or "METHOD /path" to a body, or to a function of the `Handler`."""

    request_queue_size = 128

    def __init__(
        self, port: int = 0, app_id: str = "tiny", credential: str = "dummy-credential-4f9a"
    ) -> None:
        super().__init__(("127.0.0.1", port), Handler)
        self.app_id = app_id
        self.credential = credential
        self.origin = f"http://127.0.0.1:{self.server_port}"
        self.fixed = False
        self.records: list[object] = []
        self.requests: list[Request] = []
        self.connections = 0
        self.stopped = threading.Event()
        self._changed = threading.Condition()
        self.routes: dict[str, Callable[[Handler], object] | object] = {
            "GET /": PAGE,
            "GET /api/records": lambda handler: handler.answer(200, self.records),
            "POST /api/records": self.save,
            "GET /__reproseed/identity": lambda handler: handler.answer(200, {"appId": self.app_id}),
            "POST /__reproseed/reset": self.reset,
        }

    @property
    def env(self) -> dict[str, str]:
        """What points pytest at this app, as at one that was started by hand."""
        return {
            "REPROSEED_ORIGIN": self.origin,
            "REPROSEED_APP_ID": self.app_id,
            "REPROSEED_RESET_AUTHORIZATION": self.credential,
        }

    def save(self, handler: Handler) -> None:
        self.records.append(json.loads(handler.body))
        handler.answer(201, {})

    def reset(self, handler: Handler) -> None:
        sent = [handler.headers.get(f"x-reproseed-{name}") for name in ("app-id", "reset-authorization")]
        if allowed := sent == [self.app_id, self.credential]:
            self.records.clear()
        handler.answer(204 if allowed else 403)

    def note(self, request: Request) -> None:
        with self._changed:
            self.requests.append(request)
            self._changed.notify_all()

    def seen(self, start: str) -> list[Request]:
        """The requests so far whose "METHOD target" starts with that."""
        return [request for request in self.requests if str(request).startswith(start)]

    def wait_for(self, start: str, count: int = 1) -> None:
        with self._changed:
            assert self._changed.wait_for(lambda: len(self.seen(start)) >= count, 120), f"no {start} came"

    def verify_request(self, *_: object) -> bool:
        self.connections += 1
        return True

    def handle_error(self, *details: object) -> None:
        if not isinstance(sys.exc_info()[1], OSError):  # Browsers hang up whenever they like.
            super().handle_error(*details)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def stop(self) -> None:
        self.shutdown()
        self.server_close()
        self.stopped.set()


if __name__ == "__main__":
    app = TinyApp(*(kind(os.environ[name]) for kind, name in [(int, "PORT"), (str, "REPROSEED_APP_ID")]))
    app.credential = os.environ["REPROSEED_RESET_AUTHORIZATION"]
    app.fixed = os.environ.get("FIXED") == "1"
    with suppress(FileNotFoundError):
        app.routes["GET /"] = Path("index.html").read_text(encoding="utf-8")
    with open("launches.log", "a") as log:
        print(os.getpid(), app.server_port, file=log)
    app.serve_forever()
