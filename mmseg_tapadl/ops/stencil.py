"""The functions of `ops.depthwise` for the CPU, each as one weighted sum of neighbouring tokens.

`embedding_bag` does such a sum in one pass over memory, where convolutions take two passes for each branch.
"""

import functools
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor


class Taps(NamedTuple):
    tokens: Tensor  # [H·W, taps]: what each token reads. Outside the map, it reads itself.
    shares: Tensor  # [H·W, taps]: 9 for the identity, 1 in a pool and 0 outside the map
    branches: Tensor  # [taps]: the position of each tap's dilation among those asked for


def mix(x: Tensor, weights: Tensor) -> Tensor:
    taps = _taps(x.shape[1], x.shape[2], range(weights.shape[3]))
    return _weighted_sum(x, taps, weights.flatten(1, 2)[:, :, taps.branches].to(x.dtype))


def spread(x: Tensor, weights: Tensor) -> Tensor:
    taps = _taps(x.shape[1], x.shape[2], range(weights.shape[3]))
    places = (taps.tokens * weights.shape[3] + taps.branches).flatten()
    return _weighted_sum(
        x, taps, weights.flatten(1).index_select(1, places).unflatten(1, taps.tokens.shape).to(x.dtype)
    )


def pool(x: Tensor, dilation: int) -> Tensor:
    taps = _taps(x.shape[1], x.shape[2], range(dilation, dilation + 1))
    return _weighted_sum(x, taps, x.new_ones(len(x), 1, 1))


def _weighted_sum(x: Tensor, taps: Taps, weights: Tensor) -> Tensor:
    tokens = taps.tokens + len(taps.tokens) * torch.arange(len(x), device=x.device)[:, None, None]
    weights = (weights * taps.shares).div_(9).flatten(0, 1)
    return F.embedding_bag(tokens.flatten(0, 1), x.flatten(0, 2), mode="sum", per_sample_weights=weights).view(x.shape)


@functools.lru_cache(maxsize=32)
def _taps(height: int, width: int, dilations: range) -> Taps:
    steps = [
        (branch, d * down, d * right, 1 if d else 9)
        for branch, d in enumerate(dilations)
        for down in ((-1, 0, 1) if d else (0,))
        for right in ((-1, 0, 1) if d else (0,))
    ]
    branches, down, right, share = torch.tensor(steps, device="cpu").T
    token = torch.arange(height * width, device="cpu")[:, None]
    row, column = token // width + down, token % width + right
    inside = (row >= 0) & (row < height) & (column >= 0) & (column < width)
    return Taps(torch.where(inside, row * width + column, token), (inside * share).float(), branches)
