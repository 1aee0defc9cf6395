"""Read the issue, make the request that a generator gets, and parse the reply that it must give."""

import json
import math
import os
import re
from collections import Counter
from collections.abc import Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from typing import Any
from urllib.parse import urlsplit

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.source import notice_secrets
from pytest_reproseed.extras.from_issue.candidate import RULES, TEST_BYTES, Candidate, Reason, Rejected
from pytest_reproseed.extras.from_issue.commit_tree import CommitTree, Mode, is_test_file
from pytest_reproseed.extras.from_issue.judging import CandidateAttempt
from pytest_reproseed.extras.github.api import Api, RepositoryIssues, repository_name
from pytest_reproseed.scrub.redaction import redact, redact_code
from pytest_reproseed.scrub.secret_names import is_secret_path

_URL = re.compile(
    r"(https?://([\w.-]+)(?::\d+)?)/([\w.-]+/[\w.-]+)/issues/([1-9]\d{0,9})/?(?:[?#].*)?", re.ASCII
)


@dataclass(frozen=True)
class LinkedIssue:
    server: str
    repository: str
    number: int
    title: str | None = None
    body: str | None = None

    @classmethod
    def at(cls, url: str) -> "LinkedIssue":
        if not (found := _URL.fullmatch(url.strip())):
            # It is not shown, since it may hold a password.
            raise ReproseedError(
                "The URL must be an issue's, as in https://github.com/OWNER/REPO/issues/123."
            )
        server, host = found[1], found[2].lower()
        if host in ("github.com", "www.github.com"):
            server = "https://github.com"
        elif (urlsplit(os.environ.get("GITHUB_API_URL", "")).hostname or "") not in (host, f"api.{host}"):
            raise ReproseedError(
                f"{host} is not github.com. For a server of your own, set GITHUB_API_URL to its API."
            )
        return cls(server, repository_name(found[3]), int(found[4]))

    @property
    def url(self) -> str:
        return f"{self.server}/{self.repository}/issues/{self.number}"

    @property
    def remote(self) -> str:
        server = os.environ.get("GITHUB_SERVER_URL", "").strip().rstrip("/") or self.server
        return f"{server}/{self.repository}.git"

    def read(self) -> "LinkedIssue":
        with closing(Api.from_environment()) as api:
            found = RepositoryIssues(api, self.repository).issue(self.number)
        if found.pull_request is not None:
            raise ReproseedError(f"{self.url} is a pull request. Give the issue that it fixes.")
        return replace(self, title=found.title, body=found.body)


FIELDS = ("test_content", "expected_symptom", "rationale")
REPLY_BYTES = 64 * 1024
_ISSUE_CHARACTERS = 20_000
_FILE_CHARACTERS = 48_000
_CONTEXT_CHARACTERS = 96_000
_MOST_PATHS = 500
_MOST_FEEDBACK = 3


def first_request(issue: LinkedIssue | None, tree: CommitTree, path: str) -> dict[str, Any]:
    notice_secrets({name: entry.content or b"" for name, entry in tree.entries.items()})
    texts = {
        name: entry.content.decode(errors="replace")
        for name, entry in tree.entries.items()
        if entry.content and entry.mode is not Mode.LINK and not is_secret_path(name) and name.isprintable()
        if name.endswith(".py") or name in ("README.md", "README.rst", "pyproject.toml")
    }
    ranked = _ranked(texts, f"{issue.title} {issue.body}" if issue else "")
    files: list[dict[str, Any]] = []
    room = _CONTEXT_CHARACTERS
    for name in ranked[:40]:
        if room >= min(len(texts[name]), 2000):
            whole = redact_code(texts[name], name)
            content = whole[: min(room, _FILE_CHARACTERS)]
            files.append({"path": name, "content": content, "truncated": content != whole})
            room -= len(content)
    return {
        "protocol_version": 1,
        "issue": issue
        and {
            "url": issue.url,
            "number": issue.number,
            "title": redact_code(issue.title or "")[:1000],
            "body": redact_code(issue.body or "")[:_ISSUE_CHARACTERS],
        },
        "source": {"commit": tree.commit, "paths": sorted(ranked[:_MOST_PATHS]), "files": files},
        "test": {
            "path": path,
            "function": f"test_issue_{issue.number}_reproduction" if issue else "test_reproduction",
            "rules": list(RULES),
        },
        "attempt": 1,
        "feedback": [],
    }


def after(request: dict[str, Any], attempts: Sequence[CandidateAttempt]) -> dict[str, Any]:
    feedback = [
        {
            "attempt": number,
            "claim": attempt.claim.value,
            "reason": attempt.rejection.reason.value,
            "detail": redact(attempt.rejection.detail),
            "test_content": attempt.candidate and attempt.candidate.content[:TEST_BYTES],
            "expected_symptom": attempt.candidate and attempt.candidate.symptom[:500],
            "output": redact(attempt.runs[-1].run.execution.stdout)[-4000:] if attempt.runs else "",
        }
        for number, attempt in enumerate(attempts, 1)
        if attempt.rejection
    ]
    return {**request, "attempt": len(attempts) + 1, "feedback": feedback[-_MOST_FEEDBACK:]}


def _ranked(texts: dict[str, str], issue: str) -> list[str]:
    """Rank the files, with those first that share the rarest words with the issue."""
    wanted = set(re.findall(r"\w{3,}", issue.lower()))
    shared = {name: wanted.intersection(re.findall(r"\w{3,}", text.lower())) for name, text in texts.items()}
    spread = Counter(word for words in shared.values() for word in words)

    def score(name: str) -> float:
        rarity = sum(math.log(1 + len(texts) / spread[word]) for word in sorted(shared[name]))
        named = 5 * len(wanted.intersection(re.findall(r"\w{3,}", name.lower()))) + 50 * (name in issue)
        return (1 + rarity + named) * (1 if name.endswith(".py") and not is_test_file(name) else 0.5)

    return sorted(texts, key=lambda name: (-score(name), name))


def candidate_in(reply: str) -> Candidate:
    try:
        if len(reply.encode()) > REPLY_BYTES:
            raise Rejected(Reason.INVALID_REPLY, f"The reply is over {REPLY_BYTES // 1024} KiB.")
        data = json.loads(reply)
        json.dumps(data, ensure_ascii=False).encode()
    except (ValueError, RecursionError) as error:
        raise Rejected(Reason.INVALID_REPLY, f"The reply is not one JSON object in UTF-8: {error}.") from None
    if (
        not isinstance(data, dict)
        or set(data) != set(FIELDS)
        or not all(isinstance(value, str) for value in data.values())
    ):
        raise Rejected(
            Reason.INVALID_REPLY, f"The reply must have exactly these strings: {', '.join(FIELDS)}."
        )
    return Candidate.of(*(data[name] for name in FIELDS))
