"""A sweep's tables and figures: each arm's scores, and a curve for each number that it varies."""

import re
import statistics
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from mmengine.config import Config

from mmseg_tapadl.description import digest, plain
from mmseg_tapadl.evaluation.report.formats import SUFFIXES, write_tables
from mmseg_tapadl.evaluation.report.main_table import main_tables, score_columns
from mmseg_tapadl.evaluation.report.runs import Model, Trial, comparable_models, read_trials
from mmseg_tapadl.evaluation.report.sweep_folder import PLAN
from mmseg_tapadl.evaluation.report.table import Cell, Table, one_line
from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.outputs import OutputFolder
from mmseg_tapadl.plotting import WIDTH, figure_style, save_figure
from mmseg_tapadl.workflows.sweep.definition import Sweep, dotted
from mmseg_tapadl.workflows.sweep.runs import SweepRun

_ATTENTION = {"stability": "attention stability", "head_similarity": "head similarity"}
Scores = Mapping[str, Mapping[str, Sequence[float]]]  # score -> arm -> its value with each seed


class Curve(NamedTuple):
    """Scores against one `setting`. Each of `lines` gives its value in some arms that differ in nothing else."""

    setting: str
    lines: list[dict[str, float]]


def output_folder(folder: Path) -> OutputFolder:
    """The folder for the summary. It is refused if a file of the user's lies where the main ones will go."""
    names = [f"{name}.{suffix}" for name in ("summary", "runs") for suffix in SUFFIXES]
    names += ["summary.png", "summary.pdf", "summary.svg"]
    if not (folder / PLAN).exists() and any(folder.glob("*/seed*.py")):  # a sweep that kept no record of its tables
        for path in filter(Path.exists, map(folder.joinpath, names)):
            path.rename(path.with_name(f"earlier_{path.name}"))
    output = OutputFolder(folder, "sweep")
    output.check(names)
    return output


def summarise(runs: Sequence[SweepRun], output: OutputFolder) -> list[Table]:
    """Write the main tables, `runs.*` with each run's own scores, and the figures. Returns the main tables."""
    sweep = runs[0].sweep
    parts = comparable_models(_trial(run) for arm in sweep.arms for run in runs if run.arm == arm)
    baselines = [model.label for models in parts for model in models if model.name in sweep.baselines]
    tables = main_tables(parts, "summary", baselines, {})
    with output.writing() as staging, figure_style():
        write_tables(tables, staging)
        for number, models in enumerate(parts, 1):
            end = f"_{number}" if number > 1 else ""
            write_tables([_by_run(f"runs{end}", models)], staging)
            for name, figure in _figures(sweep, models):
                save_figure(figure, staging / f"{name}{end}.png")
    return tables


def _trial(run: SweepRun) -> Trial:
    """A run's trial, with the results that the sweep asks for. Others in its folder may be out of date."""
    found = read_trials(run.folder / RESULTS)
    trial = next((trial for trial in found if trial.runs.keys() >= run.sweep.benchmarks.keys()), found[0])
    trial.runs = {key: trial.runs[key] for key in run.sweep.benchmarks if key in trial.runs}
    if (active := trial.training.get("adl_active")) is not None:
        trial.extras["ADL active"] = active
    if trial.runs and run.sweep.attention is not None and (analysis := run.analysis()):
        model = analysis["models"][0]
        trial.extras |= {title: model[name] for name, title in _ATTENTION.items() if model[name] is not None}
    return trial


def _by_run(name: str, models: Sequence[Model]) -> Table:
    trials = sorted((trial for model in models for trial in model.trials), key=lambda trial: trial.seed or 0)
    rows: list[dict[str, Cell]] = [dict(arm=trial.name, seed=trial.seed) for trial in trials]
    for row, trial in zip(rows, trials, strict=True):
        for key, run in trial.runs.items():
            for metric, score in run.result.scores.items():
                row[f"{key} estimated {metric}" if score.estimated else f"{key} {metric}"] = score.value
        row.update(trial.extras)
    if any(trial.failure for trial in trials):
        rows = [dict(row, status="failed" if each.failure else "") for row, each in zip(rows, trials, strict=True)]
    columns = sorted(dict.fromkeys(column for row in rows for column in row), key=lambda column: column == "status")
    return Table(name, "Scores by run", columns, [list(map(row.get, columns)) for row in rows], digits=3)


