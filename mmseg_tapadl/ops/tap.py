"""TAP's pooling and mixing, as a custom op that saves only its two inputs."""

from typing import Any

import torch
from torch import Tensor

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops import depthwise, plain
from mmseg_tapadl.ops.backends import check_backend, implementation
from mmseg_tapadl.ops.precision import full_precision, widen


def tap_pool(x: Tensor, weights: Tensor, backend: str = "auto") -> Tensor:
    """Σ_d weights[..., d] · P_d(x), in the shape and dtype of x.

    P_0 is the identity and P_d the 3 × 3 mean at dilation d. Outside the map x is zero, and the divisor is always 9.

    Args:
        x: [B, H, W, C].
        weights: [B, H, W, K], with the softmax already taken.
        backend: "auto", "triton", "streamed" or "plain".
    """
    check_backend(backend)
    if torch.jit.is_tracing() or torch.onnx.is_in_onnx_export():  # other runtimes know no custom op
        return depthwise.mix(widen(x), weights).to(x.dtype)
    if x.ndim != 4 or x.shape[:-1] != weights.shape[:-1] or weights.shape[-1] < 1:
        raise InputError(
            f"tap_pool takes x [B, H, W, C] and weights [B, H, W, K], not {list(x.shape)} and {list(weights.shape)}."
        )
    if backend == "plain":
        return plain.tap_pool(x, weights)
    return _forward(x, weights, backend)


@torch.library.custom_op("mmseg_tapadl::tap_pool", mutates_args=())
def _forward(x: Tensor, weights: Tensor, backend: str) -> Tensor:
    with full_precision(x):
        return implementation("tap_pool", backend, x).tap_forward(x.contiguous(), weights.contiguous()).contiguous()


@torch.library.custom_op("mmseg_tapadl::tap_pool_backward", mutates_args=())
def _backward(grad: Tensor, x: Tensor, weights: Tensor, backend: str) -> tuple[Tensor, Tensor]:
    with full_precision(x):
        form = implementation("tap_pool", backend, x)
        dx, dweights = form.tap_backward(grad.contiguous(), x.contiguous(), weights.contiguous())
    return dx.contiguous(), dweights.contiguous()


def _save(ctx: Any, inputs: tuple, output: Tensor) -> None:
    x, weights, ctx.backend = inputs
    ctx.save_for_backward(x, weights)


def _differentiate(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
    return *_backward(grad, *ctx.saved_tensors, ctx.backend), None


_forward.register_fake(lambda x, weights, backend: x.new_empty(x.shape))
_backward.register_fake(lambda grad, x, weights, backend: (x.new_empty(x.shape), weights.new_empty(weights.shape)))
_forward.register_autograd(_differentiate, setup_context=_save)
