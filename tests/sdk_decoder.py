"""Prints, as JSON, what a provider's own SDK makes of the stream that a loopback server sends.

Usage: sdk_decoder.py API BASE_URL REQUEST_COUNT
"""

import json
import sys
from typing import Any

import anthropic
import openai

Json = dict[str, Any]


def decode_chat(base_url: str) -> Json:
    client = openai.OpenAI(base_url=f"{base_url}/v1", api_key="unused", max_retries=0)
    with client.chat.completions.stream(model="m", messages=[]) as stream:
        completion = stream.get_final_completion()
    message, usage = completion.choices[0].message, completion.usage
    assert usage and usage.prompt_tokens_details
    return {
        "text": message.content or "",
        "calls": [[call.id, json.loads(call.function.arguments)["command"]] for call in message.tool_calls or []],
        "reasoning": [message.to_dict().get(key) for key in ["reasoning_content", "reasoning_details"]],
        "tokens": [usage.prompt_tokens, usage.prompt_tokens_details.cached_tokens, usage.completion_tokens],
    }


def decode_responses(base_url: str) -> Json:
    client = openai.OpenAI(base_url=f"{base_url}/v1", api_key="unused", max_retries=0)
    # The SDK's `stream` helper fails on llama.cpp's events, which have no `content_index`.
    events = client.responses.create(model="m", input="", stream=True)
    [response] = [event.response for event in events if event.type == "response.completed"]
    usage = response.usage
    assert usage
    calls = [item for item in response.output if item.type == "function_call"]
    return {
        "text": response.output_text,
        "calls": [[call.call_id, json.loads(call.arguments)["command"]] for call in calls],
        "reasoning": [item.to_dict() for item in response.output if item.type == "reasoning"],
        "tokens": [usage.input_tokens, usage.input_tokens_details.cached_tokens, usage.output_tokens],
    }


def decode_messages(base_url: str) -> Json:
    client = anthropic.Anthropic(base_url=base_url, api_key="unused", max_retries=0)
    with client.messages.stream(model="m", max_tokens=1000, messages=[]) as stream:
        message = stream.get_final_message()
    usage = message.usage
    cached_count = usage.cache_read_input_tokens or 0
    input_count = usage.input_tokens + cached_count + (usage.cache_creation_input_tokens or 0)
    return {
        "text": "\n".join(block.text for block in message.content if block.type == "text"),
        "calls": [[block.id, block.input["command"]] for block in message.content if block.type == "tool_use"],
        "reasoning": [block.to_dict() for block in message.content if block.type.endswith("thinking")],
        "tokens": [input_count, cached_count, usage.output_tokens],
    }


decode = {"chat": decode_chat, "responses": decode_responses, "messages": decode_messages}[sys.argv[1]]
print(json.dumps([decode(sys.argv[2]) for _ in range(int(sys.argv[3]))]))
