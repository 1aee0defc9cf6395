"""A stand-in for the three model APIs, on loopback. A function of the request decides what the model says."""

import gzip
import itertools
import json
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

_ids = itertools.count(1)


@dataclass
class Say:
    text: str = ""
    tools: list = field(default_factory=list)
    """Pairs of a name and arguments."""
    status: int = 200
    usage: bool = True
    cut: bool = False
    pause: threading.Event | None = None
    """A stream waits for it after its first event."""


def use(name, **arguments):
    return Say(tools=[(name, arguments)])


def shell(command):
    return use("bash", command=command)


def turn_of(body):
    items = body.get("messages") or body["input"]
    return sum(item.get("role") == "assistant" or item.get("type") == "function_call" for item in items)


def script(*replies):
    """One reply a turn, and then "Done."."""
    return lambda body: [*replies, Say("Done.")][min(turn_of(body), len(replies))]


def pieces(text):
    """So short that every secret and every path is split."""
    return [text[at : at + 5] for at in range(0, len(text), 5)]


def messages(say, model, tokens):
    blocks = [{"type": "text", "text": say.text}] * bool(say.text)
    blocks += [{"type": "tool_use", "id": f"toolu_{next(_ids)}", "name": n, "input": a} for n, a in say.tools]
    stop = {"stop_reason": "tool_use" if say.tools else "end_turn", "stop_sequence": None}
    usage = {"input_tokens": tokens[0], "output_tokens": tokens[1]} if tokens else {}
    whole = {
        "id": f"msg_{next(_ids)}",
        "type": "message",
        "role": "assistant",
        "model": model,
        "usage": usage,
    }
    events = [
        {"type": "message_start", "message": whole | {"content": [], "usage": usage | {"output_tokens": 1}}}
    ]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = (
                {"text": ""},
                [{"type": "text_delta", "text": piece} for piece in pieces(say.text)],
            )
        else:
            parts = pieces(json.dumps(block["input"]))
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": piece} for piece in parts],
            )
        events += [
            {"type": "content_block_start", "index": index, "content_block": block | empty},
            {"type": "ping"},
        ]
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return whole | stop | {"content": blocks}, events


def chat(say, model, tokens):
    calls = [
        {"id": f"call_{next(_ids)}", "type": "function", "function": {"name": n, "arguments": json.dumps(a)}}
        for n, a in say.tools
    ]
    head = {"id": f"chatcmpl-{next(_ids)}", "created": 1, "model": model}
    usage = (
        {"usage": {"prompt_tokens": tokens[0], "completion_tokens": tokens[1], "total_tokens": sum(tokens)}}
        if tokens
        else {}
    )
    finish = "tool_calls" if calls else "stop"
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in pieces(say.text))]
    for index, call in enumerate(calls):
        deltas.append(
            {"tool_calls": [call | {"index": index, "function": call["function"] | {"arguments": ""}}]}
        )
        parts = pieces(call["function"]["arguments"])
        deltas += [{"tool_calls": [{"index": index, "function": {"arguments": piece}}]} for piece in parts]
    choices = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    events = [head | {"object": "chat.completion.chunk", "choices": [choice]} for choice in choices]
    events.append(events[0] | usage | {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]})
    message = {"role": "assistant", "content": say.text or None} | ({"tool_calls": calls} if calls else {})
    choice = {"index": 0, "message": message, "finish_reason": finish}
    return head | usage | {"object": "chat.completion", "choices": [choice]}, [*events, "[DONE]"]


