"""One file per family of published weights.

Each function in `BACKBONES` takes the backbone's weights, the file's other weights and the backbone to be loaded.
It returns the first under that backbone's keys, or unchanged if they are not of its family.
"""

from mmseg_tapadl.checkpoints.layouts import dat, fan, mmpretrain, segformer, vit

BACKBONES = [dat.translate, fan.translate, mmpretrain.translate, segformer.translate, vit.translate]
