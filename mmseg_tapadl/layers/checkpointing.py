"""Activation checkpointing that leaves BatchNorm's running statistics as a plain pass would."""

from collections.abc import Callable
from contextlib import nullcontext
from typing import Any

import torch
from torch import nn
from torch.nn.modules.batchnorm import _BatchNorm
from torch.utils.checkpoint import checkpoint


def checkpointed(module: nn.Module, function: Callable[..., Any], *args: Any) -> Any:
    """Run `function(*args)`, which uses `module`, now and again in the backward pass."""
    if not torch.is_grad_enabled():
        return function(*args)
    if torch.compiler.is_compiling():  # the compiler updates buffers once by itself
        return checkpoint(function, *args, use_reentrant=False)
    return checkpoint(function, *args, use_reentrant=False, context_fn=lambda: (nullcontext(), _SpareBuffers(module)))


class _SpareBuffers:
    """Lends each BatchNorm copies of its buffers. A class, because a retained graph enters it more than once."""

    def __init__(self, module: nn.Module) -> None:
        self.norms = [norm for norm in module.modules() if isinstance(norm, _BatchNorm)]

    def __enter__(self) -> None:
        self.buffers = [(norm, *entry) for norm in self.norms for entry in norm.named_buffers(recurse=False)]
        for norm, name, buffer in self.buffers:
            setattr(norm, name, buffer.clone())

    def __exit__(self, *error: object) -> None:
        for norm, name, buffer in self.buffers:
            setattr(norm, name, buffer)
