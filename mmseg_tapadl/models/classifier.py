"""The classifier. Imported on first use, because segmentation must work where `mmpretrain.models` cannot load."""

from mmpretrain.models import ImageClassifier

from mmseg_tapadl.models.mixin import TapAdlMixin


class TapAdlImageClassifier(TapAdlMixin, ImageClassifier):
    """`ImageClassifier` with the further arguments of `TapAdlMixin`."""
