"""Augmentations that change only colours, for a batch of RGB [B, 3, H, W] in 0..1 on its device."""

from mmseg_tapadl.augment.batch import Augmentation, BatchAugments
from mmseg_tapadl.augment.photo import Camera, Light, Smudges
from mmseg_tapadl.augment.published import PASTA, PRIME

__all__ = ["PASTA", "PRIME", "Augmentation", "BatchAugments", "Camera", "Light", "Smudges"]
