"""A sweep's tables and figures."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path

from matplotlib.figure import Figure

from mmseg_tapadl.evaluation.report.formats import SUFFIXES, write_tables
from mmseg_tapadl.evaluation.report.main_table import main_tables, score_columns
from mmseg_tapadl.evaluation.report.runs import Model, Trial, comparable_models, read_trials
from mmseg_tapadl.evaluation.report.sweep_folder import PLAN
from mmseg_tapadl.evaluation.report.table import Cell, Table
from mmseg_tapadl.evaluation.results import FILE_NAME as RESULTS
from mmseg_tapadl.outputs import OutputFolder
from mmseg_tapadl.plotting import figure_style, save_figure
from mmseg_tapadl.workflows.sweep import figures
from mmseg_tapadl.workflows.sweep.definition import Sweep
from mmseg_tapadl.workflows.sweep.runs import SweepRun

_ATTENTION = {"stability": "attention stability", "head_similarity": "head similarity"}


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
    trials = [_trial(run) for arm in sweep.arms for run in runs if run.arm == arm]
    parts = comparable_models(trials)
    baselines = [model.label for models in parts for model in models if model.name in sweep.baselines]
    tables = main_tables(trials, "summary", baselines)
    with output.writing() as staging, figure_style():
        write_tables(tables, staging)
        for number, models in enumerate(parts, 1):
            end = f"_{number}" if number > 1 else ""
            write_tables([_by_run(f"runs{end}", models)], staging)
            for name, figure in _figures(sweep, models):
                save_figure(figure, staging / f"{name}{end}.png")
    return tables


def _trial(run: SweepRun) -> Trial:
    """With the results that the sweep asks for. Others in its folder may be out of date."""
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
    scores = [
        {
            f"{key} estimated {name}" if score.estimated else f"{key} {name}": score.value
            for key, run in trial.runs.items()
            for name, score in run.result.scores.items()
        }
        | trial.extras
        for trial in trials
    ]
    columns = list(dict.fromkeys(column for own in scores for column in own))
    rows: list[list[Cell]] = [
        [trial.name, trial.seed, *map(own.get, columns)] for trial, own in zip(trials, scores, strict=True)
    ]
    if any(trial.failure for trial in trials):
        columns.append("status")
        rows = [[*row, "failed" if trial.failure else ""] for row, trial in zip(rows, trials, strict=True)]
    return Table(name, "Scores by run", ["arm", "seed", *columns], rows, digits=3)


def _figures(sweep: Sweep, models: Sequence[Model]) -> Iterator[tuple[str, Figure]]:
    scores = {
        f"{column.group} {column.name}": {label: [seed.value for seed in own] for label, own in column.seeds.items()}
        for column in score_columns(models)
        if column.seeds
    }
    if not scores:
        return
    for model in models:
        for trial in model.scored:
            for name, value in trial.extras.items():
                scores.setdefault(name, {}).setdefault(model.label, []).append(value)
    yield "summary", figures.by_arm({model.label: model.status for model in models}, scores)
    scores = {name: own for name, own in scores.items() if name != "ADL active"}
    for curve in figures.find_curves({model.label: sweep.arms[model.name] for model in models if model.scored}):
        yield f"curve_{re.sub(r'[^A-Za-z0-9]+', '_', curve.setting)}", figures.along(curve, scores, sweep.baselines)
