"""The ops reduce in float32 under mixed precision, and leave float64 as it is."""

from contextlib import AbstractContextManager, nullcontext

import torch
from torch import Tensor


def wide_dtype(x: Tensor) -> torch.dtype:
    return torch.promote_types(x.dtype, torch.float32)


def widen(x: Tensor) -> Tensor:
    return x.to(wide_dtype(x))


def full_precision(x: Tensor) -> AbstractContextManager:
    """A context without autocast on the device of x."""
    return nullcontext() if x.is_meta else torch.autocast(x.device.type, enabled=False)


def follow_autocast(x: Tensor) -> Tensor:
    """Cast x as autocast casts the inputs of a matrix product."""
    if x.is_meta or x.dtype == torch.float64 or not torch.is_autocast_enabled(x.device.type):
        return x
    return x.to(torch.get_autocast_dtype(x.device.type))
