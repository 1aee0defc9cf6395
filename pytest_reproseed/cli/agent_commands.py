"""Carry out the commands under `reproseed agent`, whose arguments agent.py defines."""

import json
import os
import shlex
import sys
from argparse import Namespace
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import replace
from decimal import Decimal
from pathlib import Path
from typing import Any

from pytest_reproseed.cli import bundles
from pytest_reproseed.cli.bundles import IF_MADE_UP
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent.assertions import AssertionKind, file_stamps
from pytest_reproseed.extras.agent.cost_budget import CostBudget, dollars
from pytest_reproseed.extras.agent.display import (
    Comparison,
    counted,
    for_terminal,
    heading_of,
    indented,
    one_line,
    timeline,
    timeline_data,
)
from pytest_reproseed.extras.agent.environment import require_upstream
from pytest_reproseed.extras.agent.fixing import Fix, FixEnding, command_of
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.minimizing import InputKind, Minimization, Vote
from pytest_reproseed.extras.agent.model_calls import error_of
from pytest_reproseed.extras.agent.proxy import Upstream
from pytest_reproseed.extras.agent.recorder import Auth, RunRecorder
from pytest_reproseed.extras.agent.replay import AgentVerdict, replay_as_saved, replay_run
from pytest_reproseed.extras.agent.repro_md import SavedEntry, SavedStatus, is_ours
from pytest_reproseed.extras.agent.run_format import SAVED, Recording, write_json
from pytest_reproseed.extras.agent.sharing import (
    add_failures,
    checks_data,
    draft_of,
    real_paths,
    take_in,
    verdict_of,
    verify_run,
)
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.bundle.checks import passed
from pytest_reproseed.extras.bundle.export import Severity, scan
from pytest_reproseed.extras.bundle.format import SOURCE
from pytest_reproseed.extras.bundle.reading import open_bundle
from pytest_reproseed.extras.bundle.sanitizing import some
from pytest_reproseed.scrub.redaction import redact, redact_code

_SHOWN = 10


def init_command(arguments: Namespace) -> int:
    store = Store(Path.cwd().resolve())
    written = [str(path.relative_to(store.project)) for path in store.init()]
    done = f"Wrote {', '.join(written)}." if written else "Everything is there already."
    _show([done, "Record a run with: reproseed agent record -- COMMAND"])
    return 0


def record_command(arguments: Namespace) -> int:
    if not (command := arguments.words[arguments.words[:1] == ["--"] :]):
        raise ReproseedError(
            'Name the agent after --, as in: reproseed agent record -- claude --print "fix the bug"'
        )
    require_upstream(command, Path.cwd(), arguments.upstream)
    recorder = RunRecorder(
        Store.find(), command, arguments.model, Auth(arguments.auth) if arguments.auth else None
    )
    recording, code = recorder.record(arguments.name, Upstream(arguments.upstream), _say)
    calls = recording.model_calls
    if calls and (error := error_of(calls[-1].reply)):
        _say(f"the last call failed: {one_line(error, 300)}")
    ending = "was stopped" if recording.run.exit_code is None else f"exited with {code}"
    _say(f"the agent {ending} after {counted(len(calls), 'call')}")
    _say(f"recorded {recording.id}. Replay it with: reproseed agent run {recording.id}")
    return code


def run_command(arguments: Namespace) -> int:
    store = Store.find()
    recording = store.open(arguments.id)
    entry = store.entry_for(recording)
    current = arguments.current or entry.status is SavedStatus.FIXED
    mode = "lenient" if arguments.lenient else "strict"
    _say(f"replaying {recording.id} ({mode}, on {'the current' if current else 'the recorded'} files)")
    lenient, trusted = arguments.lenient, arguments.trust
    result = replay_run(store, recording, entry.assertions, lenient=lenient, trusted=trusted, current=current)
    _present(arguments, result.as_data(), result.lines())
    return 0 if result.verdict is AgentVerdict.PASSED else 1


