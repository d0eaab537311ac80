"""Checked stand-ins for MMSegmentation's two loading steps.

Configs keep the stock names, which `inference_model` and `MMSegInferencer` look for. Our data sets swap them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import cv2
import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.dataset import Compose
from mmengine.registry import TRANSFORMS

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.images import read_photo
from mmseg_tapadl.datasets.labels import load_label
from mmseg_tapadl.errors import InputError


@TRANSFORMS.register_module()
class LoadCheckedPhoto(BaseTransform):
    """`LoadImageFromFile` through `read_photo`. It keeps the last image, which a benchmark asks for once a severity."""

    def __init__(self, to_float32: bool = False) -> None:
        self.dtype = np.float32 if to_float32 else np.uint8
        self._last: tuple[str, np.ndarray] | None = None

    def transform(self, results: dict) -> dict:
        path = results["img_path"]
        if self._last is None or self._last[0] != path:
            self._last = path, read_photo(path, results.get("bit_depth"))
        image = self._last[1].astype(self.dtype)
        results.update(img=image, img_shape=image.shape[:2], ori_shape=image.shape[:2])
        return results


@TRANSFORMS.register_module()
class LoadCheckedLabel(BaseTransform):
    """`LoadAnnotations` through `load_label`, which refuses a value that is no class."""

    def __init__(self, num_classes: int, reduce_zero_label: bool | None = None) -> None:
        self.num_classes, self.reduce_zero_label = num_classes, reduce_zero_label
        self._last: tuple[tuple, np.ndarray] | None = None

    def transform(self, results: dict) -> dict:
        if self.reduce_zero_label not in (None, bool(results.get("reduce_zero_label"))):
            raise InputError(
                "`LoadAnnotations` and its data set differ in `reduce_zero_label`. Set it in the data set only."
            )
        key = results["seg_map_path"], results.get("name")  # one JSON file may hold all labels
        if self._last is None or self._last[0] != key:
            self._last = key, load_label(results, self.num_classes)
        label = self._last[1].copy()
        size = tuple(results.get("ori_shape", label.shape)[:2])
        if results.get("fit_label") and label.shape != size:  # a few of GTA5's are some pixels off
            label = cv2.resize(label, size[::-1], interpolation=cv2.INTER_NEAREST_EXACT)
        check_same_size(results, label.shape, size)
        results["gt_seg_map"] = label
        results.setdefault("seg_fields", []).append("gt_seg_map")
        return results


class CheckedPipeline(Compose):
    """A pipeline with our loading steps, whose data samples know their image's `condition`."""

    def __init__(self, pipeline: Sequence, num_classes: int | None) -> None:
        super().__init__(with_checked_loading(pipeline, num_classes))

    def __call__(self, data: dict, start: int = 0) -> Any:
        condition = {"condition": data["condition"]} if "condition" in data else {}
        packed = Compose(self.transforms[start:])(data)
        if condition and packed and "data_samples" in packed:
            for sample in _as_list(packed["data_samples"]):
                sample.set_metainfo(condition)
        return packed


def check_same_size(info: Mapping[str, Any], label: Sequence[int], image: Sequence[int]) -> None:
    if tuple(label[:2]) != tuple(image[:2]):
        raise InputError(
            f"{info['seg_map_path']} is {label[1]} × {label[0]}, but its image {info['img_path']} is "
            f"{image[1]} × {image[0]}. Save both at one size."
        )


def loads_local_labels(dataset: Mapping[str, Any]) -> bool:
    """Whether a data set's config has the stock label loader, whose place ours takes."""
    stock = any(type_name(step) == "LoadAnnotations" for step in dataset.get("pipeline") or ())
    return stock and not dataset.get("backend_args")


def with_checked_loading(pipeline: Sequence, num_classes: int | None) -> list:
    """A copy of a pipeline's config with our loading steps. With `num_classes=None` it loads no labels."""
    steps: list = []
    for step in pipeline:
        name = type_name(step)
        options = step if isinstance(step, Mapping) else {}
        local = not options.get("backend_args")
        if isinstance(step, list | tuple):  # one list of alternatives in a TestTimeAug
            steps += filter(None, [with_checked_loading(step, num_classes)])
        elif name in ("LoadAnnotations", "LoadCheckedLabel") and (local or num_classes is None):
            if num_classes is not None:
                reduce = options.get("reduce_zero_label")
                steps.append(dict(type="LoadCheckedLabel", num_classes=num_classes, reduce_zero_label=reduce))
        elif name == "LoadImageFromFile" and local and options.get("color_type", "color") == "color":
            steps.append(dict(type="LoadCheckedPhoto", to_float32=options.get("to_float32", False)))
        elif "transforms" in options:
            steps.append({**step, "transforms": with_checked_loading(_as_list(step["transforms"]), num_classes)})
        else:
            steps.append(step)
    return steps


def _as_list(steps: Any) -> Sequence:
    return steps if isinstance(steps, list | tuple) else [steps]
