"""Small layers that our backbones share. They keep maps as [B, H, W, C], so no op needs a layout copy."""

import torch
import torch.nn.functional as F
from mmcv.cnn.bricks import DropPath
from torch import Tensor, nn

from mmseg_tapadl.layers.checkpointing import checkpointed


class Conv(nn.Conv2d):
    """A convolution over [B, H, W, C]. The permutations are views of channels-last memory."""

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


class MLP(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.fc1 = nn.Linear(channels, 4 * channels)
        self.fc2 = nn.Linear(4 * channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return self.fc2(F.gelu(self.fc1(x)))


class Block(nn.Module):
    """The usual pre-norm transformer block, around any attention and feed-forward."""

    eps = 1e-5

    def __init__(self, channels: int, attn: nn.Module, mlp: nn.Module, drop_path_rate: float, with_cp: bool) -> None:
        super().__init__()
        self.with_cp = with_cp
        self.norm1, self.attn = nn.LayerNorm(channels, eps=self.eps), attn
        self.norm2, self.mlp = nn.LayerNorm(channels, eps=self.eps), mlp
        self.drop_path = DropPath(drop_path_rate)

    def forward(self, x: Tensor) -> Tensor:
        return checkpointed(self, self._forward, x) if self.with_cp else self._forward(x)

    def _forward(self, x: Tensor) -> Tensor:
        x = x + self.drop_path(self.attn(self.norm1(x)))
        return x + self.drop_path(self.mlp(self.norm2(x)))


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[B, ..., C] to [B, heads, N, C / heads]."""
    # Under ADL's function mode, torch 2.10 cannot compile the method `unflatten`.
    return torch.unflatten(x.flatten(1, -2), 2, (heads, -1)).transpose(1, 2)
