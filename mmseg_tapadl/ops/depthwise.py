"""TAP's pools as depthwise convolutions, which every device and every exporter has. See `ops.streamed`."""

import torch
import torch.nn.functional as F
from torch import Tensor


def mix(x: Tensor, weights: Tensor) -> Tensor:
    """Σ_d w_d · P_d(x)."""
    out = x * weights[..., :1]
    for d in range(1, weights.shape[-1]):
        out.addcmul_(pool(x, d), weights[..., d : d + 1])
    return out


def spread(x: Tensor, weights: Tensor) -> Tensor:
    """Σ_d P_d(w_d · x), the adjoint of `mix`."""
    out = x * weights[..., :1]
    for d in range(1, weights.shape[-1]):
        out += pool(x * weights[..., d : d + 1], d)
    return out


def pool(x: Tensor, dilation: int) -> Tensor:
    channels = int(x.shape[-1])
    kernel = torch.full((channels, 1, 3, 3), 1 / 9, dtype=x.dtype, device=x.device)
    pooled = F.conv2d(x.permute(0, 3, 1, 2), kernel, padding=dilation, dilation=dilation, groups=channels)
    return pooled.permute(0, 2, 3, 1)
