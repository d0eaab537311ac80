"""The stock losses as our commands build them, inside a head, on labels with ignored pixels."""

import pytest
import torch
import torch.nn.functional as F
from mmengine.config import Config
from mmengine.structures import PixelData
from mmseg.models.losses import DiceLoss
from mmseg.structures import SegDataSample
from torchvision.ops import sigmoid_focal_loss

from mmseg_tapadl.models.building import build_model

DEVICES = ["cpu", *["cuda"] * torch.cuda.is_available()]
WEIGHTS = [0.5, 1.0, 3.0]
PLAIN = [
    dict(type="CrossEntropyLoss"),
    dict(type="CrossEntropyLoss", avg_non_ignore=True),
    dict(type="CrossEntropyLoss", use_sigmoid=True),
    dict(type="FocalLoss"),
    dict(type="LovaszLoss"),
    dict(type="LovaszLoss", per_image=True),
    dict(type="OhemCrossEntropy"),
    dict(type="TverskyLoss"),
    dict(type="HuasdorffDisstanceLoss"),
]
LOSSES = [*PLAIN, *(dict(loss, class_weight=WEIGHTS) for loss in PLAIN), dict(type="DiceLoss", use_sigmoid=False)]


def case(channels=3, labelled=30):
    generator = torch.Generator().manual_seed(0)
    label = torch.randint(max(channels, 2), (2, 1, 42), generator=generator)
    label[..., labelled:] = 255
    return torch.randn(2, channels, 6, 7, generator=generator), label.view(2, 1, 6, 7)


def loss_and_gradient(settings, logits, label, **head):
    classes, logits = logits.shape[1], logits.clone().requires_grad_()
    head.update(in_channels=1, channels=1, num_classes=max(classes, 2), out_channels=classes, loss_decode=settings)
    head = build_model(Config(dict(model=dict(head, type="FCNHead"))))
    samples = [SegDataSample(gt_sem_seg=PixelData(data=each)) for each in label]
    with torch.autocast(logits.device.type, torch.bfloat16, enabled=logits.dtype == torch.bfloat16):
        (loss,) = [value for name, value in head.loss_by_feat(logits, samples).items() if "loss" in name]
    return loss, *torch.autograd.grad(loss, logits)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("settings", LOSSES, ids=lambda settings: "-".join(map(str, settings.values())))
def test_loss_trains_on_labelled_pixels_alone(settings, device):
    for labelled in (30, 1, 0):
        for dtype in (torch.float32, torch.bfloat16):
            logits, label = (value.to(device) for value in case(labelled=labelled))
            loss, gradient = loss_and_gradient(settings, logits.to(dtype), label)
            assert loss.isfinite() and gradient.isfinite().all()
            assert not gradient.masked_select(label == 255).any()
            assert gradient.any() or labelled < 30


@pytest.mark.parametrize("settings", [dict(PLAIN[0], class_weight=WEIGHTS), dict(type="DiceLoss"), PLAIN[3]])
def test_loss_works_with_the_pixel_sampler(settings):
    logits, label = case()
    _, gradient = loss_and_gradient(
        settings, logits, label, sampler=dict(type="OHEMPixelSampler", thresh=0.1, min_kept=5)
    )
    assert 0 < gradient.any(1).sum() < 30


def test_values_are_those_of_torch():
    logits, label = case()
    weighted = dict(type="CrossEntropyLoss", class_weight=WEIGHTS, avg_non_ignore=True)
    expected = F.cross_entropy(logits, label[:, 0], torch.tensor(WEIGHTS), ignore_index=255)
    torch.testing.assert_close(loss_and_gradient(weighted, logits, label)[0], expected)
    alike = dict(type="CrossEntropyLoss", class_weight=[2.0] * 3)
    torch.testing.assert_close(loss_and_gradient(alike, logits, label), loss_and_gradient(PLAIN[0], logits, label))
    hot = (label == torch.arange(3).view(3, 1, 1)).float()
    expected = (sigmoid_focal_loss(logits, hot, alpha=0.25) * (label != 255)).mean()
    torch.testing.assert_close(loss_and_gradient(dict(type="FocalLoss", alpha=0.25), logits, label)[0], expected)


@pytest.mark.parametrize(
    "settings", [PLAIN[2], PLAIN[3], dict(type="DiceLoss"), dict(type="LovaszLoss", loss_type="binary")]
)
def test_a_single_channel_learns_class_1(settings):
    logits, label = case(channels=1)
    _, gradient = loss_and_gradient(settings, logits / 10, label)
    assert gradient[label == 1].max() <= 0 <= gradient[label == 0].min()
    assert gradient.any()


class DoubledDice(DiceLoss):
    def forward(self, *args, **options):
        return 2 * super().forward(*args, **options)


def test_a_subclass_of_a_stock_loss_is_corrected_too_and_the_config_keeps_its_names():
    logits, label = case()
    settings = dict(type="DiceLoss")
    expected = loss_and_gradient(dict(type="CorrectedDiceLoss"), logits, label)[0]
    assert loss_and_gradient(settings, logits, label)[0] == expected != DiceLoss()(logits, label[:, 0])
    assert loss_and_gradient(dict(type=DoubledDice), logits, label)[0] == 2 * expected
    cfg = Config(dict(model=dict(type="FCNHead", in_channels=1, channels=1, num_classes=3, loss_decode=settings)))
    assert build_model(cfg).cfg.model.loss_decode == dict(type="DiceLoss")
