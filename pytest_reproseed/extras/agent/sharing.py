"""Write a recording as a bundle, take one in, and check that this machine can replay it."""

import json
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from pydantic import RootModel

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.display import counted, timeline
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.recorder import TELL_THEIR_VERSION
from pytest_reproseed.extras.agent.replay import AgentVerdict, ReplayReport, replay_run
from pytest_reproseed.extras.agent.repro_md import SavedEntry
from pytest_reproseed.extras.agent.run_format import (
    CALLS,
    FILES,
    ID,
    RUN,
    SAVED,
    SNAPSHOT,
    FileKind,
    Recording,
    Start,
    StartFile,
    cause_of,
    digest,
    write_run,
)
from pytest_reproseed.extras.agent.runners import find_program, runs_on_the_host
from pytest_reproseed.extras.agent.scrubbing import learn_environment
from pytest_reproseed.extras.agent.store import AgentSettings, Store
from pytest_reproseed.extras.agent.worktree import (
    lay_out,
    learn_secret_files,
    prepare_worktree,
    recorded_tree,
)
from pytest_reproseed.extras.bundle.checks import Check, State, checks_as_data, machine_checks, passed
from pytest_reproseed.extras.bundle.format import ENVIRONMENT, Kind, objection_to
from pytest_reproseed.extras.bundle.reading import Bundle
from pytest_reproseed.extras.bundle.snapshot import Snapshot, take_snapshot, version_of
from pytest_reproseed.extras.bundle.source import LOOKS_SECRET, take_source
from pytest_reproseed.extras.bundle.workspace import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.bundle.writing import Draft
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox import box
from pytest_reproseed.files import write_atomically
from pytest_reproseed.git import has_commit, top_of
from pytest_reproseed.scrub.redaction import redact

_HOME = "agent/"
_NAME, _FAILURES = _HOME + "id.txt", _HOME + "failures.json"
_IMPORT_IT = "To replay with a project's history and settings, use `reproseed agent import` there."
_UNSEEN = (
    "The run did not replay in its author's sandbox, so `reproseed replay` cannot tell the failure of a command "
    "from another."
)
# A shell exits with these when it cannot find or start a program.
_NOT_STARTED = (126, 127)
_CATEGORIES = {
    "trace": ("recording", "ending"),
    "environment": ("snapshot", "commit", "platform", "lockfiles"),
    "runtime": ("python", "node"),
    "replay": ("worktree", "agent", "agent version", "sandbox"),
}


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
    draft.sections["Calls"] = "\n".join(timeline(recording))
    return draft


def add_failures(draft: Draft, store: Store, recording: Recording) -> None:
    """Replay the run in the sandbox and note how it fails, since a command can fail for any reason elsewhere."""
    entry = store.entry_for(recording)
    if not entry.commands:
        return
    signatures = None
    if not runs_on_the_host(store, recording, trusted=False):
        with suppress(ReproseedError):
            if not (result := replay_run(store, recording, entry.assertions)).divergence:
                signatures = _signatures(result)
    if signatures is None:
        draft.manifest.notes.append(_UNSEEN)
    draft.add_json(_FAILURES, signatures)


def _signatures(result: ReplayReport) -> dict[str, str]:
    """Describe each failure without what differs between machines: folders, secrets and the settings."""
    matcher = Matcher(AgentSettings())

    def normalized(line: str) -> str:
        return matcher.text(re.sub(r"""(?<![^\s'"(])/\S*/""", "", redact(line)))

    return {str(failure.assertion): failure.signature(normalized) for failure in result.failures}


def real_paths(recording: Recording) -> dict[str, str]:
    """Map the bundle's name for each uncommitted file to its path in the project."""
    return {f"{_HOME}{FILES}/{file.sha256}": file.path for file in recording.run.start.files}


