"""Where a segmentor fails: its reliability, its confusion, each image's scores, and the worst images.

Each part is left out for a run whose entry lacks it.
"""

from collections.abc import Iterator, Sequence

import numpy as np
from matplotlib import colormaps

from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.evaluation.report import plots
from mmseg_tapadl.evaluation.report.parts import Block, HeatMap, Key, Picture, heat_cell
from mmseg_tapadl.evaluation.report.runs import Run
from mmseg_tapadl.evaluation.report.table import Cell, Table
from mmseg_tapadl.evaluation.results import PICTURES, picture

_MOST_CLASSES = 40  # in a drawn matrix
_WINS = 10


def reliability(runs: Sequence[Run]) -> Iterator[Block]:
    if not (runs := [run for run in runs if any(run.entry.get("reliability", {}).get("share", ()))]):
        return
    bins: list[list[Cell]] = [
        [run.label, *row]
        for run in runs
        for row in zip(*(run.entry["reliability"][key] for key in ("confidence", "accuracy", "share")), strict=True)
        if row[-1]
    ]
    table = Table("reliability", "Reliability", ["Model", "Confidence", "Accuracy", "Share of the pixels"], bins)
    caption = "A model below the diagonal is too sure of itself. A mark's area grows with its share of the pixels."
    yield plots.block("Reliability", caption, runs, plots.reliability(runs), [table])


def confusion(runs: Sequence[Run]) -> Iterator[Block]:
    """Each model's confusion matrix. All share one CSV file, so that a report on many models writes no more files."""
    if not (runs := [run for run in runs if run.entry.get("confusion")]):
        return
    classes = runs[0].entry["dataset"]["classes"]
    every: list[list[Cell]] = []
    for run in runs:
        precision, recall = run.entry["precision"], run.entry["recall"]
        names, counts = run.entry["dataset"]["classes"], np.array(run.entry["confusion"])
        every += [
            [run.label, name, precision[name], recall[name], *row]
            for name, row in zip(names, counts.tolist(), strict=True)
        ]
        columns = ["Model", "Label", "Precision", "Recall", *(f"predicted {name}" for name in classes)]
        yield Block(
            f"Confusion matrix of {run.label}",
            "Each row shows what the pixels of one label were taken for, so the diagonal is the recall.",
            heat_maps=[_matrix(run, counts)],
            sheets=[Table("confusion", "Confusion matrix", columns, every)] if run is runs[-1] else [],
            layout="matrix",
            folded=len(runs) > 2,
        )


def _matrix(run: Run, counts: np.ndarray) -> HeatMap:
    names, colours = run.entry["dataset"]["classes"], colormaps["Blues"]
    present = np.flatnonzero(counts.sum(0) + counts.sum(1))
    shown = np.sort(present[np.argsort(-counts.sum(1)[present], kind="stable")][:_MOST_CLASSES])

    def cell(value: float | None) -> tuple[str, str, str]:
        if value is None or value < 0.5:
            return "" if not value else "·", "transparent", "inherit"
        return heat_cell(f"{value:.0f}", colours(value / 100))

    def plain(value: float | None) -> tuple[str, str, str]:
        return "–" if value is None else f"{value:.0f}", "#edf0f4", "inherit"

    shares = 100 * counts / np.maximum(counts.sum(1, keepdims=True), 1)
    rows = [(names[at], [*map(cell, shares[at, shown]), plain(run.entry["recall"][names[at]])]) for at in shown]
    rows.append(("precision", [*(plain(run.entry["precision"][names[at]]) for at in shown), cell(None)]))
    title = f"The {len(shown)} most frequent of {len(present)} classes" if len(shown) < len(present) else ""
    columns = [*(names[at] for at in shown), "recall"]
    return HeatMap(title, columns, rows, colours, ("0", "100"), "% of the label", "label ↓ predicted →")


def by_image(runs: Sequence[Run]) -> Iterator[Block]:
    """A row for each image, and for each other model the images where it and the first are furthest apart."""
    if not (runs := [run for run in runs if run.entry.get("photos")]):
        return
    first, *others = runs
    own = first.entry["photos"]
    named = [key for key in ("image", "condition", "label") if key in own]
    columns = {key.capitalize(): own[key] for key in named}
    for run in runs:
        for key, values in run.entry["photos"].items():
            if key not in named:
                name = _image_score(run, key)
                columns[f"{run.label} {name}" if others else name] = values
    rows = [list(row) for row in zip(*columns.values(), strict=True)]
    sheets = [Table("photos", "Scores by image", list(columns), rows)]
    caption = "Among the report's tables, this section's photos.csv has a row for each image."
    if "mIoU" not in own or not others:
        yield Block("Scores by image", caption, sheets=sheets)
        return
    for number, run in enumerate(others, 2):
        gains = np.array(run.entry["photos"]["mIoU"], float) - np.array(own["mIoU"], float)
        summary = f"{run.label} is ahead on {(gains > 0).sum()} images, and behind on {(gains < 0).sum()}."
        tables = _wins(run, first, gains, f"wins_{number}"), _wins(first, run, -gains, f"losses_{number}")
        yield Block(
            f"Where {run.label} and {first.label} differ most",
            f"{summary} {caption}",
            tables=[table for table in tables if table.rows],
            sheets=sheets if run is others[0] else [],
            folded=len(others) > 1,
        )


def _image_score(run: Run, key: str) -> str:
    """The heading of a score by image. The main one needs its label only where a clean one stands beside it."""
    score = (run.result.scores | run.result.secondary).get(key)
    return key if score is None or (key == "mIoU" and "clean_mIoU" not in run.entry["photos"]) else score.name


def _wins(winner: Run, loser: Run, gains: np.ndarray, name: str) -> Table:
    ahead, behind = winner.entry["photos"], loser.entry["photos"]
    rows: list[list[Cell]] = [
        [ahead["image"][at], ahead["mIoU"][at], behind["mIoU"][at], Score(gains[at], signed=True)]
        for at in np.argsort(-gains, kind="stable")[:_WINS]
        if gains[at] > 0
    ]
    title = f"Images where {winner.label} wins most"
    return Table(name, title, [title, f"mIoU of {winner.label}", f"mIoU of {loser.label}", "Difference"], rows)


def worst_images(runs: Sequence[Run], photos: bool) -> Iterator[Block]:
    for number, run in enumerate(runs, 1):
        if not (worst := run.entry.get("worst")):
            continue
        title, folded = f"Worst images of {run.label}", len(runs) > 2
        pictures = [
            Picture(found, part, f"mIoU {row['mIoU']:.1f} on {row['set']}: {row['image']}")
            for row in (worst if photos else ())
            for part in PICTURES
            if (found := picture(run.path.parent, row[part]))
        ]
        if len(pictures) < 3 * len(worst):
            rows = [[row["image"], row["set"], row["mIoU"]] for row in worst]
            caption = "Their pictures are not beside the result." if photos else "A report with --photos shows them."
            table = Table(f"worst_{number}", title, ["Image", "Set", "mIoU"], rows)
            yield Block(title, caption, tables=[table], folded=folded)
            continue
        dataset = run.entry["dataset"]
        colours = ["#{:02x}{:02x}{:02x}".format(*colour) for colour in dataset["palette"]]
        keys = [Key("■", colour, name) for name, colour in zip(dataset["classes"], colours, strict=False)]
        legend = [*keys, Key("■", "#000000", "ignored")]
        yield Block(title, legend=legend, pictures=pictures, layout="triples", folded=folded)
