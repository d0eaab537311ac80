from types import SimpleNamespace

import numpy as np
import pytest
import torch
from mmengine.dataset import Compose, pseudo_collate
from mmengine.registry import DefaultScope
from mmseg.models import EncoderDecoder, SegTTAModel
from PIL import Image
from torch import nn

import mmseg_tapadl as mt
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.inference import prediction
from mmseg_tapadl.inference.openmmlab import OwnInference, Segmentor, wrap
from mmseg_tapadl.inference.views import plain_pipeline
from mmseg_tapadl.models.building import build_model
from tests import layouts, segmentors

PHOTO = layouts.scene("one", (50, 70))[0]
SLIDE = dict(mode="slide", crop_size=(32, 48), stride=(24, 24), window_batch=5)


def as_pixels(photo):
    return torch.from_numpy(photo).permute(2, 0, 1)[None] / 255


def configured(changes=None, resize=None):
    cfg = segmentors.config()
    cfg.merge_from_dict(changes or {})
    cfg.test_dataloader.dataset.pipeline = plain_pipeline(resize)
    model = segmentors.build(cfg.model)
    if model.out_channels == 19:
        model.load_state_dict(segmentors.trained().state_dict())
    return model, cfg


@torch.no_grad()
def stock(model, pipeline):
    steps = [step for step in pipeline if not step["type"].startswith("Load")]
    with DefaultScope.overwrite_default_scope("mmseg"):
        item = Compose(steps)(dict(img=PHOTO[..., ::-1].copy(), img_path="x", img_shape=(50, 70), ori_shape=(50, 70)))
    return model.test_step(pseudo_collate([item]))[0]


@pytest.mark.parametrize("resize", [None, dict(scale=(101, 80), keep_ratio=True)])
@pytest.mark.parametrize(
    "changes",
    [
        {},
        {"model.test_cfg": SLIDE},
        {"model.decode_head.align_corners": True},
        {"model.data_preprocessor.test_cfg": dict(size_divisor=32)},
        {"model.test_cfg": SLIDE, "model.data_preprocessor.test_cfg": dict(size=(96, 128))},
    ],
)
def test_masks_and_probabilities_are_mmsegmentations(changes, resize):
    model, cfg = configured(changes, resize)
    expected, predictor = stock(model, cfg.test_dataloader.dataset.pipeline), wrap(model, cfg)
    assert type(predictor) is Segmentor
    found = predictor.predict(PHOTO)
    assert np.array_equal(found.mask, expected.pred_sem_seg.data[0])
    np.testing.assert_allclose(predictor.probabilities(PHOTO), expected.seg_logits.data.softmax(0), atol=1e-5)
    np.testing.assert_allclose(found.confidence, expected.seg_logits.data.softmax(0).amax(0), atol=1e-5)


def test_tta_is_the_stock_models_and_has_a_gradient():
    model, cfg = configured()
    del cfg.tta_pipeline[1]["transforms"][2]
    predictor, pixels = wrap(model, cfg).using(tta=True), as_pixels(PHOTO).requires_grad_()
    mask = predictor.segment(PHOTO)
    assert np.array_equal(mask, stock(SegTTAModel(model), cfg.tta_pipeline).pred_sem_seg.data[0])
    logits = predictor(pixels)
    logits.sum().backward()
    assert (logits[0].argmax(0).numpy() == mask).mean() > 0.99 and pixels.grad.abs().sum() > 0


def test_a_binary_head_keeps_its_threshold():
    model, cfg = configured({"model.decode_head": dict(num_classes=2, out_channels=1, threshold=0.3)})
    cfg.test_dataloader.dataset.metainfo = dict(classes=["road", "car"])
    model.decode_head.conv_seg.bias.data -= 0.85 + model(as_pixels(PHOTO) * 4 - 2).median()
    expected = stock(model, plain_pipeline()).pred_sem_seg.data[0]
    assert 0 < expected.mean() < 1 and np.array_equal(wrap(model, cfg).segment(PHOTO), expected)


def test_a_segmentor_with_its_own_inference_is_asked():
    class Contrary(EncoderDecoder):
        def inference(self, inputs, metas):
            return -super().inference(inputs, metas)

    model, cfg = configured()
    lowest = wrap(model, cfg).probabilities(PHOTO).argmin(0)
    model.__class__ = Contrary
    predictor = wrap(model, cfg)
    assert type(predictor) is OwnInference and np.array_equal(predictor.segment(PHOTO), lowest)
    assert (predictor(as_pixels(PHOTO))[0].argmax(0).numpy() == lowest).mean() > 0.999


def test_class_names_may_be_in_a_file(tmp_path):
    (tmp_path / "names.txt").write_text("\n".join(layouts.CLASSES))
    cfg = load_config(segmentors.config(5), {"test_dataloader.dataset.metainfo.classes": str(tmp_path / "names.txt")})
    assert wrap(segmentors.trained(5), cfg).classes == list(layouts.CLASSES)


def test_a_path_an_image_and_an_array_give_one_mask(tmp_path):
    model, path = mt.load(*segmentors.files(tmp_path)), tmp_path / "turned.png"
    exif = Image.Exif()
    exif[274] = 6
    Image.fromarray(np.rot90(PHOTO)).save(path, exif=exif)
    first, *others = model.segment([PHOTO, path, str(path), Image.open(path), np.dstack([PHOTO, PHOTO[..., 0]])])
    assert first.dtype == np.uint8 and first.shape == (50, 70) and all(np.array_equal(first, mask) for mask in others)
    half = (PHOTO + np.array(model.palette)[first]) / 2
    assert np.abs(model.predict(path).overlay() - half).max() <= 0.5
    for wrong in (PHOTO / 255, PHOTO.transpose(2, 0, 1), as_pixels(PHOTO), PHOTO[:0]):
        with pytest.raises(InputError, match="RGB"):
            model.segment(wrong)


