"""A section of the page for each group of comparable runs: its scores, differences, cost and provenance."""

import json
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from mmseg_tapadl.benchmarks.identity import why_incomparable
from mmseg_tapadl.benchmarks.intervals import difference
from mmseg_tapadl.description import portable
from mmseg_tapadl.evaluation.published import published_rows
from mmseg_tapadl.evaluation.report import breakdowns, diagnosis, plots
from mmseg_tapadl.evaluation.report.parts import Block, Section
from mmseg_tapadl.evaluation.report.runs import Run, blaming, verdict, warnings_of
from mmseg_tapadl.evaluation.report.table import Cell, Mean, Table

_OF_THE_MODEL = ("config", "checkpoint", "weight_set", "weights_sha256", "temperature", "device", "device_name")


def result_section(runs: Sequence[Run], groups: Sequence[Sequence[Run]], photos: bool) -> Section:
    """The section for some comparable runs. `groups` are those of all sections, in their order."""
    with blaming(runs):
        blocks = [
            _headline(runs),
            *_differences(runs),
            *breakdowns.curves(runs),
            *breakdowns.breakdowns(runs),
            *_secondary(runs),
            *diagnosis.reliability(runs),
            *_cost(runs),
            *diagnosis.confusion(runs),
            *diagnosis.by_image(runs),
            *diagnosis.worst_images(runs, photos),
            _provenance(runs),
        ]
        own_caveats = [[each.sentence for each in run.caveats if not each.of_the_data] for run in runs]
        warnings = [*warnings_of(runs), *_attributed(runs, own_caveats), *_lookalikes(runs, groups)]
        return Section(runs[0].result.title, blocks, runs[0].facts, warnings)


def _attributed(runs: Sequence[Run], sentences: Sequence[Sequence[str]]) -> Iterator[str]:
    """Each of the runs' sentences once, after the labels of those that have it."""
    for sentence in dict.fromkeys(sentence for own in sentences for sentence in own):
        yield f"{'; '.join(run.label for run, own in zip(runs, sentences, strict=True) if sentence in own)}: {sentence}"


def _lookalikes(runs: Sequence[Run], groups: Sequence[Sequence[Run]]) -> Iterator[str]:
    """Sections that a reader could take for the same benchmark."""

    def kind(run: Run) -> tuple:
        return run.entry["task"], run.entry["dataset"]["name"], run.entry["description"]["protocol"]["benchmark"]

    for number, group in enumerate(groups, 1):
        if group is not runs and kind(group[0]) == kind(runs[0]):
            reasons = (why_incomparable(own.entry, other.entry) for own in runs for other in group)
            yield f"Not comparable with section {number}: {next(filter(None, reasons))}."


def _score_table(name: str, title: str, runs: Sequence[Run], by_run: Sequence[dict], notes: list[str]) -> Table:
    """A row for each run and for each published model, and a column for each score that any run has."""
    columns = {key: score for scores in by_run for key, score in scores.items() if np.isfinite(score.value)}
    rows = [[run.label, *map(scores.get, columns), run.status] for run, scores in zip(runs, by_run, strict=True)]
    if lower := [score.name for score in columns.values() if score.lower_is_better]:
        notes.append(f"Lower is better for {', '.join(lower)}.")
    published = [row for row in published_rows(runs[0].entry) if row.keys() & columns]
    for row in published:
        rows.append([f"{row['model']} (published)", *(Mean(row.get(key), digits=1) for key in columns), "published"])
    if sources := "; ".join(dict.fromkeys(row["source"] for row in published)):
        notes.append(f"Published rows have the same data set, split and protocol, and were not reproduced ({sources}).")
    return Table(name, title, ["Model", *(score.name for score in columns.values()), "Status"], rows, notes)


def _headline(runs: Sequence[Run]) -> Block:
    by_run = [run.result.notes for run in runs]
    shared = [note for note in by_run[0] if all(note in own for own in by_run)]
    notes = ["Scores are percentages, with 95% intervals from resampling the images.", *shared]
    notes += _attributed(runs, [[note for note in own if note not in shared] for own in by_run])
    title = "Headline scores"
    return Block(title, tables=[_score_table("headline", title, runs, [run.result.scores for run in runs], notes)])


