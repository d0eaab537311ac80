"""What runs on a GPU keeps its tensors there, and makes the host wait only where it must. See `fake_cuda`."""

from functools import partial

import numpy as np
import pytest
import torch
from mmengine.structures import PixelData
from mmpretrain.structures import DataSample
from mmseg.structures import SegDataSample
from torch import nn

import mmseg_tapadl as mt
from mmseg_tapadl import augment
from mmseg_tapadl.attach import attach, collect_adl, start_adapters, tune
from mmseg_tapadl.attacks.run import METHODS, SEA_RUNS
from mmseg_tapadl.config import load_config
from mmseg_tapadl.inference.openmmlab import wrap
from mmseg_tapadl.models.building import build_model
from mmseg_tapadl.pseudo_labels.teacher import Labeller
from tests import layouts, segmentors
from tests.attach.backbones import BACKBONES, FAN, flatten
from tests.engine.runs import CLASSIFIER
from tests.fake_cuda import CUDA, fake_cuda

TINY_FAN = {
    "model.backbone.arch": dict(FAN, depth=1, _delete_=True),
    "model.decode_head.in_channels": [8, 8, 16, 16],
}


def segmentation_batch(size=(64, 64)):
    """As a loader gives it, on the CPU."""
    labels = torch.zeros(1, *size, dtype=torch.long)
    samples = [SegDataSample(gt_sem_seg=PixelData(data=labels), metainfo=dict(img_shape=size)) for _ in range(2)]
    return dict(inputs=[torch.zeros(3, *size, dtype=torch.uint8)] * 2, data_samples=samples)


def training_loss(model, batch):
    """The forward pass of a training step. MMEngine's own `to` moves the preprocessor."""
    model = model.to(CUDA).train()
    return model.parse_losses(model(**model.data_preprocessor(batch, True), mode="loss"))[0]


def test_mixed_devices_and_reads_are_found():
    with fake_cuda() as reads:
        ones = torch.ones(2).to(CUDA)
        ones.sum().item(), ones.cpu()
        with pytest.raises(RuntimeError, match="devices"):
            ones + torch.ones(2)
    assert reads == ["test_fake_cuda.py:test_mixed_devices_and_reads_are_found"] * 2


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_trains_with_tap_adl_and_adapters(name):
    case = BACKBONES[name]
    model = tune(attach(case.build()), rank=2)
    start_adapters(model)
    model(torch.zeros(1, 3, *case.size))  # a ViT of an unknown kind counts its prefix tokens once
    with fake_cuda(torch.bfloat16) as reads, collect_adl(model.to(CUDA)) as collected:
        features = flatten(model(torch.zeros(2, 3, *case.size, device=CUDA)))
        assert (features.device, collected.loss.device, collected.loss.dtype) == (CUDA, CUDA, torch.float32)
    assert reads == []


@pytest.mark.parametrize(
    ("config", "amp"),
    [
        ("fan_nano_tapadl_cityscapes", None),
        ("fan_nano_robust_camvid", torch.float16),
        ("fast_robust_camvid", torch.bfloat16),
    ],
)
def test_a_segmentor_trains(config, amp):
    model = build_model(
        load_config(config, {**(TINY_FAN if "fan" in config else {}), "model.data_preprocessor.size": (64, 64)})
    )
    with fake_cuda(amp) as reads:
        loss = training_loss(model, segmentation_batch())
    assert (loss.device, loss.dtype, reads) == (CUDA, torch.float32, [])


def test_a_classifier_trains_with_patch_augmentation():
    ours = dict(type="TapAdlImageClassifier", tap={}, adl={}, patch_augmentation=True, train_cfg=None)
    ours["head"] = dict(loss=dict(type="CrossEntropyLoss", _delete_=True))  # stock label smoothing reads the labels
    model = build_model(load_config(CLASSIFIER, dict(model=ours)))
    batch = dict(inputs=torch.zeros(8, 3, 64, 64), data_samples=[DataSample().set_gt_label(1) for _ in range(8)])
    with fake_cuda(torch.bfloat16) as reads:
        loss = training_loss(model, batch)
    assert (loss.device, reads) == (CUDA, [])


@pytest.mark.parametrize("kind", augment.Augmentation.__subclasses__())
def test_an_augmentation_stays_on_the_gpu(kind):
    step = kind(prob=1)
    torch.manual_seed(0)
    with fake_cuda() as reads:
        images = step.to(CUDA)(torch.zeros(16, 3, 24, 40, device=CUDA))
    assert (images.device, images.shape, reads) == (CUDA, (16, 3, 24, 40), [])


def predictor(kind):
    if kind == "module":
        return mt.Predictor(nn.Conv2d(3, 19, 1), "cityscapes", mean=0.5, std=0.2, window=(16, 24), output="logits")
    cfg = segmentors.config()
    model = build_model(cfg)
    if kind == "own inference":
        model.predict = partial(model.predict)  # no longer stock, so the model is asked through its `test_step`
    return wrap(model, cfg)


@pytest.mark.parametrize(
    ("kind", "settings"),
    [("module", dict(amp="bfloat16")), ("config", dict(tta=True)), ("own inference", {})],
)
def test_a_predictor_moves_and_segments(kind, settings):
    model = predictor(kind).using(**settings)
    with fake_cuda():
        model = model.to(CUDA)
        assert model(torch.zeros(1, 3, 20, 30)).device == CUDA
        found = model.predict(np.zeros((20, 30, 3), np.uint8))
    assert found.mask.shape == found.confidence.shape == (20, 30)


def test_a_teacher_labels_whole_images_and_crops(tmp_path):
    teacher = predictor("module")
    labeller = Labeller(teacher, teacher.classes[::-1], 0.5)
    image = layouts.save(np.zeros((20, 30, 3), np.uint8), tmp_path / "night.png")
    with fake_cuda() as reads:
        teacher.to(CUDA)
        labels = labeller.label_crops(torch.zeros(2, 3, 16, 24, dtype=torch.uint8))
        assert (labels.device, labels.shape, reads) == (CUDA, (2, 1, 16, 24), [])
        assert labeller.label_image(str(image), None).shape == (20, 30)


@pytest.mark.parametrize(
    ("method", "norm"), [*((method, "linf") for method in METHODS if method not in SEA_RUNS), ("pgd", "l2")]
)
def test_an_attack_takes_pixels_from_the_cpu_to_the_gpu_and_back(method, norm, monkeypatch):
    devices = set()

    def gradient(loss, pixels, **options):
        """A backward pass needs a driver."""
        devices.update([loss.device, pixels.device])
        return (torch.ones_like(pixels),)

    monkeypatch.setattr(torch.autograd, "grad", gradient)
    model = mt.Predictor(nn.Conv2d(3, 2, 1), 2, output="logits")
    pixels, labels = torch.zeros(1, 3, 8, 8), torch.zeros(1, 8, 8, dtype=torch.long)
    with fake_cuda():
        attacked = mt.attack(model.to(CUDA), pixels, labels, method, steps=1, norm=norm)
    assert (devices, attacked.device, attacked.shape) == ({CUDA}, pixels.device, pixels.shape)
