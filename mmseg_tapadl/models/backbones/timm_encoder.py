"""Any of timm's networks as a backbone."""

from typing import Any

import torch
from mmseg.models import TIMMBackbone
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_tapadl.attach.tuning import freeze_statistics


@MODELS.register_module()
class TimmEncoder(TIMMBackbone):
    """MMSegmentation's `TIMMBackbone`, whose maps are [B, C, H, W] also for a network that puts its channels last.

    It computes in channels-last memory, in which depthwise convolutions train almost twice as fast on a CPU.

    Args:
        norm_eval: keep BatchNorm's pretrained statistics in training, since those of a small batch are noisy.
    """

    def __init__(self, model_name: str, norm_eval: bool = False, **kwargs: Any) -> None:
        super().__init__(model_name, **kwargs)
        self.channels_last = getattr(self.timm_model, "output_fmt", "NCHW") == "NHWC"
        if norm_eval:
            freeze_statistics(self)

    def forward(self, x: Tensor) -> list[Tensor]:
        maps = super().forward(x.contiguous(memory_format=torch.channels_last))
        return [each.permute(0, 3, 1, 2) if self.channels_last else each for each in maps]
