"""The identity of a result: what was scored, with which model, and whether two results are of the same thing.

An entry's `description` holds it, in the sections of `mmseg_tapadl.description`. The benchmark gives `photos`,
`labels`, `bit_depth`, `protocol`, `source` and `reference`, and the model `weights`, `config` and `code`. Each question
here lists what may differ, so a new option counts from the day that it is declared.
"""

import dis
import inspect
import re
import sys
from collections.abc import Mapping
from functools import cache, cached_property, partial
from pathlib import Path
from types import CellType, CodeType, FunctionType, ModuleType
from typing import Any

import numpy as np
import torch

from mmseg_tapadl.benchmarks.options import BaseOptions
from mmseg_tapadl.description import differences, digest, file_hash, plain, weights_hash

_PACKAGE = __name__.partition(".")[0]
_OF_THE_MODEL = ("weights", "config", "code", "protocol.amp", "protocol.amp_dtype", "protocol.compile")
_AGAINST_REFERENCE = ("CD", "rCD")
_REASONS = {
    "photos": "they are on different images",
    "protocol.benchmark": "they are of different benchmarks",
    "protocol.share": "a quick estimate is compared only with another of the same share",
    "protocol.draw": "they are quick estimates of different draws",
    "protocol.protocol": "they follow different protocols",
    "protocol.sets": "they cover different sets",
    "protocol.tta": "only one uses test-time augmentation",
    "protocol.stored": "they do not read the same stored copy of unknown origin",
    "source": "the benchmark's code was edited between them",
}


def is_same_work(earlier: Mapping[str, Any], later: Mapping[str, Any]) -> bool:
    """Whether an entry replaces an earlier one. An edit to the labels or the code makes that outdated."""
    may_differ = ("labels", "code", "source", "reference")
    return not any(differences(earlier["description"], later["description"], may_differ))


def why_incomparable(first: Mapping[str, Any], second: Mapping[str, Any], score: str | None = None) -> str | None:
    """Why two entries' values of `score` say nothing about their models, or None if they do.

    Without a `score`, the question is whether all their scores may share a table.
    """
    if reason := why_other_inputs(first["description"], second["description"]):
        return reason
    for key in ("labels", "label_pixels"):
        if len({entry["dataset"].get(key) for entry in (first, second)} - {None}) > 1:
            return "their labels differ"
    references = {entry["description"].get("reference") for entry in (first, second)}
    if score in (None, *_AGAINST_REFERENCE) and len(references - {None}) > 1:
        return "their CD is against different reference models"
    if score is None and first["partial"] != second["partial"]:
        return "only one is partial"
    return None


def why_other_inputs(first: Mapping[str, Any], second: Mapping[str, Any]) -> str | None:
    """The part of `why_incomparable` that two descriptions tell before anything is scored.

    The hash of the label files is left out, since other files may hold the same labels.
    """
    keys = [difference.key for difference in differences(first, second, (*_OF_THE_MODEL, "labels", "reference"))]
    reasons = [reason for key, reason in _REASONS.items() if key in keys]
    reasons += [f"they differ in their {key.split('.')[-1].replace('_', ' ')}" for key in keys]
    return reasons[0] if reasons else None


def is_ours(kind: type) -> bool:
    return kind.__module__.partition(".")[0] == _PACKAGE


def source_hash(kind: type) -> str | None:
    """A hash of a user's benchmark class, with the functions, constants and modules of theirs that it uses.

    The rest of their script does not count. For a class of this package it is None, as the version stands for that.
    """
    return None if is_ours(kind) else digest(_Tracer(kind.__module__.partition(".")[0]).trace(kind))


class _Tracer:
    """Turns Python objects into plain data. It follows a user's code, and takes a library's by its name."""

    def __init__(self, package: str) -> None:
        self.package = package  # the benchmark's own, which counts as the user's even if it is installed
        self.seen: set[Any] = set()

    def trace(self, value: Any) -> Any:
        if isinstance(value, staticmethod | classmethod):
            return self.trace(value.__func__)
        if isinstance(value, property | cached_property):
            return self.trace(value.fget if isinstance(value, property) else value.func)
        if isinstance(value, partial):
            return self.trace([value.func, value.args, value.keywords])
        if isinstance(value, Mapping):
            return {str(key): self.trace(item) for key, item in value.items()}
        if isinstance(value, list | tuple | set | frozenset):
            items = [self.trace(item) for item in value]
            return items if isinstance(value, list | tuple) else sorted(items, key=str)
        if isinstance(value, np.ndarray | torch.Tensor):
            return digest(value)
        if isinstance(value, torch.nn.Module):
            return [self.trace(type(value)), weights_hash(value)]
        if isinstance(value, ModuleType):
            file = vars(value).get("__file__")
            return file_hash(file) if file and self._is_users(value.__name__) else value.__name__
        if callable(value):
            value = inspect.unwrap(value)
        if isinstance(value, type | FunctionType):
            return self._definition(value)
        if self._is_users(type(value).__module__) and id(value) not in self.seen:
            self.seen.add(id(value))
            return self.trace([type(value), getattr(value, "__dict__", None)])
        return re.sub(r" at 0x\w+", "", repr(value))

    def _definition(self, value: type | FunctionType) -> Any:
        if value in self.seen or not self._is_users(value.__module__):
            return value.__qualname__
        self.seen.add(value)
        if isinstance(value, FunctionType):
            used = {name: value.__globals__[name] for name in _names(value.__code__) if name in value.__globals__}
            closure = [cell.cell_contents for cell in value.__closure__ or () if cell != CellType()]
            return [_text(value.__code__), self.trace([used, closure, value.__defaults__, value.__kwdefaults__])]
        if issubclass(value, BaseOptions):  # they count by their values
            return None
        members = {name: own for name, own in vars(value).items() if callable(own) or not name.startswith("__")}
        return self.trace([value.__name__, value.__bases__, members])

    def _is_users(self, module: str | None) -> bool:
        package = (module or "builtins").partition(".")[0]
        if package in (self.package, "__main__"):
            return True
        file = getattr(sys.modules.get(module or ""), "__file__", None)
        installed = not file or {"site-packages", "dist-packages"} & set(Path(file).parts)
        return not (installed or package == _PACKAGE or package in sys.stdlib_module_names)


def _names(code: CodeType) -> list[str]:
    """The global names that a function may read, also in its comprehensions and inner functions."""
    own = [step.argval for step in dis.get_instructions(code) if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")]
    return [*own, *(name for inner in code.co_consts if isinstance(inner, CodeType) for name in _names(inner))]


@cache
def _text(code: CodeType) -> Any:
    """A function's source as it was when first asked for. One that was typed at a prompt has only its bytecode."""
    try:
        return inspect.getsource(code).splitlines()
    except OSError:
        constants = [_text(each) if isinstance(each, CodeType) else repr(each) for each in code.co_consts]
        return plain([code.co_code.hex(), code.co_names, constants])
