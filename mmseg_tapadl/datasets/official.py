"""Telling a published data set from other images in its layout."""

import re
from collections.abc import Sequence
from pathlib import Path

from mmseg_tapadl.datasets.cityscapes import CLASSES
from mmseg_tapadl.datasets.images import photo_size
from mmseg_tapadl.datasets.table import LAYOUTS


def why_unofficial(kind: str, split: str, infos: Sequence[dict], classes: Sequence[str]) -> str | None:
    """What tells these images from the official split, or None if their count, names, sizes and classes all fit."""
    layout = LAYOUTS.get(kind)
    if layout is None or split not in layout.counts:
        return "it is not a split of a published data set"
    misfits = set(layout.misfits.get(split, ()))  # which may be there or not
    if len(infos) + len(misfits - {Path(info["img_path"]).stem for info in infos}) != layout.counts[split]:
        return f"it has {len(infos)} images, not {layout.counts[split]}"
    if tuple(classes) != CLASSES:
        return "its classes are not the official 19"
    for path in (Path(info["img_path"]) for info in infos):
        if not re.fullmatch(layout.names, f"{split}:{path.stem}{path.suffix.lower()}"):
            return f"{path.name} is not an official name"
        if layout.size and (size := photo_size(path)) != layout.size:
            return "{} is {} × {}, not {} × {}".format(path.name, *size, *layout.size)
    return None
