"""Take a candidate up the ladder of claims, as far as the evidence goes.

A run that is not plainly a pass or the declared failure is rejected with a named reason.

Runs fail in the same way if they share the exception's type and message, the test's failing line and the
function that raised. Addresses, times, UUIDs, temporary paths and the order of sets are masked. Of a
parametrized test, some cases may pass.

An exception of the test's own counts against it even if the test catches it, or hides it with `hasattr` or
`getattr`. One that the test raises on purpose and catches again does not.
"""

import re
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field
from typing import Literal

from pytest_reproseed.extras.from_issue.candidate import Candidate, Claim, Reason, Rejected, Shape, examine
from pytest_reproseed.extras.from_issue.commit_tree import CommitTree, importable_names, is_test_file
from pytest_reproseed.extras.from_issue.runner import CallReport, CommitRunner, ProbedRun, Raised
from pytest_reproseed.extras.processes import Ending
from pytest_reproseed.extras.sandbox.dependencies import Installation
from pytest_reproseed.extras.sandbox.model import WORKSPACE, Limits
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.volatile import fingerprint, mask_python_failure

_TEMPORARY = re.compile(r"/tmp/[^\s'\"]+")
# pytest runs these as a part of the test's call.
_PREPARING = re.compile(r"(?:setUp|tearDown|asyncSetUp|asyncTearDown)(?:Class|Module)?")


@dataclass(frozen=True)
class DeclaredFailure:
    text: str
    fingerprint: str


@dataclass
class JudgedRun:
    """This holds one run, and what was made of it."""

    commit: str
    run: ProbedRun
    outcome: Literal["failed", "passed", "rejected"] = "rejected"
    failure: DeclaredFailure | None = None


@dataclass
class CandidateAttempt:
    candidate: Candidate | None
    claim: Claim = Claim.REJECTED
    rejection: Rejected | None = None
    """It says why the claim is not the highest that was asked for."""
    failure: DeclaredFailure | None = None
    runs: list[JudgedRun] = field(default_factory=list)


