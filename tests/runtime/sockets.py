"""A WebSocket route for `TinyApp` that echoes short text messages."""

import base64
import hashlib


def frame(text):
    return bytes([0x81, len(text)]) + text.encode()


def accept(handler):
    key = handler.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
    proof = base64.b64encode(hashlib.sha1(key.encode()).digest()).decode()
    handler.begin(101, upgrade="websocket", connection="Upgrade", sec_websocket_accept=proof)
    handler.close_connection = True


def echo(heard):
    def route(handler):
        accept(handler)
        while (header := handler.rfile.read(6))[:1] == b"\x81":
            masked = handler.rfile.read(header[1] & 0x7F)
            heard.append(bytes(byte ^ header[2 + n % 4] for n, byte in enumerate(masked)).decode())
            handler.wfile.write(frame(heard[-1]))

    return route


def open_socket(page):
    page.evaluate(
        """() => new Promise((opened) => {
          window.arrived = [];
          window.socket = new WebSocket(location.origin.replace("http", "ws") + "/socket?id=1");
          socket.onmessage = (event) => arrived.push(event.data);
          socket.onclose = () => arrived.push("closed");
          socket.onopen = () => opened();
        })"""
    )
