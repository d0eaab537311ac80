"""A benchmark's breakdowns and curves, as plots and tables. A run that lacks a score gets a dash."""

import re
from collections.abc import Iterable, Iterator, Sequence
from functools import partial
from typing import Any

import numpy as np
from matplotlib import colormaps

from mmseg_tapadl.benchmarks.intervals import difference
from mmseg_tapadl.benchmarks.iou import defined_mean
from mmseg_tapadl.benchmarks.result import Breakdown, Curves, Score
from mmseg_tapadl.evaluation.published import published_rows
from mmseg_tapadl.evaluation.report import plots
from mmseg_tapadl.evaluation.report.parts import Block, HeatMap, heat_cell
from mmseg_tapadl.evaluation.report.runs import Run
from mmseg_tapadl.evaluation.report.table import Cell, Mean, Table

Rows = dict[str, list[Score]]  # a row's name -> its score in each run
_MOST_ROWS = 20  # in a plot
_MISSING = Score(np.nan)


def breakdowns(runs: Sequence[Run]) -> Iterator[Block]:
    for found in _by_title([run.result.breakdowns for run in runs]):
        first = next(filter(None, found))
        metric, *others = dict.fromkeys(column for each in found if each for column in each.columns)
        if not (rows := _rows(found, metric)):
            continue
        has_intervals = any(len(score.resampled) > 1 for row in rows.values() for score in row)
        quoted = [row for row in published_rows(runs[0].entry) if has_intervals and f"{first.axis}s" in row]
        tables = [_table(first.title, first.axis, runs, rows, quoted)]
        tables += [_table(f"{name} by {first.axis}", first.axis, runs, _rows(found, name)) for name in others]
        shown, sentences = _worst(rows, first.lower_is_better), [first.caption]
        if first.lower_is_better:
            sentences.append("Lower is better.")
        if has_intervals:
            sentences.append("The bars are 95% intervals.")
        if len(shown) < len(rows):
            sentences.append(f"The plot shows the worst {len(shown)} of {len(rows)}.")
        plot = plots.dots(runs, {name: rows[name] for name in shown}, f"{metric}, %")
        yield plots.block(_heading(first.title), " ".join(sentences).strip(), runs, plot, tables)

        if has_intervals and runs[1:]:
            rows = {name: [difference([score], row[:1]) for score in row[1:]] for name, row in rows.items()}
            title = f"Difference in {first.title}"
            caption = f"Each model minus {runs[0].label}, with paired 95% intervals."
            plot = plots.dots(runs[1:], {name: rows[name] for name in shown}, f"difference in {metric}, points")
            yield plots.block(title, caption, runs[1:], plot, [_table(title, first.axis, runs[1:], rows)])


def curves(runs: Sequence[Run]) -> Iterator[Block]:
    """Heat maps of each run and of its difference from the first, and a panel of curves for each row."""
    for found in _by_title([run.result.curves for run in runs]):
        first = next(filter(None, found))
        by_step = {step: _rows(found, step) for step in first.columns}
        steps, names = list(by_step), list(dict.fromkeys(name for rows in by_step.values() for name in rows))
        if not names:
            continue
        cells = [  # by run, row and step
            [[rows[name][at] if name in rows else _MISSING for rows in by_step.values()] for name in names]
            for at in range(len(runs))
        ]
        values, columns = np.array([[[score.value for score in row] for row in own] for own in cells]), steps
        if len(steps) > 1:
            values, columns = np.dstack([values, defined_mean(values, -1)]), [*steps, "mean"]
        clean = [Score(each and each.clean) for each in found]
        top = _round_up(np.nanmax([0, *values.ravel(), *(score.value for score in clean)]), 10)
        widest = _round_up(np.nanmax([0, *np.abs(values - values[0]).ravel()]), 1)
        heat_map = partial(_heat_map, first, names, columns)
        maps = [heat_map(run.label, own, 0, top) for run, own in zip(runs, values, strict=True)]
        for run, own in zip(runs[1:], values[1:], strict=True):
            maps.append(heat_map(f"{run.label} − {runs[0].label}", own - values[0], -widest, widest))
        table_rows: list[list[Cell]] = [
            [run.label, name, *row, *means[len(steps) :], run.status]
            for run, own, own_values in zip(runs, cells, values.tolist(), strict=True)
            for name, row, means in zip(names, own, own_values, strict=True)
        ]
        head = ["Model", _heading(first.axis), *(f"{first.step} {step}" for step in steps), *columns[len(steps) :]]
        table = Table(_file_name(first.title), _heading(first.title), [*head, "Status"], table_rows)
        scales = "All models share one colour scale, and all differences another." if runs[1:] else ""
        title = f"{_heading(first.axis)} × {first.step}"
        yield Block(title, f"{first.caption} {scales}".strip(), heat_maps=maps, folded_tables=[table])

        panels = []
        for row, name in enumerate(names):
            lines = [dict(zip(steps, own[row], strict=True)) for own in cells]
            if first.clean is not None:
                lines = [dict(clean=start) | line for start, line in zip(clean, lines, strict=True)]
            panels.append(plots.curves(runs, name, lines, first.step, f"{first.metric}, %", top))
        yield Block(f"{_heading(first.step)} curves", legend=plots.legend(runs), pictures=panels, layout="panels")


