"""The batched augmentations, and the balanced loss."""

import pytest
import torch
import torch.nn.functional as F
from mmseg.models import SegDataPreProcessor
from mmseg.structures import SegDataSample
from PIL import Image
from torch.testing import assert_close

from mmseg_tapadl.augment import PASTA, PRIME, Augmentation, BatchAugments, Camera, Light, Smudges
from mmseg_tapadl.cli import main
from mmseg_tapadl.config import load_config
from mmseg_tapadl.corruptions import GROUPS
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models import BalancedCrossEntropyLoss
from mmseg_tapadl.models.building import build_model
from tests import layouts

KINDS = [Light, Smudges, Camera, PRIME, PASTA]


def seeded(augment, images, seed=0):
    torch.manual_seed(seed)
    return augment(images)


@pytest.mark.parametrize("size", [(33, 47), (1, 1)])
@pytest.mark.parametrize("kind", KINDS)
def test_each_is_seeded_stays_in_range_and_leaves_its_input(kind, size):
    images = torch.rand(16, 3, *size, generator=torch.Generator().manual_seed(0))
    before, out = images.clone(), seeded(kind(1), images)
    assert torch.equal(images, before)
    assert out.shape == images.shape and out.min() >= 0 and out.max() <= 1
    assert torch.equal(out, seeded(kind(1), images)) and not torch.equal(out, seeded(kind(1), images, 1))
    assert set(kind.resembles) <= GROUPS.keys()


@pytest.mark.parametrize("kind", KINDS)
def test_none_moves_what_it_shows_or_waits_for_the_device(kind):
    images = torch.full((200, 3, 17, 17), 0.3)
    images[..., 7:10, 7:10] = 0.7
    mean = seeded(kind(1), images).mean((0, 1))
    bright = (mean > (mean.max() + mean.median()) / 2).nonzero().float()
    assert_close(bright.mean(0), torch.tensor([8.0, 8.0]), rtol=0, atol=0.3)
    assert kind(1)(images[:4].to("meta")).is_meta  # reading a value there is an error


def test_the_chance_is_for_each_image():
    images = torch.rand(2000, 3, 2, 2)
    assert (seeded(Light(0.3), images) != images).flatten(1).any(1).float().mean() == pytest.approx(0.3, abs=0.04)
    with pytest.raises(InputError, match="Light's `prob`"):
        Light(30)


def test_pasta_spreads_each_amplitude_as_published():
    wave = 0.5 + 0.001 * torch.cos(2 * torch.pi * 4 * torch.arange(16) / 16).expand(3000, 3, 16, 16)
    torch.manual_seed(0)
    factors = torch.fft.fft2(PASTA().change(wave))[..., 0, 4].real / (0.001 * 128)
    # The real part averages the factors at f and −f.
    assert factors.std() == pytest.approx(((3 * 4 / 128**0.5) ** 2 + 0.25) / 2**0.5, rel=0.03)


@pytest.mark.parametrize("bgr_to_rgb", [True, False])
def test_a_step_gets_rgb_from_0_to_1_and_padding_stays(bgr_to_rgb):
    class NoRed(Augmentation):
        def change(self, images):
            assert_close(images[0, :, 0, 0], torch.tensor([0.6, 0.4, 0.2]))
            return images * torch.tensor([0, 1, 1]).view(3, 1, 1)

    def prepared(colour, *steps):
        preprocessor = SegDataPreProcessor([1, 20, 90], [50, 60, 70], size=(4, 4), bgr_to_rgb=bgr_to_rgb)
        preprocessor.batch_augments = BatchAugments(preprocessor, steps)
        photo = torch.tensor(colour).view(3, 1, 1).expand(3, 2, 3)
        return preprocessor(dict(inputs=[photo], data_samples=[SegDataSample()]), True)["inputs"]

    assert_close(prepared([51, 102, 153], dict(type=NoRed, prob=1)), prepared([51, 102, 0]))


def test_the_command_draws_a_sheet_for_each_photo(tmp_path):
    for name in "a/x.png", "b/x.png":
        layouts.save(layouts.scene(name, (40, 30))[0], tmp_path / "photos" / name)
    width, height = Image.open(tmp_path / "photos/a/x.png").size
    main(["augment", str(tmp_path / "photos"), "--out", str(tmp_path / "out"), "--draws", "2"])
    assert [Image.open(path).size for path in tmp_path.glob("out/*.jpg")] == [(3 * (width + 4), 5 * (height + 4))] * 2


def test_the_balanced_loss_weighs_classes_by_their_share():
    logits = torch.randn(2, 3, 1, 5, requires_grad=True)
    labels = torch.tensor([[0, 0, 0, 0, 255], [0, 0, 0, 2, 255]])[:, None]
    weights = (torch.tensor([7 / 8, 0, 1 / 8]) + 0.002) ** -0.5
    assert_close(BalancedCrossEntropyLoss()(logits, labels), F.cross_entropy(logits, labels, weights, ignore_index=255))
    assert BalancedCrossEntropyLoss()(logits, torch.full_like(labels, 255)) == 0


def test_standardised_input_ignores_exposure_and_a_colour_cast():
    model, seen = build_model(load_config("fan_nano_robust_camvid")).eval(), []
    model.backbone.register_forward_pre_hook(lambda _, inputs: seen.append(inputs[0]))
    photo, prepare = 0.3 + 0.7 * torch.rand(1, 3, 32, 32), model.data_preprocessor
    for pixels in photo, (photo + 0.03) * torch.tensor([0.2, 0.3, 0.5]).view(3, 1, 1) - 0.03, 0 * photo:
        model((255 * pixels - prepare.mean) / prepare.std)
    assert_close(seen[0], seen[1], rtol=0, atol=1e-3)
    assert seen[0].var() == pytest.approx(1, abs=0.01) and seen[2].abs().max() < 1e-2
