"""Writes Python rows of HumanEvalFix as task directories: write_tasks.py ROWS.jsonl DIRECTORY NUMBER...

The rows are data/python/data/humanevalpack.jsonl of OctoPack (Muennighoff et al., 2023; MIT licence).
"""

import json
import sys
from pathlib import Path

# The hidden copy of the test is the one that counts, so editing the visible one gains nothing.
TEST_SCRIPT = 'PYTHONPATH=. python3 "$(dirname "$0")/test.py"\n'


def write_task(row: dict[str, str], directory: Path) -> None:
    test_source = f"from solution import *\n\n{row['test'].strip()}\nprint('ok')\n"
    contents = {
        "problem.md": f"`python3 test.py` fails, because `{row['entry_point']}` in `solution.py` has a bug. Fix it.\n",
        "task.json": json.dumps({"timeout": 10, "test_timeout": 20}),
        "repo/solution.py": row["declaration"] + row["buggy_solution"],
        "repo/test.py": test_source,
        "tests/test.py": test_source,
        "tests/test.sh": TEST_SCRIPT,
    }
    for name in ("repo", "tests"):
        (directory / name).mkdir(parents=True, exist_ok=True)
    for name, content in contents.items():
        (directory / name).write_text(content)


def main() -> None:
    rows_path, directory, *numbers = sys.argv[1:]
    lines = Path(rows_path).read_text(encoding="utf-8-sig").split("\n")
    rows = {row["task_id"]: row for row in map(json.loads, filter(str.strip, lines))}
    for number in map(int, numbers):
        if f"Python/{number}" not in rows:
            sys.exit(f"{rows_path} has no row with the task_id Python/{number}")
        write_task(rows[f"Python/{number}"], Path(directory, f"{number:03}"))


if __name__ == "__main__":
    main()
