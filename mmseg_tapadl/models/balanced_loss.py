"""A cross-entropy in which rare classes weigh more."""

from typing import Any

import torch
import torch.nn.functional as F
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_tapadl.errors import InputError

POWER = 0.5
_FLOOR = 0.002  # of a class's share, so that a few stray pixels cannot rule a batch


def class_weights(counts: Tensor, power: float) -> Tensor:
    """For the number of pixels of each class."""
    return (counts / counts.sum().clamp(min=1) + _FLOOR) ** -power


@MODELS.register_module()
class BalancedCrossEntropyLoss(nn.Module):
    """The weighted mean over labelled pixels, where a class with the share s of a batch weighs (s + 0.002)^−power.

    It needs no statistics of the data set. It trades pixel accuracy and calibration for mIoU.
    """

    loss_name = "loss_ce"

    def __init__(self, power: float = POWER, loss_weight: float = 1.0) -> None:
        super().__init__()
        if not isinstance(power, int | float) or not 0 <= power <= 1:
            raise InputError(f"BalancedCrossEntropyLoss's `power` must be from 0 to 1, not {power!r}.")
        self.power, self.loss_weight = power, loss_weight

    def forward(self, logits: Tensor, labels: Tensor, weight: Any = None, ignore_index: int = 255) -> Tensor:
        """For logits [B, classes, H, W] and labels [B, H, W]. `weight` is a pixel sampler's."""
        counted = (labels != ignore_index).float()
        classes = torch.where(labels == ignore_index, 0, labels)
        counts = counted.new_zeros(logits.shape[1]).index_add_(0, classes.flatten(), counted.flatten())
        weights = class_weights(counts, self.power)[classes] * counted
        weights = weights if weight is None else weights * weight
        losses = F.cross_entropy(logits.float(), classes, reduction="none")
        return self.loss_weight * (weights * losses).sum() / weights.sum().clamp(min=1e-6)
