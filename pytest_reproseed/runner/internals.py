"""Every private name of pytest and of its plugins that a minimization uses is in here."""

import ast
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from types import FrameType, FunctionType
from typing import Any, Literal

import pytest
from _pytest.assertion import rewrite
from _pytest.nodes import Node


@contextmanager
def wider_fixtures_kept(item: pytest.Item, nextitem: pytest.Item | None) -> Iterator[None]:
    """Inside, a teardown ends function fixtures only, so the browser and the app live on for the replays."""
    state: Any = item.session._setupstate
    teardown = state.teardown_exact
    # pytest keeps what the next item descends from, and asks that item for nothing but its chain.
    state.teardown_exact = lambda nextitem=None: teardown(item.parent)
    try:
        yield
    finally:
        del state.teardown_exact
    stopping = item.session.shouldfail or item.session.shouldstop
    with ExitStack() as stack:
        if capture := item.config.pluginmanager.get_plugin("capturemanager"):
            stack.enter_context(capture.item_capture("teardown", item))
        call = pytest.CallInfo.from_call(
            lambda: teardown(None if stopping else nextitem),
            "teardown",
            (pytest.exit.Exception, KeyboardInterrupt),
        )
    if call.excinfo:
        item.ihook.pytest_runtest_logreport(report=pytest.TestReport.from_item_and_call(item, call))


@contextmanager
def fixtures_kept_in(folder: Node, *, whatever_comes_next: bool = False) -> Iterator[None]:
    """Inside, the fixtures of that folder and of the session outlive each test."""
    state: Any = folder.session._setupstate
    teardown = state.teardown_exact
    state.teardown_exact = lambda nextitem=None: teardown(
        folder if whatever_comes_next else nextitem or folder
    )
    try:
        yield
    finally:
        del state.teardown_exact


def fixture_definitions(item: pytest.Function) -> Mapping[str, Sequence[pytest.FixtureDef[Any]]]:
    """Return the definitions of each of the test's fixtures. The one in force comes last."""
    return item._fixtureinfo.name2fixturedefs


def fixtures_used(item: pytest.Function) -> list[pytest.FixtureDef[Any]]:
    """Return the fixtures of its latest run, including those that it asked for while it ran."""
    return list(item._request._fixture_defs.values())


def is_overridden(item: pytest.Function, fixture: str) -> bool:
    return len(item.session._fixturemanager.getfixturedefs(fixture, item) or ()) > 1


def cached_values(item: pytest.Function) -> dict[str, object]:
    """Return the values of the test's fixtures that have outlived it."""
    definitions = fixture_definitions(item).items()
    return {name: found[-1].cached_result[0] for name, found in definitions if found[-1].cached_result}


def end_fixture(item: pytest.Function, fixture: pytest.FixtureDef[Any]) -> bool:
    """Tear a fixture down, and return whether it was set up."""
    if was_set_up := bool(fixture.cached_result):
        fixture.finish(fresh_copy(item)._request)  # type: ignore[arg-type]
    return was_set_up


def rewrite_asserts(tree: ast.Module, text: str, function: FunctionType, config: pytest.Config) -> None:
    """Rewrite the asserts in a function's module, if pytest did so when it imported that."""
    if "@pytest_ar" in function.__globals__:
        rewrite.rewrite_asserts(tree, text.encode(), function.__code__.co_filename, config)


def parts_of_the_assertion(frame: FrameType) -> list[object]:
    """Return the values that pytest has kept of the assertion which failed in that frame. The whole comes last."""
    parts = {int(name[10:]): part for name, part in frame.f_locals.items() if name.startswith("@py_assert")}
    return [parts[number] for number in sorted(parts) if parts[number] is not None]


def is_reset_by_django(item: pytest.Function, fixtures: Iterable[pytest.FixtureDef[Any]]) -> bool:
    """Return whether Django empties its test database after that test, or rolls it back."""
    return hasattr(item.cls, "_fixture_teardown") or any(
        used.argname == "_django_db_helper" for used in fixtures
    )


