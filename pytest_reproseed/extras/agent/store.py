"""Where a project keeps its runs: new ones out of git's sight, saved ones beside REPRO.md."""

import difflib
import re
import secrets
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import manifest
from pytest_reproseed.extras.agent.model import ID
from pytest_reproseed.extras.agent.recording import RUN, Recording
from pytest_reproseed.extras.agent.settings import STARTER, Settings
from pytest_reproseed.files import keep_out_of_git, write_atomically
from pytest_reproseed.git import top_of

OURS, SAVED = ".reproseed", "agent_runs"


@dataclass(frozen=True)
class Store:
    project: Path
    """The folder of REPRO.md."""

    @classmethod
    def find(cls) -> "Store":
        here = Path.cwd().resolve()
        top = top_of(here)
        for folder in (here, *here.parents):
            if manifest.is_ours(folder / manifest.NAME) or folder == top:
                return cls(folder)
        return cls(here)

    @cached_property
    def root(self) -> Path:
        return top_of(self.project) or self.project

    def root_for(self, recording: Recording) -> Path:
        """What stands today where the run's repository stood, also if the project has moved into a larger one."""
        parts = Path(recording.run.project).parts
        if parts and self.project.parts[-len(parts) :] != parts:
            return self.root
        found = Path(*self.project.parts[: len(self.project.parts) - len(parts)])
        return found if found.is_relative_to(self.root) else self.root

    @property
    def manifest_path(self) -> Path:
        return self.project / manifest.NAME

    @property
    def settings_path(self) -> Path:
        return self.project / SAVED / "settings.yaml"

    @property
    def drafts(self) -> Path:
        return self.project / OURS / "agent"

    @cached_property
    def settings(self) -> Settings:
        return Settings.read(self.settings_path)

    def entries(self) -> dict[str, manifest.Entry]:
        return manifest.read(self.manifest_path)

    def init(self) -> list[Path]:
        """Returns the files that were missing."""
        manifest.require_free(self.manifest_path)
        wanted = {
            self.manifest_path: manifest.STARTER,
            self.settings_path: STARTER,
            self.project / SAVED / ".gitattributes": "# Recordings are checked by their hashes.\n* -text\n",
            self.project
            / SAVED
            / ".gitignore": "# A recording needs all of its files.\n!*.json\n!*.jsonl\n!files/\n",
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
        """A new folder for what `fix` or `minimize` finds."""
        keep_out_of_git(self.project / OURS)
        folder = self.project / OURS / "agent-results" / run_id / f"{kind}-{secrets.token_hex(3)}"
        folder.mkdir(parents=True)
        return folder

    def save(self, recording: Recording, entry: manifest.Entry) -> None:
        self.init()
        earlier = self.entry_for(recording)
        foreign = earlier.commands if earlier.imported or recording.run.imported else []
        entry = replace(entry, imported=any(command in foreign for command in entry.commands))
        text = manifest.with_entry(self.manifest_path, entry)
        recording.folder.rename(self.project / SAVED / recording.id)
        write_atomically(self.manifest_path, text)

    def is_foreign(self, recording: Recording) -> bool:
        """Return whether a replay executes anything that came with a bundle."""
        return recording.run.imported or self.entry_for(recording).imported

    def require_own_commands(self, recording: Recording) -> None:
        """The user's trust in a recording of their own says nothing about a stranger's assertions."""
        entry = self.entry_for(recording)
        if entry.imported and not recording.run.imported:
            raise ReproseedError(
                f"{self.manifest_path}:{entry.line}: the commands of {entry.id} came with a bundle, and run only "
                "in the sandbox. Read them, and if you trust them delete the line `- Origin: imported`."
            )

    def entry_for(self, recording: Recording) -> manifest.Entry:
        """A run that is not saved has only what came with its bundle."""
        run = recording.run
        return self.entries().get(recording.id) or manifest.Entry.of(recording.id, run.title, run.assertions)
