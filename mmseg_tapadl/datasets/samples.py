"""The images that a benchmark scores, from any MMSegmentation data set."""

import copy
import hashlib
import os
from collections.abc import Callable, Mapping
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.base import refuse_twice_counted
from mmseg_tapadl.datasets.conditions import group
from mmseg_tapadl.datasets.configure import dataset_to_score, leaves
from mmseg_tapadl.datasets.labels import label_identity, label_table
from mmseg_tapadl.datasets.official import why_unofficial
from mmseg_tapadl.datasets.search import evenly_spaced, nfc
from mmseg_tapadl.datasets.stock import build
from mmseg_tapadl.datasets.table import LAYOUTS, layout_of
from mmseg_tapadl.description import file_hashes
from mmseg_tapadl.errors import InputError


class Samples:
    """A data set's images, thinned to `max_images`. Each can be changed right after it is decoded.

    `infos` holds MMSegmentation's record of each, with `name`, the image's path below its split's folder.
    `every_info` is the same before thinning. `conditions` gives the indices of each condition's images.
    `left_out` gives, by name, why an image of the split is in neither.
    """

    def __init__(self, dataset: Mapping[str, Any], max_images: int | None = None, labelled: bool = True) -> None:
        self.configs = [copy.deepcopy(leaf) for leaf in leaves(dict(dataset))]
        self.pipelines = [config.get("pipeline", []) for config in self.configs]
        parts = [build(config, labelled) for config in self.configs]
        self.classes, self.palette = (
            class_names(parts[0].metainfo),
            np.asarray(parts[0].metainfo["palette"], int).tolist(),
        )
        if any(class_names(part.metainfo) != self.classes for part in parts):
            raise InputError("The data sets that the config joins have different classes. Give them the same ones.")
        self._pipelines = [part.pipeline for part in parts]
        self.every_info: list[dict] = [
            dict(part.get_data_info(index), part=number)
            for number, part in enumerate(parts)
            for index in range(len(part))
        ]
        if not self.every_info:
            raise InputError("The data set's `indices` or `filter_cfg` leave no image. Change them.")
        if len(parts) > 1:
            refuse_twice_counted(self.every_info)
        _keep_names_apart(self.every_info)
        self.infos = [self.every_info[index] for index in evenly_spaced(len(self.every_info), max_images)]
        self.conditions = group(self.infos)
        self.left_out = {name: why for part in parts for name, why in getattr(part, "left_out", {}).items()}
        self.some_conditions = any(getattr(part, "chosen", None) for part in parts)
        name = type_name(self.configs[0]).removesuffix("Folders").removesuffix("Dataset").lower()
        self.kind = layout_of(self.configs[0]) or ("own folders" if parts[0].own else name)
        self.split: str = parts[0].split
        self.root = os.path.abspath(parts[0].data_root or ".")

    def __len__(self) -> int:
        return len(self.infos)

    def photo(self, index: int, path: Path | None = None) -> dict:
        """The pipeline's state after its first step, which decodes the image, or `path` in its place, into `img`."""
        info = copy.deepcopy(self.infos[index])
        info["img_path"] = str(path or info["img_path"])
        steps = self._pipelines[info["part"]].transforms
        if not steps or "img" not in (state := steps[0](info)):
            raise InputError(
                "The data set's `pipeline` must start with a step that loads the image. Correct the config."
            )
        return state

    def finish(self, state: dict) -> dict:
        """Run the rest of the pipeline, which gives `inputs` and `data_samples`."""
        return self._pipelines[state["part"]](state, start=1)

    def files(self) -> list[str]:
        """The images and label files that the two hashes read."""
        return [info[key] for key in ("img_path", "seg_map_path") for info in self.infos if key in info]

    @cached_property
    def unofficial(self) -> str | None:
        """Why these are not the published images, or None if they are."""
        return why_unofficial(self.kind, self.split, self.every_info, self.classes)

    @property
    def title(self) -> str:
        if (layout := LAYOUTS.get(self.kind)) is None:
            return self.kind
        return f"Other images in the {layout.title} layout" if layout.counts and self.unofficial else layout.title

    @cached_property
    def photos_hash(self) -> str:
        """Of the files' names and contents, so it stays the same when their folder moves."""
        paths = [info["img_path"] for info in self.infos]
        return _hash([(Path(path).name, each) for path, each in zip(paths, file_hashes(paths), strict=True)])

    @cached_property
    def labels_hash(self) -> str:
        """Of the labels' contents, and of the classes that their values stand for."""
        return _hash([(label_identity(info), _hash(label_table(info, len(self.classes)))) for info in self.infos])


def samples_of(loader: Mapping[str, Any], max_images: int | None = None, labelled: bool = True) -> Samples:
    """The images of any of a config's loaders, read as those of its test set would be."""
    return Samples(dataset_to_score(dict(test_dataloader=loader)), max_images, labelled)


def change_photo(state: dict, change: Callable[[np.ndarray], np.ndarray]) -> dict:
    """Apply a function of 8-bit colour images to a pipeline's state, keeping the type that the loader chose."""
    image = state["img"]
    pixels = image.astype(np.uint8, copy=False)
    if image.shape[2:] != (3,) or (pixels is not image and not np.array_equal(pixels, image)):
        raise InputError(f"{state['img_path']} is not loaded as an 8-bit colour image, so it cannot be corrupted.")
    state["img"] = change(pixels).astype(image.dtype, copy=False)
    return state


def class_names(metainfo: Mapping[str, Any]) -> list[str]:
    """Scores are stored by name, and a few stock lists repeat one."""
    classes = [str(name) for name in metainfo["classes"]]
    return [f"{name} ({n})" if classes.count(name) > 1 else name for n, name in enumerate(classes)]


def stem_of(name: str) -> str:
    """What is left of an image's `name` in the files that are written for it."""
    return nfc(os.path.splitext(name)[0])


def _keep_names_apart(infos: list[dict]) -> None:
    """Joined data sets may use the same names. Each then gets a folder: 1, 2 and so on."""
    if len({stem_of(info["name"]) for info in infos}) < len(infos) and infos[-1]["part"]:
        for info in infos:
            info["name"] = f"{info['part'] + 1}/{info['name']}"


def _hash(value: object) -> str:
    """Stored results hold these hashes, so the formula must stay."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()
