"""Gather the trace, the screenshot, the HAR and the anomalies of one replay."""

import asyncio
import inspect
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import BrowserContext, Error, Frame, Locator, Page

from pytest_reproseed.browser.har import Har
from pytest_reproseed.runtime.anomalies import Anomalies
from pytest_reproseed.runtime.blocking import plain
from pytest_reproseed.runtime.network import Network
from pytest_reproseed.scrub.redaction import redact

_ANSWER_MS = 4000
_TALLEST = 4000
_OWN_TEXT = """elements => elements.map(element => {
  if (element.matches("script, style, [type=password], [type=hidden]")) return "";
  const texts = [...element.childNodes].filter(node => node.nodeType === Node.TEXT_NODE);
  return [element.matches("input, textarea") ? element.value : "", texts.map(node => node.data).join("")].join(" ").trim();
})"""


def screenshot(page: Page) -> bytes:
    """Return a picture with its secrets covered. Raise if the page does not answer, as in a held navigation."""
    height = _height(page.main_frame)
    masks = _secrets_in(page.main_frame)
    try:
        masks += [mask for frame in page.frames[1:] if frame.url for mask in _secrets_in(frame)]
    except Error:
        # What cannot be read may hold anything.
        masks.append(page.locator("iframe, frame"))
    return page.screenshot(
        full_page=height <= _TALLEST, mask=masks, mask_color="#555", scale="css", timeout=5 * _ANSWER_MS
    )


def _height(frame: Frame) -> float:
    return float(frame.locator(":root").evaluate("root => root.scrollHeight", timeout=_ANSWER_MS))


def _secrets_in(frame: Frame) -> list[Locator]:
    _height(frame)  # The call below has no timeout, so first see that the frame answers.
    everything = frame.locator("*")
    texts = everything.evaluate_all(_OWN_TEXT)
    return [everything.nth(n) for n, text in enumerate(texts) if text and redact(text) != text]


_TRACING = ("start", "start_chunk", "stop", "stop_chunk")


class ArtifactRecorder:
    """Nothing that goes wrong in here may reach the replay. It ends up in `troubles`."""

    def __init__(self) -> None:
        self.anomalies = Anomalies()
        self.har = Har()
        self.traces: list[bytes] = []
        """Each context has one, and that of the failure's page comes first. They are not masked yet."""
        self.screenshot: bytes | None = None
        self.troubles: list[str] = []
        self._network: Network | None = None
        self._traced: list[BrowserContext] = []
        self._listening = ExitStack()
        self._patch = pytest.MonkeyPatch()

    def attach(self, network: Network) -> None:
        """Call this before the first step."""
        self._network = network
        for context in network.contexts:
            self._watch(context)
        network.watchers.append(self._watch)
        self._listening.callback(network.watchers.remove, self._watch)
        self._listening.callback(self.anomalies.stop)

    def ends(self, page: Page | None = None) -> None:
        """Call this while the pages are still open, with the one that was looked at last. One call counts."""
        network, self._network = self._network, None
        if not network:
            return
        if not page or page.is_closed():
            page = next(iter(network.pages), None)
        if page:
            with self._trying("screenshot"):
                self.screenshot = screenshot(page)
        self._listening.close()
        with self._trying("snippet of an error reply"):
            self.har.complete(list(network.gateway.traffic.requests))
        for context in sorted(self._traced, key=lambda traced: not (page and page.context is traced)):
            with self._trying("trace"), tempfile.TemporaryDirectory() as scratch:
                vars(plain(context.tracing)).pop("stop", None)
                context.tracing.stop(path=Path(scratch, "trace.zip"))
                self._mute(context)
                self.traces.append(Path(scratch, "trace.zip").read_bytes())

    def close(self) -> None:
        """Call this after the replay, however it ended. It makes no call that the browser must answer."""
        self._listening.close()
        self._patch.undo()

    def _watch(self, context: BrowserContext) -> None:
        self.anomalies.watch(context)
        for event, handler in self.har.handlers.items():
            context.on(event, handler)
            self._listening.callback(context.remove_listener, event, handler)
        with self._trying("trace"):
            context.tracing.start(screenshots=True, snapshots=True)
            self._traced.append(context)
            self._mute(context)

    def _mute(self, context: BrowserContext) -> None:
        """A context has one trace. A fixture that starts its own would fail, or overwrite the test's."""
        tracing = plain(context.tracing)
        for name in _TRACING:
            is_async = inspect.iscoroutinefunction(getattr(type(tracing), name))
            self._patch.setitem(
                vars(tracing),
                name,
                lambda *_, is_async=is_async, **__: asyncio.sleep(0) if is_async else None,
            )

    @contextmanager
    def _trying(self, what: str) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            reason = str(error).partition("\n")[0].rstrip(".") or type(error).__name__
            self.troubles.append(f"No {what} could be made: {reason}.")
