"""Working out the config of a user's own export."""

import os
from collections import Counter
from itertools import compress
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_tapadl.datasets.annotations.dataset import FORMATS, read_export, unused_files
from mmseg_tapadl.datasets.annotations.export import Export
from mmseg_tapadl.datasets.annotations.tree import Tree, folder_meaning
from mmseg_tapadl.datasets.conditions import OTHER, has_conditions
from mmseg_tapadl.datasets.images import MASK_SUFFIXES, read_photo
from mmseg_tapadl.datasets.search import describe_left_out
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.text import grid
from mmseg_tapadl.workflows.init.classes import GAPS, choose_classes, palette_of, settle_gaps
from mmseg_tapadl.workflows.init.conditions import Patterns, choose_conditions, conditions_of
from mmseg_tapadl.workflows.init.plan import Plan, Request
from mmseg_tapadl.workflows.init.reading import count_pixels, infos_of
from mmseg_tapadl.workflows.init.splits import choose_splits


def plan_export(root: Path, request: Request) -> Plan:
    dataset, tree, export = open_export(root, request)
    if request.drop_shared and export.shared:
        dataset["drop_shared"] = True
    classes = choose_classes(export, dataset, request)
    infos = infos_of(dataset, list(classes))
    sizes, pixels, thin = count_pixels(infos, len(classes), GAPS in classes)
    read_photo(infos[0]["img_path"], request.bit_depth)  # which shows whether `bit_depth` is needed
    plan = Plan(FORMATS[dataset["format"]].TITLE, dataset, list(classes), palette_of(classes), sizes)
    if unused := unused_files(tree, export):
        images = sum(name.lower().endswith(MASK_SUFFIXES) for name in unused)
        hint = " If the labels are among them, name their folder with --labels." * (2 * images >= len(export.items))
        plan.findings.append(describe_left_out(unused) + hint)
    if not export.classes and not request.classes:
        plan.findings.append("Found no list of classes. Give their names, or a file that lists them, with --classes.")
    if GAPS in classes:
        pixels = settle_gaps(plan, pixels, thin, request)
    if np.count_nonzero(pixels[:, :-1].sum(0)) < 2:
        raise InputError(
            f"The labels in {root} show fewer than two classes, and training needs at least two. "
            "Check the export, and --ignore and --unlabelled."
        )
    names = [item.name for item in export.items]
    patterns = choose_conditions(names, request.conditions)
    conditions = np.array(conditions_of(names, patterns))
    splits = choose_splits(plan, tree, export.items, conditions, pixels[:, :-1] > 0, request)
    if "test" in splits:
        plan.splits = "train", "val", "test"
    _add_conditions(plan, patterns, conditions, splits, request)
    _note_absent_classes(plan, pixels, splits)
    plan.findings[:0] = _tables(plan, conditions_of(names, patterns), splits, pixels)
    return plan


def open_export(root: Path, request: Request) -> tuple[dict[str, Any], Tree, Export]:
    """The data set's settings from the flags, its files, and what its format's reader finds in them."""
    dataset = _locate(root, request)
    tree = Tree(dataset["data_root"], dataset.get("photos"), dataset.get("labels"), chosen=bool(request.format))
    dataset["format"], export = read_export(tree, request.format)
    _apply_flags(dataset, request, export.has_gaps)
    return dataset, tree, export


def _locate(root: Path, request: Request) -> dict[str, Any]:
    """The data set's first settings. A folder within the root is given from there, so that the two can move."""
    folders = {
        key: os.path.abspath(os.path.expanduser(path))
        for key in ("photos", "labels")
        if (path := getattr(request, key))
    }
    if root.is_file() and root.suffix.lower() == ".json":
        folders["labels"], root = str(root), root.parents[folder_meaning(root.parent.name) == ("labels", "")]
    within = {key: os.path.relpath(path, root) for key, path in folders.items() if Path(path).is_relative_to(root)}
    return dict(type="Exported", format=None, data_root=str(root)) | folders | within


def _apply_flags(dataset: dict, request: Request, has_gaps: bool) -> None:
    reader = FORMATS[dataset["format"]]
    applies = dict(unlabelled=has_gaps, overlap=hasattr(reader, "OVERLAP"), boxes=dataset["format"] in ("coco", "yolo"))
    for flag in applies:
        if getattr(request, flag) and not applies[flag]:
            raise InputError(f"--{flag} does not apply to {reader.TITLE}. --ignore leaves out a class or a value.")
    overlap = request.overlap or getattr(reader, "OVERLAP", None)
    settings = dict(overlap=overlap, boxes=request.boxes, bit_depth=request.bit_depth)
    dataset.update({key: value for key, value in settings.items() if value is not None})


def _add_conditions(
    plan: Plan, patterns: Patterns, conditions: np.ndarray, splits: np.ndarray, request: Request
) -> None:
    """Those that a validation or test image has. It deletes the others from `patterns`."""
    validated, tested = set(conditions[splits == "val"]), set(conditions[splits == "test"])
    for name in [name for name in patterns if name not in validated]:
        if name in tested:
            plan.findings.append(f"{name} is scored only by `test`, since no validation image has it.")
        elif request.conditions:
            anew = f", or delete {request.record}" * plan.keeps_record
            raise InputError(f"No validation image has the condition {name}. Label more, or drop that condition{anew}.")
        else:
            del patterns[name]
            plan.findings.append(f"{name} is not scored as a condition, since no validation image has it.")
    if patterns:
        plan.dataset["conditions"] = [name if own == [name] else (name, own) for name, own in patterns.items()]
    if not validated.isdisjoint(patterns):
        plan.best = "mean_mIoU"


def _note_absent_classes(plan: Plan, pixels: np.ndarray, splits: np.ndarray) -> None:
    trained, validated = (pixels[splits == split, :-1].sum(0) > 0 for split in ("train", "val"))
    if absent := list(compress(plan.classes, ~trained)):
        plan.dataset["absent_classes"] = absent
        plan.findings.append(f"No training image shows {', '.join(absent)}, so the model cannot learn that.")
    if unseen := list(compress(plan.classes, trained & ~validated)):
        plan.findings.append(f"No validation image shows {', '.join(unseen)}, so that cannot be validated.")


def _tables(plan: Plan, conditions: list[str], splits: np.ndarray, pixels: np.ndarray) -> list[str]:
    """The images of each condition and split, and the pixels and images of each class."""
    shown, counts = list(dict.fromkeys(plan.splits)), Counter(zip(conditions, splits, strict=True))
    names = sorted(set(conditions), key=lambda name: (name == OTHER, name))
    rows = [[name if has_conditions(names) else "all", *(counts[name, split] for split in shown)] for name in names]
    shares = (100 * pixels.sum(0) / pixels.sum()).tolist()
    images = [(pixels[splits == split] > 0).sum(0) for split in shown]
    return [
        grid(["images", *shown], rows),
        grid(
            ["class", "% of pixels", *(f"{split} images" for split in shown)],
            zip([*plan.classes, "(ignored)"], shares, *images, strict=True),
        ),
    ]
