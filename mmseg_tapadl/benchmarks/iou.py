"""Intersection over union, from exact pixel counts."""

import numpy as np
import torch
from torch import Tensor

from mmseg_tapadl.datasets.images import IGNORE
from mmseg_tapadl.errors import InputError


def counts_of(matrix: np.ndarray) -> np.ndarray:
    """(3, classes): per class, the pixels that are right, labelled and predicted. They hold all that IoU needs."""
    return np.stack([matrix.diagonal(), matrix.sum(1), matrix.sum(0)])


def confusion(prediction: Tensor, label: Tensor, num_classes: int, name: str | None) -> np.ndarray:
    """(labelled, predicted) int64 counts of pixels. Ignored pixels count nowhere. `name` is the image's, for errors."""
    if prediction.shape[-2:] != label.shape[-2:]:
        raise InputError(
            f"The prediction for {name} is {tuple(prediction.shape[-2:])}, but its label is {tuple(label.shape[-2:])}. "
            "In the test pipeline, put LoadAnnotations after Resize."
        )
    if int(prediction.max()) >= num_classes:  # a saved mask may leave out what its label ignores
        prediction = prediction.masked_fill(label.to(prediction.device) == IGNORE, 0)
        if (highest := int(prediction.max())) >= num_classes:
            raise InputError(
                f"The model predicts class {highest} in {name}, but the data set has {num_classes} classes. "
                "Every labelled pixel needs one of them, counted from 0."
            )
    narrow = label.dtype == torch.uint8 and num_classes <= 128  # every pair fits 15 bits
    pairs = label.to(prediction.device, torch.int16 if narrow else torch.int32, copy=True).flatten().mul_(num_classes)
    pairs += prediction.flatten().to(pairs.dtype)
    matrix = torch.bincount(pairs, minlength=(IGNORE + 1) * num_classes).view(-1, num_classes).cpu().numpy()
    unknown = [int(value) for value in np.flatnonzero(matrix.any(1)) if value >= num_classes and value != IGNORE]
    if unknown:
        raise InputError(f"The label of {name} holds the value {unknown[0]}, but there are {num_classes} classes.")
    return matrix[:num_classes]


def class_iou(counts: np.ndarray) -> np.ndarray:
    """(..., 3, classes) counts -> (..., classes) percent. NaN for a class that is neither labelled nor predicted."""
    right, labelled, predicted = np.moveaxis(counts, -2, 0)
    return percent(right, labelled + predicted - right)


def mean_iou(counts: np.ndarray) -> np.ndarray:
    """(..., 3, classes) counts -> (...) percent, over the classes that occur, as in `cityscapesscripts`."""
    return defined_mean(class_iou(counts), -1)


def defined_mean(values: np.ndarray, axis: int = 0) -> np.ndarray:
    """The mean of the values that are not NaN, and NaN without a warning where there are none."""
    return percent(np.nansum(values, axis), 100 * np.isfinite(values).sum(axis))


def pixel_accuracy(counts: np.ndarray) -> np.ndarray:
    return percent(counts[..., 0, :].sum(-1), counts[..., 1, :].sum(-1))


def percent(part: np.ndarray | float, whole: np.ndarray | float) -> np.ndarray:
    """100 · part / whole, and NaN without a warning where `whole` is 0."""
    return 100 * np.asarray(part, np.float64) / np.where(whole == 0, np.nan, whole)