def take_in(store: Store, bundle: Bundle, *, trusted: bool) -> tuple[Recording, list[str]]:
    """Import a bundle, and return its run and warnings. Only the user says whether it is trusted."""
    path = bundle.path
    if bundle.manifest.kind is not Kind.AGENT_RUN:
        raise ReproseedError(f"{path} holds no agent run. Use `reproseed replay` on it.")
    with Scratch() as scratch:
        try:
            recording = _unpacked(bundle, scratch)
            contents = recording.contents()
            SavedEntry.of("", recording.run.title, recording.run.assertions)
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
                kind=FileKind.EXECUTABLE if file.executable else FileKind.FILE,
                sha256=digest(file.content),
            )
            for name, file in bundle.source.items()
        ] + [
            StartFile(path=name, kind=FileKind.WITHHELD)
            for name, why in left_out.items()
            if why == LOOKS_SECRET and not objection_to(name)
        ]
    except ValueError as error:
        raise ReproseedError(f"{bundle.path} is refused: {cause_of(error)}.") from None
    contents = {digest(file.content): file.content for file in bundle.source.values()}
    return Start(branch=branch, files=files), contents


def checks(bundle: Bundle) -> list[Check]:
    """Check a bundle for `reproseed verify`, by importing it into a throw-away project."""
    with Scratch() as scratch:
        try:
            recording, _ = take_in(store := Store(scratch), bundle, trusted=False)
        except ReproseedError as error:
            return [Check("recording", State.FAIL, str(error))]
        return own_checks(store, recording)


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    """Replay a bundle for `reproseed replay`, by importing it into a throw-away project."""
    with Scratch() as scratch:
        store = Store(scratch)
        write_atomically(store.settings_path, json.dumps({"timeout": options.limits.seconds}))
        recording, _ = take_in(store, bundle, trusted=False)
        try:
            result = replay_run(store, recording, store.entry_for(recording).assertions, options=options)
        except ReproseedError as error:
            return Replayed(Verdict.ERROR, str(error), notes=[_IMPORT_IT])
    notes, failures = result.lines(), result.failures
    # Only bundles of version 0.2.0 have commands and lack the file.
    has_file = _FAILURES in bundle.files
    noted = bundle.record(_FAILURES, RootModel[dict[str, str] | None]).root if has_file else None
    if result.verdict is AgentVerdict.DIVERGED:
        verdict, reason = Verdict.NOT_REPRODUCED, "the agent did not do as recorded"
        notes.append(_IMPORT_IT)
    elif failures and all(failure.ended and failure.ended.code in _NOT_STARTED for failure in failures):
        verdict, reason = Verdict.ERROR, f"{failures[0].assertion} needs a program that the sandbox lacks"
    elif result.findings and not failures:
        verdict, reason = Verdict.NOT_REPRODUCED, "every assertion holds"
    elif has_file and noted is None and all(failure.ended for failure in failures):
        verdict, reason = Verdict.ERROR, _UNSEEN
    elif noted is not None and failures and not (noted and noted.items() <= _signatures(result).items()):
        verdict, reason = (
            Verdict.NOT_REPRODUCED,
            "the assertions do not fail as they did for the bundle's author",
        )
        notes += [f"For its author, {assertion} gave: {signature}" for assertion, signature in noted.items()]
    else:
        if noted is None and any(failure.ended for failure in failures):
            notes.append("The bundle does not say how its commands failed, so any failure of theirs counts.")
        verdict = Verdict.REPRODUCED
        reason = "the agent did as recorded" + ", and an assertion fails" * bool(failures)
    return Replayed(verdict, reason, notes=notes, details={"agentRun": result.as_data()})


def stored_snapshot(recording: Recording) -> Snapshot | None:
    try:
        return Snapshot.model_validate_json((recording.folder / SNAPSHOT).read_bytes())
    except (OSError, ValueError):
        return None


def verify_run(store: Store, run_id: str) -> list[Check]:
    """Check that a run can be replayed here, without running anything that it names."""
    try:
        recording = store.open(run_id)
        recording.contents()
    except ReproseedError as error:
        if run_id not in store.folders():
            raise
        return [Check("recording", State.FAIL, str(error))]
    checks = [*own_checks(store, recording), *_machine_checks(store, recording)]
    if not runs_on_the_host(store, recording, trusted=False):
        support = box.check()
        state = State.FAIL if support.problem else State.PASS
        checks.append(Check("sandbox", state, support.problem or support.backend))
    return checks


