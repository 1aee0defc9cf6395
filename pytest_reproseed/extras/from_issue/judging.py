"""What one run shows. Whatever is not plainly a pass or the declared failure is rejected by name."""

import re
import sys
from dataclasses import dataclass

from pytest_reproseed.extras.from_issue.bench import Bench, Phase, Raised, Run
from pytest_reproseed.extras.from_issue.layout import importable_names, is_test_file
from pytest_reproseed.extras.from_issue.model import Reason, Rejected
from pytest_reproseed.extras.from_issue.policy import Shape
from pytest_reproseed.extras.sandbox.model import WORKSPACE, Ending
from pytest_reproseed.scrub.redaction import redact
from pytest_reproseed.scrub.volatile import fingerprint, mask_python_failure

_TEMPORARY = re.compile(r"/tmp/[^\s'\"]+")
# pytest runs these as a part of the test's call.
_PREPARING = re.compile(r"(?:setUp|tearDown|asyncSetUp|asyncTearDown)(?:Class|Module)?")


@dataclass(frozen=True)
class Failure:
    text: str
    fingerprint: str


def check_collected(run: Run, path: str) -> None:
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


def failed_calls(run: Run, bench: Bench, shape: Shape, path: str) -> list[Phase]:
    """Of a run that was sound in every other way. None failed if the test passed."""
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
        if name in bench.tree.entries or name == path:
            raise Rejected(Reason.SOURCE_CHANGED, f"The run changed or deleted {name!a}.")
    _check_origins(run, bench, shape)
    return failed


def declared_failure(failed: list[Phase], symptom: str, shape: Shape, path: str) -> Failure:
    """Each case of a parametrized test that fails must show the symptom."""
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
    return Failure(texts[0], whole)


def check_not_own_fault(run: Run) -> None:
    """An exception of the test's own looks the same for a bug and for a mistake. Only a fix tells which."""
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


def check_project_used(run: Run, bench: Bench, shape: Shape) -> None:
    """A wrong constant or table is a bug too, and no function runs when it is read."""
    ours = {name.split(".")[0] for name, file in run.seen.modules.items() if _is_ours(file, bench)}
    # A fixture that runs before every test calls the project too, and is no use of it by this one.
    ways = shape.used - (sys.stdlib_module_names - {"importlib", "runpy"}) - {"pytest"}
    calls = run.seen.called and (shape.takes_fixtures or bool(ways | (ours & shape.used)))
    if not calls and (shape.patches or not ours & shape.used):
        raise Rejected(Reason.PROJECT_NOT_USED, "The test fails without running any of the project's code.")


def _is_ours(file: str, bench: Bench) -> bool:
    name = file.removeprefix(f"{WORKSPACE}/")
    return name in bench.code or (name != file and name.endswith(".so"))


def _check_origins(run: Run, bench: Bench, shape: Shape) -> None:
    modules = run.seen.modules
    suspects = (importable_names(bench.tree.entries) & shape.imported) - sys.stdlib_module_names - {"pytest"}
    for top in sorted(suspects):
        files = [file for name, file in modules.items() if name.split(".")[0] == top]
        # A namespace package is rightly spread over several places, and has no file of its own.
        files = [modules[top]] if top in modules else files
        if files and not any(
            file.removeprefix(f"{WORKSPACE}/") in bench.tree.entries or _is_ours(file, bench)
            for file in files
        ):
            raise Rejected(
                Reason.INSTALLED_COPY, f"{top} was imported from {files[0]!a}, not from the commit."
            )


def _check_ending(run: Run) -> None:
    ending = run.execution.ending
    if ending is Ending.TIME_LIMIT:
        raise Rejected(Reason.TIMEOUT, "The run passed its time limit, and was ended.")
    if ending is not Ending.EXITED:
        raise Rejected(
            Reason.RESOURCE_LIMIT, f"The run passed its {ending.value.replace('-', ' ')}, and was ended."
        )


def _check_kind(error: Raised, path: str) -> None:
    """These say that the test or its surroundings are wrong, even if they were declared."""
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
    """Never the traceback, which quotes the test's source and so has the symptom whatever fails."""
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
    """Without the lines on which pytest explains an assertion, which differ between its versions."""
    found = re.search(r"^assert .*", error.message, re.MULTILINE) if "AssertionError" in error.kinds else None
    return error.message[: found.end()] if found else error.message


def brief(text: str) -> str:
    line = " ".join(redact(text).split()).encode(errors="backslashreplace").decode()
    return line if len(line) <= 500 else f"{line[:500]}..."
