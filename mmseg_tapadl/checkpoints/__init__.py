"""Reading weights, ours and other people's, safely and strictly."""

from mmseg_tapadl.checkpoints.loading import load_weights
from mmseg_tapadl.checkpoints.pretrained import initialise, strict_pretrained
from mmseg_tapadl.checkpoints.reading import is_damaged, read_checkpoint
from mmseg_tapadl.checkpoints.record import ModelRecord, record_of

__all__ = [
    "ModelRecord",
    "initialise",
    "is_damaged",
    "load_weights",
    "read_checkpoint",
    "record_of",
    "strict_pretrained",
]
