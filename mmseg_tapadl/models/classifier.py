"""The classifier. Imported on first use, because segmentation must work where `mmpretrain.models` cannot load."""

from typing import Any

from mmpretrain.models import ImageClassifier
from torch import Tensor

from mmseg_tapadl.models.mixin import TapAdlMixin
from mmseg_tapadl.models.patch_augmentation import augment_patches


class TapAdlImageClassifier(TapAdlMixin, ImageClassifier):
    """`ImageClassifier` with the further arguments of `TapAdlMixin`.

    Args:
        patch_augmentation: RVT's. Each batch is also classified as an augmented copy, in a pass of its own that ADL
            does not read. That adds `loss_augmented`.
    """

    def __init__(self, *args: Any, patch_augmentation: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.patch_augmentation = patch_augmentation
        if getattr(self.data_preprocessor, "num_classes", 0) is None:  # Mixup needs it, and a config need not repeat it
            self.data_preprocessor.num_classes = getattr(getattr(self, "head", None), "num_classes", None)

    def loss(self, inputs: Tensor, data_samples: list) -> dict[str, Tensor]:
        if not self.patch_augmentation:
            return super().loss(inputs, data_samples)
        mean, std = getattr(self.data_preprocessor, "mean", 0), getattr(self.data_preprocessor, "std", 1)
        copy = augment_patches(inputs).clamp((0 - mean) / std, (255 - mean) / std)
        augmented = ImageClassifier.loss(self, copy, data_samples)["loss"]
        return {**super().loss(inputs, data_samples), "loss_augmented": augmented}
