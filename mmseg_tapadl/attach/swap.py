"""Changing what a built module does, while its class name and its checkpoint keys stay."""

from functools import cache
from typing import Any

from torch import nn


def mix_in(module: nn.Module, mixin: type) -> None:
    """Put `mixin` in front of the module's class."""
    if not isinstance(module, mixin):
        base: type = type(module)
        module.__class__ = _mixed(mixin, base)


@cache
def _mixed(mixin: type, base: type) -> type:
    def reduce(self: nn.Module, protocol: int) -> tuple[Any, ...]:
        return _allocate, (mixin, base), self.__getstate__()  # pickle cannot find this class by its name

    return type(base.__name__, (mixin, base), {"__reduce_ex__": reduce, "__module__": base.__module__})


def _allocate(mixin: type, base: type) -> object:
    return object.__new__(_mixed(mixin, base))
