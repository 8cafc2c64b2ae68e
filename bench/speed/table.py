"""Figures as a Markdown table."""

from collections.abc import Callable
from dataclasses import dataclass, field

BESIDE_MINI = ["Work", "bashloop", "mini-swe-agent", "Ratio"]


def number(value: float) -> str:
    """About three significant digits, and never an exponent."""
    return f"{value:,.{0 if value >= 100 else 1 if value >= 10 else 2}f}"


def duration(seconds: float) -> str:
    return f"{number(seconds)} s" if seconds >= 1 else f"{number(seconds * 1e3)} ms"


def megabytes(size: float) -> str:
    return f"{number(size / 1e6)} MB"


@dataclass
class Table:
    header: list[str]
    rows: list[tuple[str, ...]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, *cells: str) -> None:
        """Appends a row, padded with empty cells to the length of `header`."""
        self.rows.append(cells + ("",) * (len(self.header) - len(cells)))

    def compare(self, work: str, ours: float, theirs: float, unit: Callable[[float], str]) -> None:
        """Appends a row for the BESIDE_MINI header. The ratio is `theirs / ours`."""
        self.add(work, unit(ours), unit(theirs), f"{number(theirs / ours)}x")

    def format_markdown(self) -> str:
        rows = [self.header, ["---"] * len(self.header), *self.rows]
        return "\n\n".join(["\n".join(f"| {' | '.join(row)} |" for row in rows), *self.notes])
