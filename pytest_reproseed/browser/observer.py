"""What a subject tells whoever gathers the evidence of one replay."""

from typing import Protocol

from playwright.sync_api import Page

from pytest_reproseed.runtime.network import Network


class Observer(Protocol):
    def attach(self, network: Network) -> None:
        """Before the first step. Open contexts are in `network.contexts`; later ones reach its watchers."""

    def ends(self, page: Page | None = None) -> None:
        """After the check, or the step that failed, while the pages are still open.

        `page` is the one that was looked at last. Only the first call counts.
        """
