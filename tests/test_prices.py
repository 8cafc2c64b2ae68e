"""The price table, against the price file of the pinned LiteLLM."""

import subprocess
import sys
from pathlib import Path


def test_the_price_table_is_what_the_script_generates(project: Path, tools: Path) -> None:
    [price_file] = (tools / "mini").glob("lib/*/site-packages/litellm/model_prices_and_context_window_backup.json")
    table = subprocess.check_output([sys.executable, project / ".ci/update_prices.py", price_file], text=True)
    assert table.splitlines() == (project / "src/model/prices.jsonl").read_text().splitlines()
