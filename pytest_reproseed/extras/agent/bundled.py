"""`reproseed verify` and `replay` for an agent run, which is imported into a throw-away project for them."""

import json

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.extras.agent import replay as replaying
from pytest_reproseed.extras.agent.readiness import own_checks
from pytest_reproseed.extras.agent.sharing import take_in
from pytest_reproseed.extras.agent.store import Store
from pytest_reproseed.extras.bundle.checks import Check, State
from pytest_reproseed.extras.bundle.reading import Bundle
from pytest_reproseed.extras.bundle.workspace import Replayed, ReplayOptions, Verdict
from pytest_reproseed.extras.processes import Scratch
from pytest_reproseed.files import write_atomically

_IMPORT_IT = "To replay with a project's history and settings, use `reproseed agent import` there."
# A shell exits with these when it cannot find or start a program.
_NOT_STARTED = (126, 127)


def checks(bundle: Bundle) -> list[Check]:
    with Scratch() as scratch:
        try:
            recording, _ = take_in(store := Store(scratch), bundle, trusted=False)
        except ReproseedError as error:
            return [Check("recording", State.FAIL, str(error))]
        return own_checks(store, recording)


def replay(bundle: Bundle, options: ReplayOptions) -> Replayed:
    with Scratch() as scratch:
        store = Store(scratch)
        write_atomically(store.settings_path, json.dumps({"timeout": options.limits.seconds}))
        recording, _ = take_in(store, bundle, trusted=False)
        try:
            result = replaying.replay(store, recording, store.entry_for(recording).assertions)
        except ReproseedError as error:
            return Replayed(Verdict.ERROR, str(error), notes=[_IMPORT_IT])
    notes, details = result.lines(), {"agentRun": result.as_data()}
    if result.verdict is replaying.Verdict.DIVERGED:
        notes.append(_IMPORT_IT)
        return Replayed(
            Verdict.NOT_REPRODUCED, "the agent did not do as recorded", notes=notes, details=details
        )
    if result.failures and all(one.ended and one.ended.code in _NOT_STARTED for one in result.failures):
        reason = f"{result.failures[0].assertion} needs a program that the sandbox lacks"
        return Replayed(Verdict.ERROR, reason, notes=notes, details=details)
    if result.findings and not result.failures:
        return Replayed(Verdict.NOT_REPRODUCED, "every assertion holds", notes=notes, details=details)
    reason = "the agent did as recorded" + ", and an assertion fails" * bool(result.failures)
    return Replayed(Verdict.REPRODUCED, reason, notes=notes, details=details)
