"""GitHub's issues API on loopback, with state, after its documentation."""

import json
import re
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timezone
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, urlencode, urlsplit

REPO = "acme/shop"
TOKEN = "dummy-github-token-77c1"
TIP = "c0" * 20
_PATH = re.compile(r"/api/v3/(?:repos/([^/]+/[^/]+)|repositories/1)/issues(?:/(\d+)(/comments)?)?")


@dataclass(frozen=True)
class Call:
    method: str
    path: str
    query: dict[str, str]
    headers: Message
    data: dict

    def __str__(self) -> str:
        return f"{self.method} {self.path.rpartition('/issues')[2] or '/'}"


Reply = tuple[int, object, dict[str, str]]
Trouble = Callable[[Callable[[], Reply]], Reply | None]
"""Is given what would serve the request. Returns the reply, or None to hang up."""


def reply_lost(serve):
    serve()


def request_lost(serve):
    pass


def answering(status, message="", **headers):
    named = {name.replace("_", "-"): str(value) for name, value in headers.items()}
    return lambda serve: (status, {"message": message}, named)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: "FakeGitHub"

    def serve(self) -> None:
        sent = self.rfile.read(int(self.headers.get("content-length", 0)))
        url = urlsplit(self.path)
        call = Call(
            self.command, url.path, dict(parse_qsl(url.query)), self.headers, json.loads(sent or "{}")
        )
        if (reply := self.server.take(call)) is None:
            self.close_connection = True
            return
        status, body, headers = reply
        data = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"content-type": "application/json", **headers}.items():
            self.send_header(name, value)
        self.send_header("content-length", str(len(data)))
        self.end_headers()
        self.wfile.write(data)

    do_GET = do_POST = do_PATCH = serve

    def log_message(self, *_: object) -> None:
        pass


class FakeGitHub(ThreadingHTTPServer):
    """Use it in `with`, and give `env` to the process under test. It has one repository, `REPO`."""

    def __init__(self) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/api/v3"
        self.env = {"GITHUB_API_URL": self.url, "GITHUB_TOKEN": TOKEN, "GITHUB_REF": "refs/heads/main"}
        self.env["GITHUB_SHA"] = TIP
        self.tips = {TIP}
        """Each of these commits is the tip of the default branch. The server knows no other."""
        self.default_branch: str | None = "main"
        self.private = False
        self.author = {"user": {"login": "filer"}, "author_association": "MEMBER"}
        """The token writes as this author."""
        self.told: dict[str, object] = {"/user": {"login": "filer"}, f"/repos/{REPO}/assignees": []}
        """These are the further paths that the token may read."""
        self.issues: dict[int, dict] = {}
        self.comments: dict[int, list[dict]] = {}
        self.calls: list[Call] = []
        self._troubles: list[tuple[str, Trouble]] = []
        self._lock = threading.RLock()

    def add(self, title: str, body: str | None = None, **fields: object) -> dict:
        with self._lock:
            number = len(self.comments) + 1
            self.comments[number] = []
            self.issues[number] = {
                "number": number,
                "title": title,
                "body": body,
                "state": "open",
                "state_reason": None,
                **self.author,
                "url": f"{self.url}/repos/{REPO}/issues/{number}",
                "html_url": f"http://127.0.0.1:{self.server_port}/{REPO}/issues/{number}",
                "created_at": datetime.now(timezone.utc).strftime("%Y-%m-%dT%H:%M:%SZ"),
                **fields,
            }
            return self.issues[number]

    def once(self, call: str, trouble: Trouble) -> None:
        """For the next such call: "GET /", "POST /", "PATCH /3" or "POST /3/comments"."""
        self._troubles.append((call, trouble))

    def said(self, number: int) -> list[str]:
        return [comment["body"] for comment in self.comments[number]]

    @property
    def writes(self) -> list[str]:
        return [str(call) for call in self.calls if call.method != "GET"]

    def take(self, call: Call) -> Reply | None:
        with self._lock:
            self.calls.append(call)
            if trouble := next((entry for entry in self._troubles if entry[0] == str(call)), None):
                self._troubles.remove(trouble)
        return trouble[1](lambda: self._serve(call)) if trouble else self._serve(call)

    def _serve(self, call: Call) -> Reply:
        with self._lock:
            status, body, headers = self._route(call)
            return status, json.dumps({"message": body} if isinstance(body, str) else body).encode(), headers

    def _route(self, call: Call) -> Reply:
        token = call.headers.get("authorization")
        if call.headers.get("x-github-api-version") != "2022-11-28":
            return 400, "This fake wants the API's version.", {}
        if token != f"Bearer {TOKEN}" and (token or call.method != "GET"):
            return 401, "Bad credentials", {}
        if call.path == f"/api/v3/repos/{REPO}":
            return (
                (200, {"default_branch": self.default_branch}, {}) if self.default_branch else (403, "No", {})
            )
        if (path := call.path.removeprefix("/api/v3")) in self.told:
            return 200, self.told[path], {}
        if path in (f"/repos/{REPO}/compare/{tip}...{self.default_branch}" for tip in self.tips):
            return 200, {"commits": [], "total_commits": 0, "behind_by": 0}, {}
        found = _PATH.fullmatch(call.path)
        if not found or (found[1] or REPO).lower() != REPO or (self.private and not token):
            return 404, "Not Found", {}
        if len(call.data.get("body", "")) > 65_536 or len(call.data.get("title", "")) > 256:
            return 422, "Validation Failed", {}
        if not found[2]:
            if call.method == "POST":
                return 201, self.add(call.data["title"], call.data.get("body")), {}
            state = call.query.get("state", "open")
            return self._page(
                call, [issue for issue in self.issues.values() if state in ("all", issue["state"])][::-1]
            )
        if (number := int(found[2])) not in self.issues:
            return (410, "This issue was deleted", {}) if number in self.comments else (404, "Not Found", {})
        if found[3] and call.method == "GET":
            return self._page(call, self.comments[number])
        if found[3]:
            self.comments[number].append({"id": len(self.calls), "body": call.data["body"], **self.author})
            return 201, self.comments[number][-1], {}
        issue = self.issues[number]
        if call.method == "PATCH":
            changes = dict(call.data)
            reason = changes.pop("state_reason", "completed")
            if changes.get("state", issue["state"]) != issue["state"]:
                issue["state_reason"] = "reopened" if changes["state"] == "open" else reason
            issue.update(changes)
        return 200, issue, {}

    def _page(self, call: Call, entries: list[dict]) -> Reply:
        size, page = min(100, int(call.query.get("per_page", 30))), int(call.query.get("page", 1))
        path = call.path.replace(f"/repos/{REPO}", "/repositories/1").removeprefix("/api/v3")
        link = f'<{self.url}{path}?{urlencode({**call.query, "page": page + 1})}>; rel="next"'
        return (
            200,
            entries[(page - 1) * size : page * size],
            {"link": link} if len(entries) > page * size else {},
        )

    def handle_error(self, *details: object) -> None:
        if not isinstance(sys.exc_info()[1], OSError):
            super().handle_error(*details)

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_: object) -> None:
        self.shutdown()
        self.server_close()
