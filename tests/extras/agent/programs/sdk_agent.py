"""Holds one conversation with tool use in each API, plain and streamed, through the providers' own clients."""

import json
import subprocess
from pathlib import Path

import anthropic
import openai

SCHEMA = {"type": "object", "properties": {"command": {"type": "string"}}}
claude, gpt = anthropic.Anthropic(), openai.OpenAI()


def bash(command):
    return subprocess.run(command, shell=True, capture_output=True, text=True, check=False).stdout


def messages(history, streamed):
    options = {"model": "test-model", "max_tokens": 100, "tools": [{"name": "bash", "input_schema": SCHEMA}]}
    if streamed:
        with claude.messages.stream(messages=history, **options) as stream:
            reply = stream.get_final_message()
    else:
        reply = claude.messages.create(messages=history, **options)
    calls = [block for block in reply.content if block.type == "tool_use"]
    results = [{"type": "tool_result", "tool_use_id": one.id, "content": bash(**one.input)} for one in calls]
    history += [{"role": "assistant", "content": reply.content}, {"role": "user", "content": results}]
    return None if calls else reply.content[0].text


def chat(history, streamed):
    options = {
        "model": "test-model",
        "tools": [{"type": "function", "function": {"name": "bash", "parameters": SCHEMA}}],
    }
    if streamed:
        with gpt.chat.completions.stream(messages=history, **options) as stream:
            message = stream.get_final_completion().choices[0].message
    else:
        message = gpt.chat.completions.create(messages=history, **options).choices[0].message
    history.append(message.model_dump(exclude_none=True))
    for call in message.tool_calls or ():
        history.append(
            {"role": "tool", "tool_call_id": call.id, "content": bash(**json.loads(call.function.arguments))}
        )
    return None if message.tool_calls else message.content


def responses(history, streamed):
    options = {"model": "test-model", "tools": [{"type": "function", "name": "bash", "parameters": SCHEMA}]}
    if streamed:
        with gpt.responses.stream(input=history, **options) as stream:
            reply = stream.get_final_response()
    else:
        reply = gpt.responses.create(input=history, **options)
    history += [item.model_dump(exclude_none=True) for item in reply.output]
    calls = [item for item in reply.output if item.type == "function_call"]
    for call in calls:
        history.append(
            {
                "type": "function_call_output",
                "call_id": call.call_id,
                "output": bash(**json.loads(call.arguments)),
            }
        )
    return None if calls else reply.output_text


said = []
for turn in (messages, chat, responses):
    for streamed in (False, True):
        history = [{"role": "user", "content": "Do the task."}]
        while (answer := turn(history, streamed)) is None:
            pass
        said.append(answer)
    for task in ("Be refused.", "Break off."):
        try:
            turn([{"role": "user", "content": task}], True)
        except Exception as error:
            said.append(f"{task} {getattr(error, 'status_code', 'broken')}")
Path("said.json").write_text(json.dumps(said))