@dataclass(frozen=True)
class Ladder:
    base: CommitRunner
    fixed: CommitRunner | None
    path: str
    runs: int
    say: Callable[[str], None]

    @classmethod
    @contextmanager
    def on(
        cls,
        trees: Sequence[CommitTree],
        path: str,
        runs: int,
        limits: Limits,
        install: bool,
        say: Callable[[str], None],
        env: Mapping[str, str] | None = None,
    ) -> Iterator["Ladder"]:
        """Give the base commit, and the fixed one if it follows, a sandbox each for the `with` block."""
        with ExitStack() as stack:
            base, *fixed = (
                stack.enter_context(closing(CommitRunner(tree, limits, install, say, env or {})))
                for tree in trees
            )
            yield cls(base, fixed[0] if fixed else None, path, runs, say)

    @property
    def installations(self) -> list[Installation]:
        return [runner.installation for runner in (self.base, self.fixed) if runner]

    @property
    def warnings(self) -> list[str]:
        return [installation.warning for installation in self.installations if installation.warning]

    def climb(self, candidate: Candidate) -> CandidateAttempt:
        attempt = CandidateAttempt(candidate)
        try:
            shape = examine(candidate)
            attempt.failure = self._fail_on_base(attempt, candidate, shape)
            try:
                _check_not_own_fault(attempt.runs[0].run)
                attempt.claim = Claim.REPEATABLE
            except Rejected:
                # A pass on the fix would show that the test is not at fault.
                if not self.fixed:
                    raise
            if self.fixed:
                self._pass_on_fix(self.fixed, attempt, candidate, shape)
                attempt.claim = Claim.DIFFERENTIAL
        except Rejected as rejection:
            attempt.rejection = rejection
        return attempt

    def _fail_on_base(self, attempt: CandidateAttempt, candidate: Candidate, shape: Shape) -> DeclaredFailure:
        failures: list[DeclaredFailure] = []
        for number in range(1, self.runs + 1):
            judged = self._try(self.base, attempt, candidate, number)
            attempt.claim = Claim.COLLECTED
            try:
                failures.append(self._failure_in(judged, candidate, shape))
            except Rejected as rejection:
                if failures and rejection.reason in (Reason.PASSES_ON_BASE, Reason.UNRELATED_FAILURE):
                    detail = f"Run {number} was not like the first. {rejection.detail}"
                    raise Rejected(Reason.INCONSISTENT_FAILURE, detail) from None
                raise
            if failures[-1].fingerprint != failures[0].fingerprint:
                detail = f"Run 1 failed with {failures[0].text}, but run {number} with {failures[-1].text}"
                raise Rejected(Reason.INCONSISTENT_FAILURE, detail)
        return failures[0]

    def _failure_in(self, judged: JudgedRun, candidate: Candidate, shape: Shape) -> DeclaredFailure:
        failed = _failed_calls(judged.run, self.base, shape, self.path)
        judged.outcome = "failed" if failed else "passed"
        if not failed:
            raise Rejected(Reason.PASSES_ON_BASE, f"The test passes at {judged.commit[:12]}.")
        judged.failure = _declared_failure(failed, candidate.symptom, shape, self.path)
        _check_project_used(judged.run, self.base, shape)
        return judged.failure

    def _pass_on_fix(
        self, fixed: CommitRunner, attempt: CandidateAttempt, candidate: Candidate, shape: Shape
    ) -> None:
        place = f"At the fixed commit {fixed.tree.commit[:12]}"
        for number in range(1, self.runs + 1):
            try:
                judged = self._try(fixed, attempt, candidate, number)
                failed = _failed_calls(judged.run, fixed, shape, self.path)
            except Rejected as rejection:
                detail = f"{place} it could not be judged ({rejection.reason.value}). {rejection.detail}"
                raise Rejected(Reason.NOT_PASSING_ON_FIX, detail) from None
            judged.outcome = "failed" if failed else "passed"
            if failed:
                said = brief(failed[0].error.text) if failed[0].error else "no exception"
                raise Rejected(
                    Reason.NOT_PASSING_ON_FIX, f"{place} the test fails too, in run {number}: {said}"
                )
            # A case that failed may simply be gone, if the cases come from the project.
            if missing := set(attempt.runs[0].run.seen.collected or ()) - set(
                judged.run.seen.collected or ()
            ):
                raise Rejected(Reason.NOT_PASSING_ON_FIX, f"{place} there is no {brief(min(missing))}.")

    def _try(
        self, runner: CommitRunner, attempt: CandidateAttempt, candidate: Candidate, number: int
    ) -> JudgedRun:
        runner.prepare()
        if number == 1:
            self.say(f"Running the test {self.runs} times at {runner.tree.commit[:12]}")
        judged = JudgedRun(runner.tree.commit, runner.run(self.path, candidate.content, number))
        attempt.runs.append(judged)
        _check_collected(judged.run, self.path)
        return judged


def _check_collected(run: ProbedRun, path: str) -> None:
    seen = run.seen
    if seen.collected and not seen.errors:
        tests = {node.partition("[")[0] for node in seen.collected}
        if len(tests) > 1 or not tests.pop().startswith(f"{path}::"):
            raise Rejected(Reason.COLLECTION_ERROR, "pytest collected other tests than the candidate's one.")
        return
    _check_ending(run)
    for error in seen.errors:
        reason = Reason.IMPORT_ERROR if "ImportError" in error.kinds else Reason.COLLECTION_ERROR
        reason = Reason.SYNTAX_ERROR if "SyntaxError" in error.kinds else reason
        raise Rejected(reason, f"The test file did not load: {brief(error.text)}")
    if seen.skipped:
        raise Rejected(Reason.SKIPPED, "The test file was skipped.")
    if seen.collected is not None:
        raise Rejected(Reason.COLLECTION_ERROR, "pytest found no test in the file.")
    # A conftest.py is loaded before any plugin can watch.
    said = (run.execution.stderr.strip() or run.execution.stdout.strip())[-20_000:]
    last = next((line[1:] for line in reversed(said.splitlines()) if line.startswith("E ")), said[-300:])
    reason = (
        Reason.IMPORT_ERROR if re.search("ImportError|ModuleNotFoundError", last) else Reason.COLLECTION_ERROR
    )
    raise Rejected(reason, f"pytest did not get as far as the test: {brief(last)}")


