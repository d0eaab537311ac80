"""What a survey shows: its tables, a CSV row for each frame, and a page with the worst frames."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np

from mmseg_tapadl.benchmarks.iou import class_iou, mean_iou, percent, pixel_accuracy
from mmseg_tapadl.evaluation.report import plots
from mmseg_tapadl.evaluation.report.formats import csv_field
from mmseg_tapadl.evaluation.report.page import render
from mmseg_tapadl.evaluation.report.parts import Block, Key, Picture, Section
from mmseg_tapadl.evaluation.report.table import Table
from mmseg_tapadl.text import counted
from mmseg_tapadl.workflows.survey.agreement import Pair, Stretches

_WORST = 12
_POINTS = 50  # of the plot along the footage


def agreement_table(pair: Pair, stretches: Stretches, validation: Mapping[str, np.ndarray]) -> Table:
    """The agreement on the footage and on each condition of the validation set, as a whole and by class."""
    sets: dict = {"Footage": sum(own["counts"].sum(0) for own in stretches)}
    sets |= {f"Validation {name}".strip(): counts[0] for name, counts in validation.items()}
    rows: list[list] = [
        ["Agreement, as mIoU", *(float(mean_iou(counts)) for counts in sets.values())],
        ["Pixels that agree", *(float(pixel_accuracy(counts)) for counts in sets.values())],
    ]
    if validation:
        for place, name in enumerate(["model", "teacher"] if pair.teacher else ["model"], 1):
            rows.append([f"True mIoU of the {name}", None, *(float(mean_iou(c[place])) for c in validation.values())])
    by_class = np.array([class_iou(counts) for counts in sets.values()]).T.tolist()
    rows += [[f"Agreement on {name}", *own] for name, own in zip(pair.model.classes, by_class, strict=True)]
    return Table("agreement", _title(pair), ["In percent", *sets], rows, list(_notes(pair, bool(validation))), digits=1)


def write_frames(stretches: Stretches, classes: list[str], path: Path) -> None:
    """A row for each frame. It is written as the stretches are read, so that no more than one is in memory."""
    footage = stretches.footage
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        writer = csv.writer(file)
        by_class = [f"{what} {name}" for what in ("IoU of", "predicted share of") for name in classes]
        writer.writerow(map(csv_field, ["file", "frame", "seconds", "pixels that agree", "mIoU", *by_class]))
        for own in stretches:
            counts = own["counts"]
            shares = percent(counts[:, 2], counts[:, 2].sum(1, keepdims=True))
            values = np.column_stack(
                [own["seconds"], pixel_accuracy(counts), mean_iou(counts), class_iou(counts), shares]
            )
            for place, row in zip(own["places"].tolist(), values.round(3).tolist(), strict=True):
                source, number = footage.source(place)
                writer.writerow(map(csv_field, [footage.name(source), number, *row]))


def write_page(
    pair: Pair, stretches: Stretches, table: Table, validation: Mapping[str, np.ndarray], path: Path
) -> None:
    footage, reference = stretches.footage, "teacher" if pair.teacher else "model, on the mirror image"
    pictures = []
    for own in sorted(map(stretches.__getitem__, _worst(stretches, _WORST)), key=lambda own: own["lowest"]):
        (file, number), seconds = footage.source(own["places"][own["hardest"]]), own["seconds"][own["hardest"]]
        where = footage.name(file) + ("" if number is None else f", frame {number}, at {seconds:.1f} s")
        caption = f"{where}: {own['lowest']:.1f}% of the pixels agree"
        titles = dict(photo="frame", label=reference, prediction="model")
        pictures += [Picture(own[key].item().decode(), title, caption) for key, title in titles.items()]
    colours = ("#{:02x}{:02x}{:02x}".format(*colour) for colour in pair.model.palette)
    legend = [Key("■", colour, name) for colour, name in zip(colours, pair.model.classes, strict=True)]
    blocks = [
        Block("By class", tables=[table]),
        _timeline(stretches, validation),
        Block("The worst frames", "Near-duplicates are left out.", legend=legend, pictures=pictures, layout="triples"),
    ]
    facts = [counted(len(footage), "frame"), counted(len(footage.files), "file")]
    path.write_text(render("Survey", [Section(table.title, blocks, facts)], [pair.model.name]), "utf-8")


def _worst(stretches: Stretches, count: int) -> list[int]:
    """The numbers of up to `count` stretches, whose hardest frames are hard and unlike each other.

    Each next frame has the highest product of its share of disagreeing pixels and its distance from the nearest frame
    that is chosen already, in looks or in time.
    """
    disagreement, looks = map(
        np.array, zip(*((100 - own["lowest"], own["thumbnail"]) for own in stretches), strict=True)
    )
    numbers, distance = np.arange(len(stretches)), np.ones(len(stretches))
    chosen: list[int] = []
    for _ in range(min(count, len(stretches))):
        worth = (disagreement + 1e-3) * distance
        worth[chosen] = -1
        chosen.append(best := int(worth.argmax()))
        apart = np.abs(numbers - best) * count / len(stretches)  # 1 at the distance of evenly spaced frames
        distance = np.minimum(distance, np.minimum(1 - looks @ looks[best], apart).clip(0))
    return chosen


def _timeline(stretches: Stretches, validation: Mapping[str, np.ndarray]) -> Block:
    """It shows pixels, as the mIoU of a few frames depends mostly on how many classes they hold."""
    parts = min(_POINTS, len(stretches))
    counts: list = [0] * parts
    for number, own in enumerate(stretches):
        counts[number * parts // len(stretches)] += own["counts"].sum(0)
    places = (np.arange(parts) + 0.5) * len(stretches.footage) / parts
    levels = {f"validation {name}".strip(): float(pixel_accuracy(own[0])) for name, own in validation.items()}
    plot = plots.along(places, pixel_accuracy(np.array(counts)), levels, "surveyed frame", "pixels that agree, %")
    caption = "Each point pools the frames around it. They are numbered as the rows of frames.csv are."
    return Block("Along the footage", caption, pictures=[plot])


def _title(pair: Pair) -> str:
    if pair.teacher:
        return f"Agreement of {pair.model.name} with {pair.teacher.name}"
    return f"Agreement of {pair.model.name} with itself on mirror images"


def _notes(pair: Pair, has_validation: bool) -> Iterator[str]:
    learnt = pair.model.record.training.get("unlabelled", {})
    if not pair.teacher:
        yield (
            "This finds frames on which the model is unstable, and is no estimate of its accuracy: a model that sees "
            "nothing agrees with itself. Add --teacher for a check that follows the true score."
        )
    else:
        yield "Agreement follows the true score only roughly, and cannot show what both models miss."
        if learnt.get("teacher_weights") == pair.teacher.describe()["weights"]:
            yield "The model learnt from this teacher, so the agreement flatters it, most of all on its own footage."
        elif learnt.get("teacher_weights"):
            yield f"The model learnt from {learnt['teacher']}. If this teacher is related, the agreement flatters it."
    if not has_validation:
        yield "Name the model's config in front of it to see the same figures on its validation images."
