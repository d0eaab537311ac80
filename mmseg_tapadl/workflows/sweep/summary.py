"""A sweep's table and plot: each arm's scores, with their spread over seeds."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

from mmseg_tapadl.analysis.plotting import WIDTH, figure_style, save_figure
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report.table import Cell, Table, write_tables
from mmseg_tapadl.workflows.sweep.runs import Run

Scores = dict[str, dict[str, dict[int, float]]]  # score -> arm -> seed -> value
_ATTENTION = {"stability": "attention stability", "head_similarity": "head similarity"}


def summarise(runs: Sequence[Run], folder: Path) -> Table:
    """Write summary.*, runs.* with the unrounded scores, and summary.png. Returns the summary."""
    scores, notes = _collect(runs)
    arms = list(dict.fromkeys(run.arm for run in runs))
    rows: list[list[Cell]] = [
        [
            arm,
            sum(run.arm == arm for run in runs),
            *(_spread(name, by_arm.get(arm, {})) for name, by_arm in scores.items()),
        ]
        for arm in arms
    ]
    note = "Mean ± sample standard deviation over seeds."
    summary = Table("summary", "Scores by arm", ["arm", "seeds", *scores], rows, [note, *notes])
    rows = [[run.arm, run.seed, *(each.get(run.arm, {}).get(run.seed) for each in scores.values())] for run in runs]
    write_tables([summary, Table("runs", "Scores by run", ["arm", "seed", *scores], rows, notes, digits=3)], folder)
    with figure_style():
        save_figure(_plot(arms, scores), folder / "summary.png")
    return summary


def _collect(runs: Sequence[Run]) -> tuple[Scores, list[str]]:
    scores: Scores = {}
    notes: dict[str, None] = {}
    photos: dict[tuple[str, str], Any] = {}
    for run in runs:
        entries = run.entries()
        found: dict[str, float | None] = {}
        if entries.keys() != run.sweep.benchmarks.keys():
            raise InputError(f"{run.folder} lacks a result. Run the sweep again.")
        for key, entry in entries.items():
            found |= {f"{key} {name}": entry[name] for name in entry["headline"]}
            fingerprint = entry["dataset"].get("fingerprint")
            if photos.setdefault((key, run.arm), fingerprint) != fingerprint:
                raise InputError(
                    f"{run.folder} was scored on other photos than its arm's first seed. Remove its results.json."
                )
            partial = ", partial" if entry["partial"] else ""
            notes[f"{key}: {entry['title']}, {entry['dataset']['images']} images{partial}."] = None
        if run.sweep.attention is not None and (analysis := run.analysis()):
            found |= {title: analysis["models"][0][name] for name, title in _ATTENTION.items()}
        for name, value in found.items():
            if value is not None:
                scores.setdefault(name, {}).setdefault(run.arm, {})[run.seed] = value
    return scores, list(notes)


def _spread(name: str, by_seed: dict[int, float]) -> str | None:
    values, digits = list(by_seed.values()), 3 if name in _ATTENTION.values() else 2
    if len(values) < 2:
        return f"{values[0]:.{digits}f}" if values else None
    return f"{statistics.mean(values):.{digits}f} ± {statistics.stdev(values):.{digits}f}"


def _plot(arms: Sequence[str], scores: Scores) -> Figure:
    across = min(len(scores), 3) or 1
    down = -(-len(scores) // across) or 1
    figure = Figure(figsize=(WIDTH, 0.3 + down * (0.7 + 0.3 * len(arms))))
    panels = figure.subplots(down, across, squeeze=False, sharey=True).ravel()
    for axes, (name, by_arm) in zip(panels, scores.items(), strict=False):
        for arm, by_seed in by_arm.items():
            values, place = list(by_seed.values()), arms.index(arm)
            axes.plot(values, [place] * len(values), "o", color="C0", alpha=0.6)
            axes.plot(statistics.mean(values), place, "|", color="black", markersize=15)
        axes.set_yticks(range(len(arms)), arms)
        axes.set(xlabel=name, ylim=(len(arms) - 0.5, -0.5))
        axes.locator_params("x", nbins=4)
    for axes in panels[len(scores) :]:
        axes.set_visible(False)
    figure.suptitle("A dot is a seed, and a bar the mean", fontsize="medium")
    return figure
