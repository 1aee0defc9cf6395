"""A candidate test, how far it gets, and why it gets no further."""

from dataclasses import dataclass
from enum import Enum

TEST_BYTES = 32 * 1024
FEWEST_RUNS, MOST_RUNS = 2, 10


class Claim(str, Enum):
    """In rising order."""

    REJECTED = "rejected"
    COLLECTED = "collected"
    REPEATABLE = "repeatable_base_failure"
    DIFFERENTIAL = "differential_reproduction"

    @property
    def rung(self) -> int:
        return list(Claim).index(self)

    @property
    def reproduces(self) -> bool:
        return self.rung >= Claim.REPEATABLE.rung


class Reason(str, Enum):
    GENERATOR_FAILED = "generator_failed"
    INVALID_REPLY = "invalid_reply"
    SYNTAX_ERROR = "syntax_error"
    POLICY_VIOLATION = "policy_violation"
    INSTALL_FAILED = "install_failed"
    IMPORT_ERROR = "import_error"
    COLLECTION_ERROR = "collection_error"
    SETUP_ERROR = "setup_error"
    TIMEOUT = "timeout"
    RESOURCE_LIMIT = "resource_limit"
    CRASH = "crash"
    SKIPPED = "skipped"
    PASSES_ON_BASE = "passes_on_base"
    UNRELATED_FAILURE = "unrelated_failure"
    FAILS_IN_OWN_CODE = "fails_in_own_code"
    CAUSED_BY_SANDBOX = "caused_by_sandbox"
    INCONSISTENT_FAILURE = "inconsistent_failure"
    PROJECT_NOT_USED = "project_not_used"
    INSTALLED_COPY = "installed_copy"
    SOURCE_CHANGED = "source_changed"
    NOT_PASSING_ON_FIX = "not_passing_on_fix"


class Rejected(Exception):
    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


@dataclass(frozen=True)
class Candidate:
    content: str
    symptom: str
    rationale: str = ""

    @classmethod
    def of(cls, content: str, symptom: str, rationale: str = "") -> "Candidate":
        """With the line ends that a patch needs. What is run is this, too."""
        content = content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        return cls(content if content.endswith("\n") else f"{content}\n", symptom.strip(), rationale)

    def patch(self, path: str) -> str:
        lines = self.content.removesuffix("\n").split("\n")
        head = [f"diff --git a/{path} b/{path}", "new file mode 100644", "--- /dev/null", f"+++ b/{path}"]
        return "\n".join([*head, f"@@ -0,0 +1,{len(lines)} @@", *(f"+{line}" for line in lines), ""])
