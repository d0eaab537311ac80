"""Launches attention with ADL. See `ops.attention` for the arguments.

No head's map ever reaches memory. The head-mean map does, a bounded chunk of rows at a time, and is never saved:
that lets every sweep take one head per program, as flash attention does. There are no atomics, so results repeat.
"""

from collections.abc import Iterator
from typing import Any

import torch
import triton
from torch import Tensor

from mmseg_tapadl.ops.kernels import rows, sweeps

CHUNK = 2**25  # entries of the head-mean map that exist at once
MAX_IMAGES = 2**16 - 1  # CUDA's limit on the second and third axes of a grid
ROW_TILE = dict(ROWS=16, KEYS=128)


def attention_forward(
    q: Tensor, k: Tensor, v: Tensor | None, out: Tensor, lse: Tensor, sums: Tensor, scale: float, cut: float, raw: bool
) -> Tensor:
    active = q.new_zeros((), dtype=torch.int64)
    values, heads, keys = v is not None, q.shape[1], k.shape[2]
    q, k = _by_token(q), _by_token(k)
    v, out = (k, q) if v is None else (_by_token(v), out)  # without values, the kernels touch neither
    with torch.cuda.device_of(q):
        for images, first, count in _chunks(q, k):
            tensors = [x[images] for x in (q, k, v, out, lse)]
            batch, shared = len(tensors[0]), _arguments(q, k, first, count, scale)
            grid = heads, triton.cdiv(count, shared["ROWS"]), batch
            sweeps.attend[grid](*tensors, v_stride=v.stride(2), VALUES=values, **shared)

            mean_map = _mean_map(q[images], k[images], lse[images], shared)
            programs = triton.cdiv(count, ROW_TILE["ROWS"])
            parts, norms = sums.new_empty(batch, programs, 2, keys), sums.new_empty(batch, count)
            rows.sum_rows[programs, batch](mean_map, parts, norms, keys, count, cut, raw, **ROW_TILE)
            sums[images].add_(parts.sum(1))
            active += norms.count_nonzero()
    return active


def attention_backward(
    dout: Tensor,
    dsums: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor | None,
    out: Tensor,
    lse: Tensor,
    dq: Tensor,
    dk: Tensor,
    dv: Tensor,
    scale: float,
    cut: float,
    raw: bool,
) -> None:
    values, heads, keys = v is not None, q.shape[1], k.shape[2]
    q, k = _by_token(q), _by_token(k)
    v, out, dout = (k, q, q) if v is None else (_by_token(v), _dense(out), _dense(dout))
    dsums, delta = (dsums / heads).contiguous(), torch.empty_like(lse)
    # Several chunks of rows add up in float32.
    dtype = torch.float32 if q.shape[2] > _rows_at_once(k) else q.dtype
    dkeys, dvalues = (x if x.dtype == dtype else torch.empty_like(x, dtype=dtype) for x in (dk, dv if values else dk))
    with torch.cuda.device_of(q):
        for images, first, count in _chunks(q, k):
            shared = _arguments(q, k, first, count, scale)
            mean_map = _mean_map(q[images], k[images], lse[images], shared)
            batch, dmap = len(mean_map), torch.empty_like(mean_map)
            programs = triton.cdiv(count, ROW_TILE["ROWS"])
            rows.map_gradient[programs, batch](mean_map, dsums[images], dmap, keys, count, cut, raw, **ROW_TILE)

            shared |= dict(v_stride=v.stride(2), VALUES=values)
            inputs, middle = (q[images], k[images], v[images]), (dout[images], lse[images], dmap, delta[images])
            grid = heads, triton.cdiv(count, shared["ROWS"]), batch
            sweeps.query_gradient[grid](*inputs, out[images], *middle, dq[images], **shared)
            shared |= dict(ROWS=shared["KEYS"], KEYS=shared["ROWS"])
            grid = heads, triton.cdiv(keys, shared["KEYS"]), batch
            sweeps.key_gradient[grid](*inputs, *middle, dkeys[images], dvalues[images], **shared)
    if dtype != q.dtype:
        dk.copy_(dkeys)
        if values:
            dv.copy_(dvalues)


def _mean_map(q: Tensor, k: Tensor, lse: Tensor, shared: dict[str, Any]) -> Tensor:
    mean_map = lse.new_empty(len(q), shared["count"], shared["M"])
    grid = triton.cdiv(shared["M"], shared["KEYS"]), triton.cdiv(shared["count"], shared["ROWS"]), len(q)
    sweeps.average_heads[grid](q, k, lse, mean_map, **shared)
    return mean_map


def _arguments(q: Tensor, k: Tensor, first: int, count: int, scale: float) -> dict[str, Any]:
    """What every sweep takes. The tiles fit the 99 KiB of shared memory of consumer cards."""
    _, heads, tokens, channels = q.shape
    padded = max(triton.next_power_of_2(channels), 16)
    tile = dict(ROWS=32, KEYS=32) if q.dtype == torch.float32 else dict(ROWS=64, KEYS=64)
    tile |= dict(num_warps=4, num_stages=2) if padded <= 64 else dict(num_warps=8, num_stages=1)
    sizes = dict(q_stride=q.stride(2), k_stride=k.stride(2), N=tokens, M=k.shape[2], first=first, count=count)
    return dict(**sizes, scale=scale, HEADS=heads, D=channels, PADDED=padded, **tile)


def _by_token(x: Tensor) -> Tensor:
    """x [B, heads, N, d] with each token's heads side by side. A slice of a linear's output is so already."""
    _, _, tokens, channels = x.shape
    strides = (tokens * x.stride(2), channels, x.stride(2), 1)
    fits = all(size == 1 or stride == wanted for size, stride, wanted in zip(x.shape, x.stride(), strides, strict=True))
    return x if fits else _dense(x)


def _dense(x: Tensor) -> Tensor:
    """The same without gaps. `view` gives a single token the stride that the kernels expect."""
    batch, heads, tokens, channels = x.shape
    return x.transpose(1, 2).contiguous().view(-1).view(batch, tokens, heads, channels).transpose(1, 2)


def _rows_at_once(k: Tensor) -> int:
    return min(max(CHUNK // k.shape[2] // 16, 1) * 16, 2**20)


def _chunks(q: Tensor, k: Tensor) -> Iterator[tuple[slice, int, int]]:
    """Several whole images, or some rows of one: the images, the first row and the number of rows."""
    batch, _, tokens, _ = q.shape
    step = _rows_at_once(k)
    images = min(max(step // tokens, 1), MAX_IMAGES)
    for image in range(0, batch, images):
        for first in range(0, tokens, step):
            yield slice(image, image + images), first, min(step, tokens - first)
