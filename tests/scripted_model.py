"""A scripted model for real harnesses, on the three APIs. It fixes the task `01-mean` with the harness's own tool.

The requested model's name chooses another behaviour: `locked`, `looping`, `searching`, `vanishing` or `wordy`.
"""

import json
from http.server import BaseHTTPRequestHandler

FIXED_SOURCE = "def mean(values: list[float]) -> float:\n    return sum(values) / len(values)\n"
FIX_COMMAND = f"printf %s '{FIXED_SOURCE}' >stats.py"
INPUT_TOKENS = 1000
OUTPUT_TOKENS = 100


def encode_chat_response(request, call_id, is_done):
    """Aider gets the whole file. mini-swe-agent gets a command that writes it, and then one that submits."""
    message = {"role": "assistant", "content": f"stats.py\n```python\n{FIXED_SOURCE}```\n"}
    if "tools" in request:
        command = "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT" if is_done else FIX_COMMAND
        function = {"name": "bash", "arguments": json.dumps({"command": command})}
        message |= {"content": "", "tool_calls": [{"id": call_id, "type": "function", "function": function}]}
    choice = {"index": 0, "finish_reason": "stop", "message": message}
    if request["model"] == "wordy":
        choice |= {"finish_reason": "length", "message": {"role": "assistant", "content": "I think"}}
    usage = {"prompt_tokens": INPUT_TOKENS, "completion_tokens": OUTPUT_TOKENS}
    return json.dumps({"id": call_id, "model": "scripted", "choices": [choice], "usage": usage})


def list_messages_events(request, call_id, is_done):
    block = {"type": "text", "text": ""}
    delta = {"type": "text_delta", "text": "Done."}
    if not is_done:
        name, arguments = "Bash", {"command": FIX_COMMAND}
        if request["model"] == "searching":
            name, arguments = "WebSearch", {"query": "the upstream fix"}
        block = {"type": "tool_use", "id": call_id, "name": name, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": 1}
    message = {
        "id": call_id,
        "type": "message",
        "role": "assistant",
        "model": "scripted",
        "content": [],
        "usage": usage,
    }
    ending = {"stop_reason": "end_turn" if is_done else "tool_use"}
    return [
        {"type": "message_start", "message": message},
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": ending, "usage": {"output_tokens": OUTPUT_TOKENS}},
        {"type": "message_stop"},
    ]


def list_responses_events(call_id, is_done):
    item = {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Done."}]}
    if not is_done:
        arguments = json.dumps({"cmd": FIX_COMMAND})
        item = {"type": "function_call", "call_id": call_id, "name": "exec_command", "arguments": arguments}
    usage = {"input_tokens": INPUT_TOKENS, "output_tokens": OUTPUT_TOKENS, "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS}
    response = {"id": call_id, "status": "completed", "output": [item], "usage": usage}
    return [
        {"type": "response.created", "response": {"id": call_id}},
        {"type": "response.output_item.done", "item": item},
        {"type": "response.completed", "response": response},
    ]


class ScriptedModel(BaseHTTPRequestHandler):
    """The server must have a list `requests`."""

    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["content-length"])))
        self.server.requests.append(request)
        request_count, model = len(self.server.requests), request["model"]
        call_id = f"call_{request_count}"
        is_done = request_count > 1 and model != "looping"
        if model == "locked" or model == "vanishing" and is_done:
            status = 401 if model == "locked" else 503
            return self.send_body(status, "application/json", json.dumps({"error": {"message": model}}))
        if "/chat/" in self.path:
            return self.send_body(200, "application/json", encode_chat_response(request, call_id, is_done))
        is_messages = "/messages" in self.path
        events = (
            list_messages_events(request, call_id, is_done) if is_messages else list_responses_events(call_id, is_done)
        )
        stream = "".join(f"event: {event['type']}\ndata: {json.dumps(event)}\n\n" for event in events)
        self.send_body(200, "text/event-stream", stream)

    def send_body(self, status, content_type, body):
        self.send_response(status)
        self.send_header("content-type", content_type)
        self.end_headers()
        self.wfile.write(body.encode())
