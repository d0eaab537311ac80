"""Dividing an export into training and validation images that do not show the same."""

from collections.abc import Sequence
from itertools import combinations
from pathlib import Path

import numpy as np

from mmseg_tapadl.datasets.annotations.export import Item
from mmseg_tapadl.datasets.annotations.split_record import LEFT_OUT, SplitRecord
from mmseg_tapadl.datasets.annotations.tree import Tree
from mmseg_tapadl.datasets.faults import refuse
from mmseg_tapadl.datasets.similarity import COPY, NEIGHBOUR, find_copies, nearest, thumbnails
from mmseg_tapadl.description import short_hash
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.workflows.init.holdout import Pool, choose_holdout
from mmseg_tapadl.workflows.init.plan import Plan, Request

_SHARE = 0.2
_FEWEST_NEW = 5  # added images of which some are held out


def choose_splits(
    plan: Plan, tree: Tree, items: Sequence[Item], conditions: np.ndarray, has_class: np.ndarray, request: Request
) -> np.ndarray:
    """Each image's split, or `LEFT_OUT`. Where that is not the export's own, `plan.record` says so."""
    paths = [item.photo for item in items]
    thumbs = thumbnails(paths, request.bit_depth)
    own = np.array([item.split or "train" for item in items], object)
    sides = own.copy() if len(set(own)) > 1 else np.full(len(items), "train", object)
    if "train" not in sides:
        raise InputError(f"{tree.root} has images for validation and testing, but none for training.")
    free, share, limit = np.ones(len(items), bool), 0.0, COPY
    if earlier := _earlier_record(items, request):
        sides = np.array(earlier.sides(items, tree.wrapping, request.bit_depth), object)
        free = np.array([side is None for side in earlier.recorded_sides(items, tree.wrapping)])
        share, limit, plan.keeps_record = earlier.share, earlier.similar, True
        plan.findings.append(f"The images in {request.record} keep their splits. Delete it to choose anew.")
    _drop_shared(plan, paths, thumbs, sides, request)
    if "val" not in sides or share:
        share = request.val_share or share or _SHARE
        pool = np.flatnonzero((sides == "train") & (free | ("val" not in sides)))
        if "val" in sides:  # an added image that is like an older training image stays with it
            pool = pool[nearest(thumbs[pool], thumbs[(sides == "train") & ~free])[1] < limit]
        if "val" not in sides or len(pool) >= _FEWEST_NEW:
            names, hashes = [items[n].name for n in pool.tolist()], [short_hash(paths[n]) for n in pool]
            if choice := choose_holdout(Pool(names, hashes, thumbs[pool], conditions[pool], has_class[pool]), share):
                limit = max(limit, choice.limit) if "val" in sides else choice.limit
                sides[pool[choice.held]], sides[pool[choice.left_out]] = "val", LEFT_OUT
                shown = ", ".join(choice.groups[:4]) + ", ..." * (len(choice.groups) > 4)
                plan.findings.append(f"Held out {choice.held.sum()} of {len(pool)} images for validation: {shown}")
                if count := choice.left_out.sum():
                    plan.findings.append(f"{count} images are like a held-out one, so they are left out of training.")
    if "val" not in sides or "train" not in sides:
        raise InputError(f"{tree.root} has too few different images to train on some and validate on others. Add more.")
    near = nearest(thumbs[sides == "val"], thumbs[sides == "train"])[1] >= NEIGHBOUR
    if near.any():
        plan.findings.append(
            f"{near.sum()} of the {len(near)} validation images look like a training image, as neighbouring frames "
            "and the images of a fixed camera do. Expect lower scores on new scenes."
        )
    if (sides != own).any():
        plan.record = SplitRecord.of(items, sides.tolist(), tree.wrapping, share, limit)
    return sides


def _earlier_record(items: Sequence[Item], request: Request) -> SplitRecord | None:
    """The record at the config's place, if it held out some of these images, and no other share is asked for."""
    if not request.record.is_file():
        return None
    record = SplitRecord.read(request.record)
    held = {entry.hash for entry in record.images.values() if entry.side == "val"}
    sizes = {entry.size for entry in record.images.values() if entry.side == "val"}
    same = any(item.photo.stat().st_size in sizes and short_hash(item.photo) in held for item in items)
    return record if same and request.val_share in (None, record.share) else None


def _drop_shared(plan: Plan, paths: Sequence[Path], thumbs: np.ndarray, sides: np.ndarray, request: Request) -> None:
    """Of an image that two splits share, test keeps its copy before val, and val before train."""
    shared = {}
    for splits in combinations(("train", "val", "test"), 2):
        these, those = (np.flatnonzero(sides == split).tolist() for split in splits)
        found = find_copies(
            [paths[n] for n in these], thumbs[these], [paths[n] for n in those], thumbs[those], request.bit_depth
        )
        for this, that in found.items():
            shared[these[this]] = (
                f"{paths[these[this]]} of the split {splits[0]} is the same image as {paths[those[that]]} of "
                f"{splits[1]}, so the scores would be too high. Add --drop-shared to leave it out of {splits[0]}."
            )
    if not request.drop_shared:
        refuse(shared.values())
    if shared:
        sides[list(shared)] = LEFT_OUT
        plan.findings.append(f"Left out {len(shared)} images of which the validation or test split has a copy.")
