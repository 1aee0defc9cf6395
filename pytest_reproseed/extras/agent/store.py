"""A project keeps its new runs out of git's sight, and its saved runs and settings beside REPRO.md."""

import difflib
import os
import re
import secrets
from dataclasses import dataclass, replace
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Annotated, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.repro_md import (
    REPRO_MD,
    STARTER_REPRO_MD,
    SavedEntry,
    is_ours,
    read_entries,
    require_free,
    with_entry,
)
from pytest_reproseed.extras.agent.run_format import ID, OURS, RUN, SAVED, InnerPath, Recording, cause_of
from pytest_reproseed.files import keep_out_of_git, write_atomically
from pytest_reproseed.git import top_of

_STARTER_SETTINGS = """\
# Settings for `reproseed agent`. Each is optional.

# Text that differs between a recording and its replay without mattering.
# normalize:
#   - {pattern: 'job-\\d+', replace: job-N}

# Large folders that git ignores and that a replay writes to. They are copied into its worktree.
# copy: [node_modules]

# What a replay may read besides the project and the programs on your PATH.
# sandbox_folders: [~/.rustup]

# Dollars for a million tokens, which `minimize` needs to keep to its budget.
# prices:
#   my-model: {input: 3, output: 15}
"""
Dollars = Annotated[Decimal, Field(ge=0, allow_inf_nan=False)]


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Normalizer(_Strict):
    pattern: str
    replace: str = ""

    @model_validator(mode="after")
    def _compiles(self) -> "Normalizer":
        try:
            self.apply("")
        except (re.error, IndexError) as error:
            raise ValueError(f"the pattern or its replacement is not valid: {error}") from None
        return self

    def apply(self, text: str) -> str:
        return re.sub(self.pattern, self.replace, text)


class Price(_Strict):
    input: Dollars
    output: Dollars
    cache_read: Dollars | None = None
    cache_write: Dollars | None = None


class AgentSettings(_Strict):
    normalize: list[Normalizer] = []
    ignore_line_order: bool = False
    also_match: list[Literal["model", "system", "tools", "options"]] = []
    copied: list[InnerPath] = Field(default=[], alias="copy")
    secret_variables: list[str] = []
    sandbox_folders: list[Path] = []
    timeout: float = Field(default=600, gt=0, allow_inf_nan=False)
    prices: dict[str, Price] = {}
    max_output_tokens: int = Field(default=8192, gt=0)

    @field_validator("copied", mode="before")
    @classmethod
    def _without_last_slash(cls, paths: object) -> object:
        return [str(path).rstrip("/") for path in paths] if isinstance(paths, list) else paths

    @property
    def lent(self) -> list[Path]:
        return [Path(os.path.abspath(os.path.expanduser(folder))) for folder in self.sandbox_folders]

    @classmethod
    def read(cls, path: Path) -> "AgentSettings":
        try:
            # It refuses a key that is given twice, which would drop a price or a secret variable unseen.
            data = YAML(typ="safe", pure=True).load(path.read_bytes()) if path.exists() else None
            if isinstance(data, dict):
                data = {key: value for key, value in data.items() if value is not None}
            return cls.model_validate(data or {})
        except (OSError, YAMLError) as error:
            # What follows tells programmers how to allow such keys.
            cause = str(error).partition("To suppress this check")[0]
            raise ReproseedError(f"{path} cannot be read: {' '.join(cause.split())}") from None
        except ValidationError as error:
            keys = ", ".join(field.alias or name for name, field in cls.model_fields.items())
            raise ReproseedError(f"{path}: {cause_of(error)}.\nIts keys are {keys}.") from None


