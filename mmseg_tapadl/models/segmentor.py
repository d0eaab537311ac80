"""The segmentor."""

from typing import Any

from mmseg.models import EncoderDecoder
from mmseg.registry import MODELS
from torch import Tensor

from mmseg_tapadl.augment import BatchAugments
from mmseg_tapadl.models.mixin import TapAdlMixin
from mmseg_tapadl.models.padding import pad, patch_size

_BLACK = 0.03  # added to a pixel from 0 to 1 before its logarithm, so that noise in the dark stays small
_LEAST_VARIANCE = 1e-4  # of those logarithms, so that a blank image stays blank


@MODELS.register_module()
class TapAdlEncoderDecoder(TapAdlMixin, EncoderDecoder):
    """`EncoderDecoder` with the further arguments of `TapAdlMixin`. It builds its preprocessor's `batch_augments`.

    Args:
        standardise: ahead of the backbone, take the logarithm of each image or window, and give it channel means of 0
            and a variance of 1. Exposure, gamma and a colour cast then matter little.
    """

    def __init__(self, *args: Any, standardise: bool = False, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.standardise, self._patch = standardise, patch_size(self.backbone)
        steps = getattr(self.data_preprocessor, "batch_augments", None)
        if not (steps is None or callable(steps)):
            self.data_preprocessor.batch_augments = BatchAugments(self.data_preprocessor, steps)

    def encode_decode(self, inputs: Tensor, batch_img_metas: list[dict]) -> Tensor:
        """Pads a plain ViT's input as a Predictor does, so that validation gives the score of `test`."""
        padded = pad(inputs, self._patch)
        if self._patch == 1 or padded.shape == inputs.shape:
            return super().encode_decode(inputs, batch_img_metas)
        metas = [dict(meta, img_shape=padded.shape[2:]) for meta in batch_img_metas]
        return super().encode_decode(padded, metas)[..., : inputs.shape[2], : inputs.shape[3]]

    def extract_feat(self, inputs: Tensor) -> Any:
        if self.standardise:
            mean, std = getattr(self.data_preprocessor, "mean", 0), getattr(self.data_preprocessor, "std", 1)
            inputs = (((inputs * std + mean) / 255).clamp(min=0) + _BLACK).log()
            inputs = inputs - inputs.mean((2, 3), keepdim=True)
            inputs = inputs * (inputs.square().mean((1, 2, 3), keepdim=True) + _LEAST_VARIANCE).rsqrt()
        return super().extract_feat(inputs)
