"""DAT's attention within windows."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


class WindowAttention(nn.Module):
    """On x [B, H, W, C]. Zeros fill the last windows, and are keys like any other.

    Unlike Swin's, the shift is half a window rounded up, and applies to a map of one window too.
    """

    def __init__(self, channels: int, heads: int, size: int, shifted: bool) -> None:
        super().__init__()
        self.heads, self.size, self.shift = heads, size, (size + 1) // 2 if shifted else 0
        self.qkv = nn.Linear(channels, 3 * channels)
        self.proj = nn.Linear(channels, channels)
        self.relative_position_bias_table = nn.Parameter(0.01 * torch.randn((2 * size - 1) ** 2, heads))

    def forward(self, x: Tensor) -> Tensor:
        _, height, width, channels = x.shape
        size, shift = self.size, self.shift
        x = F.pad(x, (0, 0, 0, -width % size, 0, -height % size))
        if shift:
            x = x.roll((-shift, -shift), (1, 2))
        rows, columns = x.shape[1] // size, x.shape[2] // size
        bias = self._bias(x)
        # Windows with a bias of their own count as further heads, so the bias is never repeated over the batch.
        parts = self.qkv(self._tile(x)).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        q, k, v = (part.reshape(-1, len(bias), *part.shape[2:]) for part in parts)
        out = F.scaled_dot_product_attention(q, k, v, attn_mask=bias[None].to(q.dtype))
        out = out.reshape(-1, rows, columns, self.heads, size, size, channels // self.heads)
        out = out.permute(0, 1, 4, 2, 5, 3, 6).reshape(x.shape)
        if shift:
            out = out.roll((shift, shift), (1, 2))
        return self.proj(out[:, :height, :width])

    def _tile(self, x: Tensor) -> Tensor:
        """[B, H, W, C] to [B · windows, size², C]."""
        tiles = x.unflatten(2, (-1, self.size)).unflatten(1, (-1, self.size)).transpose(2, 3)
        return tiles.reshape(-1, self.size**2, x.shape[3])

    def _bias(self, x: Tensor) -> Tensor:
        """[heads, size², size²], or [windows · heads, size², size²] to keep apart what the shift brought together."""
        span, steps = 2 * self.size - 1, torch.arange(self.size, device=x.device)
        places = (steps[:, None] * span + steps).flatten()
        bias = self.relative_position_bias_table.T[:, places[:, None] - places + span**2 // 2]
        if not self.shift:
            return bias
        low, right = (torch.arange(side, device=x.device) >= side - self.shift for side in x.shape[1:3])
        regions = self._tile((2 * low[:, None] + right)[None, :, :, None])
        return torch.where((regions != regions.mT)[:, None], bias - 100, bias).flatten(0, 1)
