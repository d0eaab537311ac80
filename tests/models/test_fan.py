import argparse

import pytest
import torch
from mmengine.config import Config

from mmseg_tapadl import load_model
from mmseg_tapadl.attach import collect_adl
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers import AttentionDiversificationLoss
from mmseg_tapadl.models import FAN, TapFAN
from mmseg_tapadl.models.building import build_model
from tests.published import assert_matches, save_case
from tests.reference import recipe

CONFIG = "fan_tapadl_cityscapes"


@pytest.fixture(scope="module")
def published(tmp_path_factory):
    return save_case("tap_fan_base_seg", tmp_path_factory.mktemp("fan") / "segmentation.pth", "state_dict", meta={})


@pytest.fixture(scope="module")
def segmentor(published):
    return load_model(CONFIG, published)


@torch.no_grad()
def test_segmentor_matches_the_reference(segmentor):
    expected, block, seen = recipe.expected("tap_fan_base_seg"), segmentor.backbone.blocks[0], {}
    with (
        block.register_forward_hook(lambda _, x, out: seen.update(block0_in=x[0], block0=out)),
        block.tap.register_forward_hook(lambda _, x, out: seen.update(block0_tap=out)),
        block.norm2.register_forward_hook(lambda _, x, out: seen.update(block0_attn=x[0])),
    ):
        features = segmentor.backbone(recipe.image(2, 128, 128))
    assert_matches(segmentor.decode_head(features), expected["logits"])
    for level, feature in enumerate(features):
        assert_matches(feature[0, :8], expected[f"feature{level}"], f"feature{level}")
    for name, tokens in seen.items():
        assert_matches(tokens.permute(0, 3, 1, 2)[0, :8], expected[name], name)


@pytest.mark.parametrize("variant", ["paper", "released"])
@torch.no_grad()
def test_adl_matches_the_reference(segmentor, variant):
    with collect_adl(segmentor, AttentionDiversificationLoss(variant=variant)) as adl:
        segmentor.backbone(recipe.image(2, 128, 128))
    assert_matches(adl.loss, recipe.expected("tap_fan_base_seg")[f"adl_{variant}"].reshape(()))


def test_dead_parameters_are_not_created(segmentor):
    assert sum(parameter.numel() for parameter in segmentor.parameters()) == 53_652_070 - 4_831_187


@torch.no_grad()
def test_position_follows_the_weights_into_our_own_files(segmentor, published, tmp_path):
    image, expected = recipe.image(2, 128, 128), recipe.expected("tap_fan_base_seg")["logits"]
    torch.save({"state_dict": segmentor.state_dict()}, tmp_path / "ours.pth")
    assert_matches(load_model(CONFIG, tmp_path / "ours.pth")(image), expected)
    overridden = load_model(load_config(CONFIG, {"model.backbone.position": "imagenet"}), published)
    assert (overridden(image) - expected).abs().max() > 0.05 * expected.abs().max()


def test_a_stock_loader_cannot_guess_the_position():
    fan = FAN("nano")
    weights = {key: value for key, value in fan.state_dict().items() if key != "pos_embed.form"}
    with pytest.raises(InputError, match=r"backbone\.position"):
        fan.load_state_dict(weights, strict=False)


def classifier(arch, channels, tap):
    backbone = dict(type="FAN", arch=arch, out_type="cls_token")
    head = dict(type="LinearClsHead", in_channels=channels, num_classes=1000)
    return Config(
        dict(
            default_scope="mmpretrain", model=dict(type="TapAdlImageClassifier", backbone=backbone, head=head, tap=tap)
        )
    )


@pytest.mark.parametrize(
    ("case", "config", "layout"),
    [
        ("fan_tiny_cls", classifier("tiny", 192, None), dict(under="state_dict_ema", prefix="module.")),
        ("tap_fan_base_cls", classifier("base", 448, {}), dict(under="state_dict", args=argparse.Namespace(lr=1))),
    ],
)
@torch.no_grad()
def test_classifier_matches_the_reference(case, config, layout, tmp_path):
    model = load_model(config, save_case(case, tmp_path / "model.pth.tar", **layout))
    assert_matches(model(recipe.image(2, 224, 224)), recipe.expected(case)["logits"])


@pytest.mark.parametrize(
    ("arch", "channels", "plain", "with_tap"),
    [
        ("tiny", 192, 7_467_240, 7_523_752),
        ("small", 384, 26_117_944, 26_257_704),
        ("base", 448, 50_475_048, 50_735_528),
        ("large", 480, 76_855_140, 77_238_644),
    ],
)
def test_parameter_counts(arch, channels, plain, with_tap):
    for kind, count in ((FAN, plain), (TapFAN, with_tap)):
        with torch.device("meta"):
            backbone = kind(arch, out_type="cls_token")
        assert sum(parameter.numel() for parameter in backbone.parameters()) + 1000 * (channels + 1) == count


@pytest.mark.parametrize("size", [(33, 47), (5, 70), (341, 512)])
@torch.no_grad()
def test_any_input_size_gives_a_mask_of_that_size(size):
    model = build_model(load_config("fan_nano_tapadl_cityscapes")).eval()
    assert model.predict(torch.randn(1, 3, *size))[0].pred_sem_seg.shape == size
