"""FAN's published ImageNet and Cityscapes files."""

import torch
from torch import nn

from mmseg_tapadl.checkpoints.layouts.keys import rename, without
from mmseg_tapadl.checkpoints.reading import Weights

_STEM = {
    r"^patch_embed\.backbone\.stem\.": "patch_embed.stages.0.downsample.",
    r"^patch_embed\.backbone\.": "patch_embed.",
}
_FOR_THE_CLASS_TOKEN = r"^(cls_token$|norm\.|cls_attn_blocks\.\d\.(attn\.|mlp\.|gamma2$))"


def translate(weights: Weights, rest: Weights, backbone: nn.Module) -> Weights:
    if "pos_embed.token_projection.weight" not in weights:
        return weights
    if "pos_embed.form" not in weights:
        # The two published code bases encode position differently under the same keys. Only the head tells them apart.
        from_segmentation = any(key.startswith("decode_head.") for key in rest)
        weights = {**rename(weights, _STEM), "pos_embed.form": torch.tensor(int(from_segmentation))}
    return weights if hasattr(backbone, "cls_token") else without(_FOR_THE_CLASS_TOKEN, weights)