def _failed_calls(run: ProbedRun, runner: CommitRunner, shape: Shape, path: str) -> list[CallReport]:
    """Return the calls that failed, and reject a run that was not sound in every other way."""
    _check_ending(run)
    seen = run.seen
    for phase in seen.phases:
        said = brief(phase.error.text) if phase.error else "no reason was given"
        if phase.outcome == "skipped":
            raise Rejected(Reason.SKIPPED, f"The test was skipped or expected to fail: {said}")
        if phase.error and phase.error.type == "Failed" and phase.error.message.startswith("Timeout"):
            raise Rejected(Reason.TIMEOUT, f"The test ran out of time: {said}")
        if phase.outcome != "passed" and phase.when != "call":
            raise Rejected(Reason.SETUP_ERROR, f"The test's {phase.when} failed: {said}")
    calls = [phase for phase in seen.phases if phase.when == "call"]
    failed = [phase for phase in calls if phase.outcome != "passed"]
    complete = seen.finished and {phase.test for phase in calls} == set(seen.collected or ())
    if not complete or run.execution.exit_code != (1 if failed else 0):
        raise Rejected(Reason.CRASH, f"pytest ended abnormally, with exit code {run.execution.exit_code}.")
    for name in (*run.changes.changed, *run.changes.deleted):
        if name in runner.tree.entries or name == path:
            raise Rejected(Reason.SOURCE_CHANGED, f"The run changed or deleted {name!a}.")
    _check_origins(run, runner, shape)
    return failed


def _declared_failure(failed: list[CallReport], symptom: str, shape: Shape, path: str) -> DeclaredFailure:
    """Identify the failure. Each case of a parametrized test that fails must show the symptom."""
    parts, texts = [], []
    for phase in failed:
        if not phase.error:
            raise Rejected(Reason.UNRELATED_FAILURE, "The test was marked as failed, but raised nothing.")
        error = phase.error
        _check_kind(error, path)
        if not _shows(error, symptom, shape):
            raise Rejected(
                Reason.UNRELATED_FAILURE, f"It fails, but not with {symptom!r}: {brief(error.text)}"
            )
        own = [f"{function}:{line}" for file, function, line in error.frames if file == path]
        deepest = [f"{file}:{function}" for file, function, _ in error.frames[-1:]]
        gist = mask_python_failure(_TEMPORARY.sub("<TEMPORARY>", _gist(error)))
        parts.append(
            fingerprint(route=phase.test, type_=error.type, message=gist, seam=" ".join(own[:1] + deepest))
        )
        texts.append(brief(f"{error.type}: {_gist(error)}"))
    whole = (
        parts[0]
        if len(parts) == 1
        else fingerprint(route="", type_="", message=" ".join(sorted(parts)), seam="")
    )
    return DeclaredFailure(texts[0], whole)


def _check_not_own_fault(run: ProbedRun) -> None:
    """Reject an exception of the test's own, which only a fix can tell from a mistake."""
    errors = (phase.error for phase in run.seen.phases if phase.error)
    if said := next((error.text for error in errors if _is_own(error)), run.seen.stumble):
        raise Rejected(
            Reason.FAILS_IN_OWN_CODE,
            f"The test's own code ran into {brief(said).rstrip('.')}. That may be a mistake in the test. "
            "Assert on what the project returns or raises, or show that it passes at a --fixed-commit.",
        )


def _is_own(error: Raised) -> bool:
    is_check = bool({"AssertionError", "Failed"} & set(error.kinds))
    return not is_check and all(is_test_file(file) for file, _, _ in error.frames[-1:])


