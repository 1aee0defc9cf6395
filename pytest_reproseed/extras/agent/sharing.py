"""A recording as a bundle, and back."""

import re
import shlex
import shutil
from collections.abc import Sequence
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import timeline
from pytest_reproseed.extras.agent.manifest import Entry
from pytest_reproseed.extras.agent.model import ID, FileKind, Start, StartFile
from pytest_reproseed.extras.agent.readiness import stored_snapshot
from pytest_reproseed.extras.agent.recording import (
    CALLS,
    FILES,
    RUN,
    SNAPSHOT,
    Recording,
    cause_of,
    digest,
    write_run,
)
from pytest_reproseed.extras.agent.replay import recorded_tree
from pytest_reproseed.extras.agent.scrubbing import learn_environment
from pytest_reproseed.extras.agent.start import learn_secret_files
from pytest_reproseed.extras.agent.store import SAVED, Store
from pytest_reproseed.extras.agent.worktree import lay_out
from pytest_reproseed.extras.bundle.format import ENVIRONMENT, Kind, objection_to
from pytest_reproseed.extras.bundle.reading import Bundle
from pytest_reproseed.extras.bundle.snapshot import take_snapshot
from pytest_reproseed.extras.bundle.source import LOOKS_SECRET, take_source
from pytest_reproseed.extras.bundle.writing import Draft
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.git import has_commit, top_of

_HOME = "agent/"
_NAME = _HOME + "id.txt"


def draft_of(store: Store, recording: Recording, include: Sequence[str] = ()) -> Draft:
    """Make a bundle that has the whole starting state too, for a repository that lacks the commit."""
    entry, tree = store.entry_for(recording), recorded_tree(recording)
    learn_environment(store.settings.secret_variables)
    if top_of(store.root):
        learn_secret_files(store.root)
    with Scratch() as scratch:
        lay_out(tree, store.root, scratch / "root")
        source = take_source(scratch / "root", include=include, exclude=[f"**/{SAVED}/*/"])
    snapshot = stored_snapshot(recording) or take_snapshot(store.project)
    draft = Draft(Kind.AGENT_RUN, entry.title or recording.id, snapshot, source)
    run = recording.run.model_copy(
        update={"title": entry.title, "assertions": list(map(str, entry.assertions)), "imported": False}
    )
    draft.add(_NAME, recording.id)
    draft.add_json(_HOME + RUN, run.as_data())
    draft.add(_HOME + CALLS, (recording.folder / CALLS).read_bytes())
    for sha256, content in tree.contents.items():
        draft.add(f"{_HOME}{FILES}/{sha256}", content)
    draft.facts["Command"] = shlex.join(run.command)
    draft.sections["Assertions"] = "\n".join(run.assertions)
    draft.sections["Calls"] = "\n".join(timeline.lines(recording))
    return draft


def real_paths(recording: Recording) -> dict[str, str]:
    """Map the bundle's name for each uncommitted file to its path in the project."""
    return {f"{_HOME}{FILES}/{file.sha256}": file.path for file in recording.run.start.files}


def take_in(store: Store, bundle: Bundle, *, trusted: bool) -> tuple[Recording, list[str]]:
    """Also returns warnings. Whether the run is trusted is the user's word, whatever the bundle says."""
    path = bundle.path
    if bundle.manifest.kind is not Kind.AGENT_RUN:
        raise ReproseedError(f"{path} holds no agent run. Use `reproseed replay` on it.")
    with Scratch() as scratch:
        try:
            recording = _unpacked(bundle, scratch)
            contents = recording.contents()
            Entry.of("", recording.run.title, recording.run.assertions)
        except ReproseedError as error:
            raise ReproseedError(f"{path} is refused: {str(error).replace(f'{scratch}/', _HOME)}") from None
        run, warnings = recording.run.model_copy(update={"imported": not trusted}), []
        if run.start.commit and not has_commit(store.root, run.start.commit):
            warnings.append(
                f"Commit {run.start.commit[:12]} is not here, so replays use the bundle's files, with no history."
            )
            run.start, contents = _from_source(bundle, run.start.branch)
        name = bundle.text(_NAME).strip()
        is_free = re.fullmatch(ID, name) and not store.is_taken(name) and name not in store.entries()
        folder = store.new_folder(name if is_free else None)
        shutil.copyfile(scratch / CALLS, folder / CALLS)
    (folder / SNAPSHOT).write_bytes(bundle.read(ENVIRONMENT))
    write_run(folder, run, contents)
    return Recording.read(folder), warnings


def _unpacked(bundle: Bundle, folder: Path) -> Recording:
    (folder / FILES).mkdir()
    stored = [
        name.removeprefix(_HOME)
        for name in bundle.files
        if re.fullmatch(rf"{_HOME}{FILES}/[0-9a-f]{{64}}", name)
    ]
    for name in (RUN, CALLS, *stored):
        (folder / name).write_bytes(bundle.read(_HOME + name))
    return Recording.read(folder)


def _from_source(bundle: Bundle, branch: str | None) -> tuple[Start, dict[str, bytes]]:
    left_out = bundle.source_index.left_out
    try:
        files = [
            StartFile(
                path=name,
                kind=FileKind.EXECUTABLE if one.executable else FileKind.FILE,
                sha256=digest(one.content),
            )
            for name, one in bundle.source.items()
        ] + [
            StartFile(path=name, kind=FileKind.WITHHELD)
            for name, why in left_out.items()
            if why == LOOKS_SECRET and not objection_to(name)
        ]
    except ValueError as error:
        raise ReproseedError(f"{bundle.path} is refused: {cause_of(error)}.") from None
    return Start(branch=branch, files=files), {
        digest(one.content): one.content for one in bundle.source.values()
    }
