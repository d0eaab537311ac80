"""Inputs for the ops, and the comparison of one form with the plain form in float64."""

import torch

from mmseg_tapadl import ops

DEVICES = ["cpu", *(["cuda"] if torch.cuda.is_available() else [])]
DTYPES = [torch.float32, torch.float16, torch.bfloat16]
VARIANTS = ["paper", "released"]


def normal(*shape, seed=0):
    return torch.randn(shape, generator=torch.Generator().manual_seed(seed))


def tap_inputs(shape, branches, dtype=torch.float32, device="cpu"):
    x, weights = normal(*shape), normal(*shape[:3], branches, seed=1).softmax(-1)
    return x.to(device, dtype), weights.to(device, dtype)


def attention_inputs(batch, heads, rows, keys, channels, dtype=torch.float32, device="cpu"):
    """q, k and v as a block's linears leave them. The queries share a part, so that some keys are popular."""
    q = 1.5 * normal(batch, rows, heads, channels) + 1.5 * normal(batch, 1, heads, channels, seed=1)
    k, v = normal(batch, keys, 2, heads, channels, seed=2).to(device, dtype).permute(2, 0, 3, 1, 4)
    return q.to(device, dtype).transpose(1, 2), k, v


def clear_threshold(q, k):
    """A τ near 2 in the widest gap between the entries, as the threshold is a step that rounding could cross."""
    mean_map = (q.double() @ k.double().mT / q.shape[3] ** 0.5).softmax(-1).mean(1) * k.shape[2]
    entries = torch.cat([mean_map.flatten(), mean_map.mean(1).flatten(), mean_map.new_tensor([1.5, 2.5])])
    entries = entries[(entries >= 1.5) & (entries <= 2.5)].sort().values
    widest = entries.diff().argmax()
    return entries[widest : widest + 2].mean().item()


def results(function, inputs):
    """The outputs, then for each of them in turn the inputs' gradients, so that a small one cannot hide."""
    inputs = [x.detach().requires_grad_() for x in inputs]
    outputs = function(*inputs)
    outputs = outputs if isinstance(outputs, tuple) else (outputs,)
    found = [y.detach() for y in outputs]
    for y in outputs:
        if y.requires_grad:
            # Every dtype holds these numbers exactly. A loss is scaled up, as in float16 training.
            upstream = (normal(*y.shape, seed=3) * 8).round() / 8 if y.ndim else torch.tensor(256.0)
            found += torch.autograd.grad(
                y, inputs, upstream.to(y), retain_graph=len(outputs) > 1, materialize_grads=True
            )
    return found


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
