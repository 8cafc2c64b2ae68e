"""bashloop and the providers' SDKs decode the same streams alike, wherever tokens and bytes are split."""

import json
import os
import random
import subprocess
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import pairwise
from pathlib import Path
from typing import Any, AnyStr

import pytest

Json = dict[str, Any]

GENERATED_COUNT = 25
RECORDED_COUNT = 5
TEXT_PIECES = ["word ", "é", "日本", "😀", "\n", "\n\n", '\\"', "\\\\", "data: ", "[DONE]", "\u2028"]


def generate_text(generator: random.Random) -> str:
    return "x" + "".join(generator.choices(TEXT_PIECES, k=generator.randrange(12)))


def split_randomly(generator: random.Random, whole: AnyStr, max_count: int) -> list[AnyStr]:
    indices: list[int] = sorted(generator.choices(range(len(whole)), k=generator.randrange(max_count)))
    return [whole[start:end] for start, end in pairwise([0, *indices, len(whole)]) if start < end]


def generate_arguments(generator: random.Random) -> list[str]:
    """Returns the arguments of one to three calls of a command that does nothing."""
    commands = [f": '{generate_text(generator)}'" for _ in range(generator.randint(1, 3))]
    return [json.dumps({"command": command}, ensure_ascii=generator.random() < 0.5) for command in commands]


def generate_chat_events(generator: random.Random) -> list[Json]:
    deltas: list[Json] = [{"role": "assistant", "content": None}]
    for fragment in split_randomly(generator, generate_text(generator), 4):
        detail = {"type": "reasoning.text", "index": 0, "text": fragment}
        deltas.append({"reasoning_content": fragment, "reasoning_details": [detail]})
    deltas.append({"reasoning_details": [{"type": "reasoning.text", "index": 0, "signature": "c2ln"}]})
    deltas += [{"content": fragment} for fragment in split_randomly(generator, generate_text(generator), 4)]
    pending_fragments = []
    for index, arguments in enumerate(generate_arguments(generator)):
        start = {
            "index": index,
            "id": f"call_{index}",
            "type": "function",
            "function": {"name": "bash", "arguments": ""},
        }
        deltas.append({"tool_calls": [start]})
        fragments = split_randomly(generator, arguments, 6)
        pending_fragments.append([{"index": index, "function": {"arguments": fragment}} for fragment in fragments])
    # The fragments of parallel calls are interleaved.
    while pending_fragments := [fragments for fragments in pending_fragments if fragments]:
        deltas.append({"tool_calls": [generator.choice(pending_fragments).pop(0)]})
    head = {"id": "reply", "object": "chat.completion.chunk", "created": 1, "model": "m", "usage": None}
    choices: list[Json] = [{"index": 0, "delta": delta, "finish_reason": None} for delta in deltas]
    choices.append({"index": 0, "delta": {}, "finish_reason": "tool_calls"})
    usage = {
        "prompt_tokens": generator.randint(100, 900),
        "completion_tokens": generator.randint(1, 90),
        "prompt_tokens_details": {"cached_tokens": generator.randrange(100)},
    }
    return [*({**head, "choices": [choice]} for choice in choices), {**head, "choices": [], "usage": usage}]


