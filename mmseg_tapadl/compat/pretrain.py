"""What MMPretrain needs before its models can be imported. Nothing here imports it, so segmentation pays nothing."""

import sys
from collections.abc import Sequence
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from types import ModuleType

from packaging.version import Version

_SWITCH = "mmpretrain.utils.dependency"


def apply() -> None:
    if _SWITCH in sys.modules:
        _leave_out_multimodal(sys.modules[_SWITCH])
    else:
        sys.meta_path.insert(0, _Finder())


def _leave_out_multimodal(module: ModuleType) -> None:
    """MMPretrain 1.2.0 imports its multi-modal models wherever pycocotools and transformers are both installed.

    They need names that transformers 4.56 has moved, which takes all of `mmpretrain.models` down.
    """
    if getattr(module, "WITH_MULTIMODAL", False) and Version(metadata.version("transformers")).release >= (4, 56):
        vars(module)["WITH_MULTIMODAL"] = False


class _Loader(SourceFileLoader):
    def exec_module(self, module: ModuleType) -> None:
        super().exec_module(module)
        _leave_out_multimodal(module)


class _Finder:
    """Steps in for that one module, whoever imports it and whenever."""

    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        spec = PathFinder.find_spec(name, path) if name == _SWITCH else None
        if spec and isinstance(spec.loader, SourceFileLoader):
            spec.loader = _Loader(name, spec.loader.path)
        return spec
