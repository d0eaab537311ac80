"""RVT, from "Towards Robust Vision Transformer" (Mao et al., CVPR 2022). Its keys are the published files'."""

from mmseg_tapadl.models.backbones.rvt.network import RVT

__all__ = ["RVT"]
