"""Logit adjustment of a teacher whose balanced loss draws rare classes too wide.

A student with the same loss would widen them again. Half of the class weights is what scored best on validation nights.
"""

import math
from collections import Counter

import torch

from mmseg_tapadl.config import blocks, type_name
from mmseg_tapadl.datasets.configure import leaves
from mmseg_tapadl.datasets.labels import load_label, pixels_by_class
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.stock import is_checkable
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.models.balanced_loss import POWER, BalancedCrossEntropyLoss, class_weights

_COUNTED_LABELS = 200  # of each data set


def logit_adjustment(teacher: Predictor, dataset: dict) -> list[float] | None:
    """What to add to each of the teacher's logits, by the class shares in the student's training set `dataset`."""
    head = (teacher.cfg or teacher.record.config).get("model", {}).get("decode_head")
    loss = next((block for _, block in blocks(head) if type_name(block) == BalancedCrossEntropyLoss.__name__), None)
    if loss is None or not teacher.has_confidence:
        return None
    pixels = _count_pixels(dataset)
    if pixels.keys() != set(teacher.classes):  # it has learnt from other data, with other shares
        return None
    weights = class_weights(torch.tensor([pixels[name] for name in teacher.classes]), loss.get("power", POWER))
    return [round(-0.5 * math.log(weight), 3) for weight in weights.tolist()]


def _count_pixels(dataset: dict) -> Counter[str]:
    pixels: Counter[str] = Counter()
    for leaf in filter(is_checkable, leaves(dataset)):
        samples = Samples(leaf, _COUNTED_LABELS)
        for info in samples.infos:
            counts = pixels_by_class(load_label(info, len(samples.classes)), len(samples.classes))
            pixels.update(dict(zip(samples.classes, counts[:-1].tolist(), strict=True)))
    return pixels
