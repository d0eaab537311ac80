"""The loop over a benchmark's sets: shared among models, processes and workers, and continued after a kill."""

import copy
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from mmengine import dist
from tqdm import tqdm

from mmseg_tapadl.benchmarks.base import Benchmark, Record
from mmseg_tapadl.evaluation.feeding import Batch, Feed, Feeder, trim_heap
from mmseg_tapadl.evaluation.sets import SetWriter
from mmseg_tapadl.inference import Predictor
from mmseg_tapadl.ranks import on_every_rank, on_first_rank
from mmseg_tapadl.text import duration

_TRIM_EVERY = 8  # batches. After each one, the next would have to fetch all its pages again
_LONG_WAIT = 0.1  # the share of the time from which a cure is named


class Task(NamedTuple):
    """One model's unfinished sets, with the file of each. Tasks of one benchmark object get the same items."""

    benchmark: Benchmark
    model: Predictor
    files: Mapping[str, Path]


def score_sets(tasks: Sequence[Task], workers: int, quiet: bool) -> None:
    """Score each task's sets into their files. All ranks call this."""
    writers = {
        (number, name): SetWriter(task.benchmark, name, path)
        for number, task in enumerate(tasks)
        for name, path in task.files.items()
    }
    feeder = Feeder(_feeds(tasks, writers))
    feeds, left, quiet = feeder.feeds, list(feeder.counts), quiet or not dist.is_main_process()
    total = sum(count * len(feed.consumers) for feed, count in zip(feeds, left, strict=True))
    on_first_rank(_say_how_long, [] if quiet else tasks, feeder)
    batches, start = enumerate(feeder.batches(workers), 1), time.perf_counter()

    def score_group(numbers: list[int], keys: list[tuple[int, str]]) -> list:
        """Score until these feeds are done, and return this rank's share of their sets."""
        while any(left[number] for number in numbers):
            count, batch = next(batches)
            for consumer, index, record in _records(tasks, feeds[batch.feed], batch):
                writers[consumer, feeds[batch.feed].name].add(index, record)
                progress.update()
            left[batch.feed] -= len(batch.items)
            if count % _TRIM_EVERY == 0:
                trim_heap()
        return [writers[key].share() for key in keys]

    pause = 0.2 if sys.stderr.isatty() else 30
    with tqdm(total=total, unit="image", disable=quiet or not total, mininterval=pause, smoothing=0.02) as progress:
        for group, numbers in feeder.groups.items():
            progress.set_description(group)
            keys = [(consumer, feeds[number].name) for number in numbers for consumer in feeds[number].consumers]
            for key, *shares in zip(keys, *on_every_rank(score_group, numbers, keys), strict=True):
                on_first_rank(writers.pop(key).save, shares)
    if total and not quiet:
        print(_waiting(feeder.waited / (time.perf_counter() - start), workers, tasks), file=sys.stderr)


def _feeds(tasks: Sequence[Task], writers: Mapping[tuple[int, str], SetWriter]) -> list[Feed]:
    restored = on_first_rank(lambda: {key: writer.restore() for key, writer in writers.items()})
    feeds: dict[tuple, Feed] = {}
    for (consumer, name), indices in restored.items():
        benchmark, done = tasks[consumer].benchmark, frozenset(indices)
        if (key := (id(benchmark), name, done)) not in feeds:
            every = benchmark.sets[name]
            feeds[key] = Feed(benchmark, name, [index for index in every if index not in done] if done else every)
        feeds[key].consumers.append(consumer)
    return list(feeds.values())


def _records(tasks: Sequence[Task], feed: Feed, batch: Batch) -> Iterator[tuple[int, int, Record]]:
    """The task's number, the item's index and its record, for each model that takes the batch."""
    for consumer in feed.consumers:
        is_last = consumer == feed.consumers[-1]
        items = batch.items if is_last else copy.deepcopy(batch.items)  # a model may change its input
        records = feed.benchmark.score(tasks[consumer].model, feed.name, items)
        yield from ((consumer, index, record) for index, record in zip(batch.indices, records, strict=True))


def _say_how_long(tasks: Sequence[Task], feeder: Feeder) -> None:
    seconds = 0.0
    for number, task in enumerate(tasks):
        counts = {feed.name: n for feed, n in zip(feeder.feeds, feeder.counts, strict=True) if number in feed.consumers}
        if any(counts.values()):
            seconds += task.benchmark.seconds(task.model, counts)
    if seconds:
        how = "" if all(task.model.cacheable for task in tasks) else " with --resume, or in Python with force=False"
        print(
            f"This will take about {duration(seconds)}. If it is stopped, run it again{how}, and it continues.",
            file=sys.stderr,
        )


def _waiting(share: float, workers: int, tasks: Sequence[Task]) -> str:
    text = f"The model{'s' if len(tasks) > 1 else ''} waited for images {share:.0%} of the time."
    if share < _LONG_WAIT:
        return text
    text += f" To shorten that, give it more cores and --workers (now {workers})"
    if getattr(tasks[0].benchmark.options, "stored", "") is None:
        text += ", or write a copy with `mmseg-tapadl corrupt` and read it with --stored"
    return f"{text}."
