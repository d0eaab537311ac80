"""The tables that a paper prints: models by benchmarks, and models by conditions. `sweep` and `report` share them."""

import re
import statistics
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain

from mmseg_tapadl.benchmarks.intervals import difference
from mmseg_tapadl.benchmarks.result import Score
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.evaluation.report.runs import FEWEST_IMAGES, Model, Run, blaming, warnings_of
from mmseg_tapadl.evaluation.report.table import Cell, Mean, Table, is_defined, without_folders
from mmseg_tapadl.text import counted

ServerScores = Mapping[str, Mapping[str, Sequence[float]]]  # benchmark -> model -> its score with each seed
_SERVER = "From a test server, as entered by the user, and not measured here."
_SPREAD = "Scores are percentages, as the mean ± the sample standard deviation over seeds."
_LONGEST_REASON = 200


@dataclass
class Column:
    """One score of one benchmark. `seeds` and `marks` are by the model's label."""

    group: str
    name: str
    lower_is_better: bool = False
    seeds: dict[str, list[Score]] = field(default_factory=dict)
    marks: dict[str, list[str]] = field(default_factory=dict)

    def add(self, model: Model, score: Score, marks: Sequence[str]) -> None:
        if is_defined(score.value):
            self.seeds.setdefault(model.label, []).append(score)
            self.marks[model.label] = list(dict.fromkeys([*self.marks.get(model.label, ()), *marks]))


def main_tables(parts: Sequence[list[Model]], name: str, baselines: Sequence[str], server: ServerScores) -> list[Table]:
    """The table `name`, and `conditions` if there are any, for each of the `comparable_models`: `<name>_2` and so on.

    Each model is compared with the last of the `baselines` above it. Without any, the first model is the baseline.
    """
    labels = [model.label for models in parts for model in models]
    for label in baselines:
        check_choice("The baseline", label, labels)
    for label in (label for scores in server.values() for label in scores):
        check_choice("The model of a server's score", label, labels)
    tables = []
    for number, models in enumerate(parts, 1):
        with blaming([run for model in models for run in model.runs]):
            columns = [*score_columns(models), *_server_columns(models, server)]
            made = [_table(name, "Models by benchmarks", models, columns, baselines, *_facts(models))]
            if columns := score_columns(models, _conditions):
                made.append(_table("conditions", "Models by conditions", models, columns, baselines, {}, []))
        if len(parts) > 1:
            note = f"Table {number} of {len(parts)}. The others' models were scored on other data or in another way."
            end = f"_{number}" if number > 1 else ""
            made = [replace(table, name=table.name + end, notes=[*table.notes, note]) for table in made]
        tables += made
    return tables


def score_columns(
    models: Sequence[Model], scores_of: Callable[[Run], Mapping[str, Score]] = lambda run: run.result.scores
) -> list[Column]:
    """A column for each score of each benchmark. By default those are the headline scores."""
    columns: dict[str, dict[str, Column]] = {}
    for model in models:
        for trial in model.scored:
            for run in trial.runs.values():
                marks = [*trial.marks, *(each.sentence for each in run.caveats if not each.of_the_data)]
                for key, score in scores_of(run).items():
                    column = Column(_group(run), score.name, score.lower_is_better)
                    columns.setdefault(run.key, {}).setdefault(key, column).add(model, score, marks)
    return [column for own in columns.values() for column in own.values()]


def _conditions(run: Run) -> dict[str, Score]:
    """The main score under each condition and then the headline scores, or nothing without conditions."""
    for breakdown in run.result.breakdowns:
        if breakdown.axis == "condition":
            rows, lower = next(iter(breakdown.columns.values())), breakdown.lower_is_better
            own = {f"/{name}": replace(score, label=name, lower_is_better=lower) for name, score in rows.items()}
            return own | run.result.scores
    return {}


def _server_columns(models: Sequence[Model], server: ServerScores) -> list[Column]:
    columns = []
    for benchmark, scores in server.items():
        if any(run.key == benchmark for model in models for run in model.runs):
            raise InputError(f"{benchmark} is already the name of a measured result. Give the server's scores another.")
        columns.append(Column(benchmark, "server score"))
        for model in models:
            for value in scores.get(model.label, ()):
                columns[-1].add(model, Score(value), [_SERVER])
    return [column for column in columns if column.seeds]


def _group(run: Run) -> str:
    """A benchmark's heading. It holds the caveats of the whole column, so that they survive in CSV and in a copy."""
    name = run.key.replace("+protocol=quick", "")  # which the label `estimate` says
    return f"{name} ({', '.join(run.data_labels)})" if run.data_labels else run.key


def _table(
    name: str, title: str, models: list[Model], columns: list[Column], named: Sequence[str], facts: dict, more: list
) -> Table:
    """`named` are the baselines. `facts` are further columns by name, which `more` notes explain."""
    baselines = _baselines(models, named)
    cells = [_cells(column, models, baselines) for column in columns]
    notes = [_SPREAD if any(len(model.scored) > 1 for model in models) else "Scores are percentages."]
    if any(cell.best for own in cells for cell in own):
        lower = dict.fromkeys(column.name for column in columns if column.lower_is_better)
        notes.append("The best is bold" + (f", and lower is better for {', '.join(lower)}." if lower else "."))
    if any(cell.difference for own in cells for cell in own):
        notes.append(_difference_note(models, baselines))
    shown, runs = {column.group for column in columns}, [run for model in models for run in model.runs]
    keys = dict.fromkeys(run.key for run in runs if _group(run) in shown)
    notes += [_data_note([run for run in runs if run.key == key]) for key in keys]
    if any(model.status for model in models):
        facts = dict(facts, Status=[model.status for model in models])
    rows = [[model.label, len(model.scored), *own] for model, *own in zip(models, *cells, *facts.values(), strict=True)]
    names = ["Model", "Seeds", *(column.name for column in columns), *facts]
    groups = ["", "", *(column.group for column in columns), *("" for _ in facts)]
    return Table(name, title, names, rows, [*notes, *_failure_notes(models), *more], groups=groups)


