"""The entries of earlier formats of results.json, converted as they are read. No other module knows those formats.

Format 1 had no `description` and no `training`. Format 2 had no `layout` and no `variant`, and its description left
out some options.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmseg_tapadl.benchmarks import corruption_grid
from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.benchmarks.classification import clean as classification
from mmseg_tapadl.benchmarks.classification import imagenet_p
from mmseg_tapadl.benchmarks.options import variant
from mmseg_tapadl.benchmarks.result import RESULT_KEYS, Result, labelled, stored_score
from mmseg_tapadl.benchmarks.segmentation import adversarial, clean, corrupted
from mmseg_tapadl.benchmarks.segmentation.base import Segmentation, labels_summary
from mmseg_tapadl.description import digest, portable

# A benchmark's name -> its class, if that is not `Clean`.
_CLASSES = {
    "cityscapes-c": "Corrupted",
    "corruptions": "Corrupted",
    "adversarial": "Adversarial",
    **{f"imagenet-{letter}": f"ImageNet{letter.upper()}" for letter in "capr"},
}
# The first of these keys that an entry has tells which tables it gets.
_PRESENTERS = dict(
    class_drops=corrupted.present,
    corruptions=corruption_grid.present,
    radii=adversarial.present,
    perturbations=imagenet_p.present,
    accuracy=classification.present,
    IoU=clean.present,
)
_SECONDARY = ("aAcc", "top5", "ECE", "AUROC", "FPR95", "AUPR_success", "AUPR_error")
_NOT_IN_KEYS = ("data_root", "stored", "reference", "allow_test_photos", "show_dir", "batch_size", "workers")
_IMAGENET_C_SETS = 15 * 5


def convert(entry: dict[str, Any], version: int, folder: Path) -> dict[str, Any]:
    """An entry of that format version in today's form. `folder` holds its file."""
    if version < 2:
        entry = _from_format_1(entry)
    return _from_format_2(entry, folder) if version < 3 else entry


def labels_differ(entry: Mapping[str, Any], benchmark: Benchmark) -> bool:
    """Whether an entry of format 1, whose description lacks the labels, is of other labels than the benchmark's."""
    if "labels" in entry["description"]:
        return False
    if not isinstance(benchmark, Segmentation):
        return entry["dataset"]["labels"] != benchmark.identity["labels"]
    counts = benchmark.label_counts()
    return entry["dataset"]["labels"] != labels_summary(counts[list(own)] for own in benchmark.sets.values())


def chose_by_split(chosen_on: Mapping[str, str], entry: Mapping[str, Any]) -> bool:
    """Whether an entry is on the split that chose a best checkpoint, where that lists no images, as in its format 1."""
    on_the_configs_data = entry["benchmark"] in ("clean", "corruptions", "cityscapes-c", "adversarial")
    same_data = on_the_configs_data or entry["dataset"]["name"] == chosen_on["layout"]
    return same_data and chosen_on["split"] in ("", entry["dataset"]["split"])


def _from_format_1(entry: dict[str, Any]) -> dict[str, Any]:
    model, settings = entry["model"], entry["settings"]
    protocol = dict(sets=sorted(entry["sets"]), tta=settings["tta"])
    protocol |= {key: settings[key] for key in corruption_grid.CORRUPTION_SETTINGS if key in settings}
    if settings.get("stored") and settings["seed"] is None:
        protocol["stored"] = digest(settings["stored"]["root"])
    description = dict(
        weights=model["weights_sha256"],
        config=dict(model=model["definition"], data_preprocessor=model["preprocessor"], pipeline=settings["pipeline"]),
        photos=entry["dataset"]["fingerprint"],
        protocol=protocol,
    )
    without_paths = {key: portable(entry[key]) for key in ("title", "dataset", "settings", "model", "options")}
    return dict(entry, **without_paths, training={}, description=portable(description))


def _from_format_2(entry: dict[str, Any], folder: Path) -> dict[str, Any]:
    options, settings = entry["options"], entry["settings"]
    protocol = dict(benchmark=_CLASSES.get(entry["benchmark"], "Clean"), protocol=entry["protocol"])
    protocol |= entry["description"]["protocol"] | {key: settings.get(key) or None for key in ("tta", "amp", "compile")}
    description = dict(entry["description"], protocol=protocol)
    description["reference"] = settings.get("reference", {}).get("weights_sha256")
    if options.get("bit_depth"):  # one that the config gave is unknown
        description["bit_depth"] = options["bit_depth"]
    given = {name: value for name, value in options.items() if value is not None and value is not False}
    entry = dict(entry, description=description, training=entry["training"] or _training_folder(entry, folder))
    entry["model"] = dict(entry["model"], windows=_windows(entry["model"]["definition"] or {}))
    entry["variant"] = variant({name: value for name, value in given.items() if name not in _NOT_IN_KEYS})

    if "mCE" in entry["headline"] and len(entry["sets"]) < _IMAGENET_C_SETS:  # format 1 had one, which means nothing
        entry["headline"] = [key for key in entry["headline"] if key != "mCE"]
        for row in entry["corruptions"].values():
            row["CE"] = row["CE"] if len(row["severities"]) == 5 else None
    result = Result(**{key: entry[key] for key in RESULT_KEYS}, details=entry)
    result.scores = labelled({key: entry["resamples"][key] for key in entry["headline"]})
    for key, score in result.scores.items():
        score.interval = stored_score(entry, key).interval
        score.lower_is_better |= key in entry.get("lower_is_better", ())
    result.secondary = labelled({key: entry[key] for key in _SECONDARY if key in entry})
    if kind := next((key for key in _PRESENTERS if key in entry), None):  # a user's benchmark may have none
        _PRESENTERS[kind](result, {key: stored_score(entry, key) for key in entry["resamples"]})
    converted = result.as_entry()
    return entry | converted | {key: entry[key] | converted[key] for key in ("intervals", "resamples")}


def _windows(definition: Mapping[str, Any]) -> list | None:
    """The size and stride of a sliding window, from a config's model or from the settings of a model without one."""
    if windows := definition.get("windows"):
        return [windows["size"], windows["stride"]]
    test_cfg = definition.get("test_cfg") or {}
    return [test_cfg["crop_size"], test_cfg["stride"]] if test_cfg.get("mode") == "slide" else None


def _training_folder(entry: Mapping[str, Any], folder: Path) -> dict[str, str]:
    """Where the checkpoint of an entry of format 1 was trained. It holds only the file's path, or its last name."""
    checkpoint = Path(entry["model"].get("checkpoint") or "")
    if "labels" in entry["description"] or not checkpoint.name:
        return {}
    if checkpoint.is_file():
        return dict(folder=os.path.relpath(checkpoint.parent, folder))
    is_here = (folder / checkpoint.name).exists() or re.fullmatch(r"seed\d+", folder.absolute().name)
    return dict(folder=".") if is_here else {}
