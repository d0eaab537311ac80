"""The arithmetic that a model spends on one image."""

import copy
import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from mmseg_tapadl import ops  # noqa: F401  (registers the op that is counted below)


def multiply_adds(model: nn.Module, input_shape: Sequence[int]) -> int:
    """The multiply-adds of `model(image)` at inference, for one image of `input_shape`, such as (3, 224, 224).

    Convolutions, matrix products, attention and TAP's pooling count. Norms, activations and resizing do not.
    The pass runs on a copy without data, so nothing is computed and the model is left as it was.
    """
    counter = FlopCounterMode(display=False, custom_mapping={torch.ops.mmseg_tapadl.tap_pool: _tap_flops})
    skeleton = _without_data(model).eval().requires_grad_(False)
    dtype = next((p.dtype for p in model.parameters()), torch.float32)
    with torch.no_grad(), counter:
        skeleton(torch.empty(1, *input_shape, dtype=dtype, device="meta"))
    return counter.get_total_flops() // 2


def _without_data(model: nn.Module) -> nn.Module:
    """A copy on the meta device. There, attention runs as two matrix products, which the counter knows."""
    attributes = [value for module in model.modules() for value in vars(module).values() if isinstance(value, Tensor)]
    memo: dict[int, Any] = {id(tensor): tensor.detach().to("meta") for tensor in (*model.buffers(), *attributes)}
    memo |= {id(p): nn.Parameter(p.detach().to("meta"), requires_grad=False) for p in model.parameters()}
    return copy.deepcopy(model, memo)


def _tap_flops(x_shape: Sequence[int], weights_shape: Sequence[int], *_: Any, **__: Any) -> int:
    """One stencil: the centre, and eight neighbours for each pooled branch."""
    return 2 * math.prod(x_shape) * (1 + 8 * (weights_shape[-1] - 1))
