"""From logits to a mask at the image's own size."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor, nn

from mmseg_tapadl.inference.pictures import colour

_VALUES = 20 * 2048 * 1024  # resized at once. All classes at a phone photo's size would take gigabytes


class Prediction(NamedTuple):
    """What a model gives for one image, on its device."""

    mask: Tensor  # (H, W) uint8 classes
    confidence: Tensor | None  # the probability of `mask[::stride, ::stride]`, if the model gives one


@dataclass(frozen=True)
class Segmented:
    """An image and what a model sees in it, as arrays of the image's height and width."""

    photo: np.ndarray  # uint8 RGB
    mask: np.ndarray  # uint8 classes
    confidence: np.ndarray | None  # float32: the probability of each pixel's class. None if the model gives none
    palette: Sequence[Sequence[int]]

    def overlay(self, opacity: float = 0.5) -> np.ndarray:
        """The image under its classes' colours, as uint8 RGB."""
        return cv2.addWeighted(self.photo, 1 - opacity, colour(self.mask, self.palette)[..., ::-1], opacity, 0)


def resized(logits: Tensor, size: Sequence[int], align_corners: bool = False) -> Tensor:
    """(N, classes, h, w) -> (N, classes, *size)."""
    if logits.shape[2:] == tuple(size):
        return logits
    return nn.functional.interpolate(logits, tuple(size), mode="bilinear", align_corners=align_corners)


def decide(
    logits: Tensor, size: Sequence[int], stride: int, align_corners: bool, threshold: float | None, temperature: float
) -> Prediction:
    """Resize (classes, h, w) logits a few classes at a time, and keep each pixel's best.

    With a `threshold` there are two classes, and the second wins where its probability is above it. The confidence
    is NaN wherever the logits are not finite.
    """
    for first, part in _parts(logits, size, align_corners):
        if threshold is None:
            top, index = part.max(0)
        else:
            index = ((part[1] - part[0]).sigmoid() > threshold).long()
            top = part.gather(0, index[None])[0]
        sums = (part[:, ::stride, ::stride] / temperature).logsumexp(0)
        if first == 0:
            best, mask, total = top, index.byte(), sums
        else:
            mask = torch.where(top > best, index.byte() + first, mask)
            best, total = torch.maximum(best, top), torch.logaddexp(total, sums)
    return Prediction(mask, (best[::stride, ::stride] / temperature - total).exp_())


def sampled(logits: Tensor, size: Sequence[int], stride: int, align_corners: bool) -> Tensor:
    """(classes, h, w) logits at the pixels whose confidence `decide` gives."""
    return torch.cat([part[:, ::stride, ::stride].clone() for _, part in _parts(logits, size, align_corners)])


def _parts(logits: Tensor, size: Sequence[int], align_corners: bool) -> Iterator[tuple[int, Tensor]]:
    step = max(2, _VALUES // (size[0] * size[1]))
    for first in range(0, len(logits), step):
        yield first, resized(logits[None, first : first + step], size, align_corners)[0].float()
