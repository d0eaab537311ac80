"""Training crops that show small classes more often."""

from typing import Any

import numpy as np
from mmengine.registry import TRANSFORMS
from mmseg.datasets.transforms import RandomCrop

from mmseg_tapadl.errors import InputError


@TRANSFORMS.register_module()
class ClassUniformCrop(RandomCrop):
    """`RandomCrop`, which with the chance `prob` holds a pixel of a class that is drawn uniformly from the image's.

    A pole or a person is then chosen as often as the road. It needs no statistics of the data set.
    """

    def __init__(self, *args: Any, prob: float = 0.5, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not isinstance(prob, int | float) or not 0 <= prob <= 1:
            raise InputError(f"ClassUniformCrop's `prob` must be a number from 0 to 1, not {prob!r}.")
        self.prob = prob

    def crop_bbox(self, results: dict) -> tuple[int, int, int, int]:
        """(top, bottom, left, right)."""
        label = results["gt_seg_map"]
        classes = [each for each in np.flatnonzero(np.bincount(label.ravel())) if each != self.ignore_index]
        if not classes or np.random.rand() >= self.prob:
            return super().crop_bbox(results)
        pixel = np.unravel_index(np.random.choice(np.flatnonzero(label == np.random.choice(classes))), label.shape)
        top, left = (
            max(0, min(int(place) - np.random.randint(side), length - side))
            for place, side, length in zip(pixel, self.crop_size, label.shape, strict=True)
        )
        return top, top + self.crop_size[0], left, left + self.crop_size[1]
