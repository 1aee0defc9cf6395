"""A small coding agent: it lets a model read files and run commands."""

import json
import os
import subprocess
import sys
import urllib.request
from pathlib import Path

SYSTEM = """\
You maintain a small shop.

Keep your answers short.

Always make the quickest edit.

Never add a dependency."""


def tool(name, argument):
    return {"name": name, "input_schema": {"type": "object", "properties": {argument: {"type": "string"}}}}


def ask(messages):
    tools = [tool("read", "path"), tool("bash", "command")]
    body = {"model": "scripted", "max_tokens": 500, "system": SYSTEM, "tools": tools, "messages": messages}
    headers = {"content-type": "application/json", "x-api-key": os.environ.get("ANTHROPIC_API_KEY", "")}
    url = os.environ["ANTHROPIC_BASE_URL"] + "/v1/messages"
    with urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), headers)) as response:
        return json.load(response)["content"]


def result_of(call):
    if call["name"] == "read":
        path = Path(call["input"]["path"])
        output = path.read_text() if path.exists() else "There is no such file."
    else:
        output = subprocess.getoutput(call["input"]["command"])
    return {"type": "tool_result", "tool_use_id": call["id"], "content": output}


messages = [{"role": "user", "content": sys.argv[1]}]
while True:
    content = ask(messages)
    if not (results := [result_of(block) for block in content if block["type"] == "tool_use"]):
        break
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
print(content[0]["text"])
