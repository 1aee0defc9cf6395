"""A picture of a page, with whatever shows a secret covered."""

from playwright.sync_api import Frame, Locator, Page

from pytest_reproseed.evidence.redaction import redact

_TIMEOUT_MS = 3000
_TALLEST = 4000
_OWN_TEXT = """elements => elements.map(element => {
  if (element.matches("script, style, [type=password], [type=hidden]")) return "";
  const texts = [...element.childNodes].filter(node => node.nodeType === Node.TEXT_NODE);
  return [element.matches("input, textarea") ? element.value : "", texts.map(node => node.data).join("")].join(" ").trim();
})"""


def screenshot(page: Page) -> bytes:
    """Raises Playwright's error if the page does not answer, as while its navigation is held."""
    # Unlike `evaluate`, this has a timeout.
    (height,) = page.wait_for_function(
        "[document.documentElement.scrollHeight]", timeout=_TIMEOUT_MS, polling=50
    ).json_value()
    masks = [mask for frame in page.frames if frame.url for mask in _secrets_in(frame)]
    return page.screenshot(
        full_page=height <= _TALLEST, mask=masks, mask_color="#555", scale="css", timeout=_TIMEOUT_MS
    )


def _secrets_in(frame: Frame) -> list[Locator]:
    frame.wait_for_function("true", timeout=_TIMEOUT_MS, polling=50)
    everything = frame.locator("*")
    texts = everything.evaluate_all(_OWN_TEXT)
    return [everything.nth(n) for n, text in enumerate(texts) if text and redact(text) != text]
