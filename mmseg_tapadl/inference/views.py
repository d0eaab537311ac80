"""What stands in front of a network: a test pipeline, whose OpenCV resize decides the published scores."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
from mmengine.dataset import Compose
from mmengine.registry import DefaultScope
from PIL import Image
from torch import Tensor

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.images import check_size, eight_bits, photo_pixels
from mmseg_tapadl.datasets.transforms import with_checked_loading
from mmseg_tapadl.errors import InputError

ImageSource = str | Path | Image.Image | np.ndarray
_TTA_RATIOS = (0.5, 0.75, 1.0, 1.25, 1.5, 1.75)
_GEOMETRY = {
    *("LoadImageFromFile", "LoadAnnotations", "TestTimeAug", "PackSegInputs", "PackInputs"),
    *("Resize", "ResizeToMultiple", "ResizeShortestEdge", "ResizeEdge", "CenterCrop", "Pad", "RandomFlip"),
}


class View(NamedTuple):
    """An image as a network is shown it. Test-time augmentation makes several."""

    bgr: Tensor  # (3, H, W) BGR from 0 to 255, as in all of MMSegmentation
    meta: dict[str, Any]  # the pipeline's record, with the image's `img_path` and `ori_shape`

    @property
    def mirrored(self) -> list[int]:
        """The axes along which the image was flipped."""
        axes = dict(horizontal=[-1], vertical=[-2], diagonal=[-2, -1])
        return axes[self.meta["flip_direction"]] if self.meta.get("flip") else []


def make_views(steps: Callable[[dict], Any], state: dict) -> tuple[list[View], Tensor | None]:
    """Run the steps of a test pipeline that follow the decoding. Gives the views, and the (H, W) label if any."""
    name, (height, width) = state["img_path"], state["img"].shape[:2]
    try:
        packed = steps(state)
    except (cv2.error, ValueError, ZeroDivisionError) as error:
        if isinstance(error, InputError) or min(height, width) * 32 > max(height, width, 64):
            raise
        raise InputError(f"{name} is {width} × {height}, too small or too thin for the test pipeline.") from error
    inputs, samples = (
        packed[key] if isinstance(packed["inputs"], list) else [packed[key]] for key in ("inputs", "data_samples")
    )
    label = samples[0].gt_sem_seg.data[0].byte() if "gt_sem_seg" in samples[0] else None
    return [View(bgr, sample.metainfo) for bgr, sample in zip(inputs, samples, strict=True)], label


def plain_pipeline(resize: Mapping[str, Any] | None = None, tta: bool = False) -> list[dict]:
    """The test pipeline of a model that has no config. `resize` holds the settings of a `Resize`."""
    start = [dict(type="LoadImageFromFile"), *([dict(resize, type="Resize")] if resize else [])]
    end = [dict(type="LoadAnnotations"), dict(type="PackSegInputs")]
    if not tta:
        return start + end
    sizes = [dict(type="Resize", scale_factor=ratio, keep_ratio=True) for ratio in _TTA_RATIOS]
    flips = [dict(type="RandomFlip", prob=prob, direction="horizontal") for prob in (0.0, 1.0)]
    return [*start, dict(type="TestTimeAug", transforms=[sizes, flips, *([step] for step in end)])]


def all_steps(pipeline: Sequence) -> Iterator[Any]:
    """A pipeline's steps, also those inside a `TestTimeAug`."""
    for step in pipeline:
        if isinstance(step, list | tuple):
            yield from all_steps(step)
            continue
        yield step
        if isinstance(step, Mapping):
            yield from all_steps(step.get("transforms", ()))


def other_step(pipeline: Sequence) -> str | None:
    """The first step that may do more to an image than load, resize, pad or flip it."""
    return next((name for name in map(type_name, all_steps(pipeline)) if name not in _GEOMETRY), None)


class Preparer:
    """Runs a test pipeline on images that belong to no data set."""

    def __init__(self, pipeline: Sequence, bit_depth: int | None = None) -> None:
        self._bit_depth = bit_depth
        steps = with_checked_loading(pipeline, None)
        if not steps or type_name(steps[0]) != "LoadCheckedPhoto":
            raise InputError("The test pipeline must start with a `LoadImageFromFile` that reads local colour images.")
        with DefaultScope.overwrite_default_scope("mmseg"):
            self._load, self._rest = Compose(steps[:1]), Compose(steps[1:])
        self._dtype = np.float32 if steps[0].get("to_float32") else np.uint8

    def read(self, photo: ImageSource, name: str) -> np.ndarray:
        """(H, W, 3) uint8 RGB, upright."""
        if isinstance(photo, str | Path):
            return self._load(dict(img_path=str(photo), bit_depth=self._bit_depth))["img"][..., ::-1].astype(np.uint8)
        if isinstance(photo, Image.Image):
            return photo_pixels(photo, name, self._bit_depth)
        if not isinstance(photo, np.ndarray):
            raise InputError(
                f"An image must be a path, a PIL image or an RGB array, not a {type(photo).__name__}. "
                "For a batch of tensors, call the model itself."
            )
        if (
            photo.dtype not in (np.uint8, np.uint16)
            or not photo.size
            or photo.ndim < 2
            or photo.shape[2:] not in ((), (3,), (4,))
        ):
            raise InputError(
                f"An array must be (height, width, 3) uint8 RGB, and this one is {photo.shape} {photo.dtype}. "
                "Convert it, or give several images as a list."
            )
        check_size(photo.shape[1], photo.shape[0], name)
        photo = np.dstack([photo] * 3) if photo.ndim == 2 else photo[..., :3]
        return photo if photo.dtype == np.uint8 else eight_bits(photo, name, self._bit_depth)

    def views(self, photo: np.ndarray, name: str) -> list[View]:
        """The views of an RGB array."""
        size = photo.shape[:2]
        state = dict(img=photo[..., ::-1].astype(self._dtype, "C"), img_path=name, img_shape=size, ori_shape=size)
        return make_views(self._rest, state)[0]
