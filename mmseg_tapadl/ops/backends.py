"""Which form of an op runs."""

import functools
import importlib
import importlib.util
import os
import shutil
import sysconfig
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import ModuleType

import torch
from torch import Tensor, nn

from mmseg_tapadl import devices
from mmseg_tapadl.errors import InputError, check_choice
from mmseg_tapadl.ops import streamed

BACKENDS = ("auto", "triton", "streamed", "plain")
KERNEL_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
MAX_HEAD_SIZE = 128

_warned: set[tuple[torch.device, torch.dtype]] = set()


def check_backend(backend: str) -> None:
    check_choice("backend", backend, BACKENDS)


def implementation(op: str, backend: str, x: Tensor, v: Tensor | None = None) -> ModuleType:
    """The module that runs "tap_pool" on x, or "attention" on queries x. Forward and backward get the same one."""
    if backend == "streamed" or x.numel() == 0:
        return streamed
    head_size = x.shape[3] if op == "attention" else 0
    fits = x.dtype in KERNEL_DTYPES and head_size <= MAX_HEAD_SIZE and (v is None or v.shape[3] == head_size)
    if backend == "auto":
        trusted = (
            fits
            and _on_gpu(x)
            and _suits_kernels(x.device)
            and _passes_self_check(x.device, x.dtype, head_size, v is not None)
        )
        return _kernels() if trusted else streamed
    if not fits:
        raise InputError(
            f"backend='triton' takes float32, float16 or bfloat16, and heads of one size up to {MAX_HEAD_SIZE}, "
            f"not {x.dtype} of shape {list(x.shape)}. Use backend='auto'."
        )
    if not _on_gpu(x) and os.environ.get("TRITON_INTERPRET") != "1":
        raise InputError(f"backend='triton' needs a GPU, and the input is on {x.device}. Use backend='auto'.")
    return _kernels()


def summary(model: nn.Module, device: torch.device, amp: torch.dtype | None = None, processes: int = 1) -> str:
    """The devices, the precision and the attention back end, as one line for a log."""
    chosen = {getattr(module, "backend", None) for module in model.modules()}
    auto = "triton" if device.type == "cuda" and why_no_kernels(device) is None else "streamed"
    forms = sorted({auto if backend == "auto" else backend for backend in BACKENDS if backend in chosen})
    text = f"{processes} × {devices.device_name(device)}, precision {devices.precision(device, amp)}"
    return f"{text}, TAP and ADL back end: {' and '.join(forms)}" if forms else text


def why_no_kernels(device: torch.device) -> str | None:
    """Why "auto" does not try the Triton kernels on this GPU, with the cure if there is one."""
    if not devices.is_ampere_or_later(device):  # they would use no tensor cores, and spill registers
        return "The kernels pay only from compute capability 8.0."
    return missing_tools()


def missing_tools() -> str | None:
    """Triton builds a small C module on first use, with the compiler that it finds."""
    if importlib.util.find_spec("triton") is None:
        return "Triton is not installed. Install the release that your torch requires."
    if not any(map(shutil.which, [os.environ["CC"]] if "CC" in os.environ else ["gcc", "clang"])):
        return "Triton needs a C compiler at run time. Install gcc (apt install gcc), or name one in CC."
    # Debian's own scheme points into /usr/local, where the headers are not.
    if not Path(sysconfig.get_path("include", "posix_prefix"), "Python.h").exists():
        return "Triton needs Python.h at run time. Install Python's headers (apt install python3-dev)."
    return None


@functools.cache
def _suits_kernels(device: torch.device) -> bool:
    reason = why_no_kernels(device)
    if reason and devices.is_ampere_or_later(device):
        warnings.warn(f"TAP and ADL run in their streamed form, which is as exact, and slower. {reason}", stacklevel=2)
    return reason is None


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