def _figures(sweep: Sweep, models: Sequence[Model]) -> Iterator[tuple[str, Figure]]:
    scores = {
        f"{column.group} {column.name}": {label: [seed.value for seed in own] for label, own in column.seeds.items()}
        for column in score_columns(models)
        if column.seeds
    }
    if not scores:
        return
    for model in models:
        for name, values in model.extras.items():
            scores.setdefault(name, {})[model.label] = values
    yield "summary", _by_arm({model.label: model.status for model in models}, scores)
    scores = {name: own for name, own in scores.items() if name != "ADL active"}
    for curve in find_curves({model.label: sweep.arms[model.name] for model in models if model.scored}):
        yield f"curve_{re.sub(r'[^A-Za-z0-9]+', '_', curve.setting)}", along(curve, scores, sweep.baselines)


def find_curves(arms: Mapping[str, Config]) -> Iterator[Curve]:
    settings = {arm: dict(dotted(plain(cfg.to_dict()))) for arm, cfg in arms.items()}
    for key in dict.fromkeys(key for own in settings.values() for key in own):
        values = {arm: own[key] for arm, own in settings.items() if type(own.get(key)) in (int, float)}
        if len(set(values.values())) < 2:
            continue
        groups: dict[str, dict[str, float]] = {}
        for arm in sorted(values, key=values.__getitem__):
            groups.setdefault(digest(settings[arm] | {key: None}), {})[arm] = values[arm]
        if lines := [line for line in groups.values() if len(set(line.values())) > 1]:
            yield Curve(key, lines)


def _by_arm(statuses: Mapping[str, str], scores: Scores) -> Figure:
    """Each arm's scores. `statuses` has each arm, with a word for one that lacks seeds."""
    arms, labels = list(statuses), [one_line(f"{arm} ({word})" if word else arm) for arm, word in statuses.items()]
    figure, panels = _panels(len(scores), 0.7 + 0.3 * len(arms), sharey=True)
    for axes, (name, own) in zip(panels, scores.items(), strict=True):
        for arm, values in own.items():
            axes.plot(values, [arms.index(arm)] * len(values), "o", color="C0", alpha=0.6)
            axes.plot(statistics.fmean(values), arms.index(arm), "|", color="black", markersize=15)
        axes.set_yticks(range(len(arms)), labels)
        axes.set(xlabel=one_line(name), ylim=(len(arms) - 0.5, -0.5))
        axes.locator_params("x", nbins=4)
    figure.suptitle("A dot is a seed, and a bar the mean", fontsize="medium")
    return figure


def along(curve: Curve, scores: Scores, baselines: Sequence[str]) -> Figure:
    """A line joins the means, and a dot is a seed. A baseline that has no place on a line is a dashed level."""
    figure, panels = _panels(len(scores), 2.3)
    ticks = sorted({value for line in curve.lines for value in line.values()})
    keys: dict[str, Any] = {}
    for axes, (name, own) in zip(panels, scores.items(), strict=True):
        for number, line in enumerate(curve.lines):
            points = [(value, own[arm]) for arm, value in line.items() if arm in own]
            for value, seeds in points:
                axes.plot([value] * len(seeds), seeds, ".", color=f"C{number}", alpha=0.4)
            means = [statistics.fmean(seeds) for _, seeds in points]
            (drawn,) = axes.plot([value for value, _ in points], means, "o-", color=f"C{number}", markersize=4)
            keys[f"{next(iter(line))} to {next(reversed(line))}"] = drawn
        apart = [arm for arm in baselines if arm in own and not any(arm in line for line in curve.lines)]
        for number, arm in enumerate(apart):
            keys[arm] = axes.axhline(statistics.fmean(own[arm]), color="0.4", linestyle=("--", ":", "-.")[number % 3])
        if ticks[0] > 0 and ticks[-1] > 30 * ticks[0]:
            axes.set_xscale("log")
        if len(ticks) <= 8:
            axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
            axes.minorticks_off()
        axes.set(xlabel=curve.setting, ylabel=one_line(name))
    if len(keys) > 1:
        figure.legend(keys.values(), map(one_line, keys), loc="outside upper center", ncols=min(len(keys), 3))
    return figure


def _panels(count: int, height: float, sharey: bool = False) -> tuple[Figure, list[Axes]]:
    across = min(count, 3)
    down = -(-count // across)
    figure = Figure(figsize=(WIDTH * max(across, 1.6) / 3, 0.3 + down * height))
    panels = list(figure.subplots(down, across, squeeze=False, sharey=sharey).ravel())
    for axes in panels[count:]:
        axes.set_visible(False)
    return figure, panels[:count]