@dataclass(frozen=True)
class Store:
    project: Path
    """REPRO.md lies in this folder."""

    @classmethod
    def find(cls) -> "Store":
        here = Path.cwd().resolve()
        top = top_of(here)
        for folder in (here, *here.parents):
            if is_ours(folder / REPRO_MD) or folder == top:
                return cls(folder)
        return cls(here)

    @cached_property
    def root(self) -> Path:
        return top_of(self.project) or self.project

    def root_for(self, recording: Recording) -> Path:
        """Return the folder that stands for the run's repository, also if that has moved into a larger one."""
        parts = Path(recording.run.project).parts
        if parts and self.project.parts[-len(parts) :] != parts:
            return self.root
        found = Path(*self.project.parts[: len(self.project.parts) - len(parts)])
        return found if found.is_relative_to(self.root) else self.root

    @property
    def repro_md(self) -> Path:
        return self.project / REPRO_MD

    @property
    def settings_path(self) -> Path:
        return self.project / SAVED / "settings.yaml"

    @property
    def drafts(self) -> Path:
        return self.project / OURS / "agent"

    @cached_property
    def settings(self) -> AgentSettings:
        return AgentSettings.read(self.settings_path)

    def entries(self) -> dict[str, SavedEntry]:
        return read_entries(self.repro_md)

    def init(self) -> list[Path]:
        """Write REPRO.md and the settings, and return the files that were missing."""
        require_free(self.repro_md)
        saved = self.project / SAVED
        wanted = {
            self.repro_md: STARTER_REPRO_MD,
            self.settings_path: _STARTER_SETTINGS,
            saved / ".gitattributes": "# Recordings are checked by their hashes.\n* -text\n",
            saved / ".gitignore": "# A recording needs all of its files.\n!*.json\n!*.jsonl\n!files/\n",
        }
        missing = [path for path in wanted if not path.exists()]
        for path in missing:
            write_atomically(path, wanted[path])
        return missing

    def folders(self) -> dict[str, Path]:
        homes = (self.drafts, self.project / SAVED)
        found = [path.parent for home in homes for path in sorted(home.glob(f"*/{RUN}"))]
        return {folder.name: folder for folder in found if re.fullmatch(ID, folder.name)}

    def open(self, run_id: str) -> Recording:
        folders = self.folders()
        if run_id not in folders:
            near = difflib.get_close_matches(run_id, folders, 1)
            way_out = f'Did you mean "{near[0]}"?' if near else "See `reproseed agent list`."
            raise ReproseedError(f'There is no run "{run_id}" in {self.project}. {way_out}')
        return Recording.read(folders[run_id])

    def is_taken(self, run_id: str) -> bool:
        return any((home / run_id).exists() for home in (self.drafts, self.project / SAVED))

    def new_folder(self, name: str | None) -> Path:
        run_id = f"r-{secrets.token_hex(3)}" if name is None else name
        if not re.fullmatch(ID, run_id):
            raise ReproseedError(
                f"{run_id!r} cannot name a run. Use up to 64 letters, digits, dots and dashes."
            )
        if self.is_taken(run_id):
            raise ReproseedError(
                f'There is a run "{run_id}" already, and it was left as it is. Give another name.'
            )
        keep_out_of_git(self.project / OURS)
        (self.drafts / run_id).mkdir(parents=True)
        return self.drafts / run_id

    def results(self, run_id: str, kind: str) -> Path:
        """Make a new folder for what `fix` or `minimize` finds."""
        keep_out_of_git(self.project / OURS)
        folder = self.project / OURS / "agent-results" / run_id / f"{kind}-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        return folder

    def save(self, recording: Recording, entry: SavedEntry) -> None:
        self.init()
        earlier = self.entry_for(recording)
        foreign = earlier.commands if earlier.imported or recording.run.imported else []
        entry = replace(entry, imported=any(command in foreign for command in entry.commands))
        text = with_entry(self.repro_md, entry)
        recording.folder.rename(self.project / SAVED / recording.id)
        write_atomically(self.repro_md, text)

    def is_foreign(self, recording: Recording) -> bool:
        """Return whether a replay executes anything that came with a bundle."""
        return recording.run.imported or self.entry_for(recording).imported

    def require_own_commands(self, recording: Recording) -> None:
        """Refuse a stranger's assertions, which the user's trust in a recording of their own does not cover."""
        entry = self.entry_for(recording)
        if entry.imported and not recording.run.imported:
            raise ReproseedError(
                f"{self.repro_md}:{entry.line}: the commands of {entry.id} came with a bundle, and run only "
                "in the sandbox. Read them, and if you trust them delete the line `- Origin: imported`."
            )

    def entry_for(self, recording: Recording) -> SavedEntry:
        """Return the run's entry in REPRO.md. A run that is not saved has only what came with its bundle."""
        run = recording.run
        return self.entries().get(recording.id) or SavedEntry.of(recording.id, run.title, run.assertions)
