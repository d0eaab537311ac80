"""Every version check and every patch of a dependency. Importing this applies them."""

from mmseg_tapadl.compat import openmmlab, pretrain

openmmlab.apply()
pretrain.apply()
