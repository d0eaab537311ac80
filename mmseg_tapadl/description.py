"""Describing a piece of work as plain data, so that what was stored for it is never reused for other work.

A description is a dict of sections: `weights`, `config`, `code`, `photos`, `labels` and `protocol`, as far as they
apply. Resuming, scoring, sweeps, stored copies and comparisons all check one with `first_difference`. Each says what
may differ and never what may not, so a new setting is compared from the day that it is added.
"""

import ast
import hashlib
import json
import os
import re
import sys
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import nn

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ranks import map_over_ranks

_FOLDERS = re.compile(r"(?:file://|(?<!\S))(?:~\w*|\.\.|(?=/\S))/(?:[^/]*/)*")
_READERS = 8  # threads, as a network disk answers slowly and hashlib releases the GIL
_hashes: dict[tuple, str] = {}  # by `_state`


class Difference(NamedTuple):
    """One place where a stored description and the present one differ."""

    key: str  # dotted, such as `config.train_cfg.max_iters`
    recorded: Any
    present: Any

    def __str__(self) -> str:
        section, _, setting = self.key.partition(".")
        if section in ("weights", "photos", "labels"):  # hashes, which tell a reader nothing
            return f"the {section.replace('photos', 'images')} differ" + (f" ({setting})" if setting else "")
        if section == "code":
            return f"the code of {setting or 'its modules'} differs"
        return f"`{setting or section}` was {_brief(self.recorded)} and is now {_brief(self.present)}"


def differences(recorded: Mapping, present: Mapping, may_differ: Collection[str] = ()) -> Iterator[Difference]:
    """Where two descriptions differ. A setting that is None equals one that is unset.

    A section that either lacks is unknown, as in the files of an earlier release, and is not compared.
    `may_differ` holds dotted keys, in which `*` stands for any text. A key covers all that lies below it.
    """
    for section in present:
        if section in recorded:
            yield from _compare(section, plain(recorded[section]), plain(present[section]), may_differ)


def first_difference(recorded: Mapping, present: Mapping, may_differ: Collection[str] = ()) -> Difference | None:
    return next(differences(recorded, present, may_differ), None)


def require_same(recorded: Mapping, present: Mapping, what: str, cure: str, may_differ: Collection[str] = ()) -> None:
    """Refuse with "<what>: <the first difference>. <cure>"."""
    if difference := first_difference(recorded, present, may_differ):
        raise InputError(f"{what}: {difference}. {cure}")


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


def digest(value: Any) -> str:
    """SHA-256 of anything that `plain` takes."""
    return hashlib.sha256(json.dumps(plain(value), sort_keys=True).encode()).hexdigest()


