"""A set's records: their file, and their gathering while the set is scored."""

import io
import re
import shutil
import zipfile
from collections.abc import Sequence
from functools import reduce
from pathlib import Path
from typing import Any

import numpy as np

from mmseg_tapadl.benchmarks.base import Benchmark, Record
from mmseg_tapadl.checkpoints import is_damaged
from mmseg_tapadl.description import digest
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.ranks import map_over_ranks

VERSION = 2  # of a set's file. It is part of the hash in the file's name, so another version is never reused


def set_files(benchmark: Benchmark, model: Any, folder: Path) -> dict[str, Path]:
    """Each set's file. Its name holds a hash of the set's identity and of `model`, so other work never meets it.

    All ranks call this and share the work, which may touch millions of files.
    """
    own, names = digest([VERSION, model]), list(benchmark.sets)

    def file_name(name: str) -> str:
        identity = {key: value for key, value in benchmark.set_identity(name).items() if value is not None}
        return "{}.{}.npz".format(re.sub(r"\W", "-", name)[:60], digest([own, identity])[:16])

    return {name: folder / file for name, file in zip(names, map_over_ranks(file_name, names), strict=True)}


def is_finished(path: Path) -> bool:
    return path.is_file() and not is_damaged(path)


def read_set(path: Path) -> Record:
    """An array is unpacked only when it is asked for."""
    return np.load(io.BytesIO(path.read_bytes()))


def forget_items(path: Path) -> None:
    shutil.rmtree(_items(path), ignore_errors=True)


class SetWriter:
    """Gathers one rank's records of a set, and writes the set's file `path` from those of all ranks.

    Its arrays are made once, as many would fragment the heap. A benchmark that is `costly` also has each record saved
    as it comes, until the whole set is.
    """

    def __init__(self, benchmark: Benchmark, name: str, path: Path) -> None:
        self.benchmark, self.name, self.path = benchmark, name, path
        self.indices: list[int] = []
        self.rows: Record = {}
        self.pooled: Record = {}

    def restore(self) -> list[int]:
        """Take up the records that a killed run has left, and return their indices."""
        if self.benchmark.costly:
            for file in filter(is_finished, _items(self.path).glob("[0-9]*.npz")):
                self._keep(int(file.stem), dict(read_set(file)))
        return list(self.indices)

    def add(self, index: int, record: Record) -> None:
        if self.benchmark.costly:
            _write(_items(self.path) / f"{index}.npz", record)
        self._keep(index, dict(record))

    def share(self) -> tuple[list[int], Record, Record]:
        """What `save` needs of each rank."""
        return self.indices, {key: rows[: len(self.indices)] for key, rows in self.rows.items()}, self.pooled

    def save(self, shares: Sequence[tuple[list[int], Record, Record]]) -> None:
        indices, rows, pooled = zip(*(share for share in shares if share[0]), strict=True)
        place = {index: row for row, index in enumerate(np.concatenate(indices).tolist())}
        order = [place[index] for index in self.benchmark.sets[self.name]]
        arrays = {key: np.concatenate([own[key] for own in rows])[order] for key in rows[0]}
        _write(self.path, dict(version=np.array(VERSION), **arrays, **reduce(self._pool, pooled)))
        forget_items(self.path)

    def _keep(self, index: int, record: Record) -> None:
        pooled = {key: record.pop(key) for key in self.benchmark.pooled}
        self.pooled = self._pool(self.pooled, pooled)
        for key, value in record.items():
            value = np.asarray(value)
            if not self.indices:
                self.rows[key] = np.zeros((len(self.benchmark.sets[self.name]), *value.shape), value.dtype)
            if not np.can_cast(value.dtype, self.rows[key].dtype):  # as when a user's first value is a whole 0
                self.rows[key] = self.rows[key].astype(np.result_type(value.dtype, self.rows[key].dtype))
            self.rows[key][len(self.indices)] = value
        self.indices.append(index)

    def _pool(self, first: Record, second: Record) -> Record:
        return self.benchmark.pool(first, second) if first else second


def _items(path: Path) -> Path:
    return path.with_suffix(".items")


def _write(path: Path, arrays: Record) -> None:
    """As `np.savez_compressed`, whose slower level of compression cannot be chosen."""
    with atomic_write(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
