"""DAT, from "Vision Transformer with Deformable Attention" (Xia et al., CVPR 2022), and not the later DAT++."""

from mmseg_tapadl.models.backbones.dat.network import DAT

__all__ = ["DAT"]
