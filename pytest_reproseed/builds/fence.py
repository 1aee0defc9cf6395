"""Decide what a revision that the user did not name is kept away from. `runner/listener.py` sees to it."""

import os
from collections.abc import Iterable
from contextlib import suppress

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.listener import WEB_PORTS
from pytest_reproseed.runner.messages import Fence
from pytest_reproseed.runtime.origins import is_loopback

_DATABASE_PORTS = (1433, 1521, 3306, 5432, 6379, 9200, 27017)


def fence_around_the_tests(permitted: Iterable[str]) -> Fence:
    """Shut out all that listens just now, but for this session's own servers and those whose names end so."""
    import psutil

    servers = tuple(permitted)
    # macOS shows the sockets of all processes only to root.
    with suppress(psutil.AccessDenied):
        sockets = psutil.net_connections("tcp")
        started = {child.pid for child in psutil.Process().children(recursive=True)}
        ours = {os.getpid(), *started}
        others = (socket.laddr for socket in sockets if not socket.raddr and socket.pid not in ours)
        ports = {address.port for address in others if address}
        # A program that is not Python could not be stopped, so no other version of it is started.
        for host, port in (socket.raddr for socket in sockets if socket.raddr and socket.pid in started):
            is_shut_out = (
                port in ports if is_loopback(host.removeprefix("::ffff:")) else port not in WEB_PORTS
            )
            if is_shut_out and not f"{host}:{port}".endswith(servers):
                raise ReproseedError(
                    f"No good build was looked for in git. {kept_away_from(f'the server {host}:{port}')}"
                )
        return Fence(sorted(ports), [*servers])
    return Fence([*_DATABASE_PORTS], [*servers])


def kept_away_from(store: str) -> str:
    return (
        f"Old code was kept away from {store}, which it could have changed. If that holds only test data, set "
        "reproseed_starts_clean = true, or name a revision with --reproseed-good."
    )
