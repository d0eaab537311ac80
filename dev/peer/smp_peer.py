"""The peer of docs/results.md: what an engineer would train with segmentation_models.pytorch and Albumentations.

Its network, loss and augmentation are wrapped here, so that `sweep` trains and scores it beside our models.
"""

import os

os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # or importing it asks the network for a newer release

import albumentations as A
import numpy as np
import segmentation_models_pytorch as smp
import torch
import torch.nn.functional as F
from mmengine.model import BaseModule
from mmseg.models.decode_heads.decode_head import BaseDecodeHead
from mmseg.registry import MODELS, TRANSFORMS
from torch import Tensor, nn

from mmseg_tapadl.models.padding import pad


@MODELS.register_module()
class PeerFPN(BaseModule):
    """The whole network in the place of a backbone. Its one map holds the logits."""

    def __init__(self, classes: int) -> None:
        super().__init__()
        self.fpn = smp.FPN(
            "tu-mobilenetv3_large_100.ra_in1k",
            classes=classes,
            decoder_pyramid_channels=64,
            decoder_segmentation_channels=64,
        )

    def forward(self, x: Tensor) -> list[Tensor]:
        logits = self.fpn(pad(x, 32).contiguous(memory_format=torch.channels_last))
        return [logits[..., : x.shape[2], : x.shape[3]].contiguous()]


@MODELS.register_module()
class PeerHead(BaseDecodeHead):
    """A head without weights, which only applies the loss."""

    def __init__(self, num_classes: int, **kwargs: object) -> None:
        super().__init__(num_classes, num_classes, num_classes=num_classes, init_cfg=None, **kwargs)
        del self.conv_seg

    def forward(self, maps: list[Tensor]) -> Tensor:
        return maps[0]


@MODELS.register_module()
class PeerLoss(nn.Module):
    """Cross-entropy plus the library's Dice loss."""

    loss_name = "loss_ce_dice"

    def forward(self, logits: Tensor, labels: Tensor, weight: None = None, ignore_index: int = 255) -> Tensor:
        dice = smp.losses.DiceLoss("multiclass", ignore_index=ignore_index)
        return F.cross_entropy(logits, labels, ignore_index=ignore_index) + dice(logits, labels)


@TRANSFORMS.register_module()
class PeerAugmentation:
    """The kinds of augmentation in the library's CamVid example, on crops of `side` pixels."""

    def __init__(self, side: int) -> None:
        geometry = [A.HorizontalFlip(), A.RandomScale((-0.25, 0.5), p=1), A.RandomCrop(side, side)]
        choices = [
            [A.CLAHE(p=1), A.RandomBrightnessContrast(p=1), A.RandomGamma(p=1)],
            [A.Sharpen(p=1), A.Blur(blur_limit=3, p=1), A.MotionBlur(blur_limit=3, p=1)],
            [A.RandomBrightnessContrast(p=1), A.HueSaturationValue(p=1)],
        ]
        noise = A.GaussNoise(std_range=(0.01, 0.03), p=0.2)
        self.steps = A.Compose([*geometry, noise, *(A.OneOf(choice, p=0.9) for choice in choices)])

    def __call__(self, results: dict) -> dict:
        self.steps.set_random_seed(np.random.randint(2**31))  # the trainer seeds NumPy for each batch
        changed = self.steps(image=results["img"][..., ::-1].copy(), mask=results["gt_seg_map"])
        image = changed["image"][..., ::-1].copy()
        return dict(results, img=image, img_shape=image.shape[:2], gt_seg_map=changed["mask"])
