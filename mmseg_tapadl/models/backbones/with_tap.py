"""Backbones with TAP attached, for use in any MMEngine model."""

from typing import Any

from mmengine.registry import MODELS
from mmseg.models import MixVisionTransformer

from mmseg_tapadl.attach import attach
from mmseg_tapadl.checkpoints import strict_pretrained
from mmseg_tapadl.models.backbones.fan import FAN


@MODELS.register_module()
class TapFAN(FAN):
    """`FAN` with TAP. `tap` holds the settings of `attach`."""

    def __init__(self, *args: Any, tap: dict | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        attach(self, {"start": "auto", **(tap or {})})


@MODELS.register_module()
class TapMixVisionTransformer(MixVisionTransformer):
    """SegFormer's backbone with TAP. `tap` holds the settings of `attach`."""

    def __init__(self, *args: Any, tap: dict | None = None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        attach(self, {"start": "auto", **(tap or {})})

    def init_weights(self) -> None:
        with strict_pretrained(self):
            super().init_weights()
