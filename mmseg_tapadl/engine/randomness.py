"""Random numbers that depend on where a run is, and not on how it got there.

Every step and every batch reseeds the global generators from its position. A checkpoint then needs no random state,
and neither loader workers nor their prefetching can change a result.
"""

import random
from enum import IntEnum

import numpy as np
import torch


class Stream(IntEnum):
    """What a seed is for, so that two uses of one position differ. Changing a value changes every seeded run."""

    STEP = 1
    BATCH = 2
    VALIDATION = 3


def reseed(stream: Stream, *position: int) -> None:
    """Seed Python, NumPy and torch, on the CPU and on this process's GPU."""
    words = np.random.SeedSequence([int(stream), *position]).generate_state(6)
    for_python, for_torch = words[:4].view(np.uint64).tolist()
    random.seed(for_python)
    np.random.seed(words[4:])
    torch.default_generator.manual_seed(for_torch)
    if torch.cuda.is_initialized():
        torch.cuda.manual_seed(for_torch)
