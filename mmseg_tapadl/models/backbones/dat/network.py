"""The whole DAT backbone."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch.nn.functional as F
from mmengine.registry import MODELS
from torch import Tensor, nn

from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.models.backbones.base import Backbone, choose_arch
from mmseg_tapadl.models.backbones.dat.deformable import DeformableAttention
from mmseg_tapadl.models.backbones.dat.windows import WindowAttention
from mmseg_tapadl.models.backbones.parts import MLP, Block, Conv

STRIDES = (4, 8, 16, 32)
OFFSET_KERNELS = {2: 5, 3: 3}  # for the stages that have deformable attention


@dataclass(frozen=True)
class Arch:
    """`channels` and `heads` are the first stage's, and double with each of the other three.

    A deformable block has `heads` groups in the third stage and twice as many in the fourth: four heads to a group.
    """

    channels: int
    depths: Sequence[int]
    heads: int


ARCHS = {"tiny": Arch(96, (2, 2, 6, 2), 3), "small": Arch(96, (2, 2, 18, 2), 3), "base": Arch(128, (2, 2, 18, 2), 4)}


class DATWindowBlock(Block):
    """Every block but the deformable ones. A class of its own, because ADL passes over these."""


class DATDeformableBlock(Block):
    """Every second block of the last two stages."""


@MODELS.register_module()
class DAT(Backbone):
    """The Deformable Attention Transformer for images [B, 3, H, W] of any size, which it pads to a multiple of 32.

    Args:
        arch: "tiny", "small", "base", or a dict of the fields of `Arch`.
        img_size: the input that the deformable blocks' bias tables are sized for. It must fit the weights only.
        window_size: the side of a window.
        out_type: "pyramid" gives four normalised maps at strides 4, 8, 16 and 32, without the cells that hold only
            padding. "avg_featmap" gives the mean of the last one [B, C], in a tuple.
        drop_path_rate: p. Block i of L, from 0, has the rate p·i/(L − 1).
        with_cp: recompute each block in the backward pass.
    """

    def __init__(
        self,
        arch: str | Mapping[str, Any] = "tiny",
        img_size: int = 224,
        window_size: int = 7,
        out_type: str = "pyramid",
        drop_path_rate: float = 0.0,
        with_cp: bool = False,
        init_cfg: dict | list[dict] | None = None,
    ) -> None:
        super().__init__(init_cfg)
        check_choice("backbone.out_type", out_type, ("pyramid", "avg_featmap"))
        size = choose_arch(arch, ARCHS)
        if len(size.depths) != len(STRIDES):
            raise InputError(f"backbone.arch.depths={size.depths} must give the blocks of each of four stages.")
        for name, value, step in (("img_size", img_size, STRIDES[-1]), ("window_size", window_size, 1)):
            if not isinstance(value, int) or value < 1 or value % step:
                raise InputError(f"backbone.{name}={value!r} must be one of {step}, {2 * step}, {3 * step} and so on.")
        self.out_type = out_type
        widths = [size.channels << stage for stage in range(len(STRIDES))]
        self.downsamples, self.stages = nn.ModuleList(), nn.ModuleList()
        for stage, (channels, depth) in enumerate(zip(widths, size.depths, strict=True)):
            conv = Conv(channels // 2, channels, 2, stride=2, bias=False) if stage else Conv(3, channels, 4, stride=4)
            self.downsamples.append(nn.Sequential(conv, nn.LayerNorm(channels)))
            heads, blocks = size.heads << stage, nn.Sequential()
            for index in range(depth):
                rate = drop_path_rate * (sum(size.depths[:stage]) + index) / (sum(size.depths) - 1)
                if index % 2 and stage in OFFSET_KERNELS:
                    side = img_size // STRIDES[stage]
                    deformable = DeformableAttention(channels, heads, heads // 4, OFFSET_KERNELS[stage], side)
                    blocks.append(DATDeformableBlock(channels, deformable, MLP(channels), rate, with_cp))
                else:
                    windows = WindowAttention(channels, heads, window_size, shifted=index % 2 == 1)
                    blocks.append(DATWindowBlock(channels, windows, MLP(channels), rate, with_cp))
            self.stages.append(blocks)
        if out_type == "pyramid":
            self.out_norms = nn.ModuleList(nn.LayerNorm(channels) for channels in widths)
        else:
            self.norm = nn.LayerNorm(widths[-1])

    def forward(self, image: Tensor) -> tuple[Tensor, ...]:
        height, width = image.shape[2:]
        x = F.pad(image, (0, -width % STRIDES[-1], 0, -height % STRIDES[-1])).permute(0, 2, 3, 1).contiguous()
        maps = []
        for downsample, stage, stride in zip(self.downsamples, self.stages, STRIDES, strict=True):
            x = stage(downsample(x))
            # A head stretches its map over the image, so padding left in it would shift the mask.
            maps.append(x[:, : -(-height // stride), : -(-width // stride)])
        if self.out_type == "pyramid":
            return tuple(norm(level).permute(0, 3, 1, 2) for norm, level in zip(self.out_norms, maps, strict=True))
        return (self.norm(x).mean((1, 2)),)
