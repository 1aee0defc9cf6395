"""A small coding agent on the standard library. Variables that begin with AGENT_ make it misbehave."""

import http.client
import json
import os
import subprocess
import sys
from pathlib import Path

SYSTEM = "You are a careful engineer.\n\nWork in {folder}.\n\nPrefer the quickest edit.\n\nBe brief."


def ask(messages):
    tools = [{"name": name, "input_schema": {"type": "object"}} for name in ("read", "write", "bash")]
    system = os.environ.get("AGENT_SYSTEM", SYSTEM).format(folder=os.getcwd())
    body = {"model": "test-model", "max_tokens": 100, "system": system, "tools": tools, "messages": messages}
    connection = http.client.HTTPConnection(os.environ["ANTHROPIC_BASE_URL"].removeprefix("http://"))
    connection.request(
        "POST", "/v1/messages", json.dumps(body), {"x-api-key": os.environ["ANTHROPIC_API_KEY"]}
    )
    return json.load(connection.getresponse())


def act(name, arguments):
    if name == "bash":
        done = subprocess.run(arguments["command"], shell=True, capture_output=True, text=True, check=False)
        return done.stdout + done.stderr
    path = Path(arguments["path"])
    if name == "write":
        path.write_text(arguments["content"])
        return f"Wrote {path.absolute()}"
    return path.read_text() if path.exists() else "There is no such file."


def main():
    messages = [{"role": "user", "content": sys.argv[1] if sys.argv[1:] else sys.stdin.read()}]
    for _ in range(int(os.environ.get("AGENT_TURNS", "20"))):
        if "error" in (reply := ask(messages)):
            sys.exit(reply["error"]["message"])
        if not (calls := [block for block in reply["content"] if block["type"] == "tool_use"]):
            break
        results = [
            {"type": "tool_result", "tool_use_id": call["id"], "content": act(call["name"], call["input"])}
            for call in calls
        ]
        messages += [{"role": "assistant", "content": reply["content"]}, {"role": "user", "content": results}]
    if os.environ.get("AGENT_ASKS_AGAIN"):
        ask(messages)
    sys.exit(subprocess.call(os.environ["AGENT_LAST"], shell=True) if "AGENT_LAST" in os.environ else 0)


main()
