"""Loading the sets' items in worker processes, each once for all the models that take it."""

import ctypes
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import cv2
from mmengine import dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.errors import InputError

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of glibc's malloc.h


@dataclass
class Feed:
    """The items of one set that are still to score. `consumers` are the numbers of the tasks that get them."""

    benchmark: Benchmark
    name: str
    indices: Sequence[int]
    consumers: list[int] = field(default_factory=list)

    @property
    def group(self) -> str:
        return self.benchmark.group(self.name)


class Batch(NamedTuple):
    """Some loaded items of the feed of that number."""

    feed: int
    indices: Sequence[int]
    items: list


class Feeder(IterableDataset):
    """This rank's batches, group after group, in one stream so that workers start once.

    Batches are cut before they are shared out, so they are the same for any number of ranks, workers and models.
    """

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.feeds = feeds
        self.groups: dict[str, list[int]] = defaultdict(list)
        for number, feed in enumerate(feeds):
            self.groups[feed.group].append(number)
        chunks = []  # some feeds, and the positions in each that one worker loads
        for numbers in self.groups.values():
            numbers.sort(key=lambda number: feeds[number].name)  # neighbours share a decoding or a corruption
            span = math.lcm(*(feeds[number].benchmark.batch_size for number in numbers))
            longest = max(len(feeds[number].indices) for number in numbers)
            chunks += [(numbers, range(start, start + span)) for start in range(0, longest, span)]
        rank, ranks = dist.get_dist_info()
        self.chunks = chunks[rank::ranks]
        self.counts = [0] * len(feeds)  # of this rank's items
        for numbers, positions in self.chunks:
            for number in numbers:
                self.counts[number] += len(feeds[number].indices[positions.start : positions.stop])
        self.waited = 0.0  # seconds in which the caller of `batches` had nothing to do

    def batches(self, workers: int) -> Iterator[Batch]:
        """In the order in which they are ready, so that a slow one holds up no other."""
        workers = min(workers, len(self.chunks))
        start = time.perf_counter()
        for batch in DataLoader(self, batch_size=None, collate_fn=_same, num_workers=workers, in_order=False):
            if isinstance(batch, InputError):
                raise batch
            self.waited += time.perf_counter() - start
            yield batch
            start = time.perf_counter()

    def __iter__(self) -> Iterator[Batch | InputError]:
        """A fault in the data ends the stream as its last element."""
        chunks = self.chunks
        if worker := get_worker_info():
            cv2.setNumThreads(0)
            # Keep freed arrays, as fetching their pages anew is a fifth of a corruption's time.
            _glibc("mallopt", _M_MMAP_MAX, 0)
            _glibc("mallopt", _M_TRIM_THRESHOLD, 2**30)
            chunks = chunks[worker.id :: worker.num_workers]
        try:
            for numbers, positions in chunks:
                yield from self._load(numbers, positions)
        except InputError as error:
            yield error

    def _load(self, numbers: list[int], positions: range) -> Iterator[Batch]:
        items = defaultdict(list)
        for position in positions:
            for number in (number for number in numbers if position < len(self.feeds[number].indices)):
                feed, end = self.feeds[number], position + 1
                items[number].append(feed.benchmark.load(feed.name, feed.indices[position]))
                if (count := len(items[number])) == feed.benchmark.batch_size or end == len(feed.indices):
                    yield Batch(number, feed.indices[end - count : end], items.pop(number))


def trim_heap() -> None:
    """Hand back the gaps in the heap, which grow to some 450 MiB over 60 full-size images."""
    _glibc("malloc_trim", 0)


def _glibc(name: str, *arguments: int) -> None:
    """Call a function of glibc's allocator. On other systems this does nothing."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def _same(batch: Any) -> Any:
    return batch
