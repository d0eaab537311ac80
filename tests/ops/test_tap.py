import pytest
import torch

from mmseg_tapadl import ops
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops import depthwise, streamed
from tests.ops.oracle import DEVICES, DTYPES, assert_as_exact_as_plain, tap_inputs


@pytest.mark.parametrize("backend", ["plain", "streamed"])
def test_a_row_by_hand(backend):
    x = torch.tensor([9.0, 18, 27, 36]).view(1, 1, 4, 1)
    weights = torch.tensor([[1, 0, 0], [0, 1, 0], [0, 0, 1], [0.5, 0.25, 0.25]]).view(1, 1, 4, 3)
    expected = [9, 1 + 2 + 3, 1 + 3, 0.5 * 36 + 0.25 * (3 + 4) + 0.25 * (2 + 4)]
    assert ops.tap_pool(x, weights, backend).flatten().tolist() == pytest.approx(expected)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize(
    ("shape", "branches"), [((2, 7, 9, 5), 4), ((1, 1, 1, 1), 4), ((3, 2, 11, 24), 6), ((1, 5, 1, 3), 1)]
)
def test_streamed_matches_float64(shape, branches, dtype, device):
    assert_as_exact_as_plain(ops.tap_pool, tap_inputs(shape, branches, dtype, device), "streamed")


@pytest.mark.parametrize("dtype", DTYPES)
def test_the_form_for_other_devices_matches_float64(dtype, monkeypatch):
    monkeypatch.setattr(streamed, "stencil", depthwise)
    assert_as_exact_as_plain(ops.tap_pool, tap_inputs((2, 7, 3, 5), 5, dtype), "streamed")


def test_gradients_match_finite_differences():
    inputs = [x.requires_grad_() for x in tap_inputs((2, 4, 5, 2), 3, torch.float64)]
    assert torch.autograd.gradcheck(ops.tap_pool, inputs, fast_mode=True)


def test_channels_first_memory_and_weights_of_another_dtype():
    x, weights = (t.permute(0, 3, 1, 2).contiguous().permute(0, 2, 3, 1) for t in tap_inputs((2, 5, 6, 7), 4))
    assert_as_exact_as_plain(ops.tap_pool, (x.bfloat16(), weights), "streamed")
    assert_as_exact_as_plain(ops.tap_pool, (x, weights.bfloat16()), "streamed")


def test_an_infinite_token_reaches_only_its_neighbours():
    x, weights = tap_inputs((2, 6, 6, 3), 2)
    x[0, 0, 0] = torch.inf
    assert torch.equal(ops.tap_pool(x, weights).isfinite(), ops.tap_pool(x, weights, "plain").isfinite())


def test_an_empty_batch():
    x, weights = (t.requires_grad_() for t in tap_inputs((0, 4, 4, 3), 4))
    ops.tap_pool(x, weights).sum().backward()
    assert (x.grad.shape, weights.grad.shape) == (x.shape, weights.shape)


def test_shapes_that_do_not_fit_are_refused():
    with pytest.raises(InputError, match=r"\[1, 4, 4, 3\] and \[1, 4, 5, 2\]"):
        ops.tap_pool(torch.zeros(1, 4, 4, 3), torch.zeros(1, 4, 5, 2))
