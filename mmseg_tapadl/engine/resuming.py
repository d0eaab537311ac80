"""Where a run starts, and whether it is the run that its checkpoint belongs to. Nothing here writes."""

import os
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.registry import DATASETS

from mmseg_tapadl import checkpoints
from mmseg_tapadl.checks.training import counts_epochs
from mmseg_tapadl.config import blocks, scope_of
from mmseg_tapadl.datasets.class_folders import reorders_folders
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.stock import checked
from mmseg_tapadl.description import Difference, differences
from mmseg_tapadl.engine.describe import (
    describe_training,
    recorded_changes,
    recorded_description,
    variables_in_settings,
)
from mmseg_tapadl.engine.folder import CheckpointFolder
from mmseg_tapadl.errors import InputError


@dataclass
class Start:
    """`changed` is what this start changes. `changes` lists that too, after what earlier starts have changed."""

    description: dict[str, Any]
    seed: int | None
    source: str = ""
    checkpoint: dict[str, Any] | None = None
    damaged: list[Path] = field(default_factory=list)
    changed: list[Difference] = field(default_factory=list)
    changes: list[dict[str, Any]] = field(default_factory=list)


def find_start(cfg: Config, folder: CheckpointFolder, processes: int, accept_changes: bool) -> Start:
    source, checkpoint, damaged = _find_checkpoint(folder, cfg.get("resume", False))
    start = Start(describe_training(cfg, processes), (cfg.get("randomness") or {}).get("seed"))
    if checkpoint is None:
        return start
    start.source, start.checkpoint, start.damaged = str(source), checkpoint, damaged
    record, meta = checkpoints.record_of(checkpoint, source), checkpoint.get("meta") or {}
    if not ({"state_dict", "optimizer"} <= checkpoint.keys() and {"epoch", "iter", "seed"} <= meta.keys()):
        raise InputError(
            f"{source} lacks the optimiser or the step, so it cannot be resumed. To start a new run from its weights, "
            "use another --work-dir and --cfg-options load_from=FILE."
        )
    start.seed = meta["seed"] if start.seed is None else start.seed
    start.description["config"].setdefault("randomness", {})["seed"] = start.seed
    start.changed = _changes(cfg, start, record, meta)
    new_weights = _other_starting_weights(cfg, start, record)
    if (refused := start.changed + new_weights) and not accept_changes:
        more = f", and {len(refused) - 1} more differ" if refused[1:] else ""
        raise InputError(
            f"{source} belongs to another run: {refused[0]}{more}. Resume with the settings and data that wrote it, "
            "choose another --work-dir, or add --accept-changes to go on with the new ones."
        )
    name, done = ("max_epochs", meta["epoch"]) if counts_epochs(cfg.train_cfg) else ("max_iters", meta["iter"])
    if start.changed and cfg.train_cfg.get(name, done + 1) <= done:
        raise InputError(f"{source} has done {done}, which leaves nothing to change. Raise `train_cfg.{name}`.")
    _require_whole_schedule(cfg, start.changed)
    start.description.pop("weights", None)  # the run has started, whatever has become of that file
    if "weights" in record.description:
        start.description["weights"] = record.description["weights"]
    start.changes = recorded_changes(record) + [
        dict(step=meta["iter"], key=key, was=was, now=now) for key, was, now in start.changed
    ]
    return start


def _changes(cfg: Config, start: Start, record: checkpoints.ModelRecord, meta: dict[str, Any]) -> list[Difference]:
    may_differ = ["weights", "photos.val", "labels.val"]
    # A variable that a setting holds, such as a test pipeline, is left alone when an option replaces that setting.
    may_differ += [f"variables.{name}" for name in variables_in_settings(cfg.to_dict(), record.config)]
    if not record.version:  # the stock Runner's config names stock data sets where we read through ours
        may_differ.append("config.train_dataloader.dataset")
    found = list(differences(recorded_description(record), start.description, may_differ))
    if record.version == 1 and (samples := _samples(cfg)) != meta["settings"]["samples"]:
        found.append(Difference("photos.their number", meta["settings"]["samples"], samples))
    if record.version < 2 and any(map(reorders_folders, leaves(cfg.train_dataloader.dataset))):
        found.append(Difference("labels.they were in the sorted order of the folders", "sorted", "as in `classes`"))
    return found


def _other_starting_weights(cfg: Config, start: Start, record: checkpoints.ModelRecord) -> list[Difference]:
    """Starting weights may be gone by now, or be a copy of an address. Other ones would have no effect."""
    recorded, present = record.description.get("weights"), start.description.get("weights")
    resumes_from_them = Path(cfg.get("load_from") or "").resolve().parent == Path(start.source).resolve().parent
    if recorded is None or not present or resumes_from_them or ("://" in str(recorded)) != ("://" in str(present)):
        return []
    return [] if recorded == present else [Difference("weights.those to start from", recorded, present)]


def _require_whole_schedule(cfg: Config, changed: list[Difference]) -> None:
    """A last scheduler without an `end` is stretched with the run. One that spells out the old length is not."""
    *_, (name, last) = blocks(cfg.get("param_scheduler") or {}, "param_scheduler")
    for key, was, now in changed:
        if key.startswith("config.train_cfg.max_") and was and now and last.get("end") == was < now:
            raise InputError(f"`{name}.end` is still {was}. To stretch the schedule, set it to {now} too.")


def _samples(cfg: Config) -> int:
    """All that a checkpoint of format 1 says about its data."""
    with scope_of(cfg):
        return len(DATASETS.build(checked(cfg.train_dataloader.dataset)))


def _find_checkpoint(folder: CheckpointFolder, resume: bool | str) -> tuple[Any, dict[str, Any] | None, list[Path]]:
    """The checkpoint to resume from, if any, its contents, and the damaged files that were passed over."""
    present = list(folder.files().values())
    requeued = any(os.environ.get(name, "0") != "0" for name in ("SLURM_RESTART_COUNT", "TORCHELASTIC_RESTART_COUNT"))
    if resume is True or (requeued and (present or not resume)):
        return folder.read_newest()
    if resume:
        if present and Path(resume).resolve() != present[-1].resolve():
            raise InputError(
                f"Resuming from {resume} could overwrite {present[-1]}. Choose another --work-dir, "
                "or give --resume no file to continue from the newest one."
            )
        return resume, checkpoints.read_checkpoint(str(resume)), []
    others = [path for kind in ("iter", "epoch", "best") for path in folder.path.glob(f"{kind}_*.pth")]
    if earlier := present or others:
        raise InputError(
            f"{folder.path} holds checkpoints of an earlier run, such as {earlier[-1].name}. "
            "Continue it with --resume, choose another --work-dir, or remove them."
        )
    return None, None, []
