"""Kernels that sweep over the tiles of every head's attention map, rebuilding each from q, k and the log-sum-exp.

A launch covers `count` rows from row `first`. q, k and v are [B, tokens, HEADS, D] with a stride between tokens,
and out and the gradients have the same layout without gaps. lse is [B, HEADS, N], in base 2.
The head-mean map and its gradient are [B, count, M]. PADDED is D rounded up to a power of two.
"""

import triton
import triton.language as tl

LOG2_E = tl.constexpr(1.4426950408889634)


@triton.jit
def _load(
    x: tl.tensor, index: tl.tensor, limit: tl.tensor, stride: tl.tensor, D: tl.constexpr, PADDED: tl.constexpr
) -> tl.tensor:
    channel = tl.arange(0, PADDED)
    mask = (index < limit)[:, None] & (channel < D)[None, :]
    return tl.load(x + index[:, None] * stride + channel[None, :], mask, other=0.0)


@triton.jit
def _store(
    x: tl.tensor,
    value: tl.tensor,
    index: tl.tensor,
    limit: tl.tensor,
    stride: tl.tensor,
    D: tl.constexpr,
    PADDED: tl.constexpr,
) -> None:
    channel = tl.arange(0, PADDED)
    mask = (index < limit)[:, None] & (channel < D)[None, :]
    tl.store(x + index[:, None] * stride + channel[None, :], value.to(x.dtype.element_ty), mask)


@triton.jit
def _dot(a: tl.tensor, b: tl.tensor) -> tl.tensor:
    """Plain TF32 would keep only ten bits of a float32 input. Three TF32 products keep nearly all."""
    return tl.dot(a.to(b.dtype), b, input_precision="tf32x3")


@triton.jit
def _probabilities(a: tl.tensor, b: tl.tensor, lse: tl.tensor, scale: tl.tensor) -> tl.tensor:
    """The cap at 1 keeps padding, and the rounding of huge logits, finite."""
    return tl.exp2(tl.minimum(_dot(a, tl.trans(b)) * (scale * LOG2_E) - lse, 0.0))


