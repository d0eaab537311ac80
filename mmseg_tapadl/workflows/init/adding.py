"""Adding newly labelled images to a config. Its own validation and test images stay as they are."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from mmengine.config import Config

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.annotations.dataset import FORMATS
from mmseg_tapadl.datasets.annotations.export import BACKGROUNDS
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.samples import samples_of
from mmseg_tapadl.datasets.similarity import NEIGHBOUR, find_copies, nearest, thumbnails
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.init.exported import open_export
from mmseg_tapadl.workflows.init.plan import Plan, Request
from mmseg_tapadl.workflows.init.reading import count_pixels, infos_of
from mmseg_tapadl.workflows.init.splits import choose_splits

_OF_NAMES = ("unlabelled", "thin_gaps", "rename")  # settings that hold for any format
_OF_NUMBERS = ("label_values", "label_table", "listed", "reduce_zero_label")  # and for masks of class numbers
_OWN_FLAGS = ("classes", "first_value", "ignore", "unlabelled")


def plan_addition(root: Path, request: Request, cfg: Config) -> Plan:
    """The new export, read as the config's classes. Its `splits` are empty for the loaders that it does not join.

    A share of it is held out if its condition is new to the validation set, so that this condition gets a score.
    """
    if flag := next((name for name in _OWN_FLAGS if getattr(request, name) not in (None, ())), None):
        raise InputError(f"With --add-to, the config decides the classes. Drop --{flag.replace('_', '-')}.")
    if len(request.conditions or ()) != 1 or "=" in (condition := (request.conditions or [""])[0]):
        raise InputError("--add-to needs the condition of the new images, as in `--conditions night`.")
    if not cfg.get("train_dataloader") or not cfg.get("val_dataloader"):
        raise InputError(f"{cfg.filename} needs a `train_dataloader` and a `val_dataloader` for --add-to.")
    if type_name(cfg.val_dataloader.dataset) == "ValidationSets":
        raise InputError(f"{cfg.filename} uses ValidationSets, which --add-to cannot extend. Name a config without it.")
    val, test = (
        samples_of(loader, labelled=False)
        for loader in (cfg.val_dataloader, cfg.get("test_dataloader") or cfg.val_dataloader)
    )
    earlier = next(leaves(cfg.val_dataloader.dataset.to_dict()))
    request = replace(request, bit_depth=request.bit_depth or earlier.get("bit_depth"))
    dataset, tree, export = open_export(root, request)
    if any(item.content is None for item in export.items):
        if list(export.classes) != list(earlier.get("listed") or val.classes):
            raise InputError(
                f"The masks in {root} hold class numbers, so they need a classes.txt with the config's own list: "
                f"{', '.join(earlier.get('listed') or val.classes)}."
            )
        dataset |= {key: earlier[key] for key in _OF_NUMBERS if key in earlier}
    else:
        dataset["unlabelled"] = next((name for name in val.classes if name.lower() in BACKGROUNDS), None)
        dataset |= {key: earlier[key] for key in _OF_NAMES if key in earlier}
    infos = infos_of(dataset, val.classes)
    sizes, pixels, _ = count_pixels(infos, len(val.classes), gaps=False)
    plan = Plan(FORMATS[dataset["format"]].TITLE, dataset, val.classes, val.palette, sizes, ("all", "", ""))
    scored = dict.fromkeys(info["img_path"] for info in (*val.infos, *test.infos))
    _refuse_scored(plan, [info["img_path"] for info in infos], list(scored), request.bit_depth)
    splits = np.full(len(infos), "train")
    if condition not in val.conditions or len({item.split for item in export.items}) > 1:
        conditions = np.full(len(infos), condition)
        splits = choose_splits(plan, tree, export.items, conditions, pixels[:, :-1] > 0, request)
        tested = "test" if "test" in splits else "val" if test.photos_hash == val.photos_hash else ""
        plan.splits, plan.best = ("train", "val", tested), "mean_mIoU"
    dataset["conditions"] = [(condition, ["*"])]
    dataset["absent_classes"] = [
        name for name, count in zip(val.classes, pixels[splits == "train"].sum(0), strict=False) if not count
    ]
    counts = ", ".join(f"{np.sum(splits == split)} to {split}" for split in ("train", "val", "test") if split in splits)
    plan.findings.append(f"Added images of the condition {condition}: {counts}.")
    return plan


def _refuse_scored(plan: Plan, new: Sequence[str], scored: Sequence[str], bit_depth: int | None) -> None:
    these, those = thumbnails(new, bit_depth), thumbnails(scored, bit_depth)
    refuse(
        f"{new[this]} is the same image as {scored[that]}, which the config scores. Remove it from the new export."
        for this, that in find_copies(new, these, scored, those, bit_depth).items()
    )
    if count := np.sum(nearest(these, those)[1] >= NEIGHBOUR):
        plan.findings.append(f"{count} of the new images look like scored ones. Expect lower scores on new scenes.")
