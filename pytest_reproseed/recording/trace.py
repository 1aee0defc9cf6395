"""Convert a Playwright trace."""

import re
from pathlib import Path

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.recording.draft import Action, Draft, Step, origin_of, placed
from pytest_reproseed.recording.trace_actions import Actions, acts
from pytest_reproseed.recording.trace_archive import KNOWN_VERSIONS, TracedCall, TracedContext, read_trace
from pytest_reproseed.recording.trace_checks import as_oracle, as_wait, name_of_check

_HOUSEKEEPING = re.compile(
    r"newPage|dispose|setDefault.*|updateSubscription|setTestId.*|bringToFront|.*[tT]racing.*|ariaSnapshot.*|screenshot"
)
_WAITS = re.compile(r"__waitInfo__|waitFor(?:EventInfo|Function|LoadState|Event|Navigation)")
_READS = re.compile(
    r"is[A-Z]\w+|query\w+|inner(?:Text|HTML)|textContent|inputValue|getAttribute|title|content|boundingBox|cookies"
    r"|storageState|body|response|raw\w+Headers|fetchResponseBody|fetchLog|resolveSelector"
)
_FRAME = " >> internal:control=enter-frame >> "
_SLEEP_MS = 200


def draft_from_trace(path: Path) -> Draft:
    contexts = read_trace(path)
    acted = [one for one in contexts if any(acts(call) for call in one.calls.values())]
    if not acted:
        raise ReproseedError(f"{path}: nothing is done in a page in this trace.")
    context = max(acted, key=lambda one: (any(call.failed for call in one.calls.values()), len(one.calls)))
    draft = Draft(f"Imported from the Playwright trace {path.name}.", fetches=context.fetches)
    if len(acted) > 1:
        draft.warn(f"{path}: {len(acted) - 1} further browser context(s) were left out: a scenario has one.")
    if context.version not in KNOWN_VERSIONS:
        draft.warn(f"{path}: trace format {context.version} has not been tested. Check the steps.")
    try:
        _Conversion(draft, context, path).convert()
    except (LookupError, TypeError, ValueError, AttributeError, OverflowError):
        raise ReproseedError(
            f"{path}: a call in it is not as Playwright writes it. Record the trace again."
        ) from None
    # The test runner has a file of its own, for the assertions that never reach the browser.
    for call in (call for other in contexts if other is not context for call in other.calls.values()):
        if call.owner == "APIRequestContext" and call.method == "fetch":
            draft.warn(f"{path}: a request that the test sent by itself was left out.")
        elif (
            call.method == "expect" and call.failed and not any(one.failed for one in context.calls.values())
        ):
            draft.warn(
                f"{path}: the test failed at {call.title}, which is no check of the page. Write an oracle for it."
            )
    return draft


