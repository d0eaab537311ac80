"""Cutting a wide map into pieces on the CPU.

A piece stays in the cache from one op to the next, and its memory is used again. A map above 32 MiB is instead
fetched from the operating system page by page, for every op, which takes about as long as the op itself.
"""

import torch
from torch import Tensor

PIECE = 2**21  # entries


def is_eager_cpu(x: Tensor) -> bool:
    """False under a compiler or an exporter, which should see the plain form of a step."""
    return x.is_cpu and not (torch.compiler.is_compiling() or torch.jit.is_tracing())


def count_pieces(x: Tensor, channels: int) -> int:
    """Into how many pieces to cut a map that has the tokens of x [B, H, W, C], with `channels` each."""
    return max(-(-x.shape[:3].numel() * channels // PIECE), 1) if is_eager_cpu(x) else 1
