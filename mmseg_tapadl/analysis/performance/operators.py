"""The ops at the shapes of one FAN-B block, forward and backward."""

from collections.abc import Iterator
from functools import partial

import torch
import torch.nn.functional as F

from mmseg_tapadl import ops
from mmseg_tapadl.analysis.performance.measure import Row, Setting, timings
from mmseg_tapadl.ops.backends import implementation
from mmseg_tapadl.ops.self_check import attention_inputs, normal

HEADS, HEAD_SIZE, BRANCHES = 8, 56, 4


def tap_times(side: int, setting: Setting) -> Iterator[Row]:
    shape = (1, side, side)
    x = normal(*shape, HEADS * HEAD_SIZE).to(setting.device, setting.dtype).requires_grad_()
    weights = normal(*shape, BRANCHES).softmax(-1).to(setting.device).requires_grad_()
    upstream = torch.ones_like(x)

    def step(backend: str) -> None:
        torch.autograd.grad(ops.tap_pool(x, weights, backend), (x, weights), upstream)

    jobs = {backend: partial(step, backend) for backend in ("plain", *_fast_backends("tap_pool", x))}
    yield from timings(f"TAP's pooling, {side} × {side} tokens", jobs, setting)


def attention_times(tokens: int, setting: Setting) -> Iterator[Row]:
    inputs = attention_inputs(1, HEADS, tokens, tokens, HEAD_SIZE, setting.dtype, str(setting.device))
    q, k, v = (x.requires_grad_() for x in inputs)
    upstream, one = torch.ones_like(q), torch.ones((), device=setting.device)

    def alone() -> None:
        torch.autograd.grad(F.scaled_dot_product_attention(q, k, v), inputs, upstream)

    def step(backend: str) -> None:
        torch.autograd.grad(ops.attention_with_adl(q, k, v, backend=backend)[:2], inputs, (upstream, one))

    jobs = {f"with ADL, {backend}": partial(step, backend) for backend in _fast_backends("attention", q, v)}
    yield from timings(f"Attention, {tokens} tokens", {**jobs, "SDPA alone": alone}, setting)


def _fast_backends(op: str, *inputs: torch.Tensor) -> tuple[str, ...]:
    """Triton is timed only where "auto" would take it."""
    streams = implementation(op, "auto", *inputs) is implementation(op, "streamed", *inputs)
    return ("streamed",) if streams else ("triton", "streamed")
