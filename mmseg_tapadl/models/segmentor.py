"""The segmentor."""

from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS

from mmseg_tapadl.models.mixin import TapAdlMixin


@MODELS.register_module()
class TapAdlEncoderDecoder(TapAdlMixin, EncoderDecoder):
    """`EncoderDecoder` with the further arguments of `TapAdlMixin`."""