def test_the_gradient_through_windows_is_right():
    predictor = mt.Predictor(nn.Conv2d(3, 2, 1), 2, mean=0.5, std=0.25, window=(8, 8), stride=(5, 6))
    pixels = torch.rand(2, 3, 15, 21, requires_grad=True)
    predictor(pixels)[:, 0].sum().backward()
    torch.testing.assert_close(pixels.grad, (predictor.module.weight[0].detach() / 0.25).expand_as(pixels))


@pytest.mark.parametrize("box", [lambda x: x, lambda x: dict(out=x, aux=0), lambda x: SimpleNamespace(logits=x)])
@pytest.mark.parametrize("mean, std", [([128 / 255] * 3, [64 / 255] * 3), (128, 64)])
def test_a_wrapped_module_gives_the_logits_of_its_config(box, mean, std):
    model, cfg = configured()
    expected = wrap(model, cfg)(as_pixels(PHOTO))
    model.register_forward_hook(lambda _module, _inputs, output: box(output))
    torch.testing.assert_close(mt.Predictor(model, "cityscapes", mean, std)(as_pixels(PHOTO)), expected)


@pytest.mark.parametrize("window", [None, (30, 45)])
def test_patches_are_padded_and_the_logits_cropped(window):
    patches = nn.Conv2d(3, 2, 14, 14)
    predictor = mt.Predictor(nn.Sequential(patches, nn.Upsample(scale_factor=14)), 2, window=window, stride=window)
    pixels = torch.rand(1, 3, 60, 45)
    torch.testing.assert_close(
        predictor(pixels)[..., 14:28, 28:42], patches(pixels)[..., 1:2, 2:3].expand(1, 2, 14, 14)
    )


def test_a_few_classes_at_a_time_give_the_same_mask(monkeypatch):
    predictor = wrap(*configured(resize=dict(scale=(35, 25))))
    whole = predictor.predict(PHOTO)
    monkeypatch.setattr(prediction, "_VALUES", 3 * 50 * 70)
    parts = predictor.predict(PHOTO)
    assert np.array_equal(parts.mask, whole.mask) and np.allclose(parts.confidence, whole.confidence, atol=1e-5)


def test_what_a_model_cannot_take_gets_a_plain_error():
    with pytest.raises(InputError, match="fails on a dot, which it gets at 1 × 1"):
        mt.Predictor(nn.Conv2d(3, 2, (1, 200)), 2).predict(PHOTO[:1, :1], "a dot")
    with pytest.raises(InputError, match="1 × 1, too small"):
        mt.Predictor(nn.Conv2d(3, 2, 1), 2, tta=True).segment(PHOTO[:1, :1])
    with pytest.raises(InputError, match="250 × 1, too small"):
        mt.Predictor(nn.Conv2d(3, 2, 1), 2, scale=(64, 32)).segment(np.zeros((1, 250, 3), np.uint8))
    with pytest.raises(InputError, match="gives 4 classes, but `classes` names 19"):
        mt.Predictor(nn.Conv2d(3, 4, 1), "cityscapes").segment(PHOTO)
    with pytest.raises(InputError, match="Divide by 255"):
        mt.Predictor(nn.Conv2d(3, 2, 1), 2)(as_pixels(PHOTO) * 255)
    model, cfg = configured()
    model.decode_head.conv_seg.bias.data[3] = torch.inf
    with pytest.raises(InputError, match="not finite"):
        wrap(model, cfg).segment(PHOTO)


@pytest.mark.parametrize(
    "settings, named",
    [
        (dict(mean=0.5), "both"),
        (dict(mean=0.5, std=58), "mix"),
        (dict(mean=0.5, std=0), "above 0"),
        (dict(window=(8, 8), stride=(0, 0)), "stride"),
        (dict(window=(8, 8), stride=(9, 9)), "gaps"),
        (dict(window=8), "height and a width"),
        (dict(stride=(4, 4)), "window"),
        (dict(scale=512), "scale"),
        (dict(palette=[[1, 2, 3]]), "palette"),
    ],
)
def test_settings_without_a_meaning_are_refused(settings, named):
    with pytest.raises(InputError, match=named):
        mt.Predictor(nn.Conv2d(3, 2, 1), 2, **settings).segment(PHOTO)


@torch.no_grad()
def test_dinov2s_mask_is_not_stretched():
    cfg = load_config("_base_/models/dinov2", dict(test_dataloader=segmentors.config().test_dataloader))
    cfg.model.backbone.update(embed_dim=64, depth=4, num_heads=2, out_indices=(0, 1, 2, 3))
    cfg.model.decode_head.in_channels = [64] * 4
    model = wrap(build_model(cfg), cfg)
    padded = (model.module.data_preprocessor.mean / 255).repeat(1, 1, 56, 84)
    padded[..., :43, :71] = torch.rand(3, 43, 71)
    torch.testing.assert_close(model(padded[..., :43, :71]), model(padded)[..., :43, :71], atol=1e-4, rtol=0)