def generate_messages_events(generator: random.Random) -> list[Json]:
    def list_deltas(delta_type: str, key: str, whole: str) -> list[Json]:
        return [{"type": delta_type, key: fragment} for fragment in split_randomly(generator, whole, 6)]

    thinking_deltas = list_deltas("thinking_delta", "thinking", generate_text(generator))
    thinking_deltas.append({"type": "signature_delta", "signature": "c2ln"})
    blocks: list[tuple[Json, list[Json]]] = [
        ({"type": "thinking", "thinking": "", "signature": ""}, thinking_deltas),
        ({"type": "redacted_thinking", "data": "ZGF0YQ=="}, []),
        ({"type": "text", "text": ""}, list_deltas("text_delta", "text", generate_text(generator))),
    ]
    for index, arguments in enumerate(generate_arguments(generator)):
        start = {"type": "tool_use", "id": f"toolu_{index}", "name": "bash", "input": {}}
        blocks.append((start, list_deltas("input_json_delta", "partial_json", arguments)))
    usage = {"input_tokens": 7, "output_tokens": 1, "cache_read_input_tokens": 50, "cache_creation_input_tokens": 20}
    message = {"id": "reply", "type": "message", "role": "assistant", "model": "m", "content": [], "usage": usage}
    events: list[Json] = [{"type": "message_start", "message": message}]
    for index, (block, deltas) in enumerate(blocks):
        events.append({"type": "content_block_start", "index": index, "content_block": block})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events += [{"type": "content_block_stop", "index": index}, {"type": "ping"}]
    final_usage = {"output_tokens": generator.randint(2, 90), "input_tokens": generator.choice([None, 300])}
    events.append({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": final_usage})
    return [*events, {"type": "message_stop"}]


def generate_responses_events(generator: random.Random) -> list[Json]:
    summary = [{"type": "summary_text", "text": generate_text(generator)}]
    content = [{"type": "output_text", "text": generate_text(generator), "annotations": []}]
    items: list[Json] = [
        {"type": "reasoning", "id": "rs_0", "summary": summary, "encrypted_content": "ZmluYWw="},
        {"type": "message", "id": "msg_0", "role": "assistant", "status": "completed", "content": content},
    ]
    for index, arguments in enumerate(generate_arguments(generator)):
        ids = {"id": f"fc_{index}", "call_id": f"call_{index}"}
        items.append({"type": "function_call", **ids, "name": "bash", "arguments": arguments})
    head = {"id": "reply", "object": "response", "model": "m", "error": None}
    events: list[Json] = [{"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}]
    partial_fields = {"arguments": "", "content": [], "encrypted_content": "cGFydA=="}
    for index, item in enumerate(items):
        start = {key: partial_fields.get(key, value) for key, value in item.items()}
        events.append({"type": "response.output_item.added", "output_index": index, "item": start})
        if item["type"] == "function_call":
            delta = {"type": "response.function_call_arguments.delta", "output_index": index, "item_id": item["id"]}
            events += [{**delta, "delta": fragment} for fragment in split_randomly(generator, item["arguments"], 6)]
        events.append({"type": "response.output_item.done", "output_index": index, "item": item})
    usage = {
        "input_tokens": generator.randint(100, 900),
        "output_tokens": generator.randint(1, 90),
        "input_tokens_details": {"cached_tokens": generator.randrange(100)},
    }
    response = {**head, "status": "completed", "output": items, "usage": usage}
    events.append({"type": "response.completed", "response": response})
    return [{**event, "sequence_number": number} for number, event in enumerate(events)]


def generate_stream(api: str, seed: int) -> list[bytes]:
    """Returns the chunks of a stream. They may end inside a character or a line ending."""
    generator = random.Random(seed)
    generate_events = {
        "chat": generate_chat_events,
        "messages": generate_messages_events,
        "responses": generate_responses_events,
    }[api]
    stream = ": comment\n\n"
    for event in generate_events(generator):
        name_line = f"event: {event['type']}\n" if "type" in event else ""
        stream += f"{name_line}data: {json.dumps(event, ensure_ascii=False)}\n\n"
    if api == "chat":
        stream += "data: [DONE]\n\n"
    return split_randomly(generator, stream.replace("\n", generator.choice(["\n", "\r\n"])).encode(), 400)


@contextmanager
def serve_streams(streams: list[list[bytes]]) -> Iterator[str]:
    """Yields the URL of a server that answers request N with stream N, one HTTP chunk at a time."""
    remaining_streams = iter(streams)

    class Handler(BaseHTTPRequestHandler):
        protocol_version = "HTTP/1.1"
        disable_nagle_algorithm = True

        def do_POST(self) -> None:
            self.rfile.read(int(self.headers["Content-Length"]))
            self.send_response_only(200)
            self.send_header("Content-Type", "text/event-stream")
            self.send_header("Transfer-Encoding", "chunked")
            self.end_headers()
            for chunk in [*next(remaining_streams), b""]:
                self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()


def convert_reply_entry(api: str, entry: Json) -> Json:
    """Returns a record's reply in the shape that sdk_decoder.py prints."""
    wire = entry["wire"]
    if api == "chat":
        reasoning = [wire[0].get(key) for key in ["reasoning_content", "reasoning_details"]]
    elif api == "messages":
        reasoning = [block for block in wire[0]["content"] if block["type"].endswith("thinking")]
    else:
        reasoning = [item for item in wire if item["type"] == "reasoning"]
    return {
        "text": entry["text"],
        "calls": [[call["id"], call["command"]] for call in entry["calls"]],
        "reasoning": reasoning,
        "tokens": [entry["tokens"][key] for key in ["input", "cached", "output"]],
    }


@pytest.mark.parametrize("api", ["chat", "responses", "messages"])
def test_bashloop_decodes_a_stream_as_the_sdk_does(api: str, binaries: Path, tools: Path, tmp_path: Path) -> None:
    streams = [generate_stream(api, seed) for seed in range(GENERATED_COUNT)]
    recorded_stream = (Path(__file__).parent / f"streams/llama-cpp-{api}.txt").read_bytes()
    streams += [split_randomly(random.Random(seed), recorded_stream, 400) for seed in range(RECORDED_COUNT)]
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    with serve_streams(streams) as url:
        decoder = [str(tools / "sdks/bin/python"), str(Path(__file__).with_name("sdk_decoder.py"))]
        expected = json.loads(subprocess.check_output([*decoder, api, url, str(len(streams))], env=environment))
    with serve_streams(streams) as url:
        flags = ["-m", "llamacpp/m", "--api", api, "--base-url", url, "--param", "stream=true", "-y", "-t", "Go."]
        flags += ["--step-limit", str(len(streams)), "--time-limit", "120", "-o", "record.jsonl"]
        subprocess.run([binaries / "bashloop", *flags], cwd=tmp_path, env=environment, check=False)
    entries = [json.loads(line) for line in (tmp_path / "record.jsonl").read_bytes().splitlines()]
    assert [convert_reply_entry(api, entry) for entry in entries if entry["type"] == "reply"] == expected
    assert all(reply["calls"] for reply in expected)
    assert all(reply["reasoning"] and all(reply["reasoning"]) for reply in expected[:GENERATED_COUNT])
