"""Store a minimized browser run as a bundle, and scan files for what should not be shared."""

import io
import os
import re
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from enum import Enum
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

from pytest_reproseed.browser.trace_masking import masked_traces
from pytest_reproseed.builds.failed_state import unmasked
from pytest_reproseed.engine.result import Status
from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.captured_command import Command
from pytest_reproseed.extras.bundle.format import COMMAND, MB, MOST_BYTES, Kind, objection_to
from pytest_reproseed.extras.bundle.recipe import RECIPE, Recipe, learn_again
from pytest_reproseed.extras.bundle.sanitizing import Portable
from pytest_reproseed.extras.bundle.snapshot import repository_of, take_snapshot
from pytest_reproseed.extras.bundle.source import ProjectSource, add_file, take_source
from pytest_reproseed.extras.bundle.writing import Draft
from pytest_reproseed.extras.github.text import NOT_SEEN_TO_PASS
from pytest_reproseed.extras.sandbox.model import WORKSPACE
from pytest_reproseed.report.folder import FAILED_STATE, REPORT, SCREENSHOT, our_files
from pytest_reproseed.report.model import Report
from pytest_reproseed.report.summary import printable
from pytest_reproseed.scrub.redaction import find_secrets, redact_code
from pytest_reproseed.scrub.secret_names import is_secret_path

Model = TypeVar("Model", bound=BaseModel)

RUN = "run/"
_SUPPORT = "\n# ---- Support code from pytest-reproseed"
_ADDRESS = re.compile(r"https?://(?:localhost|127\.0\.0\.1|\[::1\]):\d+")
_ANY_ADDRESS = re.compile(r"goto\(\s*[\"'](https?://[^/\"']+)")
_LAUNCH_IT = "Give the scenario a target.command, or start the app in a fixture, and minimize again."


