"""Where work runs, and in what precision."""

import os
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import torch

from mmseg_tapadl.errors import InputError

AMP_DTYPES = ("float16", "bfloat16")

_HAS_FP32_PRECISION = hasattr(torch.backends, "fp32_precision")  # from torch 2.9
_DEVICE_FILES = Path("/dev")
_WHEELS = "https://pytorch.org/get-started/locally"


def choose_device() -> torch.device:
    """The current GPU, or the CPU where no GPU is asked for or present. CUDA_VISIBLE_DEVICES="" asks for the CPU."""
    if problem := gpu_problem():
        raise InputError(problem)
    return torch.device("cuda", torch.cuda.current_device()) if torch.cuda.is_available() else torch.device("cpu")


def gpu_problem() -> str | None:
    """Why the GPUs that are asked for or present cannot be used, with the cure."""
    if torch.cuda.is_available():
        fault = _missing_code()
    elif sign := _sign_of_gpus():
        fault = f"{sign}, but torch {torch.__version__} can use no GPU. {_why_unusable()}"
    else:
        fault = None
    return fault and f'{fault} To run on the CPU instead, set CUDA_VISIBLE_DEVICES="".'


def device_name(device: torch.device) -> str:
    return torch.cuda.get_device_name(device) if device.type == "cuda" else "CPU"


def cores() -> int:
    """How many cores this process may use, within its affinity and its container's quota."""
    import joblib  # slow to import, and most commands never ask

    return joblib.cpu_count()


def usable_workers(wanted: int) -> int:
    """A number of loader processes, capped at this rank's share of the cores."""
    return min(wanted, max(1, cores() // int(os.environ.get("LOCAL_WORLD_SIZE", 1))))


@contextmanager
def tf32(enabled: bool) -> Iterator[None]:
    """Let float32 matrix products and convolutions use a GPU's tensor cores, which keep 10 bits of each input.

    Left alone, torch allows this for convolutions and forbids it for matrix products.
    """
    matmul, cudnn = torch.backends.cuda.matmul, torch.backends.cudnn
    operators: list[Any] = [matmul, cudnn.conv, cudnn.rnn] if _HAS_FP32_PRECISION else []  # type: ignore[attr-defined]

    def switch(products: bool, convolutions: bool, precisions: list[str]) -> None:
        # torch has two sets of flags, and refuses to read the older one where they disagree.
        if products != _products_use_tf32():  # or "medium" would become "high"
            matmul.allow_tf32 = products
        cudnn.allow_tf32 = convolutions
        for operator, name in zip(operators, precisions, strict=True):
            operator.fp32_precision = name

    before = _products_use_tf32(), _convolutions_use_tf32(), [operator.fp32_precision for operator in operators]
    switch(enabled, enabled, ["tf32" if enabled else "ieee"] * len(operators))
    try:
        yield
    finally:
        switch(*before)


def precision(device: torch.device, amp: torch.dtype | None = None) -> str:
    """What products are computed in, here and now: float32, tf32, or `amp`, the dtype of autocast."""
    if amp not in (None, torch.float32):
        return str(amp).removeprefix("torch.")
    return "tf32" if is_ampere_or_later(device) and (_products_use_tf32() or _convolutions_use_tf32()) else "float32"


def autocast_dtype(device: torch.device, amp: bool | str) -> torch.dtype | None:
    """The dtype of mixed-precision inference, or None without `amp`.

    `amp` is one of `AMP_DTYPES`, or True for float16 on a GPU and bfloat16 on a CPU.
    """
    if not amp:
        return None
    if amp is True:
        return torch.bfloat16 if device.type == "cpu" else torch.float16
    if amp not in AMP_DTYPES:
        raise InputError(f"`amp` is {amp!r}. Use True, False, {' or '.join(map(repr, AMP_DTYPES))}.")
    return getattr(torch, amp)


def autocast(device: torch.device, amp: bool | str) -> torch.autocast:
    """The autocast context for inference in `autocast_dtype`."""
    return torch.autocast(device.type, autocast_dtype(device, amp), enabled=bool(amp))


def half_dtype(device: torch.device) -> torch.dtype:
    """The dtype of mixed-precision training: bfloat16, except on cards that only emulate it."""
    return torch.float16 if device.type == "cuda" and not is_ampere_or_later(device) else torch.bfloat16


def is_ampere_or_later(device: torch.device) -> bool:
    """Whether the device has tensor cores for TF32 and bfloat16."""
    return device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)


def _products_use_tf32() -> bool:
    matmul = torch.backends.cuda.matmul
    return matmul.fp32_precision == "tf32" if _HAS_FP32_PRECISION else matmul.allow_tf32


def _convolutions_use_tf32() -> bool:
    cudnn: Any = torch.backends.cudnn
    return cudnn.conv.fp32_precision == "tf32" if _HAS_FP32_PRECISION else cudnn.allow_tf32


def _sign_of_gpus() -> str | None:
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    if visible is not None:  # besides "", people write -1 or none, and Slurm writes NoDevFiles
        names_a_gpu = re.match(r"\s*(\d|GPU-|MIG-)", visible)
        return f"CUDA_VISIBLE_DEVICES={visible} asks for a GPU" if names_a_gpu else None
    if os.environ.get("SLURM_GPUS_ON_NODE", "0") != "0":
        return "Slurm gave this job a GPU"
    # A job without GPUs on a shared node sees their files and may not open them.
    cards = [path for path in _DEVICE_FILES.glob("nvidia[0-9]*") if os.access(path, os.R_OK | os.W_OK)]
    return "This machine has a GPU" if cards or torch.cuda.device_count() else None


def _why_unusable() -> str:
    if not torch.backends.cuda.is_built():
        return f"It is built without CUDA, so {_install('cu126, or cu130 for a Blackwell card')}"
    try:
        torch.cuda.init()
    except RuntimeError as error:
        reason = str(error).split(". ")[0].strip()
    else:
        reason = "CUDA reports no device"
    return (
        f"{reason}. This wheel needs `nvidia-smi` to list the card and a driver for CUDA {torch.version.cuda}. "
        f"If the driver is older, update it, or {_install('cu126 for any CUDA 12')}"
    )


def _missing_code() -> str | None:
    """The fault and its cure if this torch has no code for a card.

    Machine code runs on later cards of its own generation, and PTX ("compute") on all later cards.
    """
    built = re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(torch.cuda.get_arch_list()))
    for index in range(torch.cuda.device_count() if built else 0):
        card = torch.cuda.get_device_capability(index)
        earlier = [(kind, int(major)) for kind, major, minor in built if (int(major), int(minor)) <= card]
        if not any(kind == "compute" or major == card[0] for kind, major in earlier):
            return (
                f"torch {torch.__version__} has no code for the {torch.cuda.get_device_name(index)}, of compute "
                f"capability {card[0]}.{card[1]}, so {_install('cu126' if card < (10, 0) else 'cu130')}"
            )
    return None


def _install(wheel: str) -> str:
    return f"install another wheel of torch and torchvision ({wheel}), as {_WHEELS} shows."
