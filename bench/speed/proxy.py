"""The time that the metering proxy adds to a request, and to the first event of a stream."""

import json
import socket
import socketserver
import sys
import threading
import time
from pathlib import Path

from process import Command
from programs import Setting
from server import chat, content_length
from table import Table, duration
from work import make_tasks

FIRST_EVENT = b'data: {"choices":[{"delta":{"content":"first"}}]}\n\n'
LAST_EVENTS = (
    b'data: {"choices":[{"delta":{},"finish_reason":"stop"}],"usage":{"prompt_tokens":1,"completion_tokens":1}}\n\n'
)
LAST_EVENTS += b"data: [DONE]\n\n"
STREAM_PAUSE_SECONDS = 0.03


class Connection(socketserver.StreamRequestHandler):
    """A stream pauses after its first event, so that a proxy which held that event back would show."""

    def handle(self) -> None:
        self.request.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with self.request.makefile("rb") as stream:
            while size := content_length(stream):
                if not stream.read(size).startswith(b'{"stream":true'):
                    self.request.sendall(chat("Next."))
                    continue
                head = f"HTTP/1.1 200 OK\r\nContent-Length: {len(FIRST_EVENT + LAST_EVENTS)}\r\n\r\n"
                self.request.sendall(head.encode() + FIRST_EVENT)
                time.sleep(STREAM_PAUSE_SECONDS)
                self.request.sendall(LAST_EVENTS)


def measure(setting: Setting) -> Table:
    tasks, output = setting.folder(), setting.folder()
    [task_id] = make_tasks(tasks, 1, 1)
    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Connection) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        url = f"http://127.0.0.1:{server.server_address[1]}"
        client = f"{sys.executable} {Path(__file__).with_name('proxy_client.py')} {url} {5 if setting.quick else 100}"
        flags: Command = ["-m", "hosted_vllm/m", "-o", output, "--no-sandbox", "--agent", client]
        setting.time([setting.bench_binary, "run", tasks, *flags, "--", "--base-url", f"{url}/v1", "--step-limit", "0"])
        server.shutdown()
    table = Table(["Work", "Request", "Direct", "Through the proxy", "Added"])
    for line in (output / task_id / "log.txt").read_text().splitlines():
        is_stream, byte_count, direct, proxied = json.loads(line)
        work = "To the first event of a stream" if is_stream else "A whole request"
        table.add(work, f"{byte_count // 1000:,} kB", duration(direct), duration(proxied), duration(proxied - direct))
    return table
