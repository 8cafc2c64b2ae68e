"""The agent that `proxy.py` runs: proxy_client.py DIRECT_URL COUNT. It prints one line of medians for each case."""

import json
import os
import sys
import time
from http.client import HTTPConnection
from statistics import median

TOOL_OUTPUT = 'def parse(text):\n    return "a line of a source file"\n' * 75


def time_request(connection: HTTPConnection, body: bytes, is_stream: bool) -> float:
    start = time.perf_counter()
    connection.request("POST", "/v1/chat/completions", body, {"authorization": os.environ["BASHLOOP_PROXY_KEY"]})
    response = connection.getresponse()
    response.readline() if is_stream else response.read()
    seconds = time.perf_counter() - start
    response.read()
    if response.status != 200:
        sys.exit(f"the request got the status {response.status}")
    return seconds


def main() -> None:
    urls = [sys.argv[1], os.environ["BASHLOOP_PROXY_URL"]]
    connections = [HTTPConnection(url.removeprefix("http://")) for url in urls]
    for is_stream in (False, True):
        for message_count in (1, 25, 250):
            messages = [{"role": "user", "content": f"{index}\n{TOOL_OUTPUT}"} for index in range(message_count)]
            body = json.dumps({"stream": is_stream, "model": "m", "messages": messages}, separators=(",", ":")).encode()
            pairs = [[time_request(it, body, is_stream) for it in connections] for _ in range(int(sys.argv[2]))]
            print(json.dumps([is_stream, len(body), *map(median, zip(*pairs, strict=True))]))


if __name__ == "__main__":
    main()
