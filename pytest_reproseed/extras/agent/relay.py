"""This program runs inside the sandbox, with the standard library alone, and starts one command there.

Agents speak TCP, and only a Unix socket leads out to the proxy. This joins the two while the command runs.
The command comes as JSON on standard input, since other users of the machine can read a command line.
"""

import json
import os
import socket
import subprocess
import sys
import threading
from contextlib import suppress
from pathlib import Path

PORT = 18417
SOCKET = "proxy"
NOT_STARTED = "reproseed could not start the command: "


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


def main() -> int:
    job = json.load(sys.stdin)
    threading.Thread(target=_accept, args=(socket.create_server(("127.0.0.1", PORT)),), daemon=True).start()
    path = ":".join(filter(None, [job["env"].get("PATH"), os.environ["PATH"], *job["programs"]]))
    try:
        code = subprocess.run(
            job["command"],
            env={**os.environ, **job["env"], "PATH": path},
            input=job["stdin"].encode(errors="replace"),
            stderr=subprocess.STDOUT,
            check=False,
        ).returncode
    except OSError as error:
        print(f"{NOT_STARTED}{error.strerror}", file=sys.stderr)
        return 127
    return code if code >= 0 else 128 - code


if __name__ == "__main__":
    sys.exit(main())
