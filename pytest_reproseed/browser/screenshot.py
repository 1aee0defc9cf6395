"""A picture of a page, with whatever shows a secret covered."""

from playwright.sync_api import Error, Frame, Locator, Page

from pytest_reproseed.evidence.redaction import redact

_ANSWER_MS = 4000
_TALLEST = 4000
_OWN_TEXT = """elements => elements.map(element => {
  if (element.matches("script, style, [type=password], [type=hidden]")) return "";
  const texts = [...element.childNodes].filter(node => node.nodeType === Node.TEXT_NODE);
  return [element.matches("input, textarea") ? element.value : "", texts.map(node => node.data).join("")].join(" ").trim();
})"""


def screenshot(page: Page) -> bytes:
    """Raises Playwright's error if the page does not answer, as while its navigation is held."""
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
