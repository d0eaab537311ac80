"""What the augmentations share, and the step that runs them in a data preprocessor."""

from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import torch
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmseg_tapadl.compat.openmmlab import swaps_channels
from mmseg_tapadl.errors import InputError, naming_mistakes


class Augmentation(nn.Module):
    """Changes each image with the chance `prob`. A subclass writes `change`, and draws from torch's global generators.

    `resembles` names the groups of the corruption benchmark that a model has in effect seen once it is trained with it.
    """

    resembles: ClassVar[Sequence[str]] = ()

    def __init__(self, prob: float = 0.5) -> None:
        super().__init__()
        if not isinstance(prob, int | float) or not 0 <= prob <= 1:
            raise InputError(f"{type(self).__name__}'s `prob` must be a number from 0 to 1, not {prob!r}.")
        self.prob = prob

    def change(self, images: Tensor) -> Tensor:
        raise NotImplementedError

    def forward(self, images: Tensor) -> Tensor:
        return sometimes(self.prob, lambda chosen: self.change(chosen).clamp(0, 1), images)


class BatchAugments(nn.Module):
    """For the slot `batch_augments` of a `SegDataPreProcessor`, which hands it normalised and padded images."""

    def __init__(self, preprocessor: Any, steps: Sequence[dict]) -> None:
        super().__init__()
        self.steps = build_augmentations(steps)
        for name, plain in ("mean", 0.0), ("std", 1.0):
            value = getattr(preprocessor, name, torch.tensor(plain))
            self.register_buffer(name, value / 255, persistent=False)
        self.bgr = not swaps_channels(preprocessor)  # photos are loaded as BGR

    @torch.no_grad()
    def forward(self: Any, inputs: Tensor, data_samples: Sequence) -> tuple[Tensor, Sequence]:
        count = sum(sample.get("augment", True) for sample in data_samples)  # those to spare end the batch
        with torch.autocast(inputs.device.type, enabled=False):
            images = (inputs[:count] * self.std + self.mean).clamp(0, 1)
            images = self.steps(images.flip(1)).flip(1) if self.bgr else self.steps(images)
            images = torch.cat([(images - self.mean) / self.std, inputs[count:]])
        for image, original, sample in zip(images, inputs, data_samples, strict=True):
            _, right, _, bottom = sample.get("padding_size", (0, 0, 0, 0))
            height, width = image.shape[1] - bottom, image.shape[2] - right
            image[:, height:], image[:, :, width:] = original[:, height:], original[:, :, width:]
        return images, data_samples


def build_augmentations(steps: Sequence[dict]) -> nn.Sequential:
    with naming_mistakes('`batch_augments`, a list such as [dict(type="Light", prob=0.3)],'):
        return nn.Sequential(*(MODELS.build(dict(step)) for step in steps))


def sometimes(chance: float, change: Callable[[Tensor], Tensor], images: Tensor) -> Tensor:
    """The images are chosen on the CPU, so that a GPU need not report how many they are."""
    chosen = (torch.rand(len(images), device="cpu") < chance).nonzero()[:, 0].to(images.device, non_blocking=True)
    return images.index_copy(0, chosen, change(images[chosen])) if len(chosen) else images


def uniform(images: Tensor, low: float, high: float) -> Tensor:
    """One number for each image, as [B, 1, 1, 1]."""
    return images.new_empty(len(images), 1, 1, 1).uniform_(low, high)
