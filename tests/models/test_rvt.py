import argparse

import pytest
import torch
import torch.nn.functional as F

from mmseg_tapadl import load_model
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models import RVT
from mmseg_tapadl.models.backbones.rvt.block import resize_scaling
from mmseg_tapadl.models.building import build_model
from tests.published import assert_matches, parameter_count, recording, save_case
from tests.reference import recipe

SMALL = dict(channels=8, depths=(2, 2), heads=2)


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return save_case("rvt_tiny", tmp_path_factory.mktemp("rvt") / "rvt_ti*.pth", "model")


def check_reference(model, case, layers):
    expected = recipe.expected(case)
    first = {"block0": "transformers.0.blocks.0", "block0_attn": "transformers.0.blocks.0.attn"}
    with torch.no_grad(), recording(model.backbone, {"stem": "patch_embed.proj", **first, **layers}) as seen:
        assert_matches(model(recipe.image(2, 224, 224)), expected["logits"])
    for name, value in seen.items():
        assert_matches((value if name == "stem" else value.permute(0, 3, 1, 2))[:1, :8], expected[name], name)


def test_tiny_matches_the_reference(published):
    layers = dict(stage0="transformers.0.blocks.9", down0="pools.0.conv", stage1="transformers.1.blocks.1")
    check_reference(load_model("rvt_tiny_plus_imagenet", published), "rvt_tiny", layers)


def test_base_with_tap_matches_the_reference(tmp_path):
    file = save_case("tap_rvt_base", tmp_path / "model.pth.tar", "state_dict", args=argparse.Namespace(lr=1))
    blocks = dict(block0_tap="0.tap", block4="4", block5="5", stage0="11")
    layers = {name: f"transformers.0.blocks.{path}" for name, path in blocks.items()}
    model = load_model("rvt_base_plus_tapadl_imagenet", file)
    file.unlink()
    with recording(model.backbone, dict(logits="transformers.0.blocks.0.tap.predictor")) as seen:
        check_reference(model, "tap_rvt_base", layers)
    assert_matches(seen["logits"][:1].softmax(1), recipe.expected("tap_rvt_base")["block0_tap_weights"])


@pytest.mark.parametrize(
    ("config", "count"),
    [
        ("rvt_tiny_imagenet", 8_646_376),
        ("rvt_tiny_plus_imagenet", 10_951_336),
        ("rvt_small_imagenet", 22_148_392),
        ("rvt_small_plus_imagenet", 23_300_872),
        ("rvt_base_imagenet", 86_223_784),
        ("rvt_base_plus_imagenet", 88_528_744),
        ("rvt_base_plus_tapadl_imagenet", 89_396_872),
    ],
)
def test_parameter_counts(config, count):
    assert parameter_count(config) == count


def test_a_classifier_starts_a_segmentor_for_any_input_size(published):
    backbone = dict(arch="tiny", paas_blocks=10, init_cfg=dict(checkpoint=str(published)))
    options = {"model.backbone": backbone, "model.neck.in_channels": [192, 192, 192, 384]}
    model = build_model(load_config("rvt_base_plus_tapadl_cityscapes", options))
    model.init_weights()
    key = "transformers.0.blocks.9.attn.att_mask"
    assert torch.equal(model.backbone.get_parameter(key), recipe.weight(key, (6, 196, 196)))
    for size in ((33, 47), (5, 70)):
        with torch.no_grad():
            assert model.eval().predict(torch.randn(1, 3, *size))[0].pred_sem_seg.shape == size


def test_weights_of_another_variant_are_refused(published):
    with pytest.raises(InputError, match=r"Not in the model \(10\).*att_mask"):
        load_model("rvt_tiny_imagenet", published)


@pytest.mark.parametrize("grid", [(3, 5), (14, 17), (7, 28)])
def test_scaling_is_resized_along_all_four_axes(grid):
    table = torch.randn(2, 196, 196, dtype=torch.float64)
    rows, columns = (F.interpolate(torch.eye(14).double()[None], side, mode="linear")[0].T for side in grid)
    both = torch.kron(rows.contiguous(), columns.contiguous())
    torch.testing.assert_close(resize_scaling(table, grid), both @ table @ both.T)


def test_stochastic_depth_rises_across_stages():
    blocks = [block for stage in RVT(SMALL, drop_path_rate=0.4).transformers for block in stage.blocks]
    assert [block.drop_path.drop_prob for block in blocks] == pytest.approx([0, 0.1, 0.2, 0.3])


def test_chosen_blocks_are_the_outputs():
    maps = RVT(SMALL, out_indices=(1, 3))(torch.randn(2, 3, 47, 80))
    assert [level.shape for level in maps] == [(2, 8, 3, 5), (2, 16, 2, 3)]


@pytest.mark.parametrize(
    "mistake",
    [
        dict(paas_blocks=3),
        dict(paas_blocks=True),
        dict(out_indices=(0, 1)),
        dict(out_indices=3),
        dict(feed_forward="mlp"),
    ],
)
def test_a_wrong_setting_is_named(mistake):
    with pytest.raises(InputError, match=f"backbone.{next(iter(mistake))}"):
        RVT(SMALL, **mistake)
