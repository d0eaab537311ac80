"""From pixels to classes. Everything that looks at an image does so through a `Predictor`."""

from mmseg_tapadl.inference.loading import load
from mmseg_tapadl.inference.predictor import Predictor

__all__ = ["Predictor", "load"]
