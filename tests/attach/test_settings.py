"""TAP's settings, which cover the paper's ablations."""

import pytest
import torch
from torch.testing import assert_close

from mmseg_tapadl.attach import attach
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import AttentionDiversificationLoss, TokenAwarePooling
from mmseg_tapadl.layers.fixed_pooling import FixedPooling
from mmseg_tapadl.models import FAN, TapFAN, TapMixVisionTransformer


def fan_base(**tap):
    with torch.device("meta"):
        return attach(FAN("base", out_type="cls_token"), tap)


@pytest.mark.parametrize(
    ("tap", "millions"),
    [
        (dict(pooling="average", kernel_size=5), 50.4),
        (dict(pooling="conv"), 79.3),
        (dict(pooling="conv", kernel_size=5), 130.7),
        (dict(pooling="kernels"), 50.7),
    ],
)
def test_ablations_have_the_papers_sizes(tap, millions):
    count = sum(parameter.numel() for parameter in fan_base(**tap).parameters()) + 449_000
    assert count // 100_000 / 10 == millions


def test_the_first_and_the_last_blocks_split_the_depth():
    first, last = ([block.tap is not None for block in fan_base(blocks=span).blocks] for span in [(0, 0.3), (0.3, 1)])
    assert first == [True] * 5 + [False] * 11
    assert last == [not has for has in first]


def test_dense_means_divide_by_the_whole_kernel_at_the_border():
    x = torch.ones(1, 2, 2, 1)
    assert_close(FixedPooling(1, "average", 5)(x), x * 4 / 25)
    weights = torch.tensor([0.1, 0.2, 0.3, 0.4]).expand(1, 2, 2, 4)
    assert_close(TokenAwarePooling(1, pooling="kernels")(x, weights), x * (0.1 + 0.8 / 9 + 1.2 / 25 + 1.6 / 49))
    assert_close(FixedPooling(1, "conv")(x), x)


@pytest.mark.parametrize("branches", range(1, 7))
def test_the_identity_start_holds_at_the_border_and_every_parameter_learns(branches):
    torch.manual_seed(0)
    tap, x = TokenAwarePooling(8, branches, start="identity"), torch.randn(2, 5, 7, 8)
    assert tap.branch_weights(x)[..., 0].min() > 0.997
    tap(x).square().sum().backward()
    assert all(parameter.grad.any() == (branches > 1) for parameter in tap.parameters())


@pytest.mark.parametrize(("start", "identity"), [("auto", True), ("random", False)])
def test_weights_without_tap_turn_the_automatic_start_into_the_identity(start, identity):
    model, x = TapFAN("nano", tap=dict(start=start)).eval(), torch.randn(2, 4, 4, 96)
    assert model.blocks[0].tap.branch_weights(x)[..., 0].mean() < 0.5
    model.load_state_dict(FAN("nano").state_dict(), strict=False)
    assert (model.blocks[0].tap.branch_weights(x)[..., 0].min() > 0.99) == identity


def test_loaded_tap_weights_survive_a_later_partial_load():
    trained, model = TapFAN("nano"), TapFAN("nano")
    model.load_state_dict(trained.state_dict())
    model.load_state_dict({}, strict=False)
    assert_close(model.state_dict(), trained.state_dict())


@pytest.mark.parametrize(
    ("tap", "named"),
    [
        (dict(num_branches=0), "tap.num_branches"),
        (dict(branches=4), "tap.branches"),
        (dict(start="zero"), "tap.start"),
        (dict(pooling="max"), "tap.pooling"),
        (dict(pooling="conv", kernel_size=4), "tap.kernel_size"),
        (dict(blocks=(0, 30)), "tap.blocks"),
        (dict(blocks=(0, 0.01)), "tap.blocks"),
    ],
)
def test_a_bad_setting_is_named(tap, named):
    with pytest.raises(InputError, match=named):
        attach(FAN("nano"), tap)


@pytest.mark.parametrize("setting", [dict(loss_weight=-1), dict(threshold=float("nan")), dict(variant="ours")])
def test_a_bad_adl_setting_is_named(setting):
    with pytest.raises(InputError, match=f"adl.{next(iter(setting))}"):
        AttentionDiversificationLoss(**setting)


def test_tap_cannot_be_attached_twice():
    with pytest.raises(InputError, match="has TAP already"):
        attach(TapMixVisionTransformer(embed_dims=8, num_layers=[1, 1, 1, 1]))
