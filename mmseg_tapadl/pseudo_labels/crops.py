"""Unlabelled images as training items, cropped as the labelled ones are."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import torch
from mmengine.dataset import Compose
from PIL import Image
from torch.utils.data import Dataset

from mmseg_tapadl.config import type_name
from mmseg_tapadl.datasets.transforms import with_checked_loading
from mmseg_tapadl.errors import InputError

_COLOUR_STEPS = ("PhotoMetricDistortion", "CLAHE", "AdjustGamma", "RGB2Gray", "Albu")


def without_colour_steps(pipeline: Sequence[Mapping]) -> list[Mapping]:
    return [step for step in pipeline if type_name(step) not in _COLOUR_STEPS]


class PseudoLabelled(Dataset):
    """Images with the masks that a teacher has written for them, through the training `pipeline`."""

    def __init__(
        self, files: Sequence[str], masks: Sequence[Path], pipeline: Sequence[Mapping], bit_depth: int | None
    ) -> None:
        load, *self.steps = with_checked_loading(pipeline, None)
        if not self.steps or (type_name(load), type_name(self.steps[-1])) != ("LoadCheckedPhoto", "PackSegInputs"):
            raise InputError("`unlabelled` needs a training pipeline from `LoadImageFromFile` to `PackSegInputs`.")
        self.files, self.masks, self.bit_depth = files, masks, bit_depth
        self.load, self.finish = Compose([load]), Compose(self.steps)

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, index: int) -> dict[str, Any]:
        with Image.open(self.masks[index]) as mask:
            return self.finish(dict(self._image(index), gt_seg_map=np.array(mask)))

    def _image(self, index: int) -> dict[str, Any]:
        return self.load(dict(img_path=self.files[index], bit_depth=self.bit_depth, seg_fields=["gt_seg_map"]))


class UnlabelledCrops(PseudoLabelled):
    """Items for a teacher that changes at every step. Their label is 0, or ignored where a step has padded.

    `plain` is the same crop as [3, H, W] BGR, before the steps that change colours. It is what the teacher sees.
    """

    def __init__(self, files: Sequence[str], pipeline: Sequence[Mapping], bit_depth: int | None) -> None:
        super().__init__(files, [], pipeline, bit_depth)
        *middle, pack = self.steps
        geometry = without_colour_steps(middle)
        self.crop = Compose([{**step, "cat_max_ratio": 1.0} if "cat_max_ratio" in step else step for step in geometry])
        self.finish = Compose([*(step for step in middle if type_name(step) in _COLOUR_STEPS), pack])

    def __getitem__(self, index: int) -> dict[str, Any]:
        state = self._image(index)
        state = self.crop(dict(state, gt_seg_map=np.zeros(state["img_shape"], np.uint8)))
        plain = torch.from_numpy(state["img"].transpose(2, 0, 1).copy())
        return dict(self.finish(state), plain=plain)
