"""The hybrid of a ResNet and a ViT. Imported on first use, as the classifier is."""

from typing import Any

from mmengine.utils import to_2tuple
from mmpretrain.models import ResNet, VisionTransformer
from torch import Tensor

from mmseg_tapadl.errors import InputError

STRIDES = (4, 8, 16, 32)


class ResNetViT(VisionTransformer):
    """MMPretrain's ViT, whose tokens are the cells of a ResNet's map in place of patches.

    Args:
        depth: the ResNet's.
        patch_size: the stride of that map, which says where the ResNet ends. 16 is after conv4_x.
        img_size: in pixels.
        kwargs: the other arguments of `VisionTransformer`.
    """

    def __init__(self, depth: int = 18, patch_size: int = 16, img_size: Any = 224, **kwargs: Any) -> None:
        if patch_size not in STRIDES:
            raise InputError(f"backbone.patch_size={patch_size!r} must be the stride of a ResNet's stage: {STRIDES}.")
        stages = STRIDES.index(patch_size) + 1
        resnet = ResNet(
            depth, num_stages=stages, strides=(1, 2, 2, 2)[:stages], dilations=[1] * stages, out_indices=[stages - 1]
        )
        grid = tuple(-(-side // patch_size) for side in to_2tuple(img_size))
        super().__init__(img_size=grid, patch_size=1, in_channels=resnet.feat_dim, **kwargs)
        self.resnet = resnet

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        return super().forward(self.resnet(image)[0])
