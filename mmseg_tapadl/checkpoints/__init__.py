"""Reading weights, ours and other people's, safely and strictly."""

from mmseg_tapadl.checkpoints.loading import load_weights
from mmseg_tapadl.checkpoints.pretrained import initialise, strict_pretrained
from mmseg_tapadl.checkpoints.reading import read_checkpoint

__all__ = ["initialise", "load_weights", "read_checkpoint", "strict_pretrained"]
