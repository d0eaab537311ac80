"""The section on how the models were trained, with curves from the scalars that MMEngine logs."""

import json
from collections.abc import Iterator, Sequence
from pathlib import Path

from mmseg_tapadl.evaluation.report import plots
from mmseg_tapadl.evaluation.report.parts import Block, Section
from mmseg_tapadl.evaluation.report.runs import Run
from mmseg_tapadl.evaluation.report.table import Cell, Table, is_defined

Logged = dict[str, dict[int, float]]  # scalar -> step -> value

_LOGS = "*/vis_data/scalars.json"
_TRAINING = dict(loss="loss", lr="learning rate", loss_adl="ADL", adl_active="ADL active", tap_identity="TAP identity")
_VALIDATION = ("mIoU", "top1")
_MOST_POINTS = 300


def training_section(runs: Sequence[Run]) -> Iterator[Section]:
    """How each set of weights was trained, if any result or log tells."""
    runs = list({run.weights: run for run in reversed(runs)}.values())[::-1]
    blocks = list(_facts(runs))
    # A work folder may hold the logs of another run than the scored one, so only the recorded folder is read.
    folders = [run.entry["training"].get("folder") for run in runs]
    logged = [(run, read_curves(run.path.parent / own)) for run, own in zip(runs, folders, strict=True) if own]
    logged = [(run, curves) for run, curves in logged if curves]
    if logged:
        shown, panels = [run for run, _ in logged], []
        for name in dict.fromkeys(name for _, curves in logged for name in curves):
            panels.append(plots.progress(shown, name, [_thinned(curves.get(name, {})) for _, curves in logged]))
        blocks.append(Block("Training curves", legend=plots.legend(shown), pictures=panels, layout="panels large"))
    if blocks:
        yield Section("Training", blocks)


def read_curves(folder: Path) -> Logged:
    """The curves of a training folder. Each log of a resumed run replaces the earlier ones from its first step on."""
    curves: Logged = {}
    for log in sorted(folder.glob(_LOGS)):
        own = _read_log(log)
        if starts := [min(points) for name, points in own.items() if name in _TRAINING.values()]:
            curves = {name: {at: y for at, y in points.items() if at < min(starts)} for name, points in curves.items()}
        for name, points in own.items():
            curves.setdefault(name, {}).update(points)
    return {name: points for name, points in curves.items() if points}


def _read_log(path: Path) -> Logged:
    curves: Logged = {}
    latest = 0
    with path.open("rb") as file:
        for line in file:
            try:
                scalars = json.loads(line)
            except ValueError:  # the last line of a killed run
                continue
            if "loss" in scalars:
                step = latest = scalars["step"]
                found = {title: scalars.get(key) for key, title in _TRAINING.items()}
            else:  # a validation's step may count epochs, and it follows the last step that was logged
                step = max(latest, scalars.get("step", 0))
                found = {f"validation {key}": value for key, value in scalars.items() if key.endswith(_VALIDATION)}
            for name, value in found.items():
                if is_defined(value):
                    curves.setdefault(name, {})[step] = value
    return curves


def _facts(runs: Sequence[Run]) -> Iterator[Block]:
    records = [run.entry["training"] for run in runs]
    columns: dict[str, list[Cell]] = {
        "Seed": [own.get("seed") for own in records],
        "Total batch": [own.get("total_batch") for own in records],
        "ADL active": [own.get("adl_active") for own in records],
        "Resembled corruptions": [", ".join(own.get("resembles") or ()) or None for own in records],
        "Unlabelled images": [(own.get("unlabelled") or {}).get("photos") for own in records],
    }
    if columns := {name: cells for name, cells in columns.items() if any(cell is not None for cell in cells)}:
        rows = [[run.label, *cells] for run, *cells in zip(runs, *columns.values(), strict=True)]
        note = "ADL active is the share of attention rows that ADL acted on, as last logged."
        notes = [note] if "ADL active" in columns else []
        title = "How the models were trained"
        yield Block(title, tables=[Table("training", title, ["Model", *columns], rows, notes, digits=3)])


def _thinned(points: dict[int, float]) -> dict[int, float]:
    """Means over neighbours, so that a long run makes no large page."""
    steps, size = sorted(points), -(-len(points) // _MOST_POINTS) or 1
    parts = [steps[start : start + size] for start in range(0, len(steps), size)]
    return {part[-1]: sum(points[step] for step in part) / len(part) for part in parts}