def end_all_fixtures(item: pytest.Item) -> None:
    state = item.session._setupstate
    type(state).teardown_exact(state, None)


def fresh_copy(item: pytest.Function) -> pytest.Function:
    """Reusing the item itself would silently keep its stale fixtures."""
    assert item.parent
    copy = type(item).from_parent(
        item.parent,
        name=item.name,
        originalname=item.originalname,
        callspec=getattr(item, "callspec", None),
        fixtureinfo=item._fixtureinfo,
    )
    copy.own_markers[:] = item.own_markers
    # Nobody reads a replay's traceback, and formatting one takes longer than many a replay.
    for name in ("repr_failure", "_repr_failure_py"):
        vars(copy)[name] = lambda excinfo, **_: repr(excinfo.value)
    return copy


def run_stage(item: pytest.Function, stage: Literal["setup", "call", "teardown"]) -> BaseException | None:
    """Run one stage without reporting it, and return what it raised."""
    hook = partial(getattr(item.ihook, f"pytest_runtest_{stage}"), item=item)
    if stage == "teardown":
        hook = partial(hook, nextitem=item)
    call = pytest.CallInfo.from_call(hook, stage, KeyboardInterrupt)
    # unittest's failures surface only here, and many a fixture reads what a conftest stores here.
    item.ihook.pytest_runtest_makereport(item=item, call=call)
    return call.excinfo.value if call.excinfo else None


def output_of(item: pytest.Item) -> str:
    return "\n".join(text for _, _, text in item._report_sections)


def release(item: pytest.Function) -> None:
    """Let go of a copy that has been torn down. A wider fixture would hold it, in order to end its fixtures again."""

    def is_spent(finalizer: object) -> bool:
        request = finalizer.keywords.get("request") if isinstance(finalizer, partial) else None
        return (
            isinstance(request, pytest.FixtureRequest)
            and request.scope == "function"
            and request.node is item
        )

    for fixture in fixtures_used(item):
        fixture._finalizers[:] = [finalizer for finalizer in fixture._finalizers if not is_spent(finalizer)]
    vars(item).update(_request=False, funcargs=None)


class _NoTimers:
    """Under `timeout_func_only`, pytest-timeout would set its alarm in place of a replay's own."""

    @pytest.hookimpl(tryfirst=True, optionalhook=True)
    def pytest_timeout_set_timer(self) -> bool:
        return True


@contextmanager
def other_plugins_quiet(item: pytest.Item) -> Iterator[None]:
    """pytest-timeout's one timer is for one run, and the test's own artifacts must not be overwritten."""
    config = item.config
    if hasattr(config.hook, "pytest_timeout_cancel_timer"):
        config.hook.pytest_timeout_cancel_timer(item=item)
    with ExitStack() as stack, pytest.MonkeyPatch.context() as patch, warnings.catch_warnings(record=True):
        config.pluginmanager.register(no_timers := _NoTimers())
        stack.callback(config.pluginmanager.unregister, no_timers)
        for name in ("tracing", "screenshot", "video"):
            patch.setattr(config.option, name, "off", raising=False)
        # Candidates cause these all the time, and -W error must not turn them into failures.
        warnings.filterwarnings("ignore", "The fault on|The page was still busy", pytest.PytestWarning)
        yield


@contextmanager
def run_out_of_turn(item: pytest.Item) -> Iterator[None]:
    """Inside, the item can be replayed although this process has finished its tests. Then its fixtures end."""
    assert item.parent
    with other_plugins_quiet(item), fixtures_kept_in(item.parent, whatever_comes_next=True):
        try:
            yield
        finally:
            # The test's own worker reports a teardown that fails.
            with suppress(Exception, pytest.fail.Exception):
                end_all_fixtures(item)


def timeout_of(item: pytest.Item) -> float | None:
    """Return the seconds that pytest-timeout gives this test."""
    if not hasattr(item.config.hook, "pytest_timeout_cancel_timer"):
        return None
    import pytest_timeout

    return pytest_timeout._get_item_settings(item).timeout or None
