"""Backbones. The plain ones know nothing of TAP or ADL."""

from mmseg_tapadl.models.backbones.dat import DAT
from mmseg_tapadl.models.backbones.fan import FAN
from mmseg_tapadl.models.backbones.rvt import RVT
from mmseg_tapadl.models.backbones.timm_encoder import TimmEncoder
from mmseg_tapadl.models.backbones.with_tap import TapFAN, TapMixVisionTransformer

__all__ = ["DAT", "FAN", "RVT", "TapFAN", "TapMixVisionTransformer", "TimmEncoder"]
