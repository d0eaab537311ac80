"""The images that a benchmark scores, from any MMSegmentation data set."""

import copy
import hashlib
import os
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from pathlib import Path
from typing import Any

import numpy as np
from mmengine.dataset import Compose
from mmseg.registry import DATASETS

from mmseg_tapadl.datasets.base import CheckedDataset
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.images import IGNORE, file_hash
from mmseg_tapadl.datasets.transforms import label_table, type_name, with_checked_loading
from mmseg_tapadl.errors import InputError

_SHORT_NAMES = {"PlainFolders": "own folders", "BaseSegDataset": "own folders"}


class Samples:
    """A data set's images, thinned to `max_images`, whose photos can be changed right after they are decoded.

    `infos` holds MMSegmentation's record of each, with `name`, the photo's path below its split's folder.
    `every_info` is the same before thinning.
    """

    def __init__(self, dataset: Mapping[str, Any], max_images: int | None = None, labelled: bool = True) -> None:
        parts = [copy.deepcopy(leaf) for leaf in leaves(dict(dataset))]
        self.every_info: list[dict] = []
        self._pipelines = []
        for number, part in enumerate(parts):
            built = _build(part, labelled)
            if number == 0:
                self.classes, self.palette = _classes(built)
            elif _classes(built)[0] != self.classes:
                raise InputError("The data sets that the config joins have different classes. Score one at a time.")
            steps = with_checked_loading(part.get("pipeline", []), len(self.classes) if labelled else None)
            self._pipelines.append(Compose(steps).transforms)
            self.every_info += [_info(built, index, number, labelled) for index in range(len(built))]
        kind = type_name(parts[0])
        self.kind = _SHORT_NAMES.get(kind, kind.removesuffix("Folders").removesuffix("Dataset").lower())
        self.split = parts[0].get("split") or Path((parts[0].get("data_prefix") or {}).get("img_path", "")).name
        self.root = os.path.abspath(parts[0].get("data_root") or ".")
        self.configs = parts
        self.pipelines = [part.get("pipeline", []) for part in parts]
        self.infos = [self.every_info[index] for index in evenly_spaced(len(self.every_info), max_images)]

    def __len__(self) -> int:
        return len(self.infos)

    def photo(self, index: int, path: Path | None = None) -> dict:
        """The pipeline's state after its first step, which decodes the photo, or `path` in its place, into `img`."""
        info = copy.deepcopy(self.infos[index])
        info["img_path"] = str(path or info["img_path"])
        steps = self._pipelines[info["part"]]
        if not steps or "img" not in (state := steps[0](info)):
            raise InputError(
                "The data set's `pipeline` must start with a step that loads the photo. Correct the config."
            )
        return state

    def finish(self, state: dict) -> dict:
        """Run the rest of the pipeline, which gives `inputs` and `data_samples`."""
        return Compose(self._pipelines[state["part"]][1:])(state)

    @cached_property
    def photos_hash(self) -> str:
        """Of the files' names and contents, so it stays the same when their folder moves."""
        return _hash([(Path(info["img_path"]).name, file_hash(info["img_path"])) for info in self.infos])

    @cached_property
    def labels_hash(self) -> str:
        """Of the files' contents, and of the classes that their values stand for."""
        count = len(self.classes)
        return _hash([(file_hash(info["seg_map_path"]), _hash(label_table(info, count))) for info in self.infos])


def change_photo(state: dict, change: Callable[[np.ndarray], np.ndarray]) -> dict:
    """Apply a function of 8-bit colour photos to a pipeline's state, keeping the type that the loader chose."""
    photo = state["img"]
    pixels = photo.astype(np.uint8, copy=False)
    if photo.shape[2:] != (3,) or (pixels is not photo and not np.array_equal(pixels, photo)):
        raise InputError(f"{state['img_path']} is not loaded as an 8-bit colour photo, so it cannot be corrupted.")
    state["img"] = change(pixels).astype(photo.dtype, copy=False)
    return state


def evenly_spaced(count: int, most: int | None) -> Sequence[int]:
    """At most `most` of `range(count)`: the middle of each of as many equal stretches."""
    if most is None or most >= count:
        return range(count)
    if most < 1:
        raise InputError(f"`max_images` must be at least 1, not {most}.")
    return [(2 * step + 1) * count // (2 * most) for step in range(most)]


def _hash(value: object) -> str:
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def _build(dataset: dict, labelled: bool) -> Any:
    kind = DATASETS.get(type_name(dataset))
    if isinstance(kind, type) and issubclass(kind, CheckedDataset):
        dataset = dict(dataset, labelled=labelled)
    sought = os.path.join(dataset.get("data_root") or "", (dataset.get("data_prefix") or {}).get("img_path", ""))
    try:
        built = DATASETS.build(dict(dataset, pipeline=[], serialize_data=False))
    except InputError:
        raise
    except (OSError, AssertionError, KeyError, TypeError, ValueError) as error:  # stock data sets check with all these
        raise InputError(
            f"The data set in {sought} cannot be read: {error}. Check --data-root and the config."
        ) from None
    if not len(built):
        raise InputError(f"No photo matches {sought}/**/*{built.img_suffix}. Check --data-root and the config.")
    return built


def _classes(dataset: Any) -> tuple[list[str], list[list[int]]]:
    classes = [str(name) for name in dataset.metainfo.get("classes") or ()]
    if not 0 < len(classes) <= IGNORE:
        raise InputError("Scoring needs 1 to 255 class names: set `metainfo=dict(classes=[...])` in the data set.")
    if len(set(classes)) < len(classes):  # scores are stored by name, and a few stock lists repeat one
        classes = [f"{name} ({n})" if classes.count(name) > 1 else name for n, name in enumerate(classes)]
    return classes, np.asarray(dataset.metainfo["palette"], int).tolist()


def _info(dataset: Any, index: int, part: int, labelled: bool) -> dict:
    info: dict[str, Any] = dict(dataset.get_data_info(index), part=part, ignore_index=dataset.ignore_index)
    path, folder = Path(info["img_path"]), dataset.data_prefix.get("img_path") or ""
    info.setdefault("name", path.relative_to(folder).as_posix() if path.is_relative_to(folder) else path.name)
    if not labelled:
        info.pop("seg_map_path", None)
    elif "seg_map_path" not in info:
        raise InputError(f"The config gives no label for {path}. Set `data_prefix.seg_map_path` in its data set.")
    for key in ("img_path", "seg_map_path"):
        if key in info and not os.path.isfile(info[key]):
            raise InputError(f"{info[key]} is missing. Restore it, or correct the data set's folders and suffixes.")
    return info
