"""The baseline with no loop, for `run --agent`: one request shows the two files, and the reply replaces the first."""

import json
import os
import re
import sys
from pathlib import Path
from urllib.request import Request, urlopen

SOURCE_PATH = Path("solution.py")


def request_reply(prompt: str) -> str:
    model_name = os.environ["BASHLOOP_MODEL"].partition("/")[2]
    body = json.dumps({"model": model_name, "messages": [{"role": "user", "content": prompt}]})
    headers = {"authorization": f"Bearer {os.environ['BASHLOOP_PROXY_KEY']}"}
    request = Request(f"{os.environ['BASHLOOP_PROXY_URL']}/v1/chat/completions", body.encode(), headers)
    with urlopen(request) as response:
        return str(json.load(response)["choices"][0]["message"]["content"])


def main() -> None:
    listings = [f"{path}:\n```python\n{path.read_text()}```" for path in (SOURCE_PATH, Path("test.py"))]
    instruction = f"Reply with the whole corrected {SOURCE_PATH} in one code block."
    reply = request_reply("\n\n".join([sys.stdin.read().strip(), *listings, instruction]))
    blocks = re.findall(r"```\w*\n(.*?)```", reply, re.DOTALL)
    if not blocks:
        sys.exit("the reply has no complete code block")
    # Any shorter block quotes a line or shows a call.
    SOURCE_PATH.write_text(max(blocks, key=len))


if __name__ == "__main__":
    main()
