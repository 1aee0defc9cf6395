"""`reproseed_anomalies`: watch for anomalies while some steps run, and a little longer."""

import time
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager

from playwright.sync_api import BrowserContext, Error

from pytest_reproseed.runtime.anomalies import Anomalies
from pytest_reproseed.runtime.network import Network

# Between the delays that timers commonly have, so that none of them ends just as this does.
LINGER_SECONDS = 0.7


def linger(network: Network, is_over: Callable[[], object]) -> None:
    """An error often comes from a short timer. Otherwise it would take other steps to pass that time."""
    network.settle()
    end = time.monotonic() + LINGER_SECONDS
    while not is_over() and time.monotonic() < end:
        network.pause()
    network.settle()


@contextmanager
def vigil(context: BrowserContext, network: Network, ignore: Iterable[str] = ()) -> Iterator[list[str]]:
    found: list[str] = []
    anomalies = Anomalies(ignore)
    anomalies.listeners.append(lambda anomaly: found.append(str(anomaly)))
    anomalies.watch(context)
    try:
        yield found
        linger(network, lambda: found)
    except Error:
        # A step that cannot run after an anomaly is only its consequence.
        if not found:
            raise
    finally:
        anomalies.stop()