def _check_project_used(run: ProbedRun, runner: CommitRunner, shape: Shape) -> None:
    """Reject a test that ignores the project. Reading a value counts, since a wrong constant is a bug."""
    ours = {name.split(".")[0] for name, file in run.seen.modules.items() if _is_ours(file, runner)}
    # A fixture that runs before every test calls the project too, and is no use of it by this one.
    ways = shape.used - (sys.stdlib_module_names - {"importlib", "runpy"}) - {"pytest"}
    calls = run.seen.called and (shape.takes_fixtures or bool(ways | (ours & shape.used)))
    if not calls and (shape.patches or not ours & shape.used):
        raise Rejected(Reason.PROJECT_NOT_USED, "The test fails without running any of the project's code.")


def _is_ours(file: str, runner: CommitRunner) -> bool:
    name = file.removeprefix(f"{WORKSPACE}/")
    return name in runner.code or (name != file and name.endswith(".so"))


def _check_origins(run: ProbedRun, runner: CommitRunner, shape: Shape) -> None:
    modules = run.seen.modules
    suspects = (importable_names(runner.tree.entries) & shape.imported) - sys.stdlib_module_names - {"pytest"}
    for top in sorted(suspects):
        files = [file for name, file in modules.items() if name.split(".")[0] == top]
        # A namespace package is rightly spread over several places, and has no file of its own.
        files = [modules[top]] if top in modules else files
        if files and not any(
            file.removeprefix(f"{WORKSPACE}/") in runner.tree.entries or _is_ours(file, runner)
            for file in files
        ):
            raise Rejected(
                Reason.INSTALLED_COPY, f"{top} was imported from {files[0]!a}, not from the commit."
            )


def _check_ending(run: ProbedRun) -> None:
    ending = run.execution.ending
    if ending is Ending.TIME_LIMIT:
        raise Rejected(Reason.TIMEOUT, "The run passed its time limit, and was ended.")
    if ending is not Ending.EXITED:
        raise Rejected(Reason.RESOURCE_LIMIT, f"The run passed its {ending.in_words}, and was ended.")


def _check_kind(error: Raised, path: str) -> None:
    """Reject the errors which say that the test or its surroundings are wrong, even if they were declared."""
    in_test = all(file == path for file, _, _ in error.frames)
    said = brief(error.text)
    if "ModuleNotFoundError" in error.kinds + error.causes[:1] or ("ImportError" in error.kinds and in_test):
        raise Rejected(Reason.IMPORT_ERROR, f"The test fails on an import: {said}")
    if error.frames and _PREPARING.fullmatch(function := error.frames[0][1]):
        raise Rejected(Reason.SETUP_ERROR, f"The test's {function} failed: {said}")
    if "NameError" in error.kinds and in_test:
        raise Rejected(Reason.UNRELATED_FAILURE, f"The test itself is faulty: {said}")
    if "MemoryError" in error.kinds + error.causes:
        raise Rejected(Reason.RESOURCE_LIMIT, f"The test ran out of memory: {said}")
    if error.refused:
        raise Rejected(
            Reason.CAUSED_BY_SANDBOX, f"It needs the network, or to write where it may not: {said}"
        )


def _shows(error: Raised, symptom: str, shape: Shape) -> bool:
    """Look for the symptom, but never in the traceback, which quotes the test and so always has it."""
    gist = _gist(error)
    if shape.symptom_is_message and "AssertionError" in error.kinds:
        # Another assertion may fail first, with the symptom among its values.
        gist = re.split(r"(?:^|\n)assert ", gist)[0]
    elif (
        "AssertionError" in error.kinds
        and symptom.isidentifier()
        and symptom.endswith(("Error", "Exception"))
    ):
        # An exception was declared, and a comparison that merely mentions it is something else.
        return False
    wanted = " ".join(symptom.split()).removeprefix(f"{error.module}.")
    return wanted in " ".join(f"{error.type}: {gist}".split())


def _gist(error: Raised) -> str:
    """Return the message without pytest's explanation of an assertion, which differs between its versions."""
    found = re.search(r"^assert .*", error.message, re.MULTILINE) if "AssertionError" in error.kinds else None
    return error.message[: found.end()] if found else error.message


def brief(text: str) -> str:
    line = " ".join(redact(text).split()).encode(errors="backslashreplace").decode()
    return line if len(line) <= 500 else f"{line[:500]}..."
