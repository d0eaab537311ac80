import pytest
import torch
from mmengine.config import Config
from mmpretrain.structures import DataSample

from mmseg_tapadl.models.building import build_model
from mmseg_tapadl.models.patch_augmentation import augment_patches


def patches_of(images):
    """[patches, C, 16, 16]"""
    return images.unfold(2, 16, 16).unfold(3, 16, 16).permute(0, 2, 3, 1, 4, 5).flatten(0, 2)


@pytest.fixture(scope="module")
def augmented():
    """From patches whose channels hold their own column, their own row and 0, which shows what befell each."""
    torch.manual_seed(0)
    ramp = torch.arange(16.0).expand(16, 16)
    images = torch.stack([ramp, ramp.T, 0 * ramp]).repeat(40, 1, 10, 10)
    before = images.clone()
    patches = patches_of(augment_patches(images))
    assert torch.equal(images, before)
    across, down = (patches[:, 0, :, 14] - patches[:, 0, :, 1]) / 13, (patches[:, 1, 14] - patches[:, 1, 1]) / 13
    return dict(across=across.mean(1), down=down.mean(1), noise=patches[:, 2].std((1, 2)), patches=patches)


def test_each_change_is_drawn_for_one_patch_in_ten(augmented):
    changes = torch.stack([augmented["down"] < 0.998, augmented["noise"] > 0, augmented["across"] < 0]).float()
    assert changes.mean(1).tolist() == pytest.approx([0.1] * 3, abs=0.015)
    assert (torch.corrcoef(changes) - torch.eye(3)).abs().max() < 0.05
    assert changes.view(3, 40, 100).mean(1).max() < 0.4  # images do not share their draws


def test_crops_are_square_and_keep_most_of_the_patch(augmented):
    clean = augmented["noise"] == 0
    torch.testing.assert_close(augmented["across"][clean].abs(), augmented["down"][clean])
    assert 0.85 <= augmented["down"][clean].min() ** 2 < 0.86
    centres = augmented["patches"][clean][:, 1, 7:9].mean((1, 2)) - 7.5
    assert (centres.abs() <= 8 * (1 - augmented["down"][clean]) + 1e-4).all()
    assert centres.min() < -0.4 and centres.max() > 0.4


def test_strength_of_the_noise(augmented):
    assert augmented["noise"][augmented["noise"] > 0].mean() == pytest.approx(0.01, rel=0.02)


def test_what_is_past_the_last_patch_stays():
    images = torch.randn(1, 3, 20, 40)
    changed = augment_patches(images, probability=1) != images
    assert changed[..., :16, :32].all() and changed.sum() == 3 * 16 * 32


def test_the_loss_has_two_passes_and_adl_reads_the_original():
    backbone = dict(type="RVT", arch=dict(channels=8, depths=[2], heads=1), paas_blocks=1, out_type="avg_featmap")
    settings = dict(
        type="TapAdlImageClassifier",
        data_preprocessor=dict(mean=[100, 110, 120], std=[50, 100, 200]),
        backbone=backbone,
        head=dict(type="LinearClsHead", in_channels=8, num_classes=3),
        tap={},
        adl=dict(threshold=1.0),
        patch_augmentation=True,
    )
    model = build_model(Config(dict(default_scope="mmpretrain", model=settings)))
    images, samples, passes = 3 * torch.randn(2, 3, 64, 64), [DataSample().set_gt_label(n) for n in (0, 2)], []
    with model.backbone.register_forward_pre_hook(lambda _, inputs: passes.append(inputs[0])):
        losses = model.loss(images, samples)
    total, _ = model.parse_losses(losses)
    total.backward()
    assert all(parameter.grad is not None for parameter in model.parameters())

    copy, original = passes
    assert original is images
    assert copy.amin((0, 2, 3)).tolist() == pytest.approx([-2, -1.1, -0.6])
    assert copy.amax((0, 2, 3)).tolist() == pytest.approx([3.1, 1.45, 0.675])
    model.patch_augmentation = False
    on_copy, on_original = model.loss(copy, samples), model.loss(images, samples)
    assert on_original["loss_adl"] != on_copy["loss_adl"]
    torch.testing.assert_close(total, on_copy["loss"] + on_original["loss"] + on_original["loss_adl"])
