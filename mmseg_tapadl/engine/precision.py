"""Mixed precision on every device."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import torch
from mmengine.optim import AmpOptimWrapper, OptimWrapper
from torch import nn


class CpuAmpOptimWrapper(OptimWrapper):
    """bfloat16 autocast on the CPU, which `AmpOptimWrapper` refuses. It has float32's range, so nothing is scaled."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", dtype=torch.bfloat16):
            yield


def for_this_device(optim_wrapper: Mapping[str, Any]) -> dict[str, Any]:
    """An `optim_wrapper` config with the precision filled in, if it asks for `AmpOptimWrapper`.

    On a GPU, a config that sets `dtype` or `loss_scale` gets what it asks for.
    """
    settings = dict(optim_wrapper)
    if settings.get("type") not in ("AmpOptimWrapper", AmpOptimWrapper):
        return settings
    if not torch.cuda.is_available():
        kept = {key: value for key, value in settings.items() if key not in ("dtype", "loss_scale")}
        return {**kept, "type": CpuAmpOptimWrapper}
    if "dtype" in settings or "loss_scale" in settings:
        return settings
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return {**settings, "dtype": "bfloat16", "loss_scale": {"enabled": False}}
    return {**settings, "dtype": "float16", "loss_scale": "dynamic"}
