"""Tables, counts and times as text."""

from collections.abc import Iterable, Sequence
from typing import Any

from prettytable import PrettyTable


def grid(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table whose first column holds names. Floats get two decimals, and None a dash."""
    table = PrettyTable([str(at) for at in range(len(header))], header=False, align="r")
    table.align["0"] = "l"
    table.add_row(list(header), divider=True)  # as a row, since PrettyTable's own header cannot have two lines
    table.add_rows([[cell(value) for value in row] for row in rows])
    return table.get_string()


def cell(value: Any) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)


def counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count} {noun}s"


def duration(seconds: float) -> str:
    """A time in the largest unit of which there are at least two."""
    units = dict(days=86400, hours=3600, minutes=60)
    name, length = next(((name, length) for name, length in units.items() if seconds >= 2 * length), ("seconds", 1))
    return f"{max(2, round(seconds / length))} {name}"
