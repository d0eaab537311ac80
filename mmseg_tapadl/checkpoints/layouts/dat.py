"""DAT's published ImageNet files, which list a stage's norms, attentions and MLPs apart."""

from torch import nn

from mmseg_tapadl.checkpoints.layouts.keys import Rules, rename
from mmseg_tapadl.checkpoints.reading import Weights

_PUBLISHED: Rules = {
    r"\.norm\.": ".",
    r"^patch_proj\.": "downsamples.0.",
    r"^down_projs\.(\d)\.": lambda match: f"downsamples.{int(match[1]) + 1}.",
    r"^cls_norm\.": "norm.",
    r"\.layer_norms\.(\d+)\.": lambda match: f".{int(match[1]) // 2}.norm{int(match[1]) % 2 + 1}.",
    r"\.mlps\.(\d+)\.chunk\.linear": r".\1.mlp.fc",
    r"\.attns\.(\d+)\.": r".\1.attn.",
    r"\.proj_out\.": ".proj.",
    r"\.proj_(qkv|q|k|v)\.": r".\1.",
    r"\.conv_offset\.0\.": ".offsets.conv.",
    r"\.conv_offset\.1\.": ".offsets.norm.",
    r"\.conv_offset\.3\.": ".offsets.proj.",
}


def translate(weights: Weights, rest: Weights, backbone: nn.Module) -> Weights:
    return rename(weights, _PUBLISHED) if "patch_proj.0.weight" in weights else weights
