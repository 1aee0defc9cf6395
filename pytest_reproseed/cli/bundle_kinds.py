"""Hand each kind of bundle to the package that knows it.

Its module has `replay(bundle, options)`. It may have `checks(bundle)`, which are quick, and
`trials(bundle)`, which try out in the sandbox what a replay would come upon anyway.
"""

from importlib import import_module
from types import ModuleType

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.bundle.checks import Check, State, passed
from pytest_reproseed.extras.bundle.format import Kind
from pytest_reproseed.extras.bundle.opened import Bundle, Damaged
from pytest_reproseed.extras.bundle.verifying import content_checks
from pytest_reproseed.extras.sandbox.box import check as sandbox_support

_OWNERS = {
    Kind.COMMAND: "pytest_reproseed.extras.bundle.captured",
    Kind.RUN: "pytest_reproseed.cli.exported_run",
    Kind.CANDIDATE: "pytest_reproseed.extras.from_issue.replay",
    Kind.AGENT_RUN: "pytest_reproseed.extras.agent.sharing",
}


def owner_of(bundle: Bundle) -> ModuleType:
    return import_module(_OWNERS[bundle.manifest.kind])


def verify(bundle: Bundle, *, with_trials: bool) -> list[Check]:
    checks = list(content_checks(bundle))
    if not passed(checks):
        return checks
    owner = owner_of(bundle)
    try:
        checks += owner.checks(bundle) if hasattr(owner, "checks") else ()
        support = sandbox_support()
        checks.append(
            Check(
                "sandbox", State.FAIL if support.problem else State.PASS, support.problem or support.backend
            )
        )
        if with_trials and passed(checks) and hasattr(owner, "trials"):
            checks += owner.trials(bundle)
    except ReproseedError as error:
        checks.append(Check("format" if isinstance(error, Damaged) else "replayable", State.FAIL, str(error)))
    return checks
