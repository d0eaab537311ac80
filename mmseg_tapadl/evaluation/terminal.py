"""A result as text."""

import math
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from mmseg_tapadl.benchmarks.caveats import caveats
from mmseg_tapadl.benchmarks.result import Curves, Result, Score
from mmseg_tapadl.evaluation.results import FILE_NAME
from mmseg_tapadl.text import cell, grid

_MOST_ROWS = 160  # a longer table, such as one of ImageNet's classes, is left to the report


def describe(entry: Mapping[str, Any], folder: Path) -> str:
    """A table for each axis of the breakdowns, the scores, and whatever limits their meaning."""
    result = Result.of(entry)
    by_axis: dict[str, dict[str, Mapping[str, Score]]] = {}
    for table in (*result.curves, *result.breakdowns):
        prefix = f"{table.step} " if isinstance(table, Curves) else ""
        by_axis.setdefault(table.axis, {}).update({prefix + name: rows for name, rows in table.columns.items()})
    count = f"{result.dataset['images']} {result.dataset.get('unit', 'images')}"
    lines = [f"{entry['model']['name']}: {result.title}, {count}"]
    for axis, columns in by_axis.items():
        names = dict.fromkeys(name for rows in columns.values() for name in rows)
        rows = [[name, *(_number(own[name]) if name in own else "" for own in columns.values())] for name in names]
        if len(rows) <= _MOST_ROWS:
            lines.append(grid([axis, *columns], rows))
    scores = [score for score in result.secondary.values() if math.isfinite(score.value)] + [*result.scores.values()]
    width = max(len(score.name) for score in scores)
    for score in scores:
        interval = "  (95% interval {:.2f} to {:.2f})".format(*score.interval) if len(score.resampled) > 1 else ""
        lines.append(f"{score.name:<{width}}  {_number(score):>6}{interval}")
    return "\n".join([*lines, *result.notes, *caveats(entry), f"Saved as `{entry['key']}` in {folder / FILE_NAME}"])


def overview(entries: Iterable[Mapping[str, Any]], folder: Path) -> str:
    """A row for each of one model's street sets."""
    rows = [[entry["key"], entry["title"], entry["dataset"]["images"], entry["mIoU"]] for entry in entries]
    return f"All results in {folder}:\n{grid(['benchmark', 'data', 'images', 'mIoU'], rows)}"


def _number(score: Score) -> str:
    return cell(score.value if math.isfinite(score.value) else None)
