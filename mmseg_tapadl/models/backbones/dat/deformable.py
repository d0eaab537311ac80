"""DAT's deformable attention. Points are (y, x), from −1 to 1 across the map.

Cell centres are placed as for `align_corners=False` but read as for `True`, so a key without an offset is not quite
its own cell. The published weights were trained that way.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_tapadl.models.backbones.parts import Conv, split_heads
from mmseg_tapadl.ops.precision import widen


class KeyPositions(nn.Module):
    """From q [B, H, W, C] to P [B, groups, H, W, 2], in at least float32: cell centres, moved by up to a cell."""

    def __init__(self, channels: int, groups: int, kernel_size: int) -> None:
        super().__init__()
        self.groups, width = groups, channels // groups
        self.conv = Conv(width, width, kernel_size, padding=kernel_size // 2, groups=width)
        self.norm = nn.LayerNorm(width)
        self.proj = nn.Linear(width, 2, bias=False)

    def forward(self, q: Tensor) -> Tensor:
        moves = widen(self.proj(F.gelu(self.norm(self.conv(_split_groups(q, self.groups)))))).tanh()
        down, right = (2 * moves[..., axis] / q.shape[1 + axis] for axis in (0, 1))
        return (_centres(moves) + torch.stack([down, right], -1)).unflatten(0, (-1, self.groups))


class DeformableAttention(nn.Module):
    """On x [B, H, W, C]. All queries share H·W keys, which each group of channels reads at its own positions.

    The bias table is read in the same coordinates, so it stretches from a map of `side` × `side` to any other.
    """

    def __init__(self, channels: int, heads: int, groups: int, kernel_size: int, side: int) -> None:
        super().__init__()
        self.heads, self.groups = heads, groups
        self.q, self.k, self.v, self.proj = (nn.Linear(channels, channels) for _ in range(4))
        self.offsets = KeyPositions(channels, groups, kernel_size)
        self.rpe_table = nn.Parameter(0.01 * torch.randn(heads, 2 * side - 1, 2 * side - 1))

    def forward(self, x: Tensor) -> Tensor:
        q = self.q(x)
        points = self.offsets(q).flatten(0, 1).flip(-1)  # `grid_sample` takes (x, y)
        sampled = _sample(_split_groups(x, self.groups).permute(0, 3, 1, 2), points)
        sampled = sampled.reshape(len(x), x.shape[3], -1).mT.to(x.dtype)
        q, k, v = (split_heads(part, self.heads) for part in (q, self.k(sampled), self.v(sampled)))
        out = F.scaled_dot_product_attention(q, k, v, attn_mask=self._bias(points).to(q.dtype))
        return self.proj(out.transpose(1, 2).reshape(x.shape))

    def _bias(self, points: Tensor) -> Tensor:
        """[B, heads, N, N], for the keys' (x, y) as [B · groups, H, W, 2]."""
        queries, keys = _centres(points).flip(-1).reshape(-1, 1, 2), points.flatten(1, 2)[:, None]
        tables = self.rpe_table.unflatten(0, (self.groups, -1)).repeat(len(points) // self.groups, 1, 1, 1)
        return _sample(tables, queries / 2 - keys / 2).reshape(-1, self.heads, len(queries), len(queries))


def _split_groups(x: Tensor, groups: int) -> Tensor:
    """[B, H, W, C] to [B · groups, H, W, C / groups]."""
    return x.unflatten(3, (groups, -1)).movedim(3, 1).flatten(0, 1)


def _centres(like: Tensor) -> Tensor:
    """[H, W, 2], for a map [B, H, W, C]."""
    axes = [(2 * torch.arange(side, device=like.device, dtype=like.dtype) + 1) / side - 1 for side in like.shape[1:3]]
    return torch.stack(torch.meshgrid(axes, indexing="ij"), -1)


def _sample(maps: Tensor, points: Tensor) -> Tensor:
    return F.grid_sample(maps.to(points.dtype), points, mode="bilinear", padding_mode="zeros", align_corners=True)