@triton.jit
def attend(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    lse: tl.tensor,
    q_stride: tl.tensor,
    k_stride: tl.tensor,
    v_stride: tl.tensor,
    N: tl.tensor,
    M: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    PADDED: tl.constexpr,
    VALUES: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Attention with a running softmax. Fills lse, and out where there are values."""
    head, image = tl.program_id(0), tl.program_id(2).to(tl.int64)
    row, end = first + tl.program_id(1) * ROWS + tl.arange(0, ROWS), first + count
    k += image * M * k_stride + head * D
    v += image * M * v_stride + head * D
    queries = _load(q + image * N * q_stride + head * D, row, end, q_stride, D, PADDED)
    peak = tl.full((ROWS,), float("-inf"), tl.float32)
    total = tl.zeros((ROWS,), tl.float32)
    mixed = tl.zeros((ROWS, PADDED), tl.float32)
    for start in range(0, M, KEYS):
        key = start + tl.arange(0, KEYS)
        logits = _dot(queries, tl.trans(_load(k, key, M, k_stride, D, PADDED))) * (scale * LOG2_E)
        logits = tl.where((key < M)[None, :], logits, float("-inf"))
        higher = tl.maximum(peak, tl.max(logits, 1))
        weights, decay = tl.exp2(logits - higher[:, None]), tl.exp2(peak - higher)
        peak, total = higher, total * decay + tl.sum(weights, 1)
        if VALUES:
            mixed = mixed * decay[:, None] + _dot(weights, _load(v, key, M, v_stride, D, PADDED))
    tl.store(lse + (image * HEADS + head) * N + row, peak + tl.log2(total), row < end)
    if VALUES:
        _store(out + (image * N * HEADS + head) * D, mixed / total[:, None], row, end, HEADS * D, D, PADDED)


@triton.jit
def average_heads(
    q: tl.tensor,
    k: tl.tensor,
    lse: tl.tensor,
    mean_map: tl.tensor,
    q_stride: tl.tensor,
    k_stride: tl.tensor,
    N: tl.tensor,
    M: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    PADDED: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """One tile of the head-mean map. Both passes call this, so the same entries pass the threshold."""
    key = tl.program_id(0) * KEYS + tl.arange(0, KEYS)
    row, image = tl.program_id(1) * ROWS + tl.arange(0, ROWS), tl.program_id(2).to(tl.int64)
    q += (image * N + first) * q_stride
    k += image * M * k_stride
    lse += image * HEADS * N + first
    total = tl.zeros((ROWS, KEYS), tl.float32)
    for head in range(HEADS):
        queries = _load(q + head * D, row, count, q_stride, D, PADDED)
        keys = _load(k + head * D, key, M, k_stride, D, PADDED)
        total += _probabilities(queries, keys, tl.load(lse + head * N + row, row < count, other=0.0)[:, None], scale)
    mask = (row < count)[:, None] & (key < M)[None, :]
    tl.store(mean_map + image * count * M + row[:, None] * M + key[None, :], total / HEADS, mask)


@triton.jit
def query_gradient(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    out: tl.tensor,
    dout: tl.tensor,
    lse: tl.tensor,
    dmap: tl.tensor,
    delta: tl.tensor,
    dq: tl.tensor,
    q_stride: tl.tensor,
    k_stride: tl.tensor,
    v_stride: tl.tensor,
    N: tl.tensor,
    M: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    PADDED: tl.constexpr,
    VALUES: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Fills dq, and delta = Σⱼ Pᵢⱼ·dPᵢⱼ, which the softmax's backward pass takes off each row.

    ADL's part of delta is known only after the sweep. It is taken off then, through P k, which saves a second sweep.
    """
    head, image = tl.program_id(0), tl.program_id(2).to(tl.int64)
    row = tl.program_id(1) * ROWS + tl.arange(0, ROWS)
    dense, per_row = ((image * N + first) * HEADS + head) * D, (image * HEADS + head) * N + first + row
    k += image * M * k_stride + head * D
    v += image * M * v_stride + head * D
    dmap += image * count * M
    queries = _load(q + (image * N + first) * q_stride + head * D, row, count, q_stride, D, PADDED)
    normaliser = tl.load(lse + per_row, row < count, other=0.0)[:, None]
    from_values, from_adl = tl.zeros((ROWS,), tl.float32), tl.zeros((ROWS,), tl.float32)
    if VALUES:
        douts = _load(dout + dense, row, count, HEADS * D, D, PADDED)
        from_values = tl.sum(douts.to(tl.float32) * _load(out + dense, row, count, HEADS * D, D, PADDED), 1)
    total, mean_key = tl.zeros((ROWS, PADDED), tl.float32), tl.zeros((ROWS, PADDED), tl.float32)
    for start in range(0, M, KEYS):
        key = start + tl.arange(0, KEYS)
        mask = (row < count)[:, None] & (key < M)[None, :]
        keys = _load(k, key, M, k_stride, D, PADDED)
        p = _probabilities(queries, keys, normaliser, scale)
        dp = tl.load(dmap + row[:, None] * M + key[None, :], mask, other=0.0)
        from_adl += tl.sum(p * dp, 1)
        if VALUES:
            dp += _dot(douts, tl.trans(_load(v, key, M, v_stride, D, PADDED))) - from_values[:, None]
        total += _dot(tl.where(mask, p * dp, 0.0), keys)
        mean_key += _dot(p, keys)
    tl.store(delta + per_row, from_values + from_adl, row < count)
    _store(dq + dense, (total - from_adl[:, None] * mean_key) * scale, row, count, HEADS * D, D, PADDED)


@triton.jit
def key_gradient(
    q: tl.tensor,
    k: tl.tensor,
    v: tl.tensor,
    dout: tl.tensor,
    lse: tl.tensor,
    dmap: tl.tensor,
    delta: tl.tensor,
    dk: tl.tensor,
    dv: tl.tensor,
    q_stride: tl.tensor,
    k_stride: tl.tensor,
    v_stride: tl.tensor,
    N: tl.tensor,
    M: tl.tensor,
    first: tl.tensor,
    count: tl.tensor,
    scale: tl.tensor,
    HEADS: tl.constexpr,
    D: tl.constexpr,
    PADDED: tl.constexpr,
    VALUES: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Fills dk and dv from the first rows, and adds to them from later ones. Tiles here are [keys, rows]."""
    head, image = tl.program_id(0), tl.program_id(2).to(tl.int64)
    key = tl.program_id(1) * KEYS + tl.arange(0, KEYS)
    dense, per_row = (image * M * HEADS + head) * D, (image * HEADS + head) * N + first
    q += (image * N + first) * q_stride + head * D
    dout += ((image * N + first) * HEADS + head) * D
    dmap += image * count * M
    keys = _load(k + image * M * k_stride + head * D, key, M, k_stride, D, PADDED)
    if VALUES:
        values = _load(v + image * M * v_stride + head * D, key, M, v_stride, D, PADDED)
    dkeys, dvalues = tl.zeros((KEYS, PADDED), tl.float32), tl.zeros((KEYS, PADDED), tl.float32)
    for start in range(0, count, ROWS):
        row = start + tl.arange(0, ROWS)
        queries = _load(q, row, count, q_stride, D, PADDED)
        p = _probabilities(keys, queries, tl.load(lse + per_row + row, row < count, other=0.0)[None, :], scale)
        dp = tl.load(dmap + row[None, :] * M + key[:, None], (row < count)[None, :] & (key < M)[:, None], other=0.0)
        dp -= tl.load(delta + per_row + row, row < count, other=0.0)[None, :]
        if VALUES:
            douts = _load(dout, row, count, HEADS * D, D, PADDED)
            dp += _dot(values, tl.trans(douts))
            dvalues += _dot(p, douts)
        dkeys += _dot(p * dp, queries)
    filled = tl.where(first > 0, M, 0)
    dkeys = dkeys * scale + _load(dk + dense, key, filled, HEADS * D, D, PADDED)
    _store(dk + dense, dkeys, key, M, HEADS * D, D, PADDED)
    if VALUES:
        dvalues += _load(dv + dense, key, filled, HEADS * D, D, PADDED)
        _store(dv + dense, dvalues, key, M, HEADS * D, D, PADDED)
