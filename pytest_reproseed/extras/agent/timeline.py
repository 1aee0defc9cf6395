"""A recording as people read it."""

import shlex
from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from pytest_reproseed.extras.agent.dialects import conversation, inside, text_of, tool_results
from pytest_reproseed.extras.agent.matching import Matcher
from pytest_reproseed.extras.agent.model import Call
from pytest_reproseed.extras.agent.recording import Recording
from pytest_reproseed.extras.agent.replies import error_of, spoken, tool_calls, usage
from pytest_reproseed.extras.agent.wording import counted, one_line


def heading(recording: Recording) -> list[str]:
    run = recording.run
    start = f"commit {run.start.commit[:12]}" if run.start.commit else "no commit"
    rows = {
        "command": shlex.join(run.command),
        "recorded": run.recorded_at + ", imported and not trusted" * run.imported,
        "start": f"{start}, {counted(len(run.start.files), 'uncommitted file')}",
        "ending": "stopped early" if run.exit_code is None else f"exit code {run.exit_code}",
        "changed": one_line(", ".join(run.changed), 300) or "nothing",
    }
    return [f"{name + ':':<10}{text}" for name, text in rows.items()]


def lines(recording: Recording) -> Iterator[str]:
    for number, call in enumerate(recording.model_calls, 1):
        used = usage(call.reply)
        facts = [
            str(inside(call.request, "model")),
            *["streamed"] * (call.reply.events is not None),
            f"{call.ms} ms",
        ]
        facts += [f"{used.input + used.cache_read + used.cache_write} in, {used.output} out"] if used else []
        yield f"call {number} ({', '.join(facts)})"
        for label, text in [*_news(call), *answer_of(call)]:
            yield f"  {label:<7}{one_line(text)}"
    if others := len(recording.calls) - len(recording.model_calls):
        yield f"and {counted(others, 'request')} that asked no model for a reply"


def answer_of(call: Call) -> list[tuple[str, str]]:
    parts = [("says", spoken(call.reply)), *(("tool", str(one)) for one in tool_calls(call.reply))]
    return [(label, text) for label, text in [*parts, ("error", error_of(call.reply))] if text]


def _news(call: Call) -> list[tuple[str, str]]:
    """What the request has after the model's last turn."""
    news: list[tuple[str, str]] = []
    for message in conversation(call.request) if isinstance(call.request, dict) else ():
        if results := [("result", text_of(holder[key])) for _, holder, key in tool_results(message)]:
            news += results
        elif inside(message, "role") == "user":
            news.append(("user", text_of(message.get("content"))))
        else:
            news = []
    return news


def as_data(recording: Recording, matcher: Matcher) -> dict[str, Any]:
    def described(number: int, call: Call) -> dict[str, Any]:
        used = usage(call.reply)
        return {
            "number": number,
            "path": call.path,
            "hash": matcher.form(call.method, call.path, call.request).hash,
            "model": inside(call.request, "model"),
            "status": call.reply.status,
            "streamed": call.reply.events is not None,
            "ms": call.ms,
            "sent": [{"kind": label, "text": text} for label, text in _news(call)],
            "text": spoken(call.reply),
            "toolCalls": [asdict(one) for one in tool_calls(call.reply)],
            "error": error_of(call.reply) or None,
            "usage": used
            and {"input": used.input + used.cache_read + used.cache_write, "output": used.output},
        }

    calls = [described(number, call) for number, call in enumerate(recording.model_calls, 1)]
    return {"id": recording.id, **recording.run.model_dump(mode="json", by_alias=True), "calls": calls}
