"""This pytest plugin runs inside the sandbox and writes down what happened.

It is loaded there as `reproseed_probe`, beside whichever pytest the project asks for, and imports nothing of ours.
"""

import dis
import errno
import json
import os
import sys
import threading
import traceback
from collections.abc import Generator
from types import FrameType
from typing import Any

import pytest

# The test may patch these, or leave them patched.
_open, _dumps, _walk = open, json.dumps, traceback.walk_tb
_FOLDER = os.path.dirname(__file__)
_WORKSPACE = "/workspace/"
_REFUSALS = (errno.ENETUNREACH, errno.EROFS, errno.ENOSPC, errno.EFBIG)

# These end a loop or a check, and are no mistakes.
_ORDINARY = (StopIteration, StopAsyncIteration, AssertionError)

_seen: dict[str, Any] = {"collected": None, "errors": [], "phases": [], "called": False, "modules": {}}
_project: set[str] = set()
_candidate: set[str] = set()


def _save() -> None:
    with _open("/results/probe.json", "w", encoding="utf-8") as file:
        file.write(_dumps(_seen))


def _notice(frame: FrameType, event: str, _: object) -> None:
    """Note a call of the project. Importing a module runs its body and its classes', and neither counts."""
    code = frame.f_code
    if event == "call" and code.co_filename in _project and code.co_flags & 1:
        caller = frame.f_back
        while caller and not (caller.f_code.co_name == "<module>" and caller.f_code.co_filename in _project):
            caller = caller.f_back
        _seen["called"] = _seen["called"] or caller is None
    if _seen["called"]:
        sys.setprofile(None)


def _enter(frame: FrameType, *_: object) -> Any:
    """Follow the test's own frames, where an exception may be caught before pytest sees it."""
    if frame.f_code.co_filename not in _candidate:
        return None
    frame.f_trace_lines = False
    for name, function in (("getattr", _getattr), ("hasattr", _hasattr)):
        frame.f_globals.setdefault(name, function)
    return _follow


def _follow(_: FrameType, event: str, argument: Any) -> Any:
    if (
        event == "exception"
        and isinstance(error := argument[1], Exception)
        and not isinstance(error, _ORDINARY)
    ):
        entries = [argument[2]]
        while entries[-1].tb_next:
            entries.append(entries[-1].tb_next)
        files = [entry.tb_frame.f_code.co_filename for entry in entries]
        instruction = entries[-1].tb_frame.f_code.co_code[entries[-1].tb_lasti]
        # A test raises on purpose to see how the project deals with that.
        on_purpose = files[-1] in _candidate and dis.opname[instruction] == "RAISE_VARARGS"
        if not on_purpose and _project.isdisjoint(files):
            _stumble(error)
    return _follow


def _getattr(thing: object, name: str, *default: object) -> object:
    """Stand in for the built-in one, whose default hides a misspelled name without any exception."""
    try:
        return getattr(thing, name)
    except AttributeError as error:
        if not default:
            raise
        _stumble(error)
        return default[0]


def _hasattr(thing: object, name: str) -> bool:
    return _getattr(thing, name, missing := object()) is not missing


def _stumble(error: Exception) -> None:
    described = _describe(error)
    _seen.setdefault("stumble", f"{described['type']}: {described['message']}")


def _describe(error: BaseException) -> dict[str, Any]:
    chain: list[BaseException] = []
    link: BaseException | None = error
    while link is not None and len(chain) < 20:
        chain.append(link)
        link = link.__cause__ or link.__context__
    try:
        message = str(error)
    except Exception:
        message = "<cannot be shown>"
    frames = [
        (frame.f_code.co_filename, frame.f_code.co_name, line) for frame, line in _walk(error.__traceback__)
    ]
    return {
        "type": type(error).__name__,
        "module": type(error).__module__,
        "kinds": [kind.__name__ for kind in type(error).__mro__],
        "causes": [kind.__name__ for cause in chain[1:] for kind in type(cause).__mro__],
        "message": message[:20_000],
        "frames": [(path[len(_WORKSPACE) :], *rest) for path, *rest in frames if path.startswith(_WORKSPACE)][
            :2000
        ],
        "refused": any(
            type(cause).__name__ == "gaierror" or (isinstance(cause, OSError) and cause.errno in _REFUSALS)
            for cause in chain
        ),
    }


def pytest_configure() -> None:
    with _open(os.path.join(_FOLDER, "project.json"), encoding="utf-8") as file:
        _project.update(_WORKSPACE + path for path in json.load(file))


def _watch() -> None:
    if not _seen["called"]:
        threading.setprofile(_notice)
        sys.setprofile(_notice)


def pytest_collectstart(collector: Any) -> None:
    if isinstance(collector, pytest.Module):
        _candidate.add(str(collector.path))
        threading.settrace(_enter)
        sys.settrace(_enter)
        _watch()


def pytest_exception_interact(call: Any, report: Any) -> None:
    if report.when == "collect":
        _seen["errors"].append(_describe(call.excinfo.value.__cause__ or call.excinfo.value))


def pytest_collectreport(report: Any) -> None:
    _seen["skipped"] = _seen.get("skipped", False) or report.skipped


def pytest_collection_finish(session: Any) -> None:
    _seen["collected"] = [item.nodeid for item in session.items]
    _save()


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(item: Any, call: Any) -> Generator[None, Any, None]:
    report = (yield).get_result()
    _seen["phases"].append(
        {
            "test": item.nodeid,
            "when": call.when,
            "outcome": "skipped" if hasattr(report, "wasxfail") else report.outcome,
            "error": _describe(call.excinfo.value) if call.excinfo else None,
        }
    )


def pytest_unconfigure() -> None:
    sys.settrace(None)
    sys.setprofile(None)
    for name, module in list(sys.modules.items()):
        # Not getattr: a lazy module would start importing.
        path = (
            object.__getattribute__(module, "__dict__").get("__file__")
            if isinstance(module, type(sys))
            else None
        )
        if isinstance(path, str):
            _seen["modules"][name] = os.path.realpath(path)
    _seen["finished"] = True
    _save()
