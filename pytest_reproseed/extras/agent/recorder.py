"""Run an agent in the user's own folder, and keep what it and its model say to each other."""

import os
import re
import shutil
from collections.abc import Callable, Hashable, Mapping, Sequence
from enum import Enum
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import environment
from pytest_reproseed.extras.agent.assertions import file_changes, file_stamps
from pytest_reproseed.extras.agent.environment import steered
from pytest_reproseed.extras.agent.model_calls import ModelCall
from pytest_reproseed.extras.agent.paths import Folders
from pytest_reproseed.extras.agent.proxy import Forwarder, Upstream, serving
from pytest_reproseed.extras.agent.run_format import (
    FILES,
    FORMAT_VERSION,
    SNAPSHOT,
    CallLog,
    Recording,
    RunInfo,
    cause_of,
    digest,
    timestamp,
    write_json,
    write_run,
)
from pytest_reproseed.extras.agent.scrubbing import (
    Scrubber,
    learn_environment,
    secret_spellings,
    without_secrets,
)
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.agent.worktree import (
    capture,
    is_text,
    left_out_by_git,
    untracked_files,
    warning_of_a_secret,
)
from pytest_reproseed.extras.bundle.snapshot import Snapshot, Tool, take_snapshot, version_of
from pytest_reproseed.extras.processes import attend
from pytest_reproseed.git import listed, top_of
from pytest_reproseed.scrub.secret_names import is_secret_name
from pytest_reproseed.scrub.secret_values import remember_secret

_MADE_UP_LINE = re.compile(r"(?m)^(.*pragma: ?allowlist[ -]secret.*)")
_TAKE_A_MODEL = ("claude", "aider", "codex", "mini")
# Only these are asked for their version. Another program might take the flag for its task.
TELL_THEIR_VERSION = ("claude", "aider", "codex")


class Auth(str, Enum):
    PLAN = "plan"
    CREDITS = "credits"


class RunRecorder:
    def __init__(self, store: Store, command: Sequence[str], model: str | None, auth: Auth | None) -> None:
        self._store, self._model, self._auth = store, model, auth
        self._here, self._folders = Path.cwd().resolve(), Folders.here(store.root)
        if not top_of(self._here):
            raise ReproseedError(
                f"{self._here} is in no git repository, so its files cannot be recorded. Run `git init`."
            )
        self._env = _authorized(auth) | {"PATH": environment.search_path(None)}
        self._command = _with_model(list(command), model)
        if not shutil.which(command[0], path=self._env["PATH"]):
            raise ReproseedError(f"{command[0]} was not found. Install it, or give its path.")
        self._typed = bytearray()
        self._secrets: set[str] = set()
        """What is stored has been searched for these."""
        self._masked_late: list[str] = []

    def record(
        self, name: str | None, upstream: Upstream, say: Callable[[str], None]
    ) -> tuple[Recording, int]:
        """Run the agent, and return its recording and the code to exit with."""
        folder = self._store.new_folder(name)
        log = CallLog(folder)
        try:
            run = self._begin(folder, say)
            before = file_stamps(self._store.root)

            def keep(call: ModelCall) -> None:
                self._keep_input(folder, run)
                log.append(call)
                self._mask_late_secrets(folder, run, log)

            forwarder = Forwarder(upstream, self._folders, keep)
            with serving(forwarder.answer) as origin:
                say(f"proxy listening on {origin}")
                env = environment.pointing_at(origin, self._env, self._model)
                code, interrupted = attend(steered(self._command, origin, self._here), env, self._typed)
                upstream.settle()
        finally:
            if not log.model_calls:
                shutil.rmtree(folder)
        if forwarder.errors:
            raise ReproseedError(
                f"A call could not be kept in {folder}: {forwarder.errors[0]!r}. Record again."
            )
        if not log.model_calls:
            raise ReproseedError(
                f"{self._command[0]} exited with {code} and asked no model through the proxy, so nothing was kept. "
                "It must speak HTTP to the address in ANTHROPIC_BASE_URL or OPENAI_BASE_URL."
            )
        self._note_changes(run, before)
        run.exit_code, run.calls = None if interrupted or code < 0 else code, log.count
        self._keep_input(folder, run)
        write_run(folder, run)
        for path in dict.fromkeys(self._masked_late):
            say(warning_of_a_secret(path))
        return Recording.read(folder), code if code >= 0 else 128 - code

    def _begin(self, folder: Path, say: Callable[[str], None]) -> RunInfo:
        """Write all that is known before the agent starts."""
        root, (program, *arguments) = self._store.root, self._command
        secret_variables = learn_environment(self._store.settings.secret_variables)
        _learn_flags(self._command)
        self._secrets = secret_spellings()
        tree = capture(root)
        own = environment.is_our_neighbour(program)
        command = without_secrets([Path(program).name if own else program, *arguments])
        others = set(untracked_files(root))
        untracked = [file.path for file in tree.start.files if file.path in others]
        try:
            run = RunInfo(
                format_version=FORMAT_VERSION,
                recorded_at=timestamp(),
                command=list(map(self._folders.hide, command)),
                folder=self._here.relative_to(root).as_posix(),
                project=self._store.project.relative_to(root).as_posix(),
                own_environment=own,
                model=self._model,
                auth=self._auth.value if self._auth else None,
                secret_variables=secret_variables,
                start=tree.start,
                untracked=untracked if tree.start.commit else None,
                ignored=[name for name in left_out_by_git(root) if _can_be_stored(name)],
            )
        except ValueError as error:
            raise ReproseedError(f"This cannot be recorded: {cause_of(error)}.") from None
        write_json(folder / SNAPSHOT, _snapshot_for(run, self._here).as_data())
        write_run(folder, run, tree.contents)
        for line in [f"recording {folder.name}", *tree.warnings]:
            say(line)
        return run

    def _keep_input(self, folder: Path, run: RunInfo) -> None:
        typed = self._folders.hide(without_secrets(bytes(self._typed).decode(errors="replace")))
        if typed != run.stdin:
            run.stdin = typed
            write_run(folder, run)

    def _mask_late_secrets(self, folder: Path, run: RunInfo, log: CallLog) -> None:
        """Mask what was stored before anything gave it away, such as a value whose name came later."""
        known = secret_spellings()
        new, self._secrets = [secret.encode(errors="replace") for secret in known - self._secrets], known
        if not new:
            return
        # A request repeats only the start of the one before, so the log itself may split a secret.
        log.rewrite(Scrubber(self._folders).call)
        run.command = without_secrets(run.command)
        contents, outdated = {}, set()
        for file in (file for file in run.start.files if file.sha256):
            content = (path := folder / FILES / file.sha256).read_bytes()
            if (
                any(secret in content for secret in new)
                and (masked := _masked(content, file.path)) != content
            ):
                file.sha256 = digest(masked)
                contents[file.sha256] = masked
                outdated.add(path)
                self._masked_late.append(file.path)
        write_run(folder, run, contents)
        for path in outdated - {folder / FILES / file.sha256 for file in run.start.files}:
            path.unlink()

    def _note_changes(self, run: RunInfo, before: Mapping[str, Hashable]) -> None:
        changes = [path for path in file_changes(before, file_stamps(self._store.root)) if is_text(path)]
        known = set(untracked_files(self._store.root, "--cached"))
        if run.start.commit:
            known.update(listed(self._store.root, "ls-tree", "-r", "--name-only", run.start.commit))
        known.update(file.path for file in run.start.files)
        run.changed = without_secrets(changes)
        run.changed_ignored = without_secrets(
            [path for path in changes if path in before and path not in known]
        )


