"""Decode heads."""

from mmseg_tapadl.models.heads.pyramid import LightFPNHead
from mmseg_tapadl.models.heads.segformer import FoldedSegformerHead

__all__ = ["FoldedSegformerHead", "LightFPNHead"]
