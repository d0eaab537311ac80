"""A result as text."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from prettytable import PrettyTable


def grid(header: Sequence[str], rows: Iterable[Sequence[Any]]) -> str:
    """A table whose first column holds names. Floats get two decimals, and None a dash."""
    table = PrettyTable(header, align="r")
    table.align[header[0]] = "l"
    table.add_rows([[_cell(value) for value in row] for row in rows])
    return table.get_string()


def describe(entry: Mapping[str, Any], details: str) -> str:
    """The title, the benchmark's own table, the headline scores, and whatever limits their meaning."""
    dataset = entry["dataset"]
    lines = [f"{entry['model']['name']}: {entry['title']}, {dataset['images']} images", details]
    width = max(map(len, entry["headline"]))
    for name in entry["headline"]:
        low, high = map(_cell, entry["intervals"][name])
        lines.append(f"{name:<{width}}  {_cell(entry[name]):>6}  (95% interval {low} to {high})")
    if entry["partial"]:
        lines.append("This result is partial: it leaves out images, or departs from the protocol's sets.")
    if not dataset["official"]:
        lines.append(f"This is not an official set: {dataset['why_unofficial']}.")
    return "\n".join(lines)


def _cell(value: Any) -> str:
    return "-" if value is None else f"{value:.2f}" if isinstance(value, float) else str(value)
