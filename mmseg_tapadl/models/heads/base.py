"""What our heads share."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from torch import Tensor, nn


class Head(BaseDecodeHead):
    """A head on several maps, by default on all of the backbone's."""

    def __init__(self, in_channels: Sequence[int], channels: int, **kwargs: Any) -> None:
        kwargs.setdefault("in_index", list(range(len(in_channels))))
        super().__init__(in_channels, channels, input_transform="multiple_select", **kwargs)

    def loss_by_feat(self, seg_logits: Tensor, batch_data_samples: list) -> dict[str, Tensor]:
        """MMSegmentation's losses and accuracy. Its own accuracy selects pixels, for which the host must wait."""
        label = self._stack_batch_gt(batch_data_samples)
        logits = F.interpolate(seg_logits, label.shape[2:], mode="bilinear", align_corners=self.align_corners)
        weight = None if self.sampler is None else self.sampler.sample(logits, label)
        label = label.squeeze(1)
        losses: dict[str, Any] = {}
        modules: Any = self.loss_decode if isinstance(self.loss_decode, nn.ModuleList) else [self.loss_decode]
        for loss in modules:
            value = loss(logits, label, weight=weight, ignore_index=self.ignore_index)
            losses[loss.loss_name] = losses.get(loss.loss_name, 0) + value
        counted = label != self.ignore_index
        right = counted & (logits.detach().max(1).indices == label)
        return {**losses, "acc_seg": 100 * right.sum() / counted.sum().clamp(min=1)}
