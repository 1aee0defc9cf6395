"""What a recording holds. docs/agent-runs.md describes the files."""

import re
from enum import Enum
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BaseModel, ConfigDict, Field
from pydantic.alias_generators import to_camel

from pytest_reproseed.extras.agent.dialects import Dialect

ID = r"[A-Za-z0-9][A-Za-z0-9_.-]{0,63}"


def _stays_inside(path: str) -> str:
    """A recording may be a stranger's, and git runs what it finds in its own folder."""
    parts = re.split(r"[/\\]", path)
    if "\0" in path or any(part in ("", ".", "..") or part.lower().rstrip(". ") == ".git" for part in parts):
        raise ValueError(f"{path!r} is not a path inside the repository")
    return path


InnerPath = Annotated[str, AfterValidator(_stays_inside)]
InnerFolder = Annotated[str, AfterValidator(lambda path: path if path == "." else _stays_inside(path))]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]


class Stored(BaseModel):
    model_config = ConfigDict(alias_generator=to_camel, populate_by_name=True)

    def as_data(self) -> dict[str, Any]:
        return self.model_dump(by_alias=True, exclude_defaults=True)


class Event(Stored):
    event: str = ""
    data: Any


class Reply(Stored):
    status: int = Field(ge=0, le=999)
    """0 if the agent went away before any answer came."""
    headers: dict[str, str] = {}
    body: Any = None
    text: str = ""
    """The body, if it is not JSON."""
    events: list[Event] | None = None
    cut: bool = False


class Call(Stored):
    number: int
    """In the order of arrival, from 1."""
    method: str
    path: str
    request: Any = None
    reply: Reply
    ms: int = 0

    @property
    def asks_a_model(self) -> bool:
        return Dialect.of(self.method, self.path) is not None


class FileKind(str, Enum):
    FILE = "file"
    EXECUTABLE = "executable"
    LINK = "link"
    DELETED = "deleted"
    WITHHELD = "withheld"
    """Only its name is kept, so that listings of its folder stay the same."""


class StartFile(Stored):
    path: InnerPath
    kind: FileKind
    sha256: str = Field(default="", pattern=r"^([0-9a-f]{64})?$")
    staged: bool = False


class Start(Stored):
    """A commit, and how the files differed from it. Without a commit, all the files."""

    commit: str | None = Field(default=None, pattern=r"^[0-9a-f]{40}([0-9a-f]{24})?$")
    branch: Word | None = None
    files: list[StartFile] = []


class Run(Stored):
    format_version: Literal[1]
    recorded_at: str
    command: list[Word] = Field(min_length=1)
    folder: InnerFolder = "."
    """Where the command ran, from the repository's root."""
    project: InnerFolder = "."
    """Where REPRO.md belongs, from the repository's root."""
    own_environment: bool = False
    """The program was installed beside reproseed, so it is looked for there first."""
    stdin: str = ""
    model: Word | None = None
    auth: str | None = None
    secret_variables: list[Annotated[str, Field(pattern=r"^[^=\x00]+$")]] = []
    start: Start
    untracked: list[str] | None = None
    """Which files of the start git did not track. None if there was no commit, or this was not noted."""
    ignored: list[InnerPath] = []
    """What git left out at the start. Only the names are kept."""
    exit_code: int | None = None
    """None if the agent was interrupted, or the recorder died."""
    calls: int | None = None
    """How many the log must have. None if the recorder died."""
    changed: list[str] = []
    changed_ignored: list[str] = []
    """Those of `changed` that were there before and that git ignores, so that no worktree has them."""
    imported: bool = False
    """It came from a bundle, and the user has not said that they trust it."""
    title: str = ""
    assertions: list[str] = []
    """What came with a bundle. Once the run is saved, REPRO.md decides."""
