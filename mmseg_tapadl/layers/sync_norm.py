"""SyncBatchNorm for a checkpointed step, whose ranks exchange statistics in the first pass alone.

torch's own would gather them again in the backward pass, and each time make the host wait for the GPU.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

from mmseg_tapadl.ops.precision import widen


class Moments(NamedTuple):
    """The statistics of each channel, over all ranks."""

    mean: Tensor
    var: Tensor  # biased
    entries: Tensor


@contextmanager
def sharing_moments(module: nn.Module, moments: list[Moments]) -> Iterator[None]:
    """The module's SyncBatchNorms append their statistics to `moments`, or read them from it if it is not empty."""
    distributed = dist.is_available() and dist.is_initialized()
    norms = [norm for norm in module.modules() if _synchronises(norm)] if distributed else []
    earlier = iter(moments) if moments else None

    def forward(norm: Any, x: Tensor) -> Tensor:
        if earlier is None:
            moments.append(_gather(norm, x))
        found = moments[-1] if earlier is None else next(earlier)
        return _Normalise.apply(x, norm.weight, norm.bias, *found, norm.eps, norm.process_group)

    for norm in norms:
        norm.forward = partial(forward, norm)
    try:
        yield
    finally:
        for norm in norms:
            del norm.forward


def _synchronises(norm: nn.Module) -> bool:
    """Whether this SyncBatchNorm exchanges statistics, and no enclosing checkpoint has taken it over."""
    stock = type(norm) is nn.SyncBatchNorm and "forward" not in vars(norm)
    return stock and norm.training and dist.get_world_size(norm.process_group) > 1  # type: ignore[arg-type]


@torch.no_grad()
def _gather(norm: Any, x: Tensor) -> Moments:
    """The moments of x over all ranks.

    This updates the running statistics. The sums are in float64, where E[x²] − E[x]² loses nothing that counts.
    """
    var, mean = torch.var_mean(widen(x), [0, *range(2, x.ndim)], correction=0)
    dtype, mean = mean.dtype, mean.double()
    sums = torch.stack([mean, var + mean**2, torch.ones_like(mean)]) * (x.numel() // x.shape[1])
    dist.all_reduce(sums, group=norm.process_group)
    (mean, square), entries = sums[:2] / sums[2], sums[2]
    var = (square - mean**2).clamp_(min=0)
    if norm.track_running_stats:
        norm.num_batches_tracked.add_(1)
        share = 1 / norm.num_batches_tracked.to(norm.running_mean) if norm.momentum is None else norm.momentum
        norm.running_mean.lerp_(mean.to(norm.running_mean), share)
        norm.running_var.lerp_((var * entries / (entries - 1)).to(norm.running_var), share)
    return Moments(mean.to(dtype), var.to(dtype), entries.to(dtype))


class _Normalise(torch.autograd.Function):
    """BatchNorm with given statistics, and the gradient that it would have had it taken them over all ranks."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, weight: Tensor | None, bias: Tensor | None, *rest: Any) -> Tensor:
        mean, var, entries, ctx.eps, ctx.group = rest
        ctx.save_for_backward(x, weight, mean, var, entries)
        return F.batch_norm(x, mean, var, weight, bias, eps=ctx.eps)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        """dx = gain · (g − E[g] − x̂ · E[g x̂]), with means over all ranks. DDP averages the other two gradients."""
        x, weight, mean, var, entries = ctx.saved_tensors
        axes, inverse = [0, *range(2, x.ndim)], (var + ctx.eps).rsqrt()
        gain = inverse if weight is None else weight * inverse
        standard = F.batch_norm(x, mean, var, eps=ctx.eps)
        dweight, dbias = (grad * standard).sum(axes, dtype=mean.dtype), grad.sum(axes, dtype=mean.dtype)
        means = torch.stack([dweight, dbias]) / entries
        dist.all_reduce(means, group=ctx.group)
        shape = [1, -1] + [1] * (x.ndim - 2)
        slope, offset = (-gain * means).view(2, *shape)
        dx = torch.addcmul(offset, standard, slope).addcmul_(grad, gain.view(shape))
        needs_weight, needs_bias = ctx.needs_input_grad[1:3]
        return dx, dweight if needs_weight else None, dbias if needs_bias else None, *[None] * 5
