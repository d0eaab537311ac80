import pytest
import torch
import torch.nn.functional as F

from mmseg_tapadl import ops
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops import streamed
from mmseg_tapadl.ops.self_check import attention_inputs, results
from tests.ops.oracle import DEVICES, DTYPES, VARIANTS, check_attention
from tests.reference import recipe

BACKENDS = ["plain", "streamed"]
# With τ = 1.2 the cut is 0.3. The last row is empty.
MAP = torch.tensor([[0.5, 0.4, 0.05, 0.05], [0.7, 0.1, 0.1, 0.1], [0.25, 0.25, 0.25, 0.25]])
BY_HAND = {
    "paper": ((0.5 * 1.2 + 0.4 * 0.4) / 0.41**0.5 + 1.2) / 1.6**0.5 / 3,  # m ∝ (1.2, 0.4, 0, 0)
    "released": (0.5 / 0.41**0.5 + 1) / 3,  # m ∝ (1, 0, 0, 0)
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_map_by_hand(variant):
    loss, active = ops.adl_from_map(MAP[None, None], 1.2, variant)
    assert (loss.item(), active.item()) == pytest.approx((BY_HAND[variant], 2 / 3))


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_queries_and_keys_by_hand(variant, backend):
    q, eye = MAP.log()[None, None], torch.eye(4)[None, None]
    out, loss, active = ops.attention_with_adl(q, eye, eye, 1.2, variant, scale=1, backend=backend)
    torch.testing.assert_close(out[0, 0], MAP)
    assert (loss.item(), active.item()) == pytest.approx((BY_HAND[variant], 2 / 3))


@pytest.mark.parametrize("backend", BACKENDS)
def test_only_the_paper_keeps_an_entry_at_the_threshold(backend):
    q = torch.zeros(1, 2, 4, 8)
    assert [ops.adl(q, q, 1.0, variant, backend=backend).item() for variant in VARIANTS] == pytest.approx([1, 0])


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("shape", ["square", "reduced"])
def test_reference_case(shape, variant, backend):
    case = recipe.expected("adl")
    found = results(lambda q, k: ops.adl(q, k, 2.0, variant, backend=backend), (case[f"{shape}_q"], case[f"{shape}_k"]))
    for value, name, factor in zip(found, ("loss", "dq", "dk"), (1, 256, 256), strict=True):
        expected = case[f"{shape}_{variant}_{name}"]
        assert (value / factor - expected).abs().max() <= 1e-5 * expected.abs().max()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("variant", VARIANTS)
def test_a_batch_is_the_mean_of_its_images(variant, backend):
    q, k, _ = attention_inputs(3, 2, 20, 30, 8)
    alone = torch.stack([ops.adl(q[[i]], k[[i]], variant=variant, backend=backend) for i in range(3)])
    assert alone.min() > 0.1
    torch.testing.assert_close(ops.adl(q, k, variant=variant, backend=backend), alone.mean())


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("dtype", DTYPES)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("shape", [(2, 3, 37, 37, 24), (1, 1, 70, 9, 56), (2, 2, 5, 33, 7), (1, 2, 3, 1, 16)])
def test_streamed_matches_float64(shape, variant, dtype, device):
    q, k, v = attention_inputs(*shape, dtype, device)
    check_attention(q, k, v, variant, "streamed")
    check_attention(q, k, None, variant, "streamed")


@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("entries", [1, 500, 2500])
def test_chunks_of_rows_and_of_images_change_nothing(entries, variant, monkeypatch):
    monkeypatch.setattr(streamed, "CHUNK_ON_CPU", entries)
    monkeypatch.setattr(streamed, "MIN_ROWS", 1)
    check_attention(*attention_inputs(3, 2, 23, 25, 8), variant, "streamed")


def test_the_output_is_that_of_sdpa():
    q, k, v = attention_inputs(2, 3, 10, 12, 8)
    expected = F.scaled_dot_product_attention(q, k, v[..., :5], scale=0.2)
    torch.testing.assert_close(ops.attention_with_adl(q, k, v[..., :5], scale=0.2)[0], expected)


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("variant", VARIANTS)
@pytest.mark.parametrize("dtype", DTYPES)
def test_empty_rows_and_large_logits_stay_finite(dtype, variant, backend):
    def attend(*inputs):
        return ops.attention_with_adl(*inputs, variant=variant, backend=backend)

    q, k, v = attention_inputs(2, 2, 12, 12, 16, dtype)
    _, loss, active, *gradients = results(attend, (q * 0, k, v))
    assert loss == active == 0
    assert not any(gradient.any() for gradient in gradients[3:])

    q = q * 300
    q[:, :, ::2] = 0
    found = results(attend, (q, k * 300, v))
    assert found[2] == 0.5
    assert all(x.isfinite().all() for x in found)


@pytest.mark.parametrize("variant", VARIANTS)
def test_masked_rows_are_left_out(variant):
    q, k, _ = attention_inputs(2, 2, 9, 12, 8)
    maps = (q @ k.mT).softmax(-1)
    mask = torch.stack([torch.arange(9) < 4, torch.zeros(9, dtype=torch.bool)])
    expected = ops.adl_from_map(maps[:1, :, :4], variant=variant)
    torch.testing.assert_close(ops.adl_from_map(maps, variant=variant, row_mask=mask), expected)


@pytest.mark.parametrize("backend", BACKENDS)
def test_an_empty_batch_has_no_loss(backend):
    assert ops.adl(*attention_inputs(0, 2, 4, 4, 8)[:2], backend=backend) == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (dict(variant="Paper"), "paper, released"),
        (dict(threshold=float("nan")), "threshold"),
        (dict(backend="cuda"), "auto, triton"),
        (dict(k=torch.zeros(1, 3, 4, 8)), r"\[1, 3, 4, 8\]"),
        (dict(q=torch.zeros(2, 4, 8)), "heads"),
        (dict(k=torch.zeros(1, 2, 4, 8).half()), "float16"),
    ],
)
def test_bad_arguments_are_named(change, message):
    with pytest.raises(InputError, match=message):
        ops.adl(**dict(q=torch.zeros(1, 2, 4, 8), k=torch.zeros(1, 2, 4, 8)) | change)
