"""Checked stand-ins for MMSegmentation's two loading steps.

Configs keep the stock names, which `inference_model` and `MMSegInferencer` look for. Our data sets swap them.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from mmcv.transforms import BaseTransform
from mmengine.registry import TRANSFORMS

from mmseg_tapadl.datasets.images import IGNORE, class_table, read_label, read_photo
from mmseg_tapadl.errors import InputError


@TRANSFORMS.register_module()
class LoadCheckedPhoto(BaseTransform):
    """`LoadImageFromFile` through `read_photo`. It keeps the last photo, which a benchmark asks for once a severity."""

    def __init__(self, to_float32: bool = False) -> None:
        self.dtype = np.float32 if to_float32 else np.uint8
        self._last: tuple[str, np.ndarray] | None = None

    def transform(self, results: dict) -> dict:
        path = results["img_path"]
        if self._last is None or self._last[0] != path:
            self._last = path, read_photo(path)
        photo = self._last[1].astype(self.dtype)
        results.update(img=photo, img_shape=photo.shape[:2], ori_shape=photo.shape[:2])
        return results


@TRANSFORMS.register_module()
class LoadCheckedLabel(BaseTransform):
    """`LoadAnnotations` through `read_label`, which refuses a value that is no class."""

    def __init__(self, num_classes: int, reduce_zero_label: bool | None = None) -> None:
        self.num_classes, self.reduce_zero_label = num_classes, reduce_zero_label
        self._last: tuple[str, np.ndarray] | None = None

    def transform(self, results: dict) -> dict:
        if self.reduce_zero_label not in (None, bool(results.get("reduce_zero_label"))):
            raise InputError(
                "`LoadAnnotations` and its data set differ in `reduce_zero_label`. Set it in the data set only."
            )
        path = results["seg_map_path"]
        if self._last is None or self._last[0] != path:
            self._last = path, read_label(path, label_table(results, self.num_classes))
        label = self._last[1].copy()
        check_same_size(results, label.shape, results.get("ori_shape", label.shape))
        results["gt_seg_map"] = label
        results.setdefault("seg_fields", []).append("gt_seg_map")
        return results


def check_same_size(info: Mapping[str, Any], label: Sequence[int], photo: Sequence[int]) -> None:
    if tuple(label[:2]) != tuple(photo[:2]):
        raise InputError(
            f"{info['seg_map_path']} is {label[1]} × {label[0]}, but its photo {info['img_path']} is "
            f"{photo[1]} × {photo[0]}. Save both at one size."
        )


def label_table(info: Mapping[str, Any], num_classes: int) -> dict[int, int]:
    """Stored value -> class, after the data set's `reduce_zero_label`, `label_map` and `ignore_index`."""
    renumber = info.get("label_map") or {}
    table = info.get("label_table") or class_table(len(renumber) or num_classes)
    if info.get("reduce_zero_label"):
        table = {0: IGNORE, IGNORE: IGNORE} | {value + 1: kept for value, kept in table.items() if value != IGNORE}
    table = {value: renumber.get(kept, kept) for value, kept in table.items()}
    ignored = info.get("ignore_index", IGNORE)
    if ignored in range(IGNORE):
        table = {ignored: IGNORE} | {value: IGNORE if kept == ignored else kept for value, kept in table.items()}
    return table


def type_name(step: Any) -> str:
    """The bare name of a config's `type`, which may be a class or carry a scope."""
    kind = step.get("type", "") if isinstance(step, Mapping) else type(step)
    return getattr(kind, "__name__", kind).rpartition(".")[2]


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
