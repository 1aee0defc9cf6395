"""`reproseed_user` does what a person does and one call of Playwright cannot."""

from collections import deque
from collections.abc import Callable
from contextlib import suppress

from playwright.sync_api import Dialog, Error, Locator, Page

from pytest_reproseed.runtime.holds import Hold
from pytest_reproseed.runtime.network import Network


class User:
    def __init__(self, page: Page, network: Network) -> None:
        self.clicks_on_leaving_pages = 0
        self._context = page.context
        self._network = network
        self._opened = [page]
        self._answers: deque[Callable[[Dialog], None]] | None = None
        self._context.on("page", lambda opened: self._opened.append(opened))

    def __repr__(self) -> str:
        return "<reproseed_user>"

    def page(self, number: int) -> Page:
        """Return a page by order of opening, closed ones included. Wait for one that is not open yet."""
        while len(self._opened) < number:
            self._context.wait_for_event("page")
        return self._opened[number - 1]

    def tab(self, number: int) -> Page:
        """Return a page as `page` does, but open the next number as a new tab unless a popup takes it."""
        if number == len(self._opened) + 1:
            self._network.settle()
        if number == len(self._opened) + 1:
            try:
                self._context.wait_for_event("page", timeout=250)
            except Error:
                self._context.new_page()
        return self.page(number)

    def accept_dialog(self, text: str | None = None) -> None:
        """Accept the next dialog of any page. Without `text`, a prompt keeps what it proposes."""
        self._expect_dialog(lambda dialog: dialog.accept(dialog.default_value if text is None else text))

    def dismiss_dialog(self) -> None:
        self._expect_dialog(lambda dialog: dialog.dismiss())

    def _expect_dialog(self, answer: Callable[[Dialog], None]) -> None:
        if self._answers is None:
            self._answers = deque()
            self._context.on("dialog", self._answer)
        self._answers.append(answer)

    def _answer(self, dialog: Dialog) -> None:
        with suppress(Error):  # Its page may have closed.
            if self._answers:
                self._answers.popleft()(dialog)
            elif dialog.type == "beforeunload":  # As Playwright does when nobody listens.
                dialog.accept()
            else:
                dialog.dismiss()

    def click_again(self, locator: Locator, *, if_held: bool = False) -> None:
        """Click what was clicked last, even while the browser waits for the next page.

        Playwright would wait for that page. With `if_held` this does too, unless a delay holds it.
        """
        self.let_click_act(locator, if_held=if_held)
        if self._is_leaving(if_held):
            self.clicks_on_leaving_pages += 1
            locator.page.mouse.down()  # The pointer is still where the first click left it.
            locator.page.mouse.up()
        else:
            locator.click(no_wait_after=True)

    def let_click_act(self, locator: Locator, *, if_held: bool = False) -> None:
        """Let a click begin its navigation. That comes a frame later, and then the page answers no call."""
        for timeout in (50, 100, 200, 400, 800):
            if not self._is_leaving(if_held):
                with suppress(Error):
                    return locator.scroll_into_view_if_needed(timeout=timeout)

    def _is_leaving(self, if_held: bool) -> bool:
        holds = [fault.match for fault in self._network.gateway.faults if isinstance(fault, Hold)]
        return any(
            exchange.navigates
            and not exchange.delivered
            and (not if_held or any(hold.fits(exchange) for hold in holds))
            for exchange in self._network.gateway.traffic.pending()
        )
