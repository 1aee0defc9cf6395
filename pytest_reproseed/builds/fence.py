"""Decide what a revision that the user did not name is kept away from. `runner/listener.py` sees to it."""

import os
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import replace
from typing import TYPE_CHECKING

from pytest_reproseed.errors import ReproseedError
from pytest_reproseed.runner.messages import WEB_ELSEWHERE, Fence, FileRun, port_of

if TYPE_CHECKING:
    import psutil

_DATABASE_PORTS = (1433, 1521, 3306, 5432, 6379, 9200, 27017)


def fence_around_the_tests(permitted: Iterable[str]) -> Fence:
    """Shut out all that listens just now, but for this session's own servers and those whose names end so."""
    import psutil

    ends = tuple(permitted)
    try:
        sockets = psutil.net_connections("tcp")
    except psutil.AccessDenied:
        # macOS shows the sockets of all processes only to root.
        return Fence([*_DATABASE_PORTS], [*ends])
    started = {child.pid: child for child in psutil.Process().children(recursive=True)}
    others = (
        socket.laddr for socket in sockets if not (socket.raddr or socket.pid in {os.getpid(), *started})
    )
    ports = {address.port for address in others if address}
    # A program that is not Python could not be stopped, so no other version of it is started.
    for socket in sockets:
        if socket.raddr and socket.pid in started:
            server = f"{socket.raddr.ip}:{socket.raddr.port}"
            is_shut_out = port in ports if (port := port_of(server)) else not server.endswith(WEB_ELSEWHERE)
            if is_shut_out and not (server.endswith(ends) or _is_python(started[socket.pid])):
                hint = kept_away_from(f"the server {server}")
                raise ReproseedError(f"No good build was looked for in git. {hint}")
    return Fence(sorted(ports), [*ends])


def _is_python(process: "psutil.Process") -> bool:
    import psutil

    with suppress(psutil.Error):
        return os.path.basename(process.exe()).lower().startswith(("python", "pypy"))
    return False


def widened(fence: Fence, today: FileRun) -> Fence:
    """Let in what today's test uses. A server that is known only by its address holds other databases too."""
    known = (name for name in today.servers if ", database " in name or name.endswith("`"))
    apps = (f":{port}" for port in today.client_ports)
    return replace(fence, permitted=[*fence.permitted, *known, *apps, *today.changed])


def kept_away_from(store: str) -> str:
    return (
        f"Old code was kept away from {store}, since it might erase your data there. "
        "If you know a revision that is good and harmless, name it with --reproseed-good."
    )
