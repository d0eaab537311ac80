"""SegFormer's original head, which is another network than MMSegmentation's `SegformerHead`."""

from collections.abc import Sequence
from typing import Any

import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS
from torch import Tensor, nn


@MODELS.register_module()
class FoldedSegformerHead(BaseDecodeHead):
    """A linear per level, resizing to the first level, a fusing linear, BatchNorm, ReLU and the classifier.

    Everything ahead of the BatchNorm is linear and commutes with bilinear resizing. So the two weights are multiplied
    and applied at each level's own size, and the concatenated map never exists. That is exact in training too.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 768, **kwargs: Any) -> None:
        kwargs.setdefault("in_index", list(range(len(in_channels))))
        super().__init__(in_channels, channels, input_transform="multiple_select", **kwargs)
        self.linears = nn.ModuleList(nn.Linear(width, channels) for width in in_channels)
        self.fuse = nn.Linear(len(in_channels) * channels, channels, bias=False)  # reads the last level first
        nn.init.kaiming_normal_(self.fuse.weight, mode="fan_out")
        self.bn = build_norm_layer(self.norm_cfg or dict(type="BN"), channels)[1]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        levels = self._transform_inputs(inputs)
        parts = self.fuse.weight.chunk(len(levels), dim=1)[::-1]
        sums: list[Tensor] = []  # neighbouring levels of one size are resized together
        for level, linear, part in zip(levels, self.linears, parts, strict=True):
            x = F.linear(level.permute(0, 2, 3, 1), part @ linear.weight, part @ linear.bias).permute(0, 3, 1, 2)
            sums.append(sums.pop() + x if sums and sums[-1].shape == x.shape else x)
        x = sums[0]
        for coarse in sums[1:]:
            x = x + F.interpolate(coarse, x.shape[2:], mode="bilinear", align_corners=self.align_corners)
        return self.cls_seg(F.relu(self.bn(x), inplace=True))
