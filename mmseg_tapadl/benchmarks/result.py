"""What a benchmark returns, and its form as an entry of results.json.

The terminal and the report draw any `Result`, and know no benchmark by name.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from mmseg_tapadl.errors import InputError

# The usual metrics: key -> its label, and whether lower is better.
_METRICS = {
    "clean_mIoU": ("clean mIoU", False),
    "mean_mIoU": ("mean of conditions", False),
    "aAcc": ("pixel accuracy", False),
    "top1": ("top-1", False),
    "top5": ("top-5", False),
    "clean_top1": ("clean top-1", False),
    "FPR95": ("FPR at 95%", True),
    "AUPR_success": ("AUPR of success", False),
    "AUPR_error": ("AUPR of error", False),
    **{key: (key, True) for key in ("ECE", "CD", "rCD", "mCE", "mFR", "mFP")},
}
RESULT_KEYS = ("title", "task", "partial", "protocol", "dataset", "settings", "sets")
# What every entry of results.json holds, with its type. Its scores and a benchmark's `details` are further keys.
ENTRY_TYPES: dict[str, Any] = {
    **dict.fromkeys(("key", "benchmark", "task", "title", "date"), str),
    **dict.fromkeys(("variant", "headline", "lower_is_better"), list),
    **dict.fromkeys(("intervals", "resamples", "layout", "sets", "dataset", "settings"), dict),
    **dict.fromkeys(("model", "training", "description", "options", "versions"), dict),
    **dict(protocol=str | None, partial=bool),
}


@dataclass
class Score:
    """A value in percent, with its values on the bootstrap resamples of the images where it has them.

    Attributes:
        values: a number, or the value followed by its resamples, as `resampled_sums` gives them. NaN is undefined.
        label: its name for a reader. The default is its key.
        lower_is_better: which way the report's verdicts and bold figures go.
        estimated: it comes from a sample of the benchmark's work.
        interval: the ends of its 95% interval, which are NaN if it has none. The default comes from the resamples.
        signed: it is a difference, so a table shows its plus sign.
    """

    values: Any
    label: str = ""
    lower_is_better: bool = False
    estimated: bool = False
    interval: Sequence[float] = ()
    signed: bool = False

    def __post_init__(self) -> None:
        self.values = np.array(self.values, float, ndmin=1)
        self.interval = np.array(self.interval, float).tolist() or percentiles(self.values[1:])

    @property
    def value(self) -> float:
        return float(self.values[0])

    @property
    def name(self) -> str:
        return f"estimated {self.label}" if self.estimated else self.label

    @property
    def resampled(self) -> np.ndarray:
        """`values`, or the value alone where the resamples give no interval."""
        return self.values if np.isfinite(self.interval).all() else self.values[:1]


@dataclass
class Breakdown:
    """Scores along one named axis, such as by class or by condition.

    Attributes:
        axis: what a row is, such as "class".
        columns: a metric's label -> row -> a `Score` or its values. The report plots the first metric.
        caption: a sentence on how to read the first metric.
        lower_is_better: of the first metric.
    """

    axis: str
    columns: Mapping[str, Mapping[str, Any]]
    caption: str = ""
    lower_is_better: bool = False

    def __post_init__(self) -> None:
        self.columns = _map_cells(self.columns, lambda cell: cell if isinstance(cell, Score) else Score(cell))

    @property
    def title(self) -> str:
        return f"{next(iter(self.columns))} by {self.axis}"


@dataclass(kw_only=True)
class Curves(Breakdown):
    """A breakdown of one metric whose columns are steps of growing strength, so that each row is a curve.

    Attributes:
        metric: its label.
        step: what a column is, such as "severity".
        clean: the value before the first step, if there is one.
    """

    metric: str
    step: str
    clean: float | None = None

    @property
    def title(self) -> str:
        return f"{self.metric} by {self.axis} and {self.step}"


@dataclass
class Result:
    """One model's scores on one benchmark.

    Attributes:
        scores: the headline scores by key, with the main one first. Each gets a column of the main table.
        secondary: further scores of the whole benchmark, by key.
        breakdowns: scores along one axis.
        curves: scores along two axes.
        facts: short phrases on what was scored, such as "corruption seed 0".
        notes: sentences on how to read the scores.
        details: further keys of the entry, as plain data.
        title: the data's name for a reader.
        partial: it leaves out images, or departs from the protocol.
    """

    title: str
    task: str
    partial: bool
    protocol: str | None
    dataset: dict[str, Any]
    settings: dict[str, Any]
    sets: dict[str, dict[str, Any]]
    scores: dict[str, Score] = field(default_factory=dict)
    secondary: dict[str, Score] = field(default_factory=dict)
    breakdowns: list[Breakdown] = field(default_factory=list)
    curves: list[Curves] = field(default_factory=list)
    facts: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> "Result":
        """The result that an entry of `read_result` holds."""

        def read(table: Mapping[str, Any]) -> dict[str, Any]:
            columns = _map_cells(table["columns"], lambda own: stored_score(entry, own) if type(own) is str else own)
            return dict(table, columns=columns)

        layout = entry["layout"]
        every = {key: replace(stored_score(entry, key), **own) for key, own in layout["scores"].items()}
        return cls(
            **{key: entry[key] for key in RESULT_KEYS},
            scores={key: every.pop(key) for key in entry["headline"]},
            secondary=every,
            breakdowns=[Breakdown(**read(table)) for table in layout["breakdowns"]],
            curves=[Curves(**read(table)) for table in layout["curves"]],
            facts=list(layout["facts"]),
            notes=list(layout["notes"]),
            details=dict(entry),
        )

    def as_entry(self) -> dict[str, Any]:
        """The benchmark's part of an entry. A table's cell is a number, or the name of its values in `resamples`."""
        every = labelled({**self.scores, **self.secondary})
        tables = (key for key, value in self.details.items() if isinstance(value, dict | list))
        if taken := every.keys() & {*ENTRY_TYPES, *tables}:
            raise InputError(
                f"`{min(taken)}` is a reserved key in results.json. Give the benchmark's score another name."
            )
        named = {key: score for key, score in every.items() if key in self.scores or len(score.values) > 1}

        def store(name: str, score: Score, axis: str) -> str | float:
            if len(score.values) == 1:
                return score.value
            while name in named or name in every:
                name = f"{axis}/{name}"
            named[name] = score
            return name

        def stored(table: Breakdown) -> dict[str, Any]:
            columns = {}
            for number, (column, rows) in enumerate(replace(table).columns.items()):  # which converts added cells
                end = "" if number == 0 and not isinstance(table, Curves) else f"/{column}"
                columns[column] = {row: store(row + end, score, table.axis) for row, score in rows.items()}
            return dict(vars(table), columns=columns)

        layout = dict(
            scores={
                key: dict(label=score.label, lower_is_better=score.lower_is_better, estimated=score.estimated)
                for key, score in every.items()
            },
            breakdowns=[stored(table) for table in self.breakdowns],
            curves=[stored(table) for table in self.curves],
            facts=self.facts,
            notes=self.notes,
        )
        values = {key: score.value for key, score in every.items()}
        return {
            **values,
            "headline": list(self.scores),
            "lower_is_better": [key for key in self.scores if every[key].lower_is_better],
            "intervals": {key: self._interval(score) for key, score in named.items()},
            **{key: getattr(self, key) for key in RESULT_KEYS},
            **{key: value for key, value in self.details.items() if key not in (*values, *ENTRY_TYPES)},
            "layout": layout,
            "resamples": {key: [score.value, *score.values[1:].round(4).tolist()] for key, score in named.items()},
        }

    def _interval(self, score: Score) -> Sequence[float | None]:
        """The interval to store. A score of one image has none: a resample lacks that image or repeats its value."""
        resamples = score.values[1:][np.isfinite(score.values[1:])]
        is_part_of_one = 0 < len(resamples) < len(score.values) - 1 and np.ptp(resamples) < 1e-9
        return [None, None] if is_part_of_one or self.dataset["images"] == 1 else score.interval


def labelled(scores: Mapping[str, Any]) -> dict[str, Score]:
    """Values or scores by key, as scores with labels. A usual metric's key gives its label and its direction."""
    found = {}
    for key, score in scores.items():
        label, lower_is_better = _METRICS.get(key, (key, False))
        if not isinstance(score, Score):
            score = Score(score, lower_is_better=lower_is_better)
        found[key] = replace(score, label=score.label or label)
    return found


def columns_of(rows: Mapping[str, Mapping[str, Any]], keys: Sequence[str]) -> dict[str, dict[str, Any]]:
    """A breakdown's columns, from each row's values by key. A key without any value gives none."""
    columns = {_METRICS.get(key, (key,))[0]: {name: row.get(key) for name, row in rows.items()} for key in keys}
    return {label: cells for label, cells in columns.items() if np.isfinite(np.array([*cells.values()], float)).any()}


def stored_score(entry: Mapping[str, Any], key: str) -> Score:
    if key in entry["resamples"]:
        return Score(entry["resamples"][key], interval=entry["intervals"][key])
    return Score(entry[key])


def percentiles(resamples: np.ndarray) -> list[float]:
    """The ends of the 95% interval, or NaN without any finite resample."""
    resamples = resamples[np.isfinite(resamples)]
    return np.percentile(resamples, [2.5, 97.5]).tolist() if len(resamples) else [np.nan, np.nan]


def _map_cells(columns: Mapping[str, Mapping[str, Any]], change: Callable) -> dict[str, dict[str, Any]]:
    return {str(column): {str(row): change(cell) for row, cell in rows.items()} for column, rows in columns.items()}
