"""Runs inside the sandbox, as `relay.py FOLDERS COMMAND…`, with the standard library alone.

Agents speak TCP, and only a Unix socket leads out to the proxy. This joins the two while the command
runs, with FOLDERS added to its PATH.
"""

import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

PORT = 18417
SOCKET = "proxy"


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while piece := source.recv(65536):
            sink.sendall(piece)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _join(client: socket.socket) -> None:
    with suppress(OSError), client, socket.socket(socket.AF_UNIX) as proxy:
        proxy.connect(str(Path(__file__).with_name(SOCKET)))
        threading.Thread(target=_pour, args=(client, proxy), daemon=True).start()
        _pour(proxy, client)


def _accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=_join, args=(listener.accept()[0],), daemon=True).start()


def main(folders: str, *command: str) -> int:
    threading.Thread(target=_accept, args=(socket.create_server(("127.0.0.1", PORT)),), daemon=True).start()
    os.environ["PATH"] = ":".join(filter(None, [os.environ["PATH"], folders]))
    try:
        return subprocess.call(command)
    except OSError as error:
        print(
            f"{command[0]} cannot be started in the sandbox: {error.strerror}. See the setting sandbox_folders."
        )
        return 127


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
