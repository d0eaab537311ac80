"""RVT's block. Maps are [B, H, W, C]."""

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from torch import Tensor, nn

from mmseg_tapadl.models.backbones.parts import Block, split_heads

PAAS_SIDE = 14  # the grid of a 224 × 224 image


class Attention(nn.Module):
    """With position-aware attention scaling (PAAS), each score is multiplied by a learned sigmoid(M[head, query, key]).

    No fused kernel takes such a factor, so those blocks compute their whole map.
    """

    def __init__(self, channels: int, heads: int, paas: bool) -> None:
        super().__init__()
        self.heads = heads
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.att_mask: nn.Parameter | None = None
        if paas:
            table = torch.empty(heads, PAAS_SIDE**2, PAAS_SIDE**2)
            self.att_mask = nn.Parameter(nn.init.trunc_normal_(table, std=0.02, a=-0.02, b=0.02))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(part, self.heads) for part in self.qkv(x).chunk(3, dim=-1))
        if self.att_mask is None:
            out = F.scaled_dot_product_attention(q, k, v)
        else:
            scaling = resize_scaling(self.att_mask, (x.shape[1], x.shape[2])).sigmoid()
            out = ((q * q.shape[3] ** -0.5) @ k.mT * scaling).softmax(-1) @ v
        return self.proj(out.transpose(1, 2).reshape(x.shape))


def resize_scaling(table: Tensor, grid: tuple[int, int]) -> Tensor:
    """M for another grid, [heads, H·W, H·W]: bilinear over the keys' two axes, and then over the queries'."""
    stored = (PAAS_SIDE, PAAS_SIDE)
    if grid == stored:
        return table
    for _ in range(2):
        table = F.interpolate(table.unflatten(2, stored), grid, mode="bilinear", align_corners=False).flatten(2).mT
    return table


class ConvFeedForward(nn.Module):
    def __init__(self, channels: int, norm_cfg: dict) -> None:
        super().__init__()
        hidden = 4 * channels
        self.fc1 = nn.Conv2d(channels, hidden, 1)
        self.bn1 = build_norm_layer(norm_cfg, hidden)[1]
        self.dwconv = nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden)
        self.bn2 = build_norm_layer(norm_cfg, hidden)[1]
        self.fc2 = nn.Conv2d(hidden, channels, 1)
        self.bn3 = build_norm_layer(norm_cfg, channels)[1]

    def forward(self, x: Tensor) -> Tensor:
        x = F.gelu(self.bn1(self.fc1(x.permute(0, 3, 1, 2))))
        x = F.gelu(self.bn2(self.dwconv(x)))
        return self.bn3(self.fc2(x)).permute(0, 2, 3, 1)


class RVTBlock(Block):
    eps = 1e-6
