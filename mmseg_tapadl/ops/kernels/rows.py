"""Kernels that threshold and normalise rows of the head-mean map [B, count, M].

A row's norm is needed before any of its entries can be used, so each kernel reads its rows twice.
"""

import triton
import triton.language as tl

from mmseg_tapadl.ops import plain

EPS = tl.constexpr(plain.EPS)


@triton.jit
def _tile(mean_map: tl.tensor, row: tl.tensor, key: tl.tensor, count: tl.tensor, M: tl.tensor, cut: tl.tensor) -> tuple:
    """The entries, and the entries with those up to the cut set to 0. A NaN stays."""
    entries = tl.load(
        mean_map + row[:, None] * M + key[None, :], (row < count)[:, None] & (key < M)[None, :], other=0.0
    )
    return entries, tl.where(entries <= cut, 0.0, entries)


@triton.jit
def sum_rows(
    mean_map: tl.tensor,
    sums: tl.tensor,
    norms: tl.tensor,
    M: tl.tensor,
    count: tl.tensor,
    cut: tl.tensor,
    RAW: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """Fills each program's part of the two sums [B, programs, 2, M], and the rows' norms [B, count]."""
    row, image = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1).to(tl.int64)
    mean_map += image * count * M
    sums += (image * tl.num_programs(0) + tl.program_id(0)) * 2 * M
    squares = tl.zeros((ROWS, KEYS), tl.float32)
    for start in range(0, M, KEYS):
        entries, kept = _tile(mean_map, row, start + tl.arange(0, KEYS), count, M, cut)
        squares += kept * kept
    norm = tl.sqrt(tl.sum(squares, 1))
    tl.store(norms + image * count + row, norm, row < count)
    inverse = 1 / tl.maximum(norm, EPS)[:, None]
    for start in range(0, M, KEYS):
        key = start + tl.arange(0, KEYS)
        entries, kept = _tile(mean_map, row, key, count, M, cut)
        tl.store(sums + key, tl.sum(kept * inverse, 0), key < M)
        tl.store(sums + M + key, tl.sum(entries if RAW else kept, 0), key < M)


@triton.jit
def map_gradient(
    mean_map: tl.tensor,
    dsums: tl.tensor,
    dmap: tl.tensor,
    M: tl.tensor,
    count: tl.tensor,
    cut: tl.tensor,
    RAW: tl.constexpr,
    ROWS: tl.constexpr,
    KEYS: tl.constexpr,
) -> None:
    """With a = Â/‖Â‖, a row's gradient is (du − (a·du)a)/‖Â‖ + dm, masked wherever the row was."""
    row, image = tl.program_id(0) * ROWS + tl.arange(0, ROWS), tl.program_id(1).to(tl.int64)
    mean_map += image * count * M
    dmap += image * count * M
    dsums += image * 2 * M
    squares, products = tl.zeros((ROWS, KEYS), tl.float32), tl.zeros((ROWS, KEYS), tl.float32)
    for start in range(0, M, KEYS):
        key = start + tl.arange(0, KEYS)
        _, kept = _tile(mean_map, row, key, count, M, cut)
        squares += kept * kept
        products += kept * tl.load(dsums + key, key < M, other=0.0)[None, :]
    inverse = 1 / tl.maximum(tl.sqrt(tl.sum(squares, 1)), EPS)[:, None]
    along = tl.sum(products, 1)[:, None] * inverse
    for start in range(0, M, KEYS):
        key = start + tl.arange(0, KEYS)
        _, kept = _tile(mean_map, row, key, count, M, cut)
        du = tl.load(dsums + key, key < M, other=0.0)[None, :]
        dm = tl.load(dsums + M + key, key < M, other=0.0)[None, :]
        grad = tl.where(kept > 0, (du - along * (kept * inverse)) * inverse + dm, dm if RAW else 0.0)
        tl.store(dmap + row[:, None] * M + key[None, :], grad, (row < count)[:, None] & (key < M)[None, :])
