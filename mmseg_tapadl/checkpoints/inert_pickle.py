"""A `pickle_module` for `torch.load` that builds tensors and plain containers, and nothing else.

Published files hold objects beside their weights: timm's arguments, yacs configs, MMEngine's log history.
`weights_only=True` refuses the whole file for them. Here each becomes an `Inert`, and its class is never imported.
"""

import pickle
from collections import OrderedDict
from typing import IO, Any

import torch

_REBUILDERS = ("_rebuild_tensor", "_rebuild_tensor_v2", "_rebuild_tensor_v3", "_rebuild_parameter")


class Inert:
    """Accepts whatever a pickle does to an object, and keeps none of it."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        pass

    def __call__(self, *args: Any, **kwargs: Any) -> "Inert":
        return Inert()

    __setstate__ = __setitem__ = append = extend = add = __call__


class Unpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        # A pickle can set attributes on what it is handed, so functions and our class go out as throwaway copies.
        if module == "torch._utils" and name in _REBUILDERS:
            return lambda *args: getattr(torch._utils, name)(*args)
        if module == "torch" and isinstance(vars(torch).get(name), torch.dtype):
            return vars(torch)[name]
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        return type("Inert", (Inert,), {})


def load(file: IO[bytes], **options: Any) -> Any:
    return Unpickler(file, **options).load()
