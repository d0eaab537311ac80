"""The ops in PyTorch, for any device, with backward passes that recompute instead of saving."""

from collections.abc import Iterator
from types import ModuleType

import torch
import torch.nn.functional as F
from torch import Tensor

from mmseg_tapadl.ops import depthwise, stencil
from mmseg_tapadl.ops.plain import EPS
from mmseg_tapadl.ops.precision import wide_dtype, widen

# Entries of the attention maps that exist at once: a CPU wants them in its cache, a GPU wants few launches.
CHUNK_ON_CPU = 2**20
CHUNK_ON_GPU = 2**25
MIN_ROWS = 128  # fewer would spend more time on reading k and v than on multiplying


def tap_forward(x: Tensor, weights: Tensor) -> Tensor:
    return _pools(x).mix(widen(x), weights).to(x.dtype)


def tap_backward(grad: Tensor, x: Tensor, weights: Tensor) -> tuple[Tensor, Tensor]:
    """Each pool P is its own adjoint, so dx = Σ_d P_d(w_d·g) and dw_d = Σ_c g·P_d(x)."""
    pools, grad, wide = _pools(x), widen(grad), widen(x)
    dweights = [torch.linalg.vecdot(grad, wide)]
    dweights += [pools.pool(wide, d).mul_(grad).sum(-1) for d in range(1, weights.shape[-1])]
    return pools.spread(grad, weights).to(x.dtype), torch.stack(dweights, -1).to(weights.dtype)


def _pools(x: Tensor) -> ModuleType:
    return stencil if x.is_cpu else depthwise


def attention_forward(
    q: Tensor, k: Tensor, v: Tensor | None, out: Tensor, lse: Tensor, sums: Tensor, scale: float, cut: float, raw: bool
) -> Tensor:
    """Fill `out`, add to `sums` and return the number of non-empty rows. See `ops.attention` for the arguments."""
    active, scratch = q.new_zeros((), dtype=torch.int64), _scratch(q, k)
    for images in _image_chunks(q, k):
        queries, keys = _pack(q[images]) * scale, _pack(k[images])
        values = None if v is None else _pack(v[images].mT).mT
        for rows in _row_chunks(q, k):
            maps, mean_map = _maps(queries[:, :, rows], keys, scratch)
            if values is not None:
                out[images, :, rows] = maps @ values
            kept = F.threshold(mean_map, cut, 0)
            norms = torch.linalg.vector_norm(kept, dim=-1, keepdim=True)
            sums[images, 1] += (mean_map if raw else kept).sum(1)
            sums[images, 0] += kept.div_(norms.clamp(min=EPS)).sum(1)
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
    """Fill `dq`, `dk` and `dv`. The chunks are those of the forward pass, so the same entries pass the threshold."""
    dsums = dsums / q.shape[1]  # each head's part in the mean map
    scratch, dscratch = _scratch(q, k), _scratch(q, k)
    for images in _image_chunks(q, k):
        queries, keys = _pack(q[images]) * scale, _pack(k[images])
        dkeys = keys.new_zeros(keys.mT.shape)  # transposed, so that the maps need not be
        if v is not None:
            values, douts = _pack(v[images]), _pack(dout[images])
            dvalues = values.new_zeros(values.mT.shape)
        for rows in _row_chunks(q, k):
            maps, mean_map = _maps(queries[:, :, rows], keys, scratch)
            dmean_map = _mean_map_gradient(mean_map, dsums[images], cut, raw)[:, None]
            dlogits = dscratch[: maps.numel()].view_as(maps)
            if v is None:
                dlogits.copy_(dmean_map)
            else:
                torch.matmul(douts[:, :, rows], values.mT, out=dlogits).add_(dmean_map)
                _accumulate(dvalues, douts[:, :, rows].mT, maps)
            torch.ops.aten._softmax_backward_data.out(dlogits, maps, -1, maps.dtype, grad_input=dlogits)
            dq[images, :, rows] = (dlogits @ keys).mul_(scale)
            _accumulate(dkeys, queries[:, :, rows].mT, dlogits)
        dk[images] = dkeys.mT
        if v is not None:
            dv[images] = dvalues.mT


def _mean_map_gradient(mean_map: Tensor, dsums: Tensor, cut: float, raw: bool) -> Tensor:
    """With a = Â/‖Â‖, a row's gradient is (du − (a·du)a)/‖Â‖ + dm, masked wherever the row was."""
    du, dm = dsums[:, :1], dsums[:, 1:]
    kept = F.threshold(mean_map, cut, 0)
    inverse = torch.linalg.vector_norm(kept, dim=-1, keepdim=True).clamp_(min=EPS).reciprocal_()
    unit = kept.mul_(inverse)
    grad = torch.addcmul(du, unit, unit @ du.mT, value=-1).mul_(inverse)
    mask = unit.sign_()
    return grad.mul_(mask).add_(dm) if raw else grad.add_(dm).mul_(mask)


def _scratch(q: Tensor, k: Tensor) -> Tensor:
    """Room for one chunk of maps. Fresh memory for each chunk would cost a CPU more than the softmax does."""
    batch, heads, tokens, _ = q.shape
    return q.new_empty(min(_rows_at_once(q, k), batch * tokens) * heads * k.shape[2], dtype=wide_dtype(q))


def _maps(queries: Tensor, keys: Tensor, scratch: Tensor) -> tuple[Tensor, Tensor]:
    shape = torch.Size([*queries.shape[:3], keys.shape[2]])
    maps = torch.matmul(queries, keys.mT, out=scratch[: shape.numel()].view(shape))
    torch.softmax(maps, -1, out=maps)
    return maps, maps.sum(1).div_(maps.shape[1])


def _pack(x: Tensor) -> Tensor:
    return widen(x).contiguous()


def _accumulate(total: Tensor, a: Tensor, b: Tensor) -> None:
    total.flatten(0, 1).baddbmm_(a.flatten(0, 1), b.flatten(0, 1))


def _image_chunks(q: Tensor, k: Tensor) -> Iterator[slice]:
    return _slices(q.shape[0], _rows_at_once(q, k) // q.shape[2])


def _row_chunks(q: Tensor, k: Tensor) -> Iterator[slice]:
    return _slices(q.shape[2], _rows_at_once(q, k))


def _rows_at_once(q: Tensor, k: Tensor) -> int:
    return max((CHUNK_ON_CPU if q.is_cpu else CHUNK_ON_GPU) // (q.shape[1] * k.shape[2]), MIN_ROWS)


def _slices(length: int, step: int) -> Iterator[slice]:
    step = max(step, 1)
    return (slice(start, start + step) for start in range(0, length, step))
