"""Attention that also sums the rows of its head-mean map, as a custom op that stores no map.

With A the head-mean map and Â its entries above `cut`, ADL needs only two vectors per image:
u = Σᵢ Âᵢ/‖Âᵢ‖ and m = Σᵢ Âᵢ (or, when `raw`, Σᵢ Aᵢ). They are `sums[:, 0]` and `sums[:, 1]`.
The outputs are allocated here, so that every back end gives the same layout.
"""

from typing import Any

import torch
from torch import Tensor

from mmseg_tapadl.ops.backends import implementation
from mmseg_tapadl.ops.precision import full_precision, wide_dtype


@torch.library.custom_op("mmseg_tapadl::attention_with_sums", mutates_args=())
def attention_with_sums(
    q: Tensor, k: Tensor, v: Tensor | None, scale: float, threshold: float, raw: bool, backend: str
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """Returns out [B, heads, N, d] (empty without v), lse, sums [B, 2, M] and the number of non-empty rows.

    lse [B, heads, N] holds each row's log-sum-exp for a back end that needs it in its backward pass.
    """
    out, lse, sums = _outputs(q, k, v)
    with full_precision(q):
        form = implementation("attention", backend, q, v)
        active = form.attention_forward(q, k, v, out, lse, sums, scale, _cut(k, threshold, raw), raw)
    return out, lse, sums, active


@torch.library.custom_op("mmseg_tapadl::attention_with_sums_backward", mutates_args=())
def _backward(
    dout: Tensor,
    dsums: Tensor,
    q: Tensor,
    k: Tensor,
    v: Tensor | None,
    out: Tensor,
    lse: Tensor,
    scale: float,
    threshold: float,
    raw: bool,
    backend: str,
) -> tuple[Tensor, Tensor, Tensor]:
    grads = _gradients(q, k, v)
    with full_precision(q):
        form = implementation("attention", backend, q, v)
        form.attention_backward(dout, dsums, q, k, v, out, lse, *grads, scale, _cut(k, threshold, raw), raw)
    return grads


def _cut(k: Tensor, threshold: float, raw: bool) -> float:
    """The back ends keep what is above the cut. The paper also keeps τ/M itself, so its cut is the float below."""
    cut = torch.tensor(threshold / k.shape[2], dtype=wide_dtype(k), device="cpu")
    return float(cut if raw else cut.nextafter(torch.zeros_like(cut)))


def _token_major(x: Tensor, channels: int) -> Tensor:
    """An empty [B, heads, N, channels] over [B, N, heads, channels] memory, whose heads merge without a copy."""
    batch, heads, tokens, _ = x.shape
    strides = (tokens * heads * channels, channels, heads * channels, 1)
    return x.new_empty_strided((batch, heads, tokens, channels), strides)


def _outputs(q: Tensor, k: Tensor, v: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    out = q.new_empty(0) if v is None else _token_major(q, v.shape[3])
    dtype = wide_dtype(q)
    return out, q.new_zeros(q.shape[:3], dtype=dtype), q.new_zeros(q.shape[0], 2, k.shape[2], dtype=dtype)


def _gradients(q: Tensor, k: Tensor, v: Tensor | None) -> tuple[Tensor, Tensor, Tensor]:
    dv = q.new_empty(0) if v is None else _token_major(v, v.shape[3])
    return _token_major(q, q.shape[3]), _token_major(k, k.shape[3]), dv


def _save(ctx: Any, inputs: tuple, output: tuple) -> None:
    q, k, v, *ctx.settings = inputs
    out, lse, _, _ = output
    ctx.mark_non_differentiable(lse)
    ctx.save_for_backward(q, k, v, out, lse)


def _differentiate(ctx: Any, dout: Tensor, _lse: Tensor, dsums: Tensor, _active: Tensor) -> tuple[Tensor | None, ...]:
    q, k, v, out, lse = ctx.saved_tensors
    dq, dk, dv = _backward(dout, dsums, q, k, v, out, lse, *ctx.settings)
    return dq, dk, None if v is None else dv, None, None, None, None


attention_with_sums.register_fake(lambda q, k, v, *_: (*_outputs(q, k, v), q.new_empty((), dtype=torch.int64)))
_backward.register_fake(lambda dout, dsums, q, k, v, *_: _gradients(q, k, v))
attention_with_sums.register_autograd(_differentiate, setup_context=_save)