def _baselines(models: Sequence[Model], named: Sequence[str]) -> dict[str, str]:
    """By the label of each model that has one, its baseline's."""
    labels = [model.label for model in models]
    present = [label for label in labels if label in named] if named else labels[:1]
    found, baseline = {}, next(iter(present), None)
    for label in labels:
        if label in present:
            baseline = label
        elif baseline is not None:
            found[label] = baseline
    return found


def _cells(column: Column, models: Sequence[Model], baselines: Mapping[str, str]) -> list[Mean]:
    cells = []
    for model in models:
        if not (seeds := column.seeds.get(model.label)):
            cells.append(Mean(None, instead="failed" if model.status == "failed" else ""))
            continue
        marks, other = list(column.marks[model.label]), column.seeds.get(baselines.get(model.label, ""))
        if len(seeds) != len(model.scored):
            marks.append(f"From {counted(len(seeds), 'seed')}.")
        gain = difference(seeds, other) if other else None
        cells.append(replace(_mean([seed.value for seed in seeds]), difference=gain, marks=marks))
    # The seeds that survived would flatter a model. Values that print alike are equally good.
    rivals = {at: round(cell.value, 2) for at, cell in enumerate(cells) if cell.value is not None}
    rivals = {at: value for at, value in rivals.items() if not any(trial.failure for trial in models[at].trials)}
    best = (min if column.lower_is_better else max)(rivals.values()) if len(rivals) > 1 else None
    return [replace(cell, best=at in rivals and rivals[at] == best) for at, cell in enumerate(cells)]


def _mean(values: Sequence[float], digits: int | None = None) -> Mean:
    deviation = statistics.stdev(values) if len(values) > 1 else None
    return Mean(statistics.fmean(values) if values else None, deviation, digits=digits)


def _difference_note(models: Sequence[Model], baselines: Mapping[str, str]) -> str:
    names, counts = list(dict.fromkeys(baselines.values())), {len(model.scored) for model in models} - {0}
    source = names[0] if len(names) == 1 else f"the last of {' and '.join(names)} above it"
    covers = "the images, but not over seeds" if counts == {1} else "the images and the seeds"
    note = f"With each score stands its difference from {source}, and the 95% interval of that over {covers}."
    if 1 in counts and len(counts) > 1:
        note += " Where either model has one seed, it covers the images only."
    return note


def _failure_notes(models: Sequence[Model]) -> list[str]:
    """A note for each failure, with the first sentence of its reason. The sweep has printed all of it."""
    seeds: dict[tuple[str, str], list[str]] = {}
    for model in models:
        for trial in model.trials:
            if trial.failure:
                reason = re.split(r"\.\s|\n", without_folders(trial.failure))[0][:_LONGEST_REASON].rstrip(".")
                seeds.setdefault((model.label, reason), []).append(str(trial.seed))
    return [f"{label}, seed {' and '.join(own)}, failed: {reason}." for (label, reason), own in seeds.items()]


def _data_note(runs: Sequence[Run]) -> str:
    first = runs[0]
    sentences = [f"{first.key}: {', '.join([first.result.title, *first.facts])}.", *warnings_of(runs)]
    if first.result.dataset["images"] < FEWEST_IMAGES:
        sentences.append("So few images give intervals that are too narrow.")
    return " ".join(sentences)


def _facts(models: Sequence[Model]) -> tuple[dict[str, Sequence[Cell]], list[str]]:
    """The columns of each model's cost, of its total batch if these differ, and of its `extras`, with their notes."""
    columns: dict[str, Sequence[Cell]] = {}
    costs: list[dict] = [model.runs[0].entry["model"] if model.runs else {} for model in models]
    for key, name, unit in ("parameters", "Params (M)", 1e6), ("multiply_adds", "FLOPs (G)", 1e9):
        values = [cost[key] / unit if cost.get(key) else None for cost in costs]
        if known := [value for value in values if value]:
            columns[name] = [Mean(value, digits=3 if min(known) < 1 else 1) for value in values]
    sizes = [" × ".join(map(str, (cost.get("input_shape") or ())[1:])) for cost in costs]
    counted = {size: None for size, cost in zip(sizes, costs, strict=True) if cost.get("multiply_adds")}
    if len(counted) > 1:
        columns["Input"] = sizes
    batches = [model.scored[0].training.get("total_batch") if model.scored else None for model in models]
    if len(set(batches) - {None}) > 1:
        columns["Total batch"] = batches
    for name in dict.fromkeys(name for model in models for name in model.extras):
        own = [model.extras.get(name, ()) for model in models]
        columns[name] = [_mean(values, digits=3 if max(chain(*own)) < 2 else 1) for values in own]
    return columns, [f"FLOPs are the multiply-adds of one pass on {' or '.join(counted)} pixels."] if counted else []
