"""Which form of an op runs."""

import functools
import importlib
import os
import warnings
from concurrent.futures import ThreadPoolExecutor
from types import ModuleType

import torch
from torch import Tensor

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops import streamed

BACKENDS = ("auto", "triton", "streamed", "plain")
KERNEL_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
MAX_HEAD_SIZE = 128

_warned: set[tuple[torch.device, torch.dtype]] = set()


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"backend={backend!r} is unknown. Choose from {', '.join(BACKENDS)}.")


def implementation(op: str, backend: str, x: Tensor, v: Tensor | None = None) -> ModuleType:
    """The module that runs "tap_pool" on x, or "attention" on queries x. Forward and backward get the same one."""
    if backend == "streamed" or x.numel() == 0:
        return streamed
    head_size = x.shape[3] if op == "attention" else 0
    fits = x.dtype in KERNEL_DTYPES and head_size <= MAX_HEAD_SIZE and (v is None or v.shape[3] == head_size)
    if backend == "auto":
        trusted = fits and _on_gpu(x) and _passes_self_check(x.device, x.dtype, head_size, v is not None)
        return _kernels() if trusted else streamed
    if not fits:
        raise InputError(
            f"backend='triton' takes float32, float16 or bfloat16, and heads of one size up to {MAX_HEAD_SIZE}, "
            f"not {x.dtype} of shape {list(x.shape)}. Use backend='auto'."
        )
    if not _on_gpu(x) and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"backend='triton' needs a GPU, and the input is on {x.device}. Use backend='auto'.")
    return _kernels()


def _on_gpu(x: Tensor) -> bool:
    return x.is_cuda


@functools.cache
def _kernels() -> ModuleType:
    try:
        return importlib.import_module("mmseg_tapadl.ops.kernels")
    except ImportError as error:
        raise InputError(f"Triton cannot be imported ({error}). Install it, or use backend='streamed'.") from error


@functools.cache
def _passes_self_check(device: torch.device, dtype: torch.dtype, head_size: int, values: bool) -> bool:
    """Each head size is compiled apart, so each is checked apart."""
    from mmseg_tapadl.ops import self_check  # it calls the ops, which import this module

    # A new thread is free of the caller's autocast, checkpointing hooks, no_grad and dispatch modes.
    with ThreadPoolExecutor(1) as thread:
        error = thread.submit(self_check.compare, device, dtype, head_size, values).exception()
    if error is not None and (device, dtype) not in _warned:
        _warned.add((device, dtype))
        warnings.warn(
            f"A Triton kernel failed its check on {device} in {dtype}, so the streamed PyTorch form runs instead. "
            f"It is as exact, and slower. Set backend='streamed' to skip the check. {type(error).__name__}: {error}",
            stacklevel=2,
        )
    return error is None
