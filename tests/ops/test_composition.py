"""The ops under the rest of PyTorch."""

import pytest
import torch
from torch.utils.checkpoint import checkpoint

from mmseg_tapadl import ops
from mmseg_tapadl.ops.self_check import attention_inputs, normal, results
from tests.ops.oracle import DEVICES, tap_inputs

pytestmark = pytest.mark.parametrize("device", DEVICES)


def block(x, weights, projection):
    q, k, v = (ops.tap_pool(x, weights) @ projection).view(len(x), -1, 3, 2, 16).permute(2, 0, 3, 1, 4)
    return ops.attention_with_adl(q, k, v)[:2]


def block_inputs(device, width=5):
    return *tap_inputs((2, 4, width, 8), 4, device=device), 2 * normal(8, 96).to(device)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_autocast_lowers_the_inputs_but_not_the_loss(dtype, device):
    q, k, v = attention_inputs(2, 2, 9, 9, 16, device=device)
    x, weights = tap_inputs((1, 4, 4, 8), 4, device=device)
    with torch.autocast(device, dtype):
        found = results(ops.attention_with_adl, (q, k, v))
        pooled = ops.tap_pool(x, weights)
    assert [y.dtype for y in found[:4]] == [dtype, torch.float32, torch.float32, torch.float32]
    expected = results(ops.attention_with_adl, (q.to(dtype), k.to(dtype), v.to(dtype)))
    torch.testing.assert_close(found, expected, check_dtype=False)
    assert torch.equal(pooled, ops.tap_pool(x, weights))


def test_checkpointing_changes_no_gradient(device):
    found = results(lambda *inputs: checkpoint(block, *inputs, use_reentrant=False), block_inputs(device))
    torch.testing.assert_close(found, results(block, block_inputs(device)), rtol=0, atol=0)


def test_compiles_as_one_graph_for_any_size(device):
    def total(function):
        return lambda *inputs: sum(y.square().mean() for y in function(*inputs))

    compiled = torch.compile(block, fullgraph=True, backend="aot_eager" if device == "cpu" else "inductor")
    for width in (5, 7):
        inputs = block_inputs(device, width)
        torch.testing.assert_close(
            results(total(compiled), inputs), results(total(block), inputs), rtol=1e-4, atol=1e-3
        )


def test_only_inputs_and_outputs_are_saved(device):
    inputs = [x.requires_grad_() for x in attention_inputs(1, 2, 100, 100, 16, device=device)]
    sizes = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: sizes.append(x.numel()), lambda x: x):
        ops.attention_with_adl(*inputs)
    assert max(sizes) == inputs[0].numel()


def test_the_custom_ops_are_registered_correctly(device):
    checks = ("test_schema", "test_autograd_registration", "test_faketensor")
    x, weights = (t.requires_grad_() for t in tap_inputs((1, 3, 4, 5), 3, device=device))
    torch.library.opcheck(torch.ops.mmseg_tapadl.tap_pool, (x, weights, "auto"), test_utils=checks)
    q, k, v = (t.requires_grad_() for t in attention_inputs(1, 2, 5, 6, 16, device=device))
    for values in (v, None):
        arguments = (q, k, values, 0.25, 2.0, False, "auto")
        torch.library.opcheck(torch.ops.mmseg_tapadl.attention_with_sums, arguments, test_utils=checks)
