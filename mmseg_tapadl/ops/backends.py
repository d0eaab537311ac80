"""Which form of an op runs."""

from types import ModuleType

from torch import Tensor

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ops import streamed

BACKENDS = ("auto", "triton", "streamed", "plain")


def check_backend(backend: str) -> None:
    if backend not in BACKENDS:
        raise InputError(f"backend={backend!r} is unknown. Choose from {', '.join(BACKENDS)}.")


def implementation(op: str, backend: str, x: Tensor, v: Tensor | None = None) -> ModuleType:
    return streamed