def _masked(content: bytes, path: str) -> bytes:
    """Mask a stored file again, except for the lines that declare their secret to be made up."""
    parts = _MADE_UP_LINE.split(content.decode(errors="surrogateescape"))
    parts[::2] = [without_secrets(part, path) for part in parts[::2]]
    return "".join(parts).encode(errors="surrogateescape")


def _can_be_stored(name: str) -> bool:
    return is_text(name) and "\\" not in name and without_secrets(name) == name


def _authorized(auth: Auth | None) -> dict[str, str]:
    if auth is Auth.CREDITS and not any(map(os.environ.get, environment.KEYS)):
        raise ReproseedError(f"--auth credits needs a key. Set {' or '.join(environment.KEYS)}.")
    return {
        name: value
        for name, value in os.environ.items()
        if auth is not Auth.PLAN or name not in environment.KEYS
    }


def _with_model(command: list[str], model: str | None) -> list[str]:
    if not model:
        return command
    if any("{model}" in word for word in command):
        return [word.replace("{model}", model) for word in command]
    named = any(word.partition("=")[0] in ("--model", "-m") for word in command)
    return (
        [command[0], "--model", model, *command[1:]]
        if Path(command[0]).stem in _TAKE_A_MODEL and not named
        else command
    )


def _learn_flags(command: Sequence[str]) -> None:
    for word, following in zip(command, [*command[1:], ""], strict=True):
        flag, joined, value = word.partition("=")
        if (
            flag.startswith("--")
            and is_secret_name(flag)
            and not (value if joined else following).startswith("-")
        ):
            remember_secret(value if joined else following)


def _snapshot_for(run: RunInfo, folder: Path) -> Snapshot:
    name = Path(run.command[0]).name
    version = version_of(name) if name in TELL_THEIR_VERSION else None
    return take_snapshot(folder).model_copy(
        update={"agent": Tool(name=name, version=version, model=run.model)}
    )
