"""Inputs for the ops, and the comparison of one form with the plain form in float64."""

import torch

from mmseg_tapadl import ops
from mmseg_tapadl.ops.self_check import clear_threshold, normal, results

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
VARIANTS = ["paper", "released"]


def tap_inputs(shape, branches, dtype=torch.float32, device="cpu"):
    x, weights = normal(*shape), normal(*shape[:3], branches, seed=1).softmax(-1)
    return x.to(device, dtype), weights.to(device, dtype)


def assert_as_exact_as_plain(function, inputs, backend):
    """Allow four times the plain form's own error in this dtype, taken as at least one rounding."""
    exact = results(lambda *x: function(*x, backend="plain"), [x.double() for x in inputs])
    plain = results(lambda *x: function(*x, backend="plain"), inputs)
    found = results(lambda *x: function(*x, backend=backend), inputs)
    for index, (a, b, truth) in enumerate(zip(found, plain, exact, strict=True)):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        rounding = max(torch.finfo(a.dtype).eps, 1e-6) * truth.abs().max()
        allowed = 4 * max((b - truth).abs().max(), rounding)
        assert (a - truth).abs().max() <= allowed, f"result {index}"


def check_attention(q, k, v, variant, backend):
    settings = dict(threshold=clear_threshold(q, k), variant=variant)
    if v is None:
        assert_as_exact_as_plain(lambda *x, backend: ops.adl(*x, **settings, backend=backend), (q, k), backend)
    else:
        assert_as_exact_as_plain(
            lambda *x, backend: ops.attention_with_adl(*x, **settings, backend=backend), (q, k, v), backend
        )
