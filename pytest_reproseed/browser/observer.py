"""What a subject tells whoever gathers the evidence of one replay."""

from typing import Protocol

from pytest_reproseed.runtime.network import Network


class Observer(Protocol):
    def attach(self, network: Network) -> None:
        """Before the first step. Open contexts are in `network.contexts`; later ones reach its watchers."""

    def step_begins(self, index: int) -> None: ...

    def ends(self) -> None:
        """After the check, or the step that failed, while the pages are still open."""