def save_command(arguments: Namespace) -> int:
    store = Store.find()
    recording = store.open(arguments.id)
    earlier = store.entry_for(recording)
    # A replay runs in another folder, where a pattern that names this one would match nothing.
    texts = [
        text.replace(f"forbidden_path:{store.root}/", "forbidden_path:/") for text in arguments.assertion
    ]
    given = SavedEntry.of(recording.id, redact_code(arguments.title or earlier.title), texts)
    if any(str(store.root) + "/" in assertion.value for assertion in given.assertions):
        raise ReproseedError(
            f"An assertion names {store.root}, and a replay runs elsewhere. Give a relative path."
        )
    if not given.title:
        raise ReproseedError(f'{recording.id} needs a title, as in --title "edits generated files".')
    if any(redact_code(text) != text for text in arguments.assertion):
        raise ReproseedError(
            "An assertion holds a secret, and REPRO.md is meant to be committed. Leave it out."
        )
    entry = replace(
        given,
        assertions=given.assertions or earlier.assertions,
        status=SavedStatus(arguments.status or earlier.status),
    )
    store.save(recording, entry)
    lines = [f"Saved {entry.id} as {entry.status.value}, with {counted(len(entry.assertions), 'assertion')}."]
    lines += [f"It no longer has {old}." for old in earlier.assertions if old not in entry.assertions]
    files = [*file_stamps(store.root_for(recording)), *recording.run.changed]
    for assertion in given.assertions:
        if assertion.kind is AssertionKind.FORBIDDEN_PATH and not any(
            assertion.forbids(path, recording.run) for path in files
        ):
            lines.append(f"warning: no file in the project matches {assertion.value}. Check its spelling.")
    _show([*lines, f"`pytest` now replays it. Read {SAVED}/{entry.id}/, then commit {SAVED}/ and REPRO.md."])
    return 0


def test_command(arguments: Namespace) -> int:
    store = Store.find()
    if not is_ours(store.repro_md):
        raise ReproseedError(f"No run is saved in {store.project}. Save one with `reproseed agent save`.")
    entries = store.entries()
    if unknown := [run_id for run_id in arguments.ids if run_id not in entries]:
        raise ReproseedError(f'{store.repro_md} has no run "{unknown[0]}". See `reproseed agent list`.')
    results: list[dict[str, Any]] = []
    for entry in [entries[run_id] for run_id in arguments.ids or entries]:
        data, lines = {"id": entry.id, "verdict": "skipped"}, []
        if arguments.ids or entry.status is not SavedStatus.CLOSED:
            try:
                result = replay_as_saved(store, entry.id, trusted=arguments.trust)
                data, lines = result.as_data(), result.lines()
            except ReproseedError as error:
                data, lines = {"id": entry.id, "verdict": "error", "error": str(error)}, [str(error)]
        results.append(data)
        if not arguments.json:
            _show([f"{data['verdict'].upper()} {entry.id}: {entry.title}", *map(indented, lines)])
    counts = Counter(data["verdict"] for data in results)
    ok = counts.keys() <= {"passed", "skipped"}
    tally = ", ".join(f"{count} {verdict}" for verdict, count in counts.items())
    _present(arguments, {"ok": ok, "runs": results}, [tally or "REPRO.md lists no run."])
    return 0 if ok else 1


def list_command(arguments: Namespace) -> int:
    store = Store.find()
    folders, entries = store.folders(), store.entries()
    rows = [_list_row(run_id, folders.get(run_id), entries.get(run_id)) for run_id in {**folders, **entries}]
    rows.sort(key=lambda row: (row["recordedAt"], row["id"]))
    if arguments.json:
        _show_json(rows)
        return 0
    table = [("ID", "RECORDED (UTC)", "CALLS", "STATUS", "TITLE")] + [
        (
            row["id"],
            row["recordedAt"][:16].replace("T", " "),
            str(row["calls"]),
            row["status"] + ", imported" * row["imported"] + ", incomplete" * (not row["complete"]),
            one_line(row["title"], 70),
        )
        for row in rows
    ]
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    lines = ["  ".join(map(str.ljust, row, widths)).rstrip() for row in table]
    _show(lines if rows else ["There are no runs. Record one with: reproseed agent record -- COMMAND"])
    return 0


def _list_row(run_id: str, folder: Path | None, entry: SavedEntry | None) -> dict[str, Any]:
    row = {"id": run_id, "recordedAt": "", "calls": 0, "imported": False, "complete": False}
    try:
        if not folder:
            return row | {"status": "missing", "title": entry.title if entry else ""}
        recording = Recording.read(folder)
    except ReproseedError as error:
        return row | {"status": "unreadable", "title": str(error).replace(f"{folder}/", "")}
    recorded = recording.run
    return row | {
        "recordedAt": recorded.recorded_at,
        "calls": len(recording.model_calls),
        "imported": recorded.imported,
        "complete": recorded.exit_code is not None,
        "status": entry.status.value if entry else "not saved",
        "title": entry.title if entry else recorded.title or shlex.join(recorded.command),
    }


