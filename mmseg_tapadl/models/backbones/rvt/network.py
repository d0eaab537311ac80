"""The whole RVT backbone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from mmcv.cnn import build_norm_layer
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.models.backbones.base import Backbone, choose_arch
from mmseg_tapadl.models.backbones.parts import MLP, Conv
from mmseg_tapadl.models.backbones.rvt.block import Attention, ConvFeedForward, RVTBlock

SMALLEST_SIDE = 15  # the stem turns a side of H pixels into ⌊(H + 1) / 16⌋ tokens


@dataclass(frozen=True)
class Arch:
    """`channels` and `heads` are the first stage's, and double with each further one."""

    channels: int
    depths: Sequence[int]
    heads: int


ARCHS = {"tiny": Arch(192, (10, 2), 6), "small": Arch(384, (12,), 6), "base": Arch(768, (12,), 12)}


@MODELS.register_module()
class RVT(Backbone):
    """The Robust Vision Transformer for images [B, 3, H, W] of any size.

    Args:
        arch: "tiny", "small", "base", or a dict of the fields of `Arch`.
        paas_blocks: how many blocks, from the first, have position-aware attention scaling.
        feed_forward: "conv", or "linear" as in the base models published without TAP.
        out_type: "pyramid" gives the outputs of the blocks `out_indices` as maps, at stride 16 in the first stage and
            32 in the second. "avg_featmap" gives the normalised mean of the last map [B, C], in a tuple.
        out_indices: counted from 0 across stages. By default, the last block of each quarter of the network.
        drop_path_rate: p. Block i of L, from 0, has the rate p·i/L.
        norm_cfg: the BatchNorm in the stem and the feed-forwards.
        with_cp: recompute each block in the backward pass.
    """

    def __init__(
        self,
        arch: str | Mapping[str, Any] = "base",
        paas_blocks: int = 0,
        feed_forward: str = "conv",
        out_type: str = "pyramid",
        out_indices: Sequence[int] | None = None,
        drop_path_rate: float = 0.0,
        norm_cfg: dict | None = None,
        with_cp: bool = False,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_choice("backbone.feed_forward", feed_forward, ("conv", "linear"))
        check_choice("backbone.out_type", out_type, ("pyramid", "avg_featmap"))
        size, norm_cfg = choose_arch(arch, ARCHS), norm_cfg or dict(type="BN")
        if type(paas_blocks) is not int or not 0 <= paas_blocks <= size.depths[0]:
            raise InputError(
                f"backbone.paas_blocks={paas_blocks!r} must be a number of blocks from 0 to {size.depths[0]}."
            )
        total = sum(size.depths)
        self.out_type, self.out_indices = out_type, _choose_outputs(out_indices, total)
        stem = nn.Sequential(
            nn.Conv2d(3, 32, 7, stride=2, padding=2),
            build_norm_layer(norm_cfg, 32)[1],
            nn.MaxPool2d(3, stride=2, padding=1),
            nn.Conv2d(32, size.channels, 4, stride=4),
        )
        self.patch_embed = nn.ModuleDict(dict(proj=stem))
        self.transformers, self.pools = nn.ModuleList(), nn.ModuleList()
        for stage, depth in enumerate(size.depths):
            channels, first, blocks = size.channels << stage, sum(size.depths[:stage]), nn.ModuleList()
            if stage:
                halve = Conv(channels // 2, channels, 3, stride=2, padding=1, groups=channels // 2)
                self.pools.append(nn.ModuleDict(dict(conv=halve)))
            for index in range(first, first + depth):
                attention = Attention(channels, size.heads << stage, paas=index < paas_blocks)
                mlp = ConvFeedForward(channels, norm_cfg) if feed_forward == "conv" else MLP(channels)
                blocks.append(RVTBlock(channels, attention, mlp, drop_path_rate * index / total, with_cp))
            self.transformers.append(nn.ModuleDict(dict(blocks=blocks)))
        if out_type == "avg_featmap":
            self.norm = nn.LayerNorm(channels, eps=RVTBlock.eps)

    def forward(self: Any, image: Tensor) -> tuple[Tensor, ...]:
        height, width = image.shape[2:]
        if min(height, width) < SMALLEST_SIDE:
            image = F.pad(image, (0, max(SMALLEST_SIDE - width, 0), 0, max(SMALLEST_SIDE - height, 0)))
        x = self.patch_embed.proj(image.contiguous(memory_format=torch.channels_last)).permute(0, 2, 3, 1)
        outputs, index = [], 0
        for number, stage in enumerate(self.transformers):
            if number:
                x = self.pools[number - 1].conv(x)
            for block in stage.blocks:
                x = block(x)
                outputs += [x.permute(0, 3, 1, 2)] * self.out_indices.count(index)
                index += 1
        return tuple(outputs) if self.out_type == "pyramid" else (self.norm(x.mean((1, 2))),)


def _choose_outputs(indices: Sequence[int] | None, total: int) -> list[int]:
    if indices is None:
        return [(quarter * total - 1) // 4 for quarter in (1, 2, 3, 4)]
    numbers = isinstance(indices, Sequence) and all(isinstance(index, int) and index >= 0 for index in indices)
    if not numbers or list(indices) != sorted(indices) or list(indices[-1:]) != [total - 1]:
        raise InputError(
            f"backbone.out_indices={indices!r} must be rising block numbers that end with the last one, {total - 1}."
        )
    return list(indices)
