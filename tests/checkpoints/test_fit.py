"""Weights that do not fit are an error, except where a start for training needs them."""

import pytest
import torch
from mmseg.apis import init_model
from torch.testing import assert_close

from mmseg_tapadl import load_model
from mmseg_tapadl.checkpoints import initialise, load_weights
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models import FAN
from mmseg_tapadl.models.building import build_model
from tests.published import assert_matches, save_case
from tests.reference import recipe


def config(name="fan_nano_tapadl_cityscapes", **options):
    return load_config(name, {f"model.{key.replace('__', '.')}": value for key, value in options.items()})


def nano(**options):
    return build_model(config(**options))


def part(prefix, weights):
    return {key: value for key, value in weights.items() if key.startswith(prefix)}


def identity_weight(model):
    tap = model.eval().backbone.blocks[0].tap
    return tap.branch_weights(torch.randn(1, 3, 3, tap.predictor[0].in_channels))[..., 0].min()


DEEPER = dict(_delete_=True, channels=96, depth=5, heads=4, stem_widths=(24, 48), stem_depths=(1, 1))


@pytest.mark.parametrize("training", [False, True])
@pytest.mark.parametrize(
    ("weights", "listed"),
    [
        (lambda: nano(backbone__arch=DEEPER).state_dict(), r"Not in the model .*backbone\.blocks\.4"),
        (lambda: nano(decode_head__channels=32).state_dict(), r"\[32, 24\] in the file and \[64, 24\] in the model"),
        (lambda: nano().backbone.state_dict(), r"(?s)Not in the file .*decode_head.*init_cfg"),
        (lambda: part("decode_head.", nano().state_dict()), r"Not in the file .*backbone\."),
    ],
    ids=["deeper", "narrower", "backbone alone", "head alone"],
)
def test_another_models_file_is_an_error_that_lists_the_difference(save, weights, listed, training):
    with pytest.raises(InputError, match=listed):
        load_weights(nano(), save(weights()), training)


def test_weights_without_tap_start_a_training_but_no_test(save, monkeypatch):
    logged = []
    monkeypatch.setattr("mmseg_tapadl.checkpoints.loading.print_log", lambda text, *_: logged.append(text))
    path, model = save(nano(tap=None).state_dict()), nano()
    load_weights(model, path, training=True)
    assert "lacks TAP" in logged[0]
    assert identity_weight(model) > 0.99
    with pytest.raises(InputError, match="has no TAP"):
        load_model(config(), path)


def test_another_class_count_starts_a_training_but_no_test(save, monkeypatch):
    logged = []
    monkeypatch.setattr("mmseg_tapadl.checkpoints.loading.print_log", lambda text, *_: logged.append(text))
    other, model = nano(decode_head__num_classes=11), nano()
    path = save(other.state_dict())
    load_weights(model, path, training=True)
    assert "11 classes and the model 19" in logged[0]
    assert_close(model.decode_head.fuse.weight, other.decode_head.fuse.weight)
    with pytest.raises(InputError, match="conv_seg"):
        load_model(config(), path)


def test_tap_weights_are_never_dropped_silently(save):
    with pytest.raises(InputError, match="has TAP where the model has none"):
        load_weights(nano(tap=None), save(nano().state_dict()), training=True)


@pytest.mark.parametrize(
    "options", [{}, dict(backbone__type="TapFAN", tap=None)], ids=["tap on the model", "tap on the backbone"]
)
def test_a_published_classifier_starts_a_segmentor(tmp_path, options):
    path = save_case("fan_tiny_cls", tmp_path / "fan.pth.tar", "state_dict_ema", state_dict={"x": torch.ones(1)})
    model = build_model(config("fan_tiny_tapadl_cityscapes", backbone__init_cfg__checkpoint=str(path), **options))
    model.init_weights()
    assert_close(model.backbone.blocks[7].attn.q.weight, recipe.weight("blocks.7.attn.q.weight", (192, 192)))
    assert model.backbone.pos_embed.form == 0
    assert identity_weight(model) > 0.99


def test_pretrained_weights_that_fit_nowhere_are_an_error_in_stock_models_too(save):
    def stock(**init_cfg):
        cfg = config("segformer_b0_tapadl_cityscapes", type="EncoderDecoder")
        del cfg.model.tap, cfg.model.adl
        cfg.model.backbone.init_cfg.update(init_cfg)
        return build_model(cfg)

    fan = save(FAN("nano").state_dict())
    for strict in (True, False):
        with pytest.raises(InputError, match="does not fit this MixVisionTransformer"):
            initialise(stock(checkpoint=str(fan), strict=strict))

    first = part("layers.0.", stock().backbone.state_dict())
    with pytest.raises(InputError, match=r"layers\.1\."):
        initialise(stock(checkpoint=str(save(first))))
    initialise(model := stock(checkpoint=str(save(first)), strict=False))
    assert_close(part("layers.0.", model.backbone.state_dict()), first)


@torch.no_grad()
def test_stock_init_model_reads_the_published_file(tmp_path):
    path = save_case("tap_fan_base_seg", tmp_path / "published.pth", "state_dict", meta={})
    model = init_model(config("fan_tapadl_cityscapes"), str(path), "cpu")
    assert_matches(model(recipe.image(2, 128, 128)), recipe.expected("tap_fan_base_seg")["logits"])


MEAN = dict(_delete_=True, pooling="average")


@pytest.mark.parametrize(
    ("trained", "scored"),
    [({}, dict(pooling="kernels")), (dict(pooling="kernels"), {}), (MEAN, None), (MEAN, dict(MEAN, kernel_size=5))],
)
def test_weights_load_only_with_their_own_pooling(trained, scored, save):
    path = save(nano(tap=trained).state_dict())
    load_model(config(tap=trained), path)
    with pytest.raises(InputError, match=r"The file('s| has) TAP"):
        load_model(config(tap=scored), path)


def test_tap_of_another_size_starts_as_the_identity_when_passed_over(save):
    start = dict(type="Pretrained", checkpoint=str(save(nano().backbone.state_dict())), strict=False)
    model = nano(tap__num_branches=2, backbone__init_cfg=start)
    initialise(model)
    assert identity_weight(model) > 0.99


def test_a_misspelt_setting_is_named(save):
    with pytest.raises(InputError, match="tau"):
        nano(adl__tau=2)
    with pytest.raises(InputError, match="strikt"):
        initialise(nano(backbone__init_cfg=dict(type="Pretrained", checkpoint=None, strikt=False)))
