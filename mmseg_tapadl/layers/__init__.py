"""TAP and ADL as torch modules."""

from mmseg_tapadl.layers.adl import AttentionDiversificationLoss
from mmseg_tapadl.layers.tap import TokenAwarePooling

__all__ = ["AttentionDiversificationLoss", "TokenAwarePooling"]
