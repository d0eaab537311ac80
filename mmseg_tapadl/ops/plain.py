"""Each op as its definition reads. Slow and hungry, and the oracle for the other forms."""

import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_tapadl.ops.precision import full_precision, widen

EPS = 1e-8  # the floor of each norm in a cosine, so that an empty row counts 0


def tap_pool(x: Tensor, weights: Tensor) -> Tensor:
    """Unfold nine shifted copies of x [B, H, W, C] per branch, average them, and mix by weights [B, H, W, K]."""
    batch, height, width, channels = x.shape
    with full_precision(x):
        image = widen(x).permute(0, 3, 1, 2)
        branches = [image]
        for dilation in range(1, weights.shape[-1]):
            patches = F.unfold(image, 3, dilation=dilation, padding=dilation)
            branches.append(patches.view(batch, channels, 9, height, width).mean(2))
        mixed = (torch.stack(branches, 1) * weights.permute(0, 3, 1, 2)[:, :, None]).sum(1)
    return mixed.permute(0, 2, 3, 1).to(x.dtype)


def attention_with_adl(
    q: Tensor, k: Tensor, v: Tensor | None, threshold: float, variant: str, scale: float
) -> tuple[Tensor, Tensor, Tensor]:
    """Build every head's whole map. Returns the attention's output (empty without v), the loss and the active share."""
    with full_precision(q):
        maps = (scale * widen(q) @ widen(k).mT).softmax(-1)
        out = q.new_empty(0) if v is None else (maps @ widen(v)).to(v.dtype)
    return out, *adl_from_map(maps, threshold, variant)


def adl_from_map(maps: Tensor, threshold: float, variant: str, row_mask: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """The mean cosine between each thresholded row of the head-mean map and the mean row."""
    with full_precision(maps):
        mean_map = widen(maps).mean(1)  # [B, N, M]
        if row_mask is None:
            row_mask = torch.ones_like(mean_map[..., 0], dtype=torch.bool)
        mean_map = mean_map.masked_fill(~row_mask[..., None], 0)
        counts = row_mask.sum(1)[:, None, None]
        cut = threshold / maps.shape[-1]

        if variant == "paper":
            rows = mean_map.masked_fill(mean_map < cut, 0)
            mean_row = rows.sum(1, keepdim=True) / counts.clamp(min=1)
        else:
            rows = F.threshold(mean_map, cut, 0)
            mean_row = F.threshold(mean_map.sum(1, keepdim=True) / counts.clamp(min=1), cut, 0)

        norms = torch.linalg.vector_norm(rows, dim=-1)
        cosines = (rows * F.normalize(mean_row, dim=-1, eps=EPS)).sum(-1) / norms.clamp(min=EPS)
        total = counts.sum().clamp(min=1)
        return cosines.sum() / total, (norms > 0).sum().to(norms.dtype) / total