class Export:
    def __init__(self, folder: Path, given_root: str | None) -> None:
        self._folder = folder = _run_folder(folder)
        self._report = report = _read_record(folder / REPORT, Report)
        if not (report.status.has_test and report.test_path):
            raise ReproseedError(
                f"{folder}: the run ended as {report.status.value}, so it has no test to export."
            )
        if report.passes_here:
            raise ReproseedError(
                f"{folder}: the bug is fixed in this checkout, so a bundle of it would not fail."
            )
        self._recipe = _read_record(folder / RECIPE, Recipe) if (folder / RECIPE).exists() else None
        self._rootdir = self._find_rootdir(report.test_path, given_root)
        self._test = Path(os.path.normpath(self._rootdir / report.test_path))
        self.root = (
            Path(given_root).resolve() if given_root else repository_of(self._rootdir) or self._rootdir
        )
        if not (self._test.is_relative_to(self.root) and self._rootdir.is_relative_to(self.root)):
            raise ReproseedError(
                f"{self.root} does not hold {self._test} and its rootdir. Name a folder that does with --source."
            )

    def _find_rootdir(self, test: str, given_root: str | None) -> Path:
        folder = self._folder.resolve()
        recorded = [(folder / self._recipe.rootdir).resolve()] if self._recipe else list(folder.parents)
        given = [Path(given_root).resolve()] if given_root else []
        inside = [place for place in recorded if not given or place.is_relative_to(given[0])]
        # A run's folder that was copied, as from CI, no longer lies where it says.
        for place in (*inside, *given, Path.cwd(), *recorded):
            if (place / test).is_file():
                return place
        raise ReproseedError(
            f"{self._folder}: its test, {test}, is not there. Run this in the project, or name that with --source."
        )

    def draft(self, *, include_trace: bool, include: Sequence[str], exclude: Sequence[str]) -> Draft:
        report, test = self._report, self._test.relative_to(self.root).as_posix()
        learn_again(self._rootdir, self._recipe.masked_lines if self._recipe else {})
        traces = self._masked_traces() if include_trace else {}
        source = take_source(self.root, include=include, exclude=exclude)
        if self._folder.resolve().is_relative_to(self.root):
            _without_runs(source, self.root, self._folder.resolve().parent)
        # Projects often tell git to ignore emitted tests.
        add_file(source, test, self._test)
        command = self._command(test)
        draft = Draft(Kind.RUN, report.node_id, take_snapshot(self.root / command.cwd, self.root), source)
        draft.add_json(COMMAND, redact_code(command.as_data()))
        self._add_run_files(draft, traces)
        own = self._test.read_text(encoding="utf-8", errors="replace").partition(_SUPPORT)[0]
        draft.facts |= {"Test": test, "Status": report.status.value, "Control": report.control.value}
        if report.status is Status.UNCONFIRMED:
            draft.facts["Status"] += f". {NOT_SEEN_TO_PASS}"
            # A note is also shown by `export`, `verify` and `replay`.
            draft.manifest.notes.append(NOT_SEEN_TO_PASS)
        if report.good_revision:
            draft.facts["Good revision"] = report.good_revision
        if report.first_bad_revision:
            draft.facts["First bad commit"] = f"{report.first_bad_revision} {report.first_bad_subject or ''}"
        if report.signature:
            draft.facts["Failure"] = report.signature.signature().spread_out(1000)
        draft.sections |= {"Claim": report.message, "The test": own}
        self._say_what_is_in_the_way(draft, own)
        return draft

    def unmasked(self, draft: Draft) -> dict[str, bytes]:
        """Return the draft's files as they lie on disk, so that a scan finds what would be masked too."""
        files = {name: (self.root / name).read_bytes() for name in draft.source.redacted}
        files |= {name: file.content for name, file in draft.source.files.items() if name not in files}
        for name, content in draft.files().items():
            if name.startswith(RUN):
                files[name] = (self._folder / name.removeprefix(RUN)).read_bytes()
            elif name == COMMAND:
                files[name] = content
        return files

    def _command(self, test: str) -> Command:
        if not self._recipe:
            return Command(argv=["pytest", test], exit_code=1)
        started_in = Path(os.path.normpath(self._rootdir / self._recipe.cwd))
        folder = started_in if started_in.is_relative_to(self.root) and started_in.is_dir() else self._rootdir
        rootdir = Path(WORKSPACE, self._rootdir.relative_to(self.root)).as_posix()
        argv = [word.replace("{rootdir}", rootdir) for word in self._recipe.argv]
        orders = {**self._recipe.orders, "file": test}
        if regression := orders.get("regression"):
            # It must be masked just as the source is, or it would type what the app no longer accepts.
            today = self._test.read_text(encoding="utf-8", errors="replace")
            orders["regression"] = redact_code("".join(unmasked(regression.splitlines(True), today)), test)
        return Command(
            argv=[
                *map(Portable.of_project(self.root).text, argv),
                Path(os.path.relpath(self._test, folder)).as_posix(),
            ],
            cwd=folder.relative_to(self.root).as_posix(),
            exit_code=1,
            orders=orders,
        )

    def _masked_traces(self) -> dict[Path, bytes]:
        """Mask the traces again: the run may be of a version that did not, and more secrets may be known now."""
        paths = [path for path in our_files(self._folder) if path.suffix == ".zip" and not path.is_symlink()]
        try:
            return dict(zip(paths, masked_traces([path.read_bytes() for path in paths]), strict=True))
        except Exception:  # Each kind of damage has an exception of its own.
            raise ReproseedError(
                f"{self._folder}: a trace is damaged, so it cannot be masked. Export without --include-trace."
            ) from None

    def _add_run_files(self, draft: Draft, traces: Mapping[Path, bytes]) -> None:
        portable = Portable.of_project(self.root)
        for path in [self._folder / REPORT, *our_files(self._folder)]:
            name, is_trace = RUN + path.name, path.suffix == ".zip"
            # The state that failed holds uncommitted files, also those that the user leaves out.
            if path.name in (RECIPE, FAILED_STATE) or path.is_symlink() or (is_trace and path not in traces):
                continue
            if is_trace or path.name == SCREENSHOT:
                draft.add(name, traces[path] if is_trace else path.read_bytes())
                shows = "has pictures of the pages as they were" if is_trace else "shows the page as it was"
                draft.manifest.security_exceptions.append(f"{name} {shows}.")
            else:
                draft.add(
                    name, redact_code(portable.text(path.read_text(encoding="utf-8", errors="replace")))
                )

    def _say_what_is_in_the_way(self, draft: Draft, own: str) -> None:
        manifest = draft.manifest
        if not self._recipe:
            manifest.obstacle = f"The run has no {RECIPE}, which says how its test must fail. Minimize again."
            return
        manifest.notes += self._lacks(own, draft.source)
        if re.search(r'(?m)^    "command": ', own):
            return
        written = _ADDRESS.search(own) or _ANY_ADDRESS.search(own)
        if not (address := self._recipe.address or (written and written[written.lastindex or 0])):
            return
        if self._may_start_its_app(own, draft.source):
            manifest.notes.append(
                f"The test used the app at {address}. It replays only if a fixture starts that app."
            )
        else:
            manifest.obstacle = (
                f"The app at {address} was started by hand, and a sandbox cannot reach it. {_LAUNCH_IT}"
            )

    def _may_start_its_app(self, own: str, source: ProjectSource) -> bool:
        above = self._test.relative_to(self.root).parents
        conftests = (source.files.get((folder / "conftest.py").as_posix()) for folder in above)
        code = own + "".join(file.content.decode(errors="replace") for file in conftests if file)
        return bool(
            re.search(
                r"\.fixture\b|@fixture\b|pytest_plugins|def pytest_|live_server|def setup|def setUp", code
            )
        )

    def _lacks(self, own: str, source: ProjectSource) -> Iterator[str]:
        if found := re.search(r'(?m)^    "cwd": "(.*)",$', own):
            app = Path(os.path.relpath(self._test.parent / found[1], self.root)).as_posix()
            if app != "." and (
                objection_to(app) or not any(name.startswith(f"{app}/") for name in source.files)
            ):
                yield f"The app's folder, {found[1]}, is not in the bundle. Bring it in with --source or --include."
        for name in dict.fromkeys(re.findall(r"(?:environ\[|getenv\(|environ\.get\()\"(\w+)\"", own)):
            yield f"The test reads ${name}, and values are not stored. Give it to `replay` with --env {name}=VALUE."


