"""Whether this machine can replay a recording, and how it differs from the one that made it."""

import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.model import Run
from pytest_reproseed.extras.agent.recording import SNAPSHOT, Recording, digest
from pytest_reproseed.extras.agent.replay import furnish, recorded_tree, runs_on_the_host
from pytest_reproseed.extras.agent.stage import find_program
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.agent.wording import counted
from pytest_reproseed.extras.bundle.checks import Check, State, checks_as_data, machine_checks, passed
from pytest_reproseed.extras.bundle.snapshot import Snapshot, Tool, take_snapshot, version_of
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.extras.sandbox import box
from pytest_reproseed.git import has_commit

# Only these are asked for their version. Another program might take the flag for its task.
_TELL_THEIR_VERSION = ("claude", "aider", "codex")
_CATEGORIES = {
    "trace": ("recording", "ending"),
    "environment": ("snapshot", "commit", "platform", "lockfiles"),
    "runtime": ("python", "node"),
    "replay": ("worktree", "agent", "agent version", "sandbox"),
}


def snapshot_for(run: Run, folder: Path) -> Snapshot:
    name = Path(run.command[0]).name
    version = version_of(name) if name in _TELL_THEIR_VERSION else None
    return take_snapshot(folder).model_copy(
        update={"agent": Tool(name=name, version=version, model=run.model)}
    )


def stored_snapshot(recording: Recording) -> Snapshot | None:
    try:
        return Snapshot.model_validate_json((recording.folder / SNAPSHOT).read_bytes())
    except (OSError, ValueError):
        return None


def verify(store: Store, run_id: str) -> list[Check]:
    """Runs nothing that the recording names."""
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
        checks.append(
            Check(
                "sandbox", State.FAIL if support.problem else State.PASS, support.problem or support.backend
            )
        )
    return checks


def own_checks(store: Store, recording: Recording) -> list[Check]:
    """Those that no other kind of bundle has."""
    return [*_trace_checks(recording), *_replay_checks(store, recording)]


def verdict_of(checks: list[Check]) -> str:
    if not passed(checks):
        return "NOT REPLAYABLE"
    return "REPLAYABLE" if all(one.state is State.PASS for one in checks) else "REPLAYABLE WITH WARNINGS"


def as_data(run_id: str, checks: list[Check]) -> dict[str, Any]:
    data = checks_as_data(checks)
    for check in data["checks"]:
        check["category"] = next(name for name, members in _CATEGORIES.items() if check["name"] in members)
    about_the_machine = [
        one["state"] for one in data["checks"] if one["category"] in ("environment", "runtime")
    ]
    return {
        "id": run_id,
        "verdict": verdict_of(checks),
        "canReplay": passed(checks),
        "environmentIdentical": set(about_the_machine) == {"PASS"},
        "trustworthy": all(one.state is State.PASS for one in checks),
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
            furnish(store, recording, recorded_tree(recording), scratch / "root")
            yield Check("worktree", State.PASS, "the starting state can be laid out")
        except ReproseedError as error:
            yield Check("worktree", State.FAIL, str(error))
        found = find_program(run, scratch / "root", store.root_for(recording))
    seen: tuple[Path | str, ...] = (
        scratch,
        "/usr",
        "/bin",
        sys.prefix,
        *store.settings.lent,
    )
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
    if name in _TELL_THEIR_VERSION:
        before, version = then.agent and then.agent.version, version_of(name)
        state = State.UNKNOWN if not (before and version) else State.PASS if before == version else State.WARN
        yield Check(
            "agent version", state, f"{version or 'unknown'} here, {before or 'unknown'} when it was recorded"
        )


def _is_within(root: Path, path: str) -> bool:
    return "\0" not in path and (root / path).resolve().is_relative_to(root) and (root / path).is_file()
