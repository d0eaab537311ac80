"""The plots, as SVG. Each is narrow enough for a phone, and leaves its legend to the page, where long names wrap."""

import io
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import cycle
from typing import Literal

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, NullFormatter

from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.evaluation.report.parts import Block, Key, Picture, address
from mmseg_tapadl.evaluation.report.runs import Run
from mmseg_tapadl.evaluation.report.table import Table, one_line
from mmseg_tapadl.plotting import figure_style

# Eight colours and five shapes give 40 different marks.
_COLOURS = ("#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#222222", "#7a4fb5")
_SHAPES = (("o", "●"), ("s", "■"), ("^", "▲"), ("D", "◆"), ("v", "▼"))
_STYLE = {
    "figure.constrained_layout.use": False,
    "svg.fonttype": "none",  # the browser has fonts for more scripts
    "font.sans-serif": ["DejaVu Sans"],
    "font.size": 9,
    "axes.titlesize": 9.5,
    "axes.edgecolor": "#8a929c",
    "axes.grid": True,
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "xtick.major.size": 0,
    "ytick.major.size": 0,
    "lines.linewidth": 1.3,
    "lines.markersize": 4.5,
}
_WIDTH = 4.4  # inches


def legend(runs: Sequence[Run]) -> list[Key]:
    return [Key(_SHAPES[run.colour % len(_SHAPES)][1], _mark(run)["color"], run.label) for run in runs]


def block(title: str, caption: str, runs: Sequence[Run], plot: Picture, tables: Sequence[Table]) -> Block:
    """A plot below its legend, with its numbers folded away."""
    return Block(title, caption, legend=legend(runs), pictures=[plot], folded_tables=tables, layout="plot")


def dots(runs: Sequence[Run], rows: Mapping[str, Sequence[Score]], axis: str) -> Picture:
    """A line of the plot for each row, with one mark for each run and a bar over any interval."""
    spread = min(max(len(runs), 2), 8)
    with _axes(_WIDTH, 0.6 + len(rows) * (0.15 + 0.045 * spread)) as axes:
        for place, run in enumerate(runs):
            own = [row[place] for row in rows.values()]
            value, low, high = np.array([(score.value, *score.interval) for score in own]).T
            heights = np.arange(len(rows)) + 0.75 * ((place + 0.5) / len(runs) - 0.5)
            axes.hlines(heights, low, high, color=_mark(run)["color"])
            axes.plot(value, heights, linestyle="", **_mark(run))
        axes.axvline(0, color="#8a929c", linewidth=1, zorder=1)
        for row in range(0, len(rows), 2):
            axes.axhspan(row - 0.5, row + 0.5, color="#f4f6f8", linewidth=0, zorder=0)
        axes.set_yticks(range(len(rows)), [_shortened(name) for name in rows])
        axes.set(ylim=(len(rows) - 0.5, -0.5), xlabel=one_line(axis))
        axes.yaxis.grid(False)
        axes.spines.left.set_visible(False)
        return _picture(axes, axis)


def curves(
    runs: Sequence[Run], title: str, lines: Sequence[Mapping[str, Score]], step: str, axis: str, top: float
) -> Picture:
    """Each run's score by step, with a bar over any interval. The steps stand evenly spaced."""
    steps = list(lines[0])
    with _axes(2.1, 1.7, layout=None) as axes:  # fixed margins keep the panels of a grid in line
        axes.set_position((0.23, 0.23, 0.73, 0.63))
        for run, line in zip(runs, lines, strict=True):
            value, low, high = np.array([(score.value, *score.interval) for score in line.values()]).T
            axes.vlines(range(len(steps)), low, high, color=_mark(run)["color"], alpha=0.4)
            axes.plot(value, markersize=3.5, clip_on=False, **_mark(run))
        axes.set_xticks(range(len(steps)), map(one_line, steps), fontsize=9 if len("".join(steps)) < 14 else 6.5)
        axes.set(xlim=(-0.3, len(steps) - 0.7), ylim=(0, top), xlabel=one_line(step), ylabel=one_line(axis))
        axes.set_title(_shortened(title))
        return _picture(axes, f"{title}: {axis} by {step}")


