"""FAN-Hybrid, from "Understanding the Robustness in Vision Transformers" (Zhou et al., ICML 2022)."""

from mmseg_tapadl.models.backbones.fan.network import FAN

__all__ = ["FAN"]
