"""The statistics of one layer on one photo. Query rows are streamed, so that no whole map is ever held."""

from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_tapadl.analysis.attention.geometry import Geometry
from mmseg_tapadl.attach.capture import Attention

TOP_SHARE = 0.1
_CHUNK = 2**22  # entries of attention at a time
_PICTURE = 256  # the most rows and columns of a pictured map


@dataclass
class LayerStatistics:
    """An axis of length 2 is (clean, corrupted).

    Attributes:
        stability: [heads], the cosine between a head's clean and corrupted map.
        head_similarity: [2], the mean cosine over all pairs of heads. NaN for one head.
        concentration: [2], the share of all attention that goes to the `TOP_SHARE` most attended keys.
        distance: [2, heads], the attention-weighted mean of the pixels from query to key, where both have a place.
        received: [2, H, W] on the keys' grid, a key's attention as a multiple of the mean key's.
        maps: [2, heads, rows, columns], shrunk by averaging, as multiples of uniform. With windows, the middle one.
    """

    geometry: Geometry
    stability: Tensor
    head_similarity: Tensor
    concentration: Tensor
    distance: Tensor
    received: Tensor
    maps: Tensor | None


def measure(attention: Attention, geometry: Geometry, picture: bool = False) -> LayerStatistics:
    """`attention` is that of a batch of two: a photo, and its corrupted copy. A window's padding is left out."""
    count, heads, queries, keys = attention.shape
    placed_rows, placed_keys = geometry.queries >= 0, geometry.keys >= 0
    zeros = torch.zeros((), dtype=torch.float64, device=placed_rows.device).new_zeros
    overlap, gram, columns = zeros(heads), zeros(2, heads, heads), zeros(2, count // 2, keys)
    travelled, placed = zeros(2, heads), zeros(2, heads)
    bands = torch.arange(queries, device=overlap.device) * min(queries, _PICTURE) // queries
    shrunk = zeros(2, heads, min(queries, _PICTURE), min(keys, _PICTURE))

    step = max(1, _CHUNK // (count * heads * keys))
    for rows in (slice(start, start + step) for start in range(0, queries, step)):
        maps = attention.rows(rows).unflatten(0, (2, -1))  # [2, windows, heads, rows, M]
        if picture:
            shrunk.index_add_(2, bands[rows], _narrow(maps[:, count // 4], shrunk.shape[3]).double())
        located = maps * (placed_rows[:, None, rows, None] & placed_keys[:, None, None])
        maps = located if geometry.windowed else maps  # prefix tokens have no place, but they are tokens
        flat = maps.transpose(1, 2).flatten(2)
        overlap += (flat[0] * flat[1]).sum(1)
        gram += flat @ flat.mT
        columns += maps.sum((2, 3))
        placed += located.sum((1, 3, 4))
        travelled += (located * geometry.distances(rows, heads)).sum((1, 3, 4))

    norms = gram.diagonal(dim1=1, dim2=2).sqrt()
    cosines = gram / (norms[:, :, None] * norms[:, None])
    counted = columns[:, placed_keys] if geometry.windowed else columns.flatten(1)
    received = zeros(2, geometry.key_grid.shape[0] * geometry.key_grid.shape[1]) + torch.nan
    received[:, geometry.keys[placed_keys]] = columns[:, placed_keys] / counted.mean(1, keepdim=True)
    return LayerStatistics(
        geometry,
        stability=overlap / norms.prod(0),
        head_similarity=cosines[:, ~torch.eye(heads, dtype=torch.bool, device=gram.device)].mean(1),
        concentration=_top_share(counted),
        distance=travelled / placed,
        received=received.unflatten(1, geometry.key_grid.shape),
        maps=keys * shrunk / bands.bincount()[:, None] if picture else None,
    )


def _narrow(maps: Tensor, columns: int) -> Tensor:
    return F.adaptive_avg_pool2d(maps, (maps.shape[2], columns))


def _top_share(received: Tensor) -> Tensor:
    """The key on the border counts in part, so that uniform attention gives `TOP_SHARE` for any number of keys."""
    ranks = torch.arange(received.shape[1], device=received.device, dtype=received.dtype)
    parts = (TOP_SHARE * len(ranks) - ranks).clamp(0, 1)
    return received.sort(descending=True).values @ parts / received.sum(1)