def portable(value: Any) -> Any:
    """Plain data in which a path that leaves the current folder keeps only its last name, as in `.../acdc`."""
    if isinstance(value, dict):
        return {key: item if _holds_no_place(key, item) else portable(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return type(value)(map(portable, value))
    if not isinstance(value, str):
        return value
    if value.rstrip("/") == str(Path.home()):
        return "~"
    return _FOLDERS.sub(".../", value.rstrip("/") or value) if _FOLDERS.search(value) else value


def _holds_no_place(key: Any, value: Any) -> bool:
    """Whether this is a list of class names, or a result's relative path to its training folder."""
    if isinstance(value, str):
        return key == "folder" and not value.startswith(("/", "~"))
    return key == "classes"


def file_hash(path: str | Path) -> str:
    """SHA-256 of a file. A process reads it once, and again only after it has changed."""
    try:
        state = _state(path)
        if state in _hashes:
            return _hashes[state]
        found = hashlib.sha256()
        with open(path, "rb") as file:
            while chunk := file.read(1 << 20):
                found.update(chunk)
    except OSError as error:
        raise InputError(f"{path} cannot be read ({error.strerror}). Restore it.") from None
    if state:
        _hashes[state] = found.hexdigest()
    return found.hexdigest()


def file_hashes(paths: Sequence[str | Path], shared: bool = False) -> list[str]:
    """`file_hash` of many files, in several threads.

    With `shared`, all ranks must call this with the same paths. They share the reading, and each then knows every
    hash, so that later calls of `file_hash` read nothing.
    """
    distinct = list(dict.fromkeys(map(str, paths)))
    with ThreadPoolExecutor(_READERS) as pool:

        def read(batch: list[str]) -> dict[str, str]:
            return dict(zip(batch, pool.map(file_hash, batch), strict=True))

        if not shared:
            found = read(distinct)
        else:
            batches = [distinct[start : start + 4 * _READERS] for start in range(0, len(distinct), 4 * _READERS)]
            found = {path: each for part in map_over_ranks(read, batches) for path, each in part.items()}
            _hashes.update((state, each) for path, each in found.items() if (state := _state(path)))
    return [found[str(path)] for path in paths]


def short_hash(path: str | Path) -> str:
    """What stands for an image in a list of many. Model records, calibrations and stored copies hold these."""
    return file_hash(path)[:16]


def short_hashes(paths: Sequence[str | Path], shared: bool = False) -> list[str]:
    return [each[:16] for each in file_hashes(paths, shared)]


def _state(path: str | Path) -> tuple | None:
    """What changes whenever a file does. None within a tick of the disk's clock, where a change may not show."""
    status = os.stat(path)
    tick = 0.02 if status.st_ctime_ns % 10**9 else 2
    if abs(time.time() - status.st_ctime) < tick:
        return None
    return os.path.abspath(path), status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def weights_hash(model: nn.Module) -> str:
    """SHA-256 of the loaded weights, which is the same whatever file or layout they came from."""
    found = hashlib.sha256()
    for name, value in sorted(model.state_dict().items()):
        if isinstance(value, torch.Tensor):
            found.update(f"{name} {value.dtype} {tuple(value.shape)}".encode())
            found.update(value.cpu().contiguous().reshape(-1).view(torch.uint8).numpy().data)
        else:
            found.update(f"{name} {plain(value)}".encode())
    return found.hexdigest()


def code_hashes(cfg: Mapping[str, Any]) -> dict[str, str]:
    """The `code` section: a hash of each module of `custom_imports`, with the modules beside it that it imports."""
    names = (cfg.get("custom_imports") or {}).get("imports") or []
    hashes = {}
    for name in [names] if isinstance(names, str) else names:
        ours = name.partition(".")[0] == __package__  # or no run could resume after an upgrade
        if not ours and (file := getattr(sys.modules.get(name), "__file__", None)):
            hashes[name] = digest([source.read_bytes().splitlines() for source in _sources(name, Path(file))])
    return hashes


def _sources(name: str, file: Path) -> list[Path]:
    """The files of a module or a whole package, with those that they import, unless it is an installed library."""
    is_package = file.name == "__init__.py"
    root = file.parents[name.count(".") + is_package]
    found = sorted(file.parent.rglob("*.py")) if is_package else [file]
    if root.name in ("site-packages", "dist-packages"):
        return found
    for source in found:  # which grows meanwhile
        for stem in _imported(source, root):
            found += [
                path for path in (stem.with_suffix(".py"), stem / "__init__.py") if path not in found and path.is_file()
            ]
    return found


def _imported(source: Path, root: Path) -> Iterator[Path]:
    """Where the modules that a file imports, and their parents, would lie below `root`, without a suffix."""
    if source.suffix != ".py":  # a compiled module
        return
    for node in ast.walk(ast.parse(source.read_bytes())):
        if isinstance(node, ast.Import | ast.ImportFrom):
            level, module = getattr(node, "level", 0), getattr(node, "module", None) or ""
            start = source.parents[level - 1] if level else root
            for alias in node.names:
                parts = [part for part in f"{module}.{alias.name}".split(".") if part]
                if parts[0] != __package__:
                    yield from (start.joinpath(*parts[: depth + 1]) for depth in range(len(parts)))


def _compare(key: str, recorded: Any, present: Any, may_differ: Collection[str]) -> Iterator[Difference]:
    if recorded == present or any(fnmatchcase(key, pattern) for pattern in may_differ):
        return
    if isinstance(recorded, dict) and isinstance(present, dict):
        for name in {**recorded, **present}:
            yield from _compare(f"{key}.{name}", recorded.get(name), present.get(name), may_differ)
    elif isinstance(recorded, list) and isinstance(present, list) and _item_by_item(recorded, present):
        for number, pair in enumerate(zip(recorded, present, strict=True)):
            yield from _compare(f"{key}.{number}", *pair, may_differ)
    else:
        yield Difference(key, recorded, present)


def _item_by_item(recorded: list, present: list) -> bool:
    """Lists of steps or hooks. A list of numbers or names is one setting."""
    return len(recorded) == len(present) and any(isinstance(item, dict | list) for item in recorded)


def _brief(value: Any) -> str:
    text = "unset" if value is None else repr(value)
    return text if len(text) <= 80 else f"{text[:79]}…"