def _by_title(by_run: Sequence[Sequence[Any]]) -> list[list[Any]]:
    """For each title, each run's breakdown or curves of it, or None."""
    titles = dict.fromkeys(each.title for own in by_run for each in own)
    return [[next((each for each in own if each.title == title), None) for own in by_run] for title in titles]


def _rows(found: Iterable[Breakdown | None], column: str) -> Rows:
    """The rows of a column in which any run has a score."""
    by_run = [each.columns.get(column, {}) if each else {} for each in found]
    rows = {name: [own.get(name, _MISSING) for own in by_run] for cells in by_run for name in cells}
    return {name: row for name, row in rows.items() if any(np.isfinite(score.value) for score in row)}


def _worst(rows: Rows, lower_is_better: bool) -> list[str]:
    """The rows of a plot: all of them, or of too many the worst."""
    if len(rows) <= _MOST_ROWS:
        return list(rows)
    means = {name: np.nanmean([score.value for score in row]) for name, row in rows.items()}
    return sorted(rows, key=means.__getitem__, reverse=lower_is_better)[:_MOST_ROWS]


def _table(title: str, axis: str, runs: Sequence[Run], rows: Rows, quoted: Sequence[dict] = ()) -> Table:
    """A column for each run, and for each published row in `quoted`."""
    columns = [run.label if run.status == "measured" else f"{run.label} ({run.status})" for run in runs]
    columns += [f"{own['model']} (published)" for own in quoted]
    cells: list[list[Cell]] = [
        [name, *row, *(Mean(own[f"{axis}s"][name], digits=1) for own in quoted)] for name, row in rows.items()
    ]
    return Table(_file_name(title), _heading(title), [_heading(axis), *columns], cells)


def _heat_map(shown: Curves, names: list, columns: list, title: str, values: Any, low: int, high: int) -> HeatMap:
    colours, sign, unit = (colormaps["RdBu"], "+", "points") if low else (colormaps["viridis"], "", "%")

    def cell(value: float) -> tuple[str, str, str]:
        if np.isnan(value):
            return "", "transparent", "inherit"
        return heat_cell(f"{value:{sign}.1f}".replace("-", "−"), colours((value - low) / (high - low)))

    rows = [(name, [cell(value) for value in row]) for name, row in zip(names, values, strict=True)]
    labels = str(low).replace("-", "−"), f"{high:{sign}d}"
    return HeatMap(title, columns, rows, colours, labels, f"{shown.metric}, {unit}", shown.step)


def _round_up(value: float, step: int) -> int:
    return step * max(1, int(np.ceil(value / step)))


def _heading(text: str) -> str:
    """The text with a capital, unless its first word has its own, as mIoU does."""
    return text[:1].upper() + text[1:] if text.partition(" ")[0].islower() else text


def _file_name(title: str) -> str:
    return re.sub(r"\W+", "_", title).strip("_").lower()[:100]
