"""Telling the real Cityscapes and ACDC from other photos in their layouts."""

import re
from collections.abc import Sequence
from pathlib import Path

from mmseg.datasets import CityscapesDataset

from mmseg_tapadl.datasets.images import photo_size

SIZES = {"cityscapes": (2048, 1024), "acdc": (1920, 1080)}
COUNTS = {"cityscapes": dict(train=2975, val=500, test=1525), "acdc": dict(train=1600, val=406, test=2000)}
_CITIES = dict(train="[a-z-]+", val="frankfurt|lindau|munster", test="berlin|bielefeld|bonn|leverkusen|mainz|munich")


def why_unofficial(kind: str, split: str, infos: Sequence[dict], classes: Sequence[str]) -> str | None:
    """What tells these images from the official split, or None if their count, names, sizes and classes all fit."""
    if split not in COUNTS.get(kind, {}):
        return "it is not a split of Cityscapes or ACDC"
    if len(infos) != COUNTS[kind][split]:
        return f"it has {len(infos)} images, not {COUNTS[kind][split]}"
    if tuple(classes) != tuple(CityscapesDataset.METAINFO["classes"]):
        return "its classes are not the official 19"
    pattern = r"G[A-Z0-9]+_frame_\d+_rgb_anon\.png"
    if kind == "cityscapes":
        pattern = rf"({_CITIES[split]})_\d{{6}}_\d{{6}}_leftImg8bit\.png"
    for path in (Path(info["img_path"]) for info in infos):
        if not re.fullmatch(pattern, path.name):
            return f"{path.name} is not an official name"
        if (size := photo_size(path)) != SIZES[kind]:
            return "{} is {} × {}, not {} × {}".format(path.name, *size, *SIZES[kind])
    return None