def own_checks(store: Store, recording: Recording) -> list[Check]:
    """Make the checks that no other kind of bundle has."""
    return [*_trace_checks(recording), *_replay_checks(store, recording)]


def verdict_of(checks: list[Check]) -> str:
    if not passed(checks):
        return "NOT REPLAYABLE"
    return "REPLAYABLE" if all(check.state is State.PASS for check in checks) else "REPLAYABLE WITH WARNINGS"


def checks_data(run_id: str, checks: list[Check]) -> dict[str, Any]:
    data = checks_as_data(checks)
    for check in data["checks"]:
        check["category"] = next(name for name, members in _CATEGORIES.items() if check["name"] in members)
    about_the_machine = [
        check["state"] for check in data["checks"] if check["category"] in ("environment", "runtime")
    ]
    return {
        "id": run_id,
        "verdict": verdict_of(checks),
        "canReplay": passed(checks),
        "environmentIdentical": set(about_the_machine) == {"PASS"},
        "trustworthy": all(check.state is State.PASS for check in checks),
        **data,
    }


def _trace_checks(recording: Recording) -> Iterator[Check]:
    run = recording.run
    whole = f"{counted(len(recording.model_calls), 'call')} and {counted(len(run.start.files), 'uncommitted file')}"
    yield Check("recording", State.PASS, whole)
    if run.exit_code is None:
        yield Check("ending", State.WARN, "it stops before the agent did, so a replay can fail but not pass")
    else:
        yield Check("ending", State.PASS, f"the agent exited with {run.exit_code}")


def _replay_checks(store: Store, recording: Recording) -> Iterator[Check]:
    run = recording.run
    if commit := run.start.commit:
        if not has_commit(store.root, commit):
            yield Check("commit", State.FAIL, f"{commit[:12]} is not in this repository. Fetch it.")
            return
        yield Check("commit", State.PASS, commit[:12])
    with Scratch() as scratch:
        try:
            prepare_worktree(store, recording, recorded_tree(recording), scratch / "root")
            yield Check("worktree", State.PASS, "the starting state can be laid out")
        except ReproseedError as error:
            yield Check("worktree", State.FAIL, str(error))
        found = find_program(run, scratch / "root", store.root_for(recording))
    seen: tuple[Path | str, ...] = (scratch, "/usr", "/bin", sys.prefix, *store.settings.lent)
    if found and run.imported and not any(Path(found).is_relative_to(folder) for folder in seen):
        yield Check("agent", State.WARN, f"the sandbox may not see {found}. See the setting sandbox_folders.")
    elif found:
        yield Check("agent", State.PASS, f"{Path(found).name} was found")
    else:
        yield Check("agent", State.FAIL, f"{run.command[0]} was not found. Install it.")


def _machine_checks(store: Store, recording: Recording) -> Iterator[Check]:
    if not (then := stored_snapshot(recording)):
        yield Check("snapshot", State.UNKNOWN, "the environment was not recorded")
        return
    name = Path(recording.run.command[0]).name
    yield from machine_checks(then, ["python", *["node"] * (name in ("node", "npm", "npx"))])
    if then.lockfiles:
        root = store.root_for(recording)
        now = {path: digest((root / path).read_bytes()) for path in then.lockfiles if _is_within(root, path)}
        changed = [path for path, sha256 in then.lockfiles.items() if now.get(path) != sha256]
        said = (
            f"{', '.join(changed)} changed, so other packages may be installed" if changed else "as recorded"
        )
        yield Check("lockfiles", State.WARN if changed else State.PASS, said)
    if name in TELL_THEIR_VERSION:
        before, version = then.agent and then.agent.version, version_of(name)
        state = State.UNKNOWN if not (before and version) else State.PASS if before == version else State.WARN
        yield Check(
            "agent version", state, f"{version or 'unknown'} here, {before or 'unknown'} when it was recorded"
        )


def _is_within(root: Path, path: str) -> bool:
    return "\0" not in path and (root / path).resolve().is_relative_to(root) and (root / path).is_file()
