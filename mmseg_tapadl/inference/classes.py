"""The names and colours of a model's classes."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmengine.dataset import BaseDataset
from mmseg.registry import DATASETS
from mmseg.utils import get_classes, get_palette

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError

Palette = Sequence[Sequence[int]]


def names_and_colours(classes: str | int | Sequence[str], palette: Palette | None) -> tuple[list[str], list[list[int]]]:
    """Checked class names and colours, from a list of names, a data set's name, or a count of numbered classes."""
    if isinstance(classes, str):
        try:
            classes, palette = get_classes(classes), get_palette(classes) if palette is None else palette
        except ValueError:
            raise InputError(
                f"classes={classes!r} is not a known data set, such as 'cityscapes', 'ade' or 'voc'. List the names."
            ) from None
    names = [str(name) for name in (range(classes) if isinstance(classes, int) else classes)]
    if not 0 < len(names) <= IGNORE:
        raise InputError(f"A segmentor needs 1 to {IGNORE} class names, and this one has {len(names)}.")
    palette = spare_colours(len(names)) if palette is None else palette
    if np.shape(np.array(palette, object)) != (len(names), 3):
        raise InputError(f"The `palette` needs a red, green and blue for each of the {len(names)} classes.")
    return names, np.array(palette, int).tolist()


def dataset_classes(dataset: Mapping[str, Any], count: int | None = None) -> tuple[list[str], Sequence]:
    """The names and colours that a data set would have. Building it could need its files."""
    usual = getattr(DATASETS.get(type_name(dataset)), "METAINFO", {})
    own = BaseDataset._load_metainfo(dataset.get("metainfo"))  # which reads `classes` from a file, if it names one
    classes = [str(name) for name in own.get("classes") or usual.get("classes") or ()]
    if count not in (None, len(classes)):
        raise InputError(
            f"The model has {count} classes, and the config's test set names {len(classes)}. "
            "Score a model that was trained on these classes, or correct `metainfo=dict(classes=[...])` in the config."
        )
    known = dict(zip(usual.get("classes") or (), usual.get("palette") or (), strict=False))
    spare = spare_colours(len(classes))
    return classes, own.get("palette") or [known.get(name, other) for name, other in zip(classes, spare, strict=True)]


def spare_colours(count: int) -> list[list[int]]:
    """The colours that MMSegmentation draws for a data set without a palette."""
    return np.random.RandomState(42).randint(0, 255, (count, 3)).tolist()