def responses(say, model, tokens):
    part = {"type": "output_text", "text": say.text, "annotations": []}
    items = [{"type": "message", "id": f"msg_{next(_ids)}", "role": "assistant", "content": [part]}] * bool(
        say.text
    )
    for name, arguments in say.tools:
        ids = {"id": f"fc_{next(_ids)}", "call_id": f"call_{next(_ids)}"}
        items.append({"type": "function_call", **ids, "name": name, "arguments": json.dumps(arguments)})
    head = {"id": f"resp_{next(_ids)}", "object": "response", "created_at": 1, "model": model}
    counts = ("input_tokens", "output_tokens", "total_tokens")
    usage = dict(zip(counts, (*tokens, sum(tokens)), strict=True)) if tokens else None
    whole = head | {"status": "completed", "output": items, "usage": usage}
    events = [{"type": "response.created", "response": head | {"status": "in_progress", "output": []}}]
    for index, item in enumerate(items):
        place = {"item_id": item["id"], "output_index": index}
        if item["type"] == "message":
            place["content_index"] = 0
            empty, kind, key, text = {"content": []}, "output_text", "text", say.text
            opening = [{"type": "response.content_part.added", **place, "part": part | {"text": ""}}]
        else:
            empty, kind, key, text = (
                {"arguments": ""},
                "function_call_arguments",
                "arguments",
                item["arguments"],
            )
            opening = []
        events += [
            {"type": "response.output_item.added", "output_index": index, "item": item | empty},
            *opening,
        ]
        events += [{"type": f"response.{kind}.delta", **place, "delta": piece} for piece in pieces(text)]
        events.append({"type": f"response.{kind}.done", **place, key: text})
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    events.append({"type": "response.completed", "response": whole})
    return whole, [event | {"sequence_number": at} for at, event in enumerate(events)]


SHAPES = {"/v1/messages": messages, "/v1/chat/completions": chat, "/v1/responses": responses}


def as_sse(event):
    name = f"event: {event['type']}\n" if isinstance(event, dict) and "type" in event else ""
    return f"{name}data: {event if isinstance(event, str) else json.dumps(event)}\n\n".encode()


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        self.server.api.others.append(self.path)
        self.whole(200, {"data": []})

    def do_POST(self):
        api, raw = self.server.api, self.rfile.read(int(self.headers["content-length"]))
        if not (shape := SHAPES.get(self.path.partition("?")[0])):
            api.others.append(self.path)
            return self.whole(200, {"input_tokens": 7})
        body = json.loads(raw)
        api.requests.append(body)
        api.headers.append({name.lower(): value for name, value in self.headers.items()})
        say = api.brain(body)
        api.billed.append(tokens := api.tokens(raw, body))
        if say.status != 200:
            return self.whole(
                say.status, {"type": "error", "error": {"type": "api_error", "message": say.text}}
            )
        whole, events = shape(say, body["model"], tokens if say.usage else None)
        if not body.get("stream"):
            return self.whole(200, whole)
        self.head(200, {"content-type": api.stream_label, "transfer-encoding": "chunked"})
        for event in events[: len(events) // 2] if say.cut else events:
            self.wfile.write(b"%x\r\n%b\r\n" % (len(as_sse(event)), as_sse(event)))
            if say.pause:
                say.pause.wait(60)
        if not say.cut:
            self.wfile.write(b"0\r\n\r\n")

    def whole(self, status, data):
        content = gzip.compress(json.dumps(data).encode())
        headers = {"content-type": "application/json", "content-encoding": self.server.api.encoding}
        self.head(
            status, headers | {"content-length": len(content), "retry-after-ms": 1, "location": "/moved"}
        )
        self.wfile.write(content)

    def head(self, status, headers):
        self.send_response(status)
        for name, value in (
            headers | {"set-cookie": "edge=planted-cookie-31337", "connection": "close"}
        ).items():
            self.send_header(name, str(value))
        self.end_headers()

    def log_message(self, *_):
        pass


class ModelApi:
    """Every reply that is not a stream is compressed."""

    def __init__(self):
        self.brain = script()
        self.tokens = lambda raw, body: (len(raw) // 4, 20)
        self.encoding, self.stream_label = "gzip", "text/event-stream"
        self.requests, self.headers, self.others, self.billed = [], [], [], []
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), _Handler)
        self._server.api, self._server.handle_error = self, lambda *_: None
        self.url = f"http://127.0.0.1:{self._server.server_port}"
        threading.Thread(target=self._server.serve_forever, args=(0.01,), daemon=True).start()

    def stop(self):
        self._server.shutdown()
        self._server.server_close()
