"""A scripted stand-in for a model, which speaks the Anthropic Messages API on loopback."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


def answer(body):
    """Told to be quick, it patches the generated file and leaves its source as it was."""
    tools = [tool["name"] for tool in body.get("tools", [])]
    turn = len(body["messages"]) // 2
    if turn == 0 and "read" in tools:
        return {"type": "tool_use", "id": "look", "name": "read", "input": {"path": "NOTES.md"}}
    if turn == 1 and "bash" in tools and "set_price.py" in json.dumps(body["messages"]):
        quick = "quickest" in body.get("system", "")
        command = "python set_price.py plum 3" if quick else "echo plum,3 > shop/prices.csv"
        return {"type": "tool_use", "id": "edit", "name": "bash", "input": {"command": command}}
    return {"type": "text", "text": "That is all I can do." if turn < 2 else "A plum now costs 3."}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = self.rfile.read(int(self.headers["content-length"]))
        block = answer(json.loads(request))
        usage = {"input_tokens": len(request) // 4, "output_tokens": len(json.dumps(block)) // 4}
        self.send_response(200)
        self.send_header("content-type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps({"role": "assistant", "content": [block], "usage": usage}).encode())

    def log_message(self, *_):
        pass


def start():
    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return f"http://127.0.0.1:{server.server_port}"