class _Conversion:
    def __init__(self, draft: Draft, context: TracedContext, path: Path) -> None:
        self._draft = draft
        self._context = context
        self._path = path
        self._calls = sorted(context.calls.values(), key=lambda call: call.began)
        self._actions = Actions(draft, context.options.get("baseURL") or "")
        self._page = 1
        self._reads: list[str] = []
        self._idle: dict[int, float] = {}
        """After each action, the time until which the test waited."""

    def convert(self) -> None:
        draft, options = self._draft, self._context.options
        if size := options.get("viewport"):
            draft.viewport = {"width": size["width"], "height": size["height"]}
        for key in (
            "storageState",
            "httpCredentials",
            "extraHTTPHeaders",
            "isMobile",
            "locale",
            "timezoneId",
        ):
            if options.get(key) not in (None, False, [], "en-US"):
                draft.warn(f"{self._path}: the context's {key} was left out.")
        last = max(index for index, call in enumerate(self._calls) if acts(call))
        self._begin(next(call for call in self._calls if acts(call)))
        checks = [call for call in self._calls[last:] if call.method == "expect"]
        final = next((call for call in checks if call.failed), checks[-1] if checks else None)
        for number, call in enumerate(self._calls):
            if number and call.began - draft.ended > _SLEEP_MS and (number <= last or call in checks):
                self._waited(call.began)
            draft.ended = max(draft.ended, call.ended)
            if call is final:
                self._oracle(call)
            else:
                self._take(call, f"{self._path}: call {number + 1}: ", is_trailing=number > last)
        draft.moments += [
            *self._idle.values(),
            *self._context.errors[:1] * (draft.oracle["id"] == "no-errors"),
        ]
        if self._reads:
            names = ", ".join(dict.fromkeys(self._reads))
            draft.warn(
                f"{self._path}: {len(self._reads)} call(s) that only look at the page were left out: {names}."
            )

    def _begin(self, first: TracedCall) -> None:
        if first.method == "goto":
            return
        if origin_of(self._context.first_url) and (goto := self._draft.visit(self._context.first_url)):
            self._draft.actions.append(Action(goto, first.began, first.began))
        self._draft.warn(f"{self._path}: the page was open before the trace began. Check the first step.")

    def _waited(self, until: float) -> None:
        self._idle[len(self._draft.actions)] = until

    def _take(self, call: TracedCall, place: str, *, is_trailing: bool) -> None:
        draft, step = self._draft, None
        if call.owner == "Dialog":
            return self._dialog(call)
        if call.method == "expect":
            step = None if call.failed or is_trailing else as_wait(call, draft)
            if not step and call.failed:
                draft.warn(
                    f"{place}the failed assertion {name_of_check(call)} was left out: it is not the last."
                )
            elif not step:
                self._reads.append(name_of_check(call))
        elif _READS.fullmatch(call.method) or _WAITS.fullmatch(call.method):
            self._reads.append(call.title or call.method)
        elif _HOUSEKEEPING.fullmatch(call.method) or (call.method == "close" and is_trailing):
            return None
        elif call.method == "setViewportSize" and not any("selector" in one.step for one in draft.actions):
            draft.viewport = dict(call.params["viewportSize"])
        elif call.failed:
            on = f" on {call.params['selector']}" if "selector" in call.params else ""
            draft.warn(f"{place}{call.method}{on} failed in the trace, and was left out.")
        elif not (step := self._actions.step(call, place)) and call.method != "goto":
            draft.warn(f"{place}{call.owner}.{call.method} was left out: it cannot be written as a step.")
        if step:
            on_page = step["kind"] not in ("wait", "offline")
            draft.actions.append(
                Action(self._located(step, call) if on_page else step, call.began, call.ended)
            )
        elif call.ended - call.began > _SLEEP_MS and not call.failed:
            self._waited(call.ended)
        return None

    def _dialog(self, call: TracedCall) -> None:
        step: Step = {"kind": "dialog", "accept": call.method == "accept"}
        if (text := call.params.get("promptText")) is not None:
            step["value"] = text
        if opener := next(
            (one for one in reversed(self._draft.actions) if "wait" not in one.step["kind"]), None
        ):
            opener.dialogs.append(placed(step, opener.step.get("page", 1), []))

    def _oracle(self, call: TracedCall) -> None:
        if not (oracle := as_oracle(call, self._draft)):
            self._draft.warn(
                f"{self._path}: no oracle matches the last assertion, {name_of_check(call)}, so the oracle is "
                "no-errors. Put one for the bug in its place."
            )
            return
        located = self._located({"id": oracle["id"]}, call)
        if oracle["id"] == "url":
            located.pop("selector", None)
        self._draft.oracle = located | oracle
        if not call.failed:
            self._draft.warn(
                f"{self._path}: the last assertion passed, so the scenario should pass too, and only one that "
                "fails can be minimized. If the bug is an error, write `oracle: {id: no-errors}`."
            )
        # The assertion kept trying, while an oracle reads once.
        asked = [one.began for one in self._draft.fetches if call.began < one.began < call.began + 2000]
        if not call.failed and call.ended - call.began > _SLEEP_MS:
            self._waited(call.ended)
        elif asked:
            self._waited(min(asked))

    def _located(self, step: Step, call: TracedCall) -> Step:
        pages = self._context.pages
        if call.page_id in pages:
            self._page = pages.index(call.page_id) + 1
        elif len(pages) > 1:
            self._draft.warn(
                f"{self._path}: without snapshots a trace does not say on which page a step is. Add `page`."
            )
        if "url" in step or not (whole := call.params.get("selector")):
            return placed(step, self._page, [])
        *frames, selector = re.sub(r'internal:testid=(\[[\w-]+="[^"\\]*")s\]', r"\1]", whole).split(_FRAME)
        if call.target_frame and not frames:
            frames = [f"iframe >> nth={call.frames.index(call.target_frame)}"]
            if len(call.frames) > 1:
                self._draft.warn(
                    f"{self._path}: which iframe holds {selector} is a guess. Check its `frame`."
                )
        # page.click takes the first match, where a step insists on there being one.
        if call.method != "expect" and any(re.search(r"resolved to \d+ elements", line) for line in call.log):
            selector += " >> nth=0"
        return placed(step | {"selector": selector}, self._page, frames)
