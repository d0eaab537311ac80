"""A light feature pyramid as a head, after Kirillov et al., "Panoptic Feature Pyramid Networks" (CVPR 2019)."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import ConvModule
from mmseg.registry import MODELS
from torch import Tensor, nn

from mmseg_tapadl.models.heads.base import Head


@MODELS.register_module()
class LightFPNHead(Head):
    """Sums the levels from coarse to fine. Each then climbs to the finest through 3 × 3 convolutions, and they add up.

    Unlike MMSegmentation's `FPN` with its `FPNHead`, it has no convolutions between those two steps, takes maps of any
    strides, and exports for any size.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 64, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        norm = self.norm_cfg or dict(type="BN")
        self.laterals = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in in_channels)
        self.branches: Any = nn.ModuleList(
            nn.ModuleList(ConvModule(channels, channels, 3, padding=1, norm_cfg=norm) for _ in range(max(1, level)))
            for level in range(len(in_channels))
        )

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        levels = [lateral(x) for lateral, x in zip(self.laterals, self._transform_inputs(inputs), strict=True)]
        for level in reversed(range(1, len(levels))):
            levels[level - 1] = levels[level - 1] + F.interpolate(levels[level], levels[level - 1].shape[2:])
        total = self.branches[0][0](levels[0])
        for level in range(1, len(levels)):
            x = levels[level]
            for conv, finer in zip(self.branches[level], reversed(levels[:level]), strict=True):
                x = F.interpolate(conv(x), finer.shape[2:], mode="bilinear", align_corners=self.align_corners)
            total = total + x
        return self.cls_seg(total)