def _without_runs(source: ProjectSource, root: Path, runs: Path) -> None:
    """Drop the runs, which --reproseed-report-dir puts into the project, or their traces would come along."""
    for report in runs.glob(f"*/{REPORT}"):
        for path in [report, *our_files(report.parent)]:
            source.files.pop(path.relative_to(root).as_posix(), None)


def _run_folder(given: Path) -> Path:
    folder = given.parent if given.name == REPORT else given
    if (folder / REPORT).is_file():
        return folder
    runs = sorted(path.parent for path in folder.glob(f"*/{REPORT}"))
    if len(runs) == 1:
        return runs[0]
    if runs:
        raise ReproseedError(f"{given} holds {len(runs)} runs. Name one of them, such as {runs[0]}.")
    raise ReproseedError(f"{given} has no {REPORT}. Name a run's folder, under .reproseed/runs.")


def _read_record(path: Path, model: type[Model]) -> Model:
    try:
        return model.model_validate_json(path.read_bytes().removeprefix(b"\xef\xbb\xbf"))
    except (OSError, ValueError):
        raise ReproseedError(
            f"{path} is damaged, or from a newer pytest-reproseed. Minimize again, or upgrade."
        ) from None


_PERSONAL = (
    r"/(?:home|Users)/[\w.-]+|/root/|/(?:private/)?var/folders/|/tmp/pytest-of-|[A-Za-z]:\\{1,2}Users\\"
)


class Severity(str, Enum):
    HIGH = "high"
    LOW = "low"


@dataclass(frozen=True)
class ScanFinding:
    file: str
    line: int | None
    what: str
    severity: Severity

    def describe(self) -> str:
        place = f"{self.file}:{self.line}" if self.line else self.file
        return printable(f"{self.severity.value:<5} {place}: {self.what}")


def scan(
    files: Mapping[str, bytes], root: Path | None = None, paths: Mapping[str, str] | None = None
) -> Iterator[ScanFinding]:
    """Rate as high what is surely a secret, and as low what a person should judge.

    `root` is the project's. `paths` has the real path of each file that is stored under another name.
    """
    ours = [re.escape(str(path)) + r"\b" for path in (root, Path.home()) if path and path.name]
    absolute = re.compile(rf"(?:(?<![\w./-])|(?<=file://))(?:{'|'.join([_PERSONAL, *ours])})")
    for name, content in _with_traces(files):
        if is_secret_path(name):
            yield ScanFinding(name, None, "a file that looks secret", Severity.HIGH)
        text = content.decode(errors="replace")
        sure = dict.fromkeys(find_secrets(text, in_code=True, path=(paths or {}).get(name, name)))
        yield from (ScanFinding(name, secret.line, secret.kind.value, Severity.HIGH) for secret in sure)
        if "\0" in text:
            continue
        lines = {secret.line for secret in sure}
        for secret in dict.fromkeys(find_secrets(text)):
            if secret.line not in lines:
                yield ScanFinding(name, secret.line, f"perhaps a secret ({secret.kind.value})", Severity.LOW)
        for number, line in enumerate(text.split("\n"), 1):
            if absolute.search(line):
                yield ScanFinding(name, number, "absolute path", Severity.LOW)


def _with_traces(files: Mapping[str, bytes]) -> Iterator[tuple[str, bytes]]:
    """Yield the files, and the entries of each trace, since nothing would be found in a zip."""
    room = MOST_BYTES
    for name, content in sorted(files.items()):
        yield name, content
        if re.fullmatch(r"run/trace.*\.zip", name):
            with suppress(Exception), zipfile.ZipFile(io.BytesIO(content)) as trace:
                for entry in trace.infolist():
                    if room > 0 and entry.compress_type in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                        inner = trace.open(entry).read(50 * MB)
                        room -= len(inner)
                        yield f"{name}/{entry.filename}", inner
