"""FAN's last two blocks, in which only the class token attends."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_tapadl.models.backbones.parts import MLP, split_heads


class PatchTokenPath(nn.Module):
    """All that a class-attention block does to patch tokens. The doubling is the published model's."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.norm1 = nn.LayerNorm(channels, eps=1e-6)
        self.gamma1 = nn.Parameter(torch.ones(channels))
        self.norm2 = nn.LayerNorm(channels, eps=1e-6)

    def forward(self, x: Tensor) -> Tensor:
        return 2 * self.norm2(x + self.gamma1 * self.norm1(x))


class ClassAttention(nn.Module):
    def __init__(self, channels: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.q, self.k, self.v, self.proj = (nn.Linear(channels, channels) for _ in range(4))

    def forward(self, x: Tensor) -> Tensor:
        q, k, v = (split_heads(part, self.heads) for part in (self.q(x[:, :1]), self.k(x), self.v(x)))
        return self.proj(F.scaled_dot_product_attention(q, k, v).transpose(1, 2).flatten(2))


class ClassAttentionBlock(PatchTokenPath):
    """On x [B, 1 + N, C], with the class token first."""

    def __init__(self, channels: int, heads: int) -> None:
        super().__init__(channels)
        self.attn = ClassAttention(channels, heads)
        self.mlp = MLP(channels)
        self.gamma2 = nn.Parameter(torch.ones(channels))

    def forward(self, x: Tensor) -> Tensor:
        token = self.norm2(x[:, :1] + self.gamma1 * self.attn(self.norm1(x)))
        return torch.cat([token + self.gamma2 * self.mlp(token), super().forward(x[:, 1:])], dim=1)
