"""An entry's `training`: what the checkpoint says about its run, and what that run had seen of the scored photos."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import Predictor

_ON_THE_CONFIGS_DATA = ("clean", "corruptions", "cityscapes-c", "adversarial")


def facts(model: Predictor, job: Benchmark) -> dict[str, Any]:
    """What is known before scoring. Photos that the model was taught are refused, unless that was allowed."""
    found = {key: value for key, value in model.trained.items() if key not in ("weight_set", "chosen_on")}
    seen = model.seen(job.photo_files())
    if unlabelled := found.get("unlabelled"):
        taught = seen.get("unlabelled", [])
        if taught and not (unlabelled.get("allow_test_photos") or job.options.allow_test_photos):
            raise InputError(
                f"{model.name} was trained on {len(taught)} of these photos as unlabelled data, such as "
                f"{taught[0]}. Score other photos, or add --allow-test-photos, which marks the result."
            )
        found.update(taught_photos=len(taught))
    if "photos" in (fit := model.fits.get(model.mode, {})):
        fitted = len(seen.get("calibration", ()))
        found.update(calibration=dict(fit, photos=len(fit["photos"])), calibration_photos=fitted)
    return found


def relation(model: Predictor, job: Benchmark, entry: Mapping[str, Any], work_dir: Path) -> dict[str, Any]:
    """Whether the entry's photos chose the checkpoint, and the way from `work_dir` to its `folder`, if that is near."""
    found: dict[str, Any] = {}
    if chosen_on := model.trained.get("chosen_on"):
        found["chose_checkpoint"] = _chose(chosen_on, job, entry)
    elif model.record.seen.get("selection") or model.record.selection_sizes:
        found["chose_checkpoint"] = "selection" in model.seen(job.photo_files(whole_split=True))
    if model.source and os.path.isfile(model.source):
        here, there = work_dir.resolve(), Path(model.source).resolve().parent
        shared = Path(os.path.commonpath([here, there]))
        if shared in (here, *list(here.parents)[:2]) and shared not in Path.home().resolve().parents:
            found["folder"] = os.path.relpath(there, here)
    return found


def _chose(chosen_on: Mapping[str, Any], job: Benchmark, entry: Mapping[str, Any]) -> bool:
    """By the split's name, where a checkpoint lists no images."""
    same_data = entry["benchmark"] in _ON_THE_CONFIGS_DATA or entry["dataset"]["name"] == chosen_on["layout"]
    return same_data and chosen_on["split"] in ("", entry["dataset"]["split"])
