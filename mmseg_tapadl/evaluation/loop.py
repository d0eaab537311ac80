"""The loop over the sets' items. Workers load each item once, for all the models that need it."""

import copy
import ctypes
import math
import sys
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from itertools import product
from typing import Any, NamedTuple

import cv2
from mmengine import dist
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
from tqdm import tqdm

from mmseg_tapadl.benchmarks.base import Benchmark
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.sets import SetScorer
from mmseg_tapadl.ranks import on_every_rank, on_first_rank
from mmseg_tapadl.text import duration

_M_TRIM_THRESHOLD, _M_MMAP_MAX = -1, -4  # of glibc's malloc.h
_TRIM_EVERY = 8  # batches. Untrimmed, the heap's gaps reach 450 MiB, and each trim costs a batch its pages
_LONG_WAIT, _LARGE_SHARE = 60, 0.1  # the seconds, and the share of the time, from which waiting is worth a remark


class Feed(NamedTuple):
    """The items of one set that are still to load."""

    benchmark: Benchmark
    name: str
    indices: Sequence[int]


class Feeder(IterableDataset):
    """This rank's batches, group after group, in one stream so that workers start once.

    A batch is its feed's number, some indices and their items. Batches are cut before they are shared out, so they
    are the same for any number of ranks, workers and models.
    """

    def __init__(self, feeds: Sequence[Feed]) -> None:
        self.feeds = feeds
        self.groups: dict[str, list[int]] = defaultdict(list)
        for number, feed in enumerate(feeds):
            self.groups[feed.benchmark.group(feed.name)].append(number)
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

    def batches(self, workers: int) -> Iterator[tuple]:
        """The batches in the order in which they are ready, so that a slow one holds up no other."""
        workers = min(workers, len(self.chunks))
        start = time.perf_counter()
        for batch in DataLoader(self, batch_size=None, collate_fn=_same, num_workers=workers, in_order=False):
            if isinstance(batch, InputError):
                raise batch
            self.waited += time.perf_counter() - start
            yield batch
            start = time.perf_counter()

    def __iter__(self) -> Iterator[tuple | InputError]:
        """One worker's batches. A fault in the data ends the stream as its last element."""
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

    def _load(self, numbers: list[int], positions: range) -> Iterator[tuple]:
        items = defaultdict(list)
        for position, number in product(positions, numbers):
            (benchmark, name, indices), end = self.feeds[number], position + 1
            if position < len(indices):
                items[number].append(benchmark.load(name, indices[position]))
                if (count := len(items[number])) == benchmark.batch_size or end == len(indices):
                    yield number, indices[end - count : end], items.pop(number)


def score_sets(scorers: Sequence[SetScorer], workers: int, quiet: bool) -> None:
    """Score and save each set. All ranks call this. Scorers that lack the same items of a benchmark share a feed."""
    by_feed = defaultdict(list)
    for scorer, done in zip(scorers, on_first_rank(lambda: [each.restore() for each in scorers]), strict=True):
        by_feed[scorer.benchmark, scorer.name, done].append(scorer)
    feeds = []
    for benchmark, name, done in by_feed:
        every = benchmark.sets[name]
        feeds.append(Feed(benchmark, name, [index for index in every if index not in done] if done else every))
    feeder = Feeder(feeds)
    consumers, left = list(by_feed.values()), list(feeder.counts)  # by the feed's number
    todo = {scorer: count for own, count in zip(consumers, left, strict=True) for scorer in own if count}
    on_first_rank(_say_how_long, {} if quiet else todo)
    batches, start = enumerate(feeder.batches(workers), 1), time.perf_counter()

    def score_group(numbers: list[int]) -> list:
        """Score until these feeds are done, and return this rank's part of their sets."""
        while any(left[number] for number in numbers):
            count, (number, indices, items) = next(batches)
            for scorer in consumers[number]:  # a model may change its input, so only the last gets the original
                scorer.score(indices, items if scorer is consumers[number][-1] else copy.deepcopy(items))
                progress.update(len(items))
            left[number] -= len(items)
            if count % _TRIM_EVERY == 0:
                _glibc("malloc_trim", 0)
        return [scorer.hand_over() for number in numbers for scorer in consumers[number]]

    total, pause = sum(todo.values()), 0.2 if sys.stderr.isatty() else 30
    with tqdm(total=total, unit="image", disable=quiet or not total, mininterval=pause, smoothing=0.02) as progress:
        for group, numbers in feeder.groups.items():
            progress.set_description(group)
            finished = [scorer for number in numbers for scorer in consumers[number]]
            for scorer, *parts in zip(finished, *on_every_rank(score_group, numbers), strict=True):
                on_first_rank(scorer.save, parts)
    share = feeder.waited / (time.perf_counter() - start)
    if not quiet and feeder.waited >= _LONG_WAIT and share >= _LARGE_SHARE:
        print(_waiting(share, workers, scorers), file=sys.stderr)


def _say_how_long(todo: Mapping[SetScorer, int]) -> None:
    counts: dict[tuple, dict[str, int]] = defaultdict(dict)
    for scorer, count in todo.items():
        counts[scorer.benchmark, scorer.model][scorer.name] = count
    if seconds := sum(benchmark.seconds(model, own) for (benchmark, model), own in counts.items()):
        how = "" if all(each.model.cacheable for each in todo) else " with --resume, or in Python with force=False"
        text = f"This will take about {duration(seconds)}. If it is stopped, run it again{how}, and it continues."
        print(text, file=sys.stderr)


def _waiting(share: float, workers: int, scorers: Sequence[SetScorer]) -> str:
    subject = "The models" if len({each.model for each in scorers}) > 1 else "The model"
    text = f"{subject} waited for images {share:.0%} of the time"
    text += f". To shorten that, use more cores and --workers (now {workers})"
    if getattr(scorers[0].benchmark.options, "stored", "") is None:
        text += ", or write a copy with `mmseg-tapadl corrupt` and read it with --stored"
    return f"{text}."


def _glibc(name: str, *arguments: int) -> None:
    """Call a function of glibc's allocator. On other systems this does nothing."""
    if sys.platform == "linux" and (function := getattr(ctypes.CDLL(None), name, None)):
        function(*arguments)


def _same(batch: Any) -> Any:
    return batch
