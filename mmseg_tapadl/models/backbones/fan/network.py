"""The whole FAN-Hybrid backbone."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmseg_tapadl.errors import check_choice
from mmseg_tapadl.models.backbones.base import Backbone, choose_arch
from mmseg_tapadl.models.backbones.fan.block import FANBlock
from mmseg_tapadl.models.backbones.fan.class_attention import ClassAttentionBlock, PatchTokenPath
from mmseg_tapadl.models.backbones.fan.position import PositionEncoding
from mmseg_tapadl.models.backbones.fan.stem import Stem

STRIDE = 16


@dataclass(frozen=True)
class Arch:
    channels: int
    depth: int
    heads: int
    out_block: int = -1  # the block after which the third output is taken
    stem_widths: tuple[int, int] = (128, 256)
    stem_depths: tuple[int, int] = (3, 3)


ARCHS = {
    "nano": Arch(96, 4, 4, stem_widths=(24, 48), stem_depths=(1, 1)),  # ours, for CPUs
    "tiny": Arch(192, 8, 8),
    "small": Arch(384, 10, 8),
    "base": Arch(448, 16, 8),
    "large": Arch(480, 22, 10, out_block=18, stem_depths=(3, 5)),
}


@MODELS.register_module()
class FAN(Backbone):
    """FAN-Hybrid for images [B, 3, H, W] of any size.

    Args:
        arch: "nano", "tiny", "small", "base", "large", or a dict of the fields of `Arch`.
        out_type: "pyramid" gives four maps at strides 4, 8, 16 and 16, and creates none of the parameters that only
            the class token needs. "cls_token" gives the normalised class token [B, C], in a tuple.
        position: "imagenet" or "cityscapes" overrides the position encoding, which otherwise follows the weights.
        drop_path_rate: the same for every block.
        norm_cfg: the BatchNorm in the feed-forwards.
        with_cp: recompute each block in the backward pass.
        recompute: without `with_cp`, recompute only the cheap steps between the feed-forwards' linears.
    """

    def __init__(
        self,
        arch: str | Mapping[str, Any] = "base",
        out_type: str = "pyramid",
        position: str | None = None,
        drop_path_rate: float = 0.0,
        norm_cfg: dict | None = None,
        with_cp: bool = False,
        recompute: bool = True,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_choice("backbone.out_type", out_type, ("pyramid", "cls_token"))
        size = choose_arch(arch, ARCHS)
        channels, norm_cfg = size.channels, norm_cfg or dict(type="BN")
        self.out_type, self.out_block = out_type, size.out_block % size.depth
        recompute = recompute and not with_cp
        self.patch_embed = Stem(size.stem_widths, size.stem_depths, channels, with_cp, recompute)
        self.pos_embed = PositionEncoding(channels, position)
        self.blocks = nn.ModuleList(
            FANBlock(channels, size.heads, drop_path_rate, norm_cfg, with_cp, recompute) for _ in range(size.depth)
        )
        if out_type == "pyramid":
            self.cls_attn_blocks = nn.Sequential(*(PatchTokenPath(channels) for _ in range(2)))
        else:
            self.cls_token = nn.Parameter(nn.init.trunc_normal_(torch.empty(1, 1, channels), std=0.02))
            self.cls_attn_blocks = nn.Sequential(*(ClassAttentionBlock(channels, size.heads) for _ in range(2)))
            self.norm = nn.LayerNorm(channels, eps=1e-6)
        for module in self.modules():
            if isinstance(module, nn.Linear) and module is not self.pos_embed.token_projection:
                nn.init.trunc_normal_(module.weight, std=0.02)
                nn.init.zeros_(module.bias)

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        height, width = image.shape[2:]
        if height < STRIDE or width < STRIDE:
            image = F.pad(image, (0, max(STRIDE - width, 0), 0, max(STRIDE - height, 0)))
        fine, coarse, x = self.patch_embed(image.permute(0, 2, 3, 1).contiguous())
        x = self.pos_embed(x)
        for index, block in enumerate(self.blocks):
            x = block(x)
            if index == self.out_block:
                deep = x
        if self.out_type == "pyramid":
            return tuple(level.permute(0, 3, 1, 2) for level in (fine, coarse, deep, self.cls_attn_blocks(x)))
        x = torch.cat([self.cls_token.expand(x.shape[0], -1, -1), x.flatten(1, 2)], dim=1)
        return (self.norm(self.cls_attn_blocks(x)[:, 0]),)
