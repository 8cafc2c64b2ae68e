"""A stand-in for a model's server: it answers with a record's replies, and saves each request in requests/.

It listens on a free loopback port, runs COMMAND with `--base-url` added, and ends when that does.
"""

import argparse
import json
import shutil
import subprocess
import sys
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path
from threading import Thread
from typing import Any

Json = dict[str, Any]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--window", type=int, metavar="BYTES", help="refuse a request that is larger than this")
parser.add_argument("--vague", action="store_true", help="do not say why it is refused")
parser.add_argument("record", type=Path)
parser.add_argument("command", nargs=argparse.PARSER)
options = parser.parse_args()
requests = Path("requests")


def read_replies(record: Path) -> list[Json]:
    entries = [json.loads(line) for line in record.read_text(encoding="utf-8").splitlines() if line.strip()]
    return [entry for entry in entries if entry["type"] == "reply"]


def message(reply: Json) -> Json:
    """A real reply goes out as it came. A scripted one gets its command in a fenced block."""
    if "wire" in reply:
        return dict(reply["wire"][0])
    blocks = "".join(f"\n```bash\n{call['command']}\n```" for call in reply.get("calls", []))
    return {"role": "assistant", "content": reply.get("text", "") + blocks}


def answer(path: str, body: bytes) -> tuple[int, Json]:
    if options.window is not None and len(body) > options.window:
        return 400, {"error": "bad request" if options.vague else "context_length_exceeded"}
    # Like a model, this server remembers nothing: the request alone says how far the run has come.
    step = sum(sent["role"] == "assistant" for sent in json.loads(body)["messages"])
    if step >= len(replies):
        return 400, {"error": f"{options.record} has no more replies"}
    tokens = replies[step].get("tokens")
    if path == "/api/chat":  # Ollama has an API of its own.
        counts = {"prompt_eval_count": tokens["input"], "eval_count": tokens["output"]} if tokens else {}
        return 200, {"message": message(replies[step]), "done": True, **counts}
    usage = tokens and {"prompt_tokens": tokens["input"], "completion_tokens": tokens["output"]}
    return 200, {"choices": [{"message": message(replies[step]), "finish_reason": "stop"}], "usage": usage}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        body = self.rfile.read(int(self.headers["Content-Length"]))
        saved = requests / f"{len(list(requests.iterdir())) + 1}.json"
        saved.write_bytes(body)
        status, content = answer(self.path, body)
        print(f"[server] {saved}: {len(body)} bytes, {'answered' if status == 200 else 'refused'}", file=sys.stderr)
        data = json.dumps(content).encode()
        self.send_response_only(status)
        self.send_header("Content-Length", str(len(data)))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(data)


try:
    replies = read_replies(options.record)
except (OSError, ValueError) as error:
    parser.error(f"cannot read {options.record}: {error}")
if not shutil.which(options.command[0]):
    parser.error(f"{options.command[0]} is not on the PATH; see the lesson's first command")
requests.mkdir(exist_ok=True)
server = HTTPServer(("127.0.0.1", 0), Handler)
Thread(target=server.serve_forever, daemon=True).start()
sys.exit(subprocess.call([*options.command, "--base-url", f"http://127.0.0.1:{server.server_port}/v1"]))
