"""FAN's two ConvNeXt stages. Maps are [B, H, W, C]."""

import math
from collections.abc import Sequence

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_tapadl.layers.checkpointing import cheap_steps, checkpointed
from mmseg_tapadl.models.backbones.fan.wide_conv import WideDepthwiseConv
from mmseg_tapadl.models.backbones.parts import MLP, Conv
from mmseg_tapadl.models.pieces import count_pieces


class UnbiasedLayerNorm(nn.LayerNorm):
    """Divides by the unbiased variance, as the published weights expect. A plain LayerNorm is 0.3% off."""

    def forward(self, x: Tensor) -> Tensor:
        ratio = 1 - 1 / self.normalized_shape[0]
        return F.layer_norm(x, self.normalized_shape, self.weight * math.sqrt(ratio), self.bias, self.eps * ratio)


class ConvNeXtBlock(nn.Module):
    def __init__(self, channels: int, with_cp: bool, recompute: bool) -> None:
        super().__init__()
        self.with_cp, self.recompute = with_cp, recompute
        self.conv_dw = WideDepthwiseConv(channels, 7)
        self.norm = UnbiasedLayerNorm(channels, eps=1e-6)
        self.mlp = MLP(channels)
        self.gamma = nn.Parameter(torch.full((channels,), 1e-6))

    def forward(self, x: Tensor) -> Tensor:
        return checkpointed(self, self._forward, x) if self.with_cp else self._forward(x)

    def _forward(self, x: Tensor) -> Tensor:
        mixed, count = self.conv_dw(x), count_pieces(x, self.mlp.fc1.out_features)
        if count == 1:
            return x + self._per_token(mixed)
        return x + torch.cat([self._per_token(piece) for piece in mixed.flatten(0, 2).chunk(count)]).view_as(x)

    def _per_token(self, x: Tensor) -> Tensor:
        wide = cheap_steps(self, lambda x: self.mlp.fc1(self.norm(x)), x)
        return self.gamma * cheap_steps(self, lambda wide: self.mlp.fc2(F.gelu(wide)), wide)


class Stage(nn.Module):
    def __init__(self, downsample: nn.Module, channels: int, depth: int, with_cp: bool, recompute: bool) -> None:
        super().__init__()
        self.downsample = downsample
        self.blocks = nn.Sequential(*(ConvNeXtBlock(channels, with_cp, recompute) for _ in range(depth)))

    def forward(self, x: Tensor) -> Tensor:
        return self.blocks(self.downsample(x))


class Stem(nn.Module):
    def __init__(
        self, widths: Sequence[int], depths: Sequence[int], channels: int, with_cp: bool, recompute: bool
    ) -> None:
        super().__init__()
        narrow, wide = widths
        first = nn.Sequential(Conv(3, narrow, 4, stride=4), nn.LayerNorm(narrow, eps=1e-6))
        second = nn.Sequential(UnbiasedLayerNorm(narrow, eps=1e-6), Conv(narrow, wide, 2, stride=2))
        self.stages = nn.ModuleList(
            [Stage(first, narrow, depths[0], with_cp, recompute), Stage(second, wide, depths[1], with_cp, recompute)]
        )
        self.proj = Conv(wide, channels, 2, stride=2)

    def forward(self, image: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """The maps at strides 4 and 8, and the tokens at stride 16."""
        fine = self.stages[0](image)
        coarse = self.stages[1](fine)
        return fine, coarse, self.proj(coarse)
