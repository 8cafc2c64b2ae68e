"""Scripted replies as event streams, with one event for each token of their text."""

import json
from collections.abc import Sequence

from server import USAGE


def list_events(command: str, call_id: str, api: str, token_count: int) -> list[object]:
    function = {"name": "bash", "arguments": json.dumps({"command": command})}
    match api:
        case "responses":
            item = {"type": "function_call", "call_id": call_id, **function}
            message = {"type": "message", "role": "assistant", "content": [{"text": "word " * token_count}]}
            whole = {"status": "completed", "output": [message, item], "usage": USAGE}
            delta: object = {"type": "response.output_text.delta", "delta": "word "}
            return [*[delta] * token_count, {"type": "response.completed", "response": whole}]
        case "messages":
            block = {"type": "tool_use", "id": call_id, "name": "bash", "input": {"command": command}}
            delta = {"type": "content_block_delta", "index": 0, "delta": {"type": "text_delta", "text": "word "}}
            return [
                {"type": "message_start", "message": {"content": [], "usage": USAGE}},
                {"type": "content_block_start", "index": 0, "content_block": {"type": "text", "text": ""}},
                *[delta] * token_count,
                {"type": "content_block_stop", "index": 0},
                {"type": "content_block_start", "index": 1, "content_block": block},
                {"type": "content_block_stop", "index": 1},
                {"type": "message_delta", "delta": {"stop_reason": "tool_use"}},
                {"type": "message_stop"},
            ]
        case _:
            calls = {"tool_calls": [{"index": 0, "id": call_id, "function": function}]}
            last_chunk = {"choices": [{"index": 0, "delta": calls, "finish_reason": "tool_calls"}], "usage": USAGE}
            return [*[{"choices": [{"index": 0, "delta": {"content": "word "}}]}] * token_count, last_chunk]


def encode_streams(commands: Sequence[str], api: str, token_count: int) -> list[bytes]:
    responses = []
    for step, command in enumerate(commands):
        lines = [json.dumps(event) for event in list_events(command, f"call_{step}", api, token_count)]
        body = "".join(f"data: {line}\n\n" for line in lines + ["[DONE]"] * (api == "chat"))
        responses.append(f"HTTP/1.1 200 OK\r\nContent-Length: {len(body)}\r\n\r\n{body}".encode())
    return responses
