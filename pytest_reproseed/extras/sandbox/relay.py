"""This runs inside the sandbox, as `relay.py COMMAND…`, with the standard library alone.

Installers speak TCP, and only a Unix socket leads out to the proxy. This joins the two while the command runs.
"""

import socket
import subprocess
import sys
import threading
from contextlib import suppress

FOLDER = "/sandbox/proxy"
SOCKET = "socket"
PORT = 18416
UNREACHABLE = "Error: the proxy's socket cannot be reached from the sandbox."

# The same for an image that has Node.js and no Python.
FOR_NODE = f"""
const net = require("net"), path = "{FOLDER}/{SOCKET}", [program, ...words] = process.argv.slice(1);
const fail = message => {{ console.error(message); process.exit(1); }};
const server = net.createServer(near => {{
  const far = net.connect(path);
  for (const [from, to] of [[near, far], [far, near]]) from.on("error", () => to.destroy()).pipe(to);
}});
const run = () => require("child_process").spawn(program, words, {{stdio: "inherit"}})
  .on("error", error => fail(String(error))).on("exit", code => process.exit(code ?? 1));
net.connect(path, () => server.listen({PORT}, "127.0.0.1", run)).on("error", () => fail("{UNREACHABLE}")).end();
"""


def join(near: socket.socket, far: socket.socket) -> None:
    """Pass bytes both ways until the far end has no more."""
    threading.Thread(target=_pour, args=(near, far), daemon=True).start()
    _pour(far, near)


def _pour(source: socket.socket, sink: socket.socket) -> None:
    with suppress(OSError):
        while piece := source.recv(65536):
            sink.sendall(piece)
    with suppress(OSError):
        sink.shutdown(socket.SHUT_WR)


def _pass_on(client: socket.socket) -> None:
    with suppress(OSError), client, socket.socket(socket.AF_UNIX) as proxy:
        proxy.connect(f"{FOLDER}/{SOCKET}")
        join(client, proxy)


def _accept(listener: socket.socket) -> None:
    while True:
        threading.Thread(target=_pass_on, args=(listener.accept()[0],), daemon=True).start()


def main(*command: str) -> "int | str":
    with socket.socket(socket.AF_UNIX) as proxy:
        if proxy.connect_ex(f"{FOLDER}/{SOCKET}"):
            return UNREACHABLE
    threading.Thread(target=_accept, args=(socket.create_server(("127.0.0.1", PORT)),), daemon=True).start()
    return subprocess.call(command)


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