def _secondary(runs: Sequence[Run]) -> Iterator[Block]:
    temperatures = {run.label: run.entry["model"].get("temperature", 1) for run in runs}
    notes = [f"{label} has a temperature of {value:g}." for label, value in temperatures.items() if value != 1]
    table = _score_table("further_scores", "Further scores", runs, [run.result.secondary for run in runs], notes)
    if len(table.columns) > 2:
        yield Block(table.title, tables=[table])


def _differences(runs: Sequence[Run]) -> Iterator[Block]:
    first, *others = runs
    rows: list[list[Cell]] = []
    for run in others:
        for key, score in run.result.scores.items():
            if key in first.result.scores:
                gain = difference([score], [first.result.scores[key]])
                judged = verdict(gain, score.lower_is_better, run.result.dataset["images"])
                rows.append([run.label, score.name, gain, judged, first.label, run.status])
    if rows:
        note = (
            "Both models are scored on the same resamples of the images. A difference is called better or worse only "
            "if its 95% interval leaves out 0. The intervals do not cover the spread between training seeds."
        )
        title, columns = f"Difference from {first.label}", ["Model", "Score", "Difference", "Verdict", "From", "Status"]
        yield Block(title, tables=[Table("differences", title, columns, rows, [note])])


def _cost(runs: Sequence[Run]) -> Iterator[Block]:
    key, main = next(iter(runs[0].result.scores.items()))
    rows: list[list[Cell]] = []
    for run in runs:
        model = run.entry["model"]
        shape = " × ".join(map(str, model["input_shape"] or ())) or None
        billions = model["multiply_adds"] and model["multiply_adds"] / 1e9
        millions = model["parameters"] and model["parameters"] / 1e6
        rows.append([run.label, run.result.scores.get(key), millions, billions, shape, run.status])
    columns = ["Model", main.name, "Parameters, millions", "Multiply-adds, billions", "Input", "Status"]
    counted = [run for run in runs if run.entry["model"]["multiply_adds"] and key in run.result.scores]
    costs = [run.entry["model"]["multiply_adds"] / 1e9 for run in counted]
    table = Table("cost", "Score and cost", columns, rows, digits=3 if min(costs, default=1) < 0.1 else 2)
    caption = "Multiply-adds are those of one forward pass, on an image or a sliding window."
    if len({tuple(run.entry["model"]["input_shape"]) for run in counted}) > 1:
        caption += " The models' inputs differ in size, as the table shows."
    if len(counted) < 2:
        yield Block("Cost", caption, tables=[table])
        return
    if len(counted) < len(runs):
        caption += " Models that could not be counted are left out of the plot."
    plot = plots.against_cost(counted, costs, [run.result.scores[key] for run in counted], f"{main.name}, %")
    yield plots.block("Score against cost", caption, counted, plot, [table])


def _provenance(runs: Sequence[Run]) -> Block:
    records = [_record(run) for run in runs]
    fields = dict.fromkeys(field for record in records for field in record)
    rows = [[field, *(_text(record.get(field)) for record in records)] for field in fields]
    table = Table("provenance", "Provenance", ["Field", *(run.label for run in runs)], rows)
    return Block("Provenance", tables=[table], layout="record", folded=True)


def _record(run: Run) -> dict[str, Any]:
    entry, model, dataset = run.entry, run.entry["model"], run.entry["dataset"]
    return {
        "result": portable(run.path.parent.as_posix()),
        "entry": run.key,
        **{key: entry.get(key) for key in ("date", "benchmark", "protocol")},
        **{key: model.get(key) for key in (*_OF_THE_MODEL, "precision")},
        "data root": dataset["root"],
        "official set": "yes" if dataset["official"] else f"no: {dataset['why_unofficial']}",
        "hash of the images": dataset["fingerprint"],
        "hash of the labels": dataset.get("labels"),
        "test_cfg": (model.get("definition") or {}).get("test_cfg"),
        **entry["settings"],
        **entry["versions"],
    }


def _text(value: Any) -> str | None:
    return value if isinstance(value, str | None) else json.dumps(value, ensure_ascii=False)
