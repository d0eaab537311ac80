"""What darkness and a poor camera do to an image."""

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor

from mmseg_tapadl.augment.batch import Augmentation, sometimes, uniform


@MODELS.register_module()
class Light(Augmentation):
    """In linear light: an exposure from −4 to +1 stops, uneven lighting and a colour cast. Then another gamma."""

    resembles = ("digital",)

    def change(self, images: Tensor) -> Tensor:
        cast = (0.15 * images.new_empty(len(images), 3, 1, 1).normal_()).exp()
        gain = 2 ** uniform(images, -4, 1) * cast * _smooth_field(images, 3, 0.5)
        return (images**2.2 * gain).clamp(0, 1) ** (1 / uniform(images, 1.8, 2.6))


@MODELS.register_module()
class Camera(Augmentation):
    """Each with its own chance: lost resolution, haze and sensor noise."""

    resembles = ("blur", "noise", "digital", "weather")

    def change(self, images: Tensor) -> Tensor:
        return sometimes(0.5, _noise, sometimes(0.4, _haze, sometimes(0.5, _soften, images)))


@MODELS.register_module()
class Smudges(Augmentation):
    """Pale specks, streaks and smears of any size in front of the scene, as of dirt, drops or flakes."""

    resembles = ("weather",)

    def change(self, images: Tensor) -> Tensor:
        size, fields = images.shape[2:], []
        for widths in (2 ** torch.empty(len(images), 2, device="cpu").uniform_(0, 3.5)).tolist():
            cells = [max(2, int(side / width)) for side, width in zip(size, widths, strict=True)]
            fields.append(F.interpolate(images.new_empty(1, 1, *cells).normal_(), size, mode="bicubic"))
        cover = ((torch.cat(fields) - uniform(images, 0, 1.8)) * uniform(images, 0.5, 2)).clamp(0, 1)
        colour = uniform(images, 0.4, 1) + 0.05 * images.new_empty(len(images), 3, 1, 1).normal_()
        return torch.lerp(images, colour.clamp(0, 1), cover * uniform(images, 0.3, 0.9))


def _soften(images: Tensor) -> Tensor:
    size, softened = images.shape[2:], []
    for image, factor in zip(images, torch.empty(len(images), device="cpu").uniform_(1, 3.5).tolist(), strict=True):
        small = [max(1, round(side / factor)) for side in size]
        shrunk = F.interpolate(image[None], small, mode="bilinear", antialias=True)
        softened.append(F.interpolate(shrunk, size, mode="bilinear"))
    return torch.cat(softened)


def _haze(images: Tensor) -> Tensor:
    clear = (uniform(images, 0.15, 1) * _smooth_field(images, 4, 0.25)).clamp(max=1)
    return images * clear + uniform(images, 0.3, 0.9) * (1 - clear)


def _noise(images: Tensor) -> Tensor:
    return images + uniform(images, 0, 0.15) * torch.randn_like(images)


def _smooth_field(images: Tensor, cells: int, deviation: float) -> Tensor:
    """[B, 1, H, W] factors around 1."""
    coarse = images.new_empty(len(images), 1, cells, cells).normal_(0, deviation)
    return F.interpolate(coarse, images.shape[2:], mode="bicubic").exp()
