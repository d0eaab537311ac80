"""What the stack says about its own code on every run, and no user can act on."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_NOISY_RECORDS = re.compile(
    "Hooks will be executed|Distributed training is not used|paramwise_options --|Exp name: |Advance dataloader"
    '|"FileClient" will be deprecated|"HardDiskBackend" is the alias|The prefix is not set in metric'
    "|Resumed iteration number is not divisible"  # our checkpoints hold the pending gradients
    r"|\S+ is skipped since its requires_grad=False"  # once for each frozen weight
    r"|Unexpected keys \(classifier\."  # timm, on the classifier that an encoder lacks
)
_NOISY_WARNINGS = (
    "``build_loss`` would be deprecated",
    "Default ``avg_non_ignore`` is False",
    "The draw is False",
    "`broadcast_buffers` is deprecated",
    "Grad strides do not match bucket view strides",  # of depthwise kernels, in a dimension of size 1
    r"Detected call of `scheduler\.step\(\)` before",  # as it must be when gradients are accumulated
    r"`torch\.cuda\.amp\.GradScaler",
    r"torch\.get_autocast_gpu_dtype",
    "Setting (OMP|MKL)_NUM_THREADS",
)


def is_useful(record: logging.LogRecord) -> bool:
    """A filter for MMEngine's and timm's loggers."""
    return not _NOISY_RECORDS.match(str(record.msg))


@contextmanager
def quiet() -> Iterator[None]:
    logging.getLogger("timm.models._builder").addFilter(is_useful)
    with warnings.catch_warnings():
        for message in _NOISY_WARNINGS:
            warnings.filterwarnings("ignore", message)
        yield
