"""What a result records so that the run can be repeated."""

import hashlib
import importlib
import platform
from collections.abc import Mapping
from importlib.metadata import version
from typing import Any

import numpy as np
import torch
from torch import nn

_LIBRARIES = ("mmseg_tapadl", "torch", "mmengine", "mmcv", "mmseg", "numpy", "cv2", "PIL")
_CORRUPTION_LIBRARIES = ("imagecorruptions-imaug", "scikit-image", "scipy", "numba")  # too slow to import for this


def versions() -> dict[str, str]:
    found = {name: str(importlib.import_module(name).__version__) for name in _LIBRARIES}
    return dict(python=platform.python_version(), **found, **{name: version(name) for name in _CORRUPTION_LIBRARIES})


def weights_hash(model: nn.Module) -> str:
    """SHA-256 of the loaded weights, which is the same whatever file or layout they came from."""
    digest = hashlib.sha256()
    for name, value in sorted(model.state_dict().items()):
        if isinstance(value, torch.Tensor):
            digest.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
            digest.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        else:
            digest.update(f"{name} {plain(value)}".encode())
    return digest.hexdigest()


def plain(value: Any) -> Any:
    """A piece of a config in JSON's types. A class or function, as new-style configs hold, becomes its full name."""
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | range):
        return [plain(item) for item in value]
    if isinstance(value, np.ndarray | np.generic | torch.Tensor):
        return value.tolist()
    if hasattr(value, "__qualname__"):
        return f"{value.__module__}.{value.__qualname__}"
    return value if isinstance(value, str | int | float | None) else str(value)
