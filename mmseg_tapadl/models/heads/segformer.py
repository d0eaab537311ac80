"""SegFormer's original head, which is another network than MMSegmentation's `SegformerHead`."""

from collections.abc import Sequence
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from mmseg.registry import MODELS
from torch import Tensor, nn
from torch.nn.modules.batchnorm import _BatchNorm

from mmseg_tapadl.layers.checkpointing import cheap_steps
from mmseg_tapadl.models.heads.base import Head
from mmseg_tapadl.models.pieces import count_pieces
from mmseg_tapadl.ops.precision import widen

MIN_CHANNELS = 64  # in a piece; fewer would slow the linears down


@MODELS.register_module()
class FoldedSegformerHead(Head):
    """A linear per level, resizing to the first level, a fusing linear, BatchNorm, ReLU and the classifier.

    Everything ahead of the BatchNorm is linear and commutes with bilinear resizing. So the two weights are multiplied
    and applied at each level's own size, and the concatenated map never exists. That is exact in training too.
    In evaluation mode the BatchNorm is folded into those weights as well.

    Args:
        recompute: run the BatchNorm and the ReLU again in the backward pass, and save one map instead of two.
    """

    def __init__(self, in_channels: Sequence[int], channels: int = 768, recompute: bool = True, **kwargs: Any) -> None:
        super().__init__(in_channels, channels, **kwargs)
        self.recompute = recompute
        self.linears: Any = nn.ModuleList(nn.Linear(width, channels) for width in in_channels)
        self.fuse = nn.Linear(len(in_channels) * channels, channels, bias=False)  # reads the last level first
        nn.init.kaiming_normal_(self.fuse.weight, mode="fan_out")
        self.bn = build_norm_layer(self.norm_cfg or dict(type="BN"), channels)[1]

    def forward(self, inputs: Sequence[Tensor]) -> Tensor:
        levels = [level.permute(0, 2, 3, 1) for level in self._transform_inputs(inputs)]
        parts = self.fuse.weight.chunk(len(levels), dim=1)[::-1]
        weights = [part @ linear.weight for part, linear in zip(parts, self.linears, strict=True)]
        bias = self.fuse(torch.cat([linear.bias for linear in self.linears][::-1]))
        classifier = self._classifier(levels[0].shape[0])
        if isinstance(self.bn, _BatchNorm) and not self.bn.training and self.bn.track_running_stats:
            logits = self._with_fixed_norm(levels, weights, bias, classifier)
        else:
            fused = self._fuse(levels, weights, bias)
            logits = cheap_steps(self, lambda x, weight: _classify(self.bn(x), weight), fused, classifier)
        return logits + self.conv_seg.bias[:, None, None].to(logits.dtype)

    def _classifier(self, batch: int) -> Tensor:
        """[B, classes, C]. Dropping a channel from an image's weights is dropping it from its map."""
        weight = self.conv_seg.weight.flatten(1)
        if self.dropout is None or not self.dropout.training:
            return weight.expand(batch, -1, -1)
        return weight * self.dropout(weight.new_ones(batch, self.channels, 1, 1)).view(batch, 1, -1)

    def _fuse(self, levels: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor) -> Tensor:
        sums = [F.linear(levels[0], weights[0], bias)]  # neighbouring levels of one size are resized together
        for level, weight in zip(levels[1:], weights[1:], strict=True):
            x = F.linear(level, weight)
            sums.append(sums.pop() + x if sums[-1].shape == x.shape else x)
        x, *others = (level.permute(0, 3, 1, 2) for level in sums)
        for coarse in others:
            x = F.interpolate(coarse, x.shape[2:], mode="bilinear", align_corners=self.align_corners).add_(x)
        return x

    def _with_fixed_norm(
        self, levels: Sequence[Tensor], weights: Sequence[Tensor], bias: Tensor, classifier: Tensor
    ) -> Tensor:
        """Each channel of the fused map now stands alone, so a few at a time will do."""
        scale = (self.bn.running_var + self.bn.eps).rsqrt()
        scale, shift = (scale * self.bn.weight, self.bn.bias) if self.bn.affine else (scale, 0)
        weights, bias = [scale[:, None] * weight for weight in weights], scale * (bias - self.bn.running_mean) + shift
        step = max(self.channels // count_pieces(levels[0], self.channels), MIN_CHANNELS)
        first, *others = (
            _classify(self._fuse(levels, [weight[piece] for weight in weights], bias[piece]), classifier[..., piece])
            for piece in (slice(start, start + step) for start in range(0, self.channels, step))
        )
        return sum(map(widen, others), first).to(first.dtype)


def _classify(x: Tensor, weight: Tensor) -> Tensor:
    """ReLU, in place, and a 1 × 1 convolution with each image's own weights."""
    tokens = x.relu_().flatten(2).transpose(1, 2)  # in this order, the gradient is channels-last too
    logits = (tokens @ weight.transpose(1, 2)).transpose(1, 2).contiguous()  # as the loss wants them, once resized
    return logits.view(x.shape[0], -1, x.shape[2], x.shape[3])