def inspect_command(arguments: Namespace) -> int:
    store = Store.find()
    recording = store.open(arguments.id)
    entry = store.entry_for(recording)
    assertions = list(map(str, entry.assertions))
    data = timeline_data(recording, Matcher(store.settings))
    data |= {"title": entry.title, "assertions": assertions}
    head = [f"{entry.id}: {entry.title}" if entry.title else entry.id, *heading_of(recording)]
    head += [f"asserts:  {assertion}" for assertion in assertions]
    _present(arguments, data, [*head, "", *timeline(recording)])
    return 0


def diff_command(arguments: Namespace) -> int:
    comparison = _comparison(arguments)
    _present(arguments, comparison.as_data(), comparison.table())
    return 0


def explain_command(arguments: Namespace) -> int:
    comparison = _comparison(arguments)
    _present(arguments, comparison.explanation(), comparison.explained())
    return 0


def _comparison(arguments: Namespace) -> Comparison:
    store = Store.find()
    return Comparison(store.open(arguments.a), store.open(arguments.b), Matcher(store.settings))


def minimize_command(arguments: Namespace) -> int:
    vote = Vote(arguments.m or min(2, arguments.k), arguments.k)
    if vote.hits > vote.runs:
        raise ReproseedError(
            f"--m {vote.hits} of --k {vote.runs} runs can never fail. Give an --m of at most --k."
        )
    store = Store.find()
    recording = store.open(arguments.id)
    _require_trust(recording, arguments, "minimizing runs it on this machine with your API key")
    require_upstream(
        recording.run.command, store.root_for(recording) / recording.run.folder, arguments.upstream
    )
    budget = CostBudget(arguments.budget, store.settings, store.settings_path)
    minimization = Minimization(
        store, recording, budget, Upstream(arguments.upstream), vote, _say, trusted=arguments.trust
    )
    report = minimization.run([InputKind(kind) for kind in arguments.inputs])
    path = store.results(recording.id, "minimize") / "report.json"
    write_json(path, redact(report))
    status = Status(report["status"])
    _present(arguments, report, [*_minimized(report, verified=status.verified), f"Report: {path}"])
    return 0 if status.verified else 130 if status is Status.INTERRUPTED else 1


def _minimized(report: dict[str, Any], *, verified: bool) -> Iterator[str]:
    size = f"{len(report['kept'])} of {counted(report['inputs'], 'input')}"
    if verified or len(report["kept"]) < report["inputs"]:
        yield f"Minimal reproducing set: {size}" if verified else f"Smallest so far, not verified: {size}"
        yield from (f"  {step['kind']:<9}{one_line(step['name'])}" for step in report["kept"])
    yield report["message"] if verified else f"{report['status']}: {report['message']}"
    if verified and not report["kept"]:
        yield "It needs none of these inputs. Check that the assertion can pass at all."
    if unseen := report["notInLiveRequests"]:
        yield f"warning: {counted(len(unseen), 'input')} never came in a live request, and could not be tried."
    work = f"{counted(report['calls'], 'call')} in {counted(report['runs'], 'run')}"
    yield f"Spent at most ${report['spent']:.4f} of {dollars(Decimal(str(report['budget'])))}, on {work}."


def export_command(arguments: Namespace) -> int:
    store = Store.find()
    recording = store.open(arguments.id)
    draft = draft_of(store, recording, arguments.include)
    asked_for = {SOURCE + name for name in draft.source.asked_for}
    files = {name: content for name, content in draft.files().items() if name not in asked_for}
    findings = list(scan(files, store.root, real_paths(recording)))
    serious = [finding for finding in findings if finding.severity is Severity.HIGH]
    if arguments.check:
        _show([finding.describe() for finding in findings] or ["No secret and no absolute path was found."])
        return 1 if serious else 0
    if serious:
        raise ReproseedError(
            f"No bundle was written, since it would hold a secret. See --check.\n{serious[0].describe()}"
        )
    path = Path(arguments.output or f"{arguments.id}.zip")
    add_failures(draft, store, recording)
    draft.write(path, force=arguments.force)
    lines = [
        f"Wrote {path}. It holds the prompts, the tool output and the project's files: read it before you share it."
    ]
    if draft.source.redacted:
        lines.append(f"Masked a secret in {some(draft.source.redacted)}. {IF_MADE_UP}")
    lines += draft.manifest.notes
    lines += [f"Unmasked: {text}" for text in draft.manifest.security_exceptions]
    if findings:
        # What may be a secret comes before the paths.
        findings.sort(key=lambda finding: finding.what == "absolute path")
        lines += ["These are in it as they were:", *(finding.describe() for finding in findings[:_SHOWN])]
        lines += [f"--check lists all {len(findings)}."] * (len(findings) > _SHOWN)
    _show(lines)
    return 0