def reliability(runs: Sequence[Run]) -> Picture:
    with _axes(_WIDTH, 3.6) as axes:
        axes.plot([0, 100], [0, 100], color="#8a929c", linewidth=1)
        for run in runs:
            bins = np.array([run.entry["reliability"][key] for key in ("confidence", "accuracy", "share")], float)
            confidence, accuracy, share = bins[:, bins[2] > 0]
            axes.plot(confidence, accuracy, color=_mark(run)["color"])
            axes.scatter(confidence, accuracy, 4 + 2 * share, clip_on=False, **_mark(run))
        axes.set(xlim=(0, 100), ylim=(0, 100), xlabel="confidence, %", ylabel="accuracy, %")
        return _picture(axes, "accuracy against confidence")


def progress(runs: Sequence[Run], title: str, lines: Sequence[Mapping[int, float]]) -> Picture:
    """Each run's value by training step, with a few marks that tell the lines apart."""
    with _axes(3.2, 2.2, layout=None) as axes:
        axes.set_position((0.2, 0.19, 0.74, 0.69))
        for run, line in zip(runs, lines, strict=True):
            axes.plot(list(line), list(line.values()), markersize=3.5, markevery=max(1, len(line) // 5), **_mark(run))
        axes.set(xlabel="step", title=_shortened(title, 40))
        axes.locator_params("x", integer=True)
        axes.yaxis.set_major_formatter("{x:.4g}")
        return _picture(axes, f"{title} by step")


def against_cost(runs: Sequence[Run], costs: Sequence[float], scores: Sequence[Score], axis: str) -> Picture:
    """Each run's score against its cost, in billions of multiply-adds."""
    with _axes(_WIDTH, 3) as axes:
        for run, cost, score in zip(runs, costs, scores, strict=True):
            axes.vlines(cost, score.interval[0], score.interval[1], color=_mark(run)["color"])
            axes.plot(cost, score.value, markersize=6.5, **_mark(run))
        if max(costs) > 8 * min(costs):
            axes.set_xscale("log")
            axes.xaxis.set_major_locator(LogLocator(subs=(1, 3)))
            axes.xaxis.set_major_formatter("{x:g}")
            axes.xaxis.set_minor_formatter(NullFormatter())
        else:
            axes.set_xlim(0, 1.15 * max(costs))
        axes.set(xlabel="multiply-adds, billions", ylabel=one_line(axis))
        return _picture(axes, f"{axis} against multiply-adds")


def along(places: np.ndarray, values: np.ndarray, levels: Mapping[str, float], step: str, axis: str) -> Picture:
    """A percentage along a sequence, with a dashed line across at each of the named `levels`."""
    with _axes(2 * _WIDTH, 2.6) as axes:
        axes.plot(places, values, marker="o", markersize=3, color=_COLOURS[0], clip_on=False)
        for colour, (name, level) in zip(cycle(_COLOURS[1:]), levels.items()):
            axes.axhline(level, color=colour, linestyle="--", label=_shortened(name))
        if levels:
            axes.legend(loc="upper left", bbox_to_anchor=(1, 1))
        axes.set(xlim=(0, None), ylim=(None, 100), xlabel=step, ylabel=axis)
        return _picture(axes, f"{axis} by {step}")


@contextmanager
def _axes(width: float, height: float, layout: Literal["constrained"] | None = "constrained") -> Iterator[Axes]:
    with figure_style(_STYLE):
        axes = Figure((width, height), layout=layout).add_subplot()
        axes.locator_params(nbins=5 if width == _WIDTH else 4, steps=[1, 2, 5, 10])
        yield axes


def _picture(axes: Axes, title: str) -> Picture:
    file = io.BytesIO()
    axes.figure.savefig(file, format="svg", metadata=dict(Date=None, Creator=None))  # type: ignore[union-attr]
    return Picture(address(file.getvalue(), "image/svg+xml"), title)


def _mark(run: Run) -> dict:
    return dict(color=_COLOURS[run.colour % len(_COLOURS)], marker=_SHAPES[run.colour % len(_SHAPES)][0])


def _shortened(name: str, most: int = 24) -> str:
    """A name that fits a plot. The tables have the whole of it."""
    name = one_line(name)
    return name if len(name) <= most else f"{name[: most - 9]}…{name[-8:]}"
