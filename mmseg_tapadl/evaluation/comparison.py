"""The paired differences between two models' results, and limits on how far a score may drop."""

from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from mmseg_tapadl.benchmarks.identity import why_incomparable
from mmseg_tapadl.benchmarks.intervals import difference
from mmseg_tapadl.benchmarks.result import Result, Score
from mmseg_tapadl.errors import InputError, suggestion
from mmseg_tapadl.evaluation.report.page import find_sources
from mmseg_tapadl.evaluation.report.runs import Run, blaming, comparable_models, read_trials, verdict, warnings_of
from mmseg_tapadl.evaluation.report.table import Table


class Side(NamedTuple):
    """One model: by the key of each benchmark, its run with each training seed."""

    label: str
    runs: Mapping[str, Sequence[Run]]


class Row(NamedTuple):
    """One score of both models. `kind` is "score", "secondary", "class", "class by condition" or a breakdown's axis."""

    key: str
    kind: str
    name: str
    old: Score
    new: float
    gain: Score
    images: int

    @property
    def names(self) -> set[str]:
        """What a limit may call it."""
        own = {self.name, self.old.label or self.name}
        return own | {f"{self.key}:{name}" for name in own}

    @property
    def drop(self) -> float:
        return self.gain.value if self.old.lower_is_better else -self.gain.value


def read_side(path: str | Path) -> Side:
    """The one model in a work folder or a results.json. A folder of its seeds, such as a sweep's arm, will do."""
    trials = [trial for file in find_sources([path], ())[0] for trial in read_trials(file)]
    models = [model for part in comparable_models(trials) for model in part]
    if len(models) != 1:
        raise InputError(f"{path} holds the results of {len(models)} models. Name the work folder of each.")
    (model,) = models
    if model.status or len({frozenset(trial.runs) for trial in model.trials}) > 1:
        raise InputError(f"Some runs in {path} have failed or are unfinished. Finish them first.")
    return Side(str(path), {key: [trial.runs[key] for trial in model.trials] for key in model.trials[0].runs})


def sides_of(results: Sequence[Mapping[str, dict]]) -> list[Side]:
    """The models that one command has scored, from each one's entries by key. Namesakes are numbered."""
    runs = [{key: [Run(Path(), key, entry)] for key, entry in entries.items()} for entries in results]
    names = [next(iter(own.values()))[0].name for own in runs]
    labels = [f"{name} ({number})" if names.count(name) > 1 else name for number, name in enumerate(names, 1)]
    return list(map(Side, labels, runs))


def compare(
    old: Side, new: Side, limits: Mapping[str, float] | None = None, by_class: bool = True
) -> tuple[Table, list[str]]:
    """The table of `new` against `old`, and a sentence for each limit that is exceeded.

    `limits` gives the points that a score may drop, by name. Results that cannot be compared raise an `InputError`.
    """
    limits, shared = limits or {}, [key for key in old.runs if key in new.runs]
    if not shared:
        raise InputError(
            f"{old.label} has results for {', '.join(old.runs)}, and {new.label} for {', '.join(new.runs)}. "
            "Score both with the same command."
        )
    rows: list[Row] = []
    notes = []
    for key in shared:
        runs = [*old.runs[key], *new.runs[key]]
        with blaming(runs):
            if reason := why_incomparable(runs[0].entry, runs[-1].entry):
                raise InputError(f"`{key}` of {old.label} and of {new.label} cannot be compared, as {reason}.")
            rows += _rows(key, old.runs[key], new.runs[key])
        notes += warnings_of(runs)
        for side in old, new:
            notes += [f"{side.label}: {each.sentence}" for each in side.runs[key][0].caveats if not each.of_the_data]
    for key in [key for key in old.runs if key not in shared]:
        if any(row.names & limits.keys() for row in _rows(key, old.runs[key], old.runs[key])):
            raise InputError(f"A limit applies to `{key}` of {old.label}, which {new.label} lacks. Score that too.")
        notes.append(f"{new.label} has no result for `{key}`.")
    known = {name for row in rows for name in row.names}
    for name in limits:
        if name not in known:
            usual = ", ".join(dict.fromkeys(row.name for row in rows if "class" not in row.kind))
            hint = suggestion(name, known) or f" They have {usual}, and their classes."
            raise InputError(f"{name} is not a score, condition or class of both results.{hint}")
    passed = [
        f"FAILED: {row.name} of {new.label} is worse by {row.drop:.2f} (benchmark {row.key}, limit {limits[name]:g})."
        for row in rows
        for name in sorted(row.names & limits.keys())
        if row.drop > limits[name] + 1e-9
    ]
    hidden = ("secondary", "class by condition", *(() if by_class else ("class",)))
    cells: list[list] = [
        [row.key, _title(row), row.old.value, row.new, row.gain, verdict(row.gain, row.old.lower_is_better, row.images)]
        for row in rows
        if row.kind not in hidden or row.names & limits.keys()
    ]
    seeds = min(len(side.runs[shared[0]]) for side in (old, new)) > 1
    covers = "the images and the training seeds" if seeds else "the images, but not training seeds"
    notes = [f"The 95% intervals cover {covers}.", *dict.fromkeys(notes)]
    columns = ["Benchmark", "Score", f"Old: {old.label}", f"New: {new.label}", "Difference", "Verdict"]
    return Table("comparison", f"{new.label} against {old.label}", columns, cells, notes), passed


def _rows(key: str, old: Sequence[Run], new: Sequence[Run]) -> Iterator[Row]:
    """The scores that are defined in all of these runs."""
    by_run = [_scores(run.result) for run in (*old, *new)]
    for place, first in by_run[0].items():
        scores = [own.get(place, Score(np.nan)) for own in by_run]
        values = np.array([score.value for score in scores])
        if np.isfinite(values).all():
            before = Score(values[: len(old)].mean(), first.label, first.lower_is_better)
            gain = difference(scores[len(old) :], scores[: len(old)])
            yield Row(key, *place, before, float(values[len(old) :].mean()), gain, old[0].result.dataset["images"])


def _scores(result: Result) -> dict[tuple[str, str], Score]:
    """By (kind, name). Of the breakdowns along one axis, the first metric of the first one counts."""
    found = {("score", key): score for key, score in result.scores.items()}
    done = {"class"}
    for table in result.breakdowns:
        if table.axis in done:
            continue
        done.add(table.axis)
        for name, score in next(iter(table.columns.values())).items():
            found[table.axis, name] = Score(score.values, "", table.lower_is_better, False, score.interval)
    found |= {("class", name): Score(iou) for name, iou in result.details.get("IoU", {}).items()}
    for condition in result.details.get("conditions", ()):
        own = result.sets[condition]["IoU"]
        found |= {("class by condition", f"{condition}/{name}"): Score(iou) for name, iou in own.items()}
    return found | {("secondary", key): score for key, score in result.secondary.items()}


def _title(row: Row) -> str:
    if row.kind.startswith("class"):
        return f"IoU of {row.name}"
    return row.old.label or row.name
