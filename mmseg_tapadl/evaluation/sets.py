"""One model's records of one set: how they are made, and the file that holds them."""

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
from mmseg_tapadl.inference import Predictor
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
    """The records in a set's file. An array is unpacked only when it is asked for."""
    return np.load(io.BytesIO(path.read_bytes()))


def items_folder(path: Path) -> Path:
    """Where the single records of an unfinished set lie, given the set's file."""
    return path.with_suffix(".items")


class SetScorer:
    """One model on one set. It scores this rank's items, and writes the set's file `path` from all ranks' records.

    Its arrays are made once, as many would fragment the heap. A benchmark that is `costly` also has each record saved
    as it comes, until the whole set is.
    """

    def __init__(self, model: Predictor, benchmark: Benchmark, name: str, path: Path) -> None:
        self.model, self.benchmark, self.name, self.path = model, benchmark, name, path
        self.indices: list[int] = []
        self.rows: Record = {}
        self.pooled: Record = {}

    def restore(self) -> frozenset[int]:
        """Take up the records that a killed run has left, and return their indices."""
        for file in filter(is_finished, items_folder(self.path).glob("[0-9]*.npz")):
            self._keep(int(file.stem), dict(read_set(file)))
        return frozenset(self.indices)

    def score(self, indices: Sequence[int], items: list) -> None:
        for index, record in zip(indices, self.benchmark.score(self.model, self.name, items), strict=True):
            if self.benchmark.costly:
                _write(items_folder(self.path) / f"{index}.npz", record)
            self._keep(index, dict(record))

    def hand_over(self) -> tuple[list[int], Record, Record]:
        """This rank's part for `save`. The scorer lets go of it, so memory does not grow with the number of sets."""
        part = self.indices, {key: rows[: len(self.indices)] for key, rows in self.rows.items()}, self.pooled
        self.indices, self.rows, self.pooled = [], {}, {}
        return part

    def save(self, parts: Sequence[tuple[list[int], Record, Record]]) -> None:
        indices, rows, pooled = zip(*(part for part in parts if part[0]), strict=True)
        place = {index: row for row, index in enumerate(np.concatenate(indices).tolist())}
        order = [place[index] for index in self.benchmark.sets[self.name]]
        arrays = {key: np.concatenate([own[key] for own in rows])[order] for key in rows[0]}
        if self.benchmark.pooled:
            arrays |= reduce(self.benchmark.pool, pooled)
        _write(self.path, dict(version=np.array(VERSION), **arrays))
        shutil.rmtree(items_folder(self.path), ignore_errors=True)

    def _keep(self, index: int, record: Record) -> None:
        pooled = {key: record.pop(key) for key in self.benchmark.pooled}
        self.pooled = self.benchmark.pool(self.pooled, pooled) if self.pooled else pooled
        for key, value in record.items():
            value = np.asarray(value)
            if not self.indices:
                self.rows[key] = np.zeros((len(self.benchmark.sets[self.name]), *value.shape), value.dtype)
            if not np.can_cast(value.dtype, self.rows[key].dtype):  # as when a user's first value is a whole 0
                self.rows[key] = self.rows[key].astype(np.result_type(value.dtype, self.rows[key].dtype))
            self.rows[key][len(self.indices)] = value
        self.indices.append(index)


def _write(path: Path, arrays: Record) -> None:
    """As `np.savez_compressed`, whose slower level of compression cannot be chosen."""
    with atomic_write(path) as partial, zipfile.ZipFile(partial, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        for key, array in arrays.items():
            with archive.open(f"{key}.npy", "w", force_zip64=True) as file:
                np.save(file, array)
