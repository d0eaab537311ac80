"""Small layers that our backbones share. They keep maps as [B, H, W, C], so no op needs a layout copy."""

import torch.nn.functional as F
from torch import Tensor, nn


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


def split_heads(x: Tensor, heads: int) -> Tensor:
    """[B, ..., C] to [B, heads, N, C / heads]."""
    return x.flatten(1, -2).unflatten(2, (heads, -1)).transpose(1, 2)