def import_command(arguments: Namespace) -> int:
    recording, warnings = take_in(Store.find(), open_bundle(Path(arguments.bundle)), trusted=arguments.trust)
    for warning in warnings:
        _say(f"warning: {warning}")
    where = "like one of your own" if arguments.trust else "only in the sandbox"
    said = f"Imported {recording.id}. It executes {where}: reproseed agent run {recording.id}"
    _present(arguments, {"id": recording.id, "trusted": arguments.trust}, [said])
    return 0


def verify_command(arguments: Namespace) -> int:
    store = Store.find()
    if arguments.id not in store.folders() and os.path.exists(arguments.id):
        return bundles.run_verify(Namespace(bundle=arguments.id, json=arguments.json))
    checks = verify_run(store, arguments.id)
    lines = [*(check.line() for check in checks), f"{arguments.id}: {verdict_of(checks)}"]
    _present(arguments, checks_data(arguments.id, checks), lines)
    return 0 if passed(checks) else 1


def fix_command(arguments: Namespace) -> int:
    store = Store.find()
    recording = store.open(arguments.id)
    _require_trust(recording, arguments, "a coding agent would read it and run its code on this machine")
    # An unset variable in a script must not start the default agent, which costs money.
    if any(given is not None and not given.strip() for given in (arguments.agent, arguments.agent_command)):
        raise ReproseedError("The agent's name or command is empty. Give one, or leave the flag out.")
    root = store.root_for(recording)
    may_change = [os.path.relpath(Path(path).resolve(), root) for path in arguments.may_change]
    command = arguments.agent_command or command_of(arguments.agent or "claude-code")
    fix = Fix(store, recording, command, _say, trusted=arguments.trust, may_change=may_change)
    session = fix.run(arguments.max_attempts)
    ending = FixEnding(session["status"])
    lines = _fixed(session, store.root, root) if ending is FixEnding.FIXED else _not_fixed(session)
    _present(
        arguments, session, [*lines, f"Worktree: {session['worktree']}", f"Record:   {session['record']}"]
    )
    return {FixEnding.FIXED: 0, FixEnding.NOT_FIXED: 1, FixEnding.INTERRUPTED: 130}[ending]


def _not_fixed(session: dict[str, Any]) -> Iterator[str]:
    yield "Not fixed."
    for last in session["attempts"][-1:]:
        if checks := last["mayWeakenACheck"]:
            yield f"Counted as part of a check: {', '.join(checks)}. If one is the code to fix, give --may-change PATH."


def _fixed(session: dict[str, Any], top: Path, root: Path) -> Iterator[str]:
    last = session["attempts"][-1]
    yield f"Fix verified by two replays, after {counted(len(session['attempts']), 'attempt')}."
    yield f"Changed:  {', '.join(last['changedFiles'])} (+{last['added']} -{last['removed']})"
    if checks := last["mayWeakenACheck"]:
        yield f"Checks:   {', '.join(checks)} changed too. The fix passes without that, and the old code still fails."
    below = [f"--directory={root.relative_to(top)}"] * (root != top)
    yield f"Apply it: {shlex.join(['git', '-C', str(top), 'apply', *below, last['patch']])}"
    yield f"Keep it:  reproseed agent save {session['id']} --status fixed"


def _require_trust(recording: Recording, arguments: Namespace, why: str) -> None:
    if recording.run.imported and not arguments.trust:
        raise ReproseedError(
            f"{recording.id} was imported, and {why}. Read it with `reproseed agent inspect`, and if you trust it add --trust."
        )


def _say(line: str) -> None:
    """Print progress to standard error, since standard output is the agent's, or the result's."""
    print(for_terminal(f"reproseed: {line}"), file=sys.stderr, flush=True)


def _show(lines: Iterable[str]) -> None:
    print(for_terminal("\n".join(lines)), flush=True)


def _present(arguments: Namespace, data: Any, lines: Iterable[str]) -> None:
    if arguments.json:
        _show_json(data)
    else:
        _show(lines)


def _show_json(data: Any) -> None:
    print(json.dumps(redact(data), indent=2))


COMMANDS = {
    "init": init_command,
    "record": record_command,
    "run": run_command,
    "save": save_command,
    "test": test_command,
    "list": list_command,
    "inspect": inspect_command,
    "diff": diff_command,
    "explain": explain_command,
    "minimize": minimize_command,
    "export": export_command,
    "import": import_command,
    "verify": verify_command,
    "fix": fix_command,
}
