"""Where training has to work around MMEngine, or to bridge its two release lines."""

import logging
import re
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from mmengine.config import config
from mmengine.runner import IterBasedTrainLoop

_NOISY_RECORDS = re.compile(
    "Hooks will be executed|Distributed training is not used|paramwise_options --|Exp name: |Advance dataloader"
    '|"FileClient" will be deprecated|"HardDiskBackend" is the alias|The prefix is not set in metric'
    "|Resumed iteration number is not divisible"  # our checkpoints hold the pending gradients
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
    """A log filter that drops what MMEngine says on every run, and which no user can act on."""
    return not _NOISY_RECORDS.match(str(record.msg))


@contextmanager
def quiet_and_quick() -> Iterator[None]:
    """Hide the stack's warnings about its own code, and lay out each config text once.

    The Runner passes the same text through yapf three times as it starts, which takes seconds.
    """
    format_code = config.FormatCode
    formatted: dict[str, Any] = {}

    def format_once(text: str, **options: Any) -> Any:
        if text not in formatted:
            formatted[text] = format_code(text, **options)
        return formatted[text]

    config.FormatCode = format_once
    try:
        with warnings.catch_warnings():
            for message in _NOISY_WARNINGS:
                warnings.filterwarnings("ignore", message)
            yield
    finally:
        config.FormatCode = format_code


class _AlreadyAdvanced:
    def __init__(self, batches: Iterator[Any], past: int) -> None:
        self.batches, self.past = batches, past

    def __next__(self) -> Any:
        if self.past:
            self.past -= 1
            return None
        return next(self.batches)

    def skip_iter(self, count: int) -> None:
        self.past -= count


def continue_with(loop: IterBasedTrainLoop, batches: Iterator[Any]) -> None:
    """Feed `batches` to a loop from its present step on.

    A resumed loop first discards one batch per past step: with `next` in MMEngine 0.10.7, and with `skip_iter` in
    onedl-mmengine. Neither must reach the real batches.
    """
    loop.fast_forward_on_resume = False
    loop.dataloader_iterator = _AlreadyAdvanced(batches, loop.iter)
