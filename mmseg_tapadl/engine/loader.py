"""A training loader that can start at any batch without loading the earlier ones."""

import itertools
from collections.abc import Callable, Iterator
from typing import Any

from mmengine.dist import get_rank
from torch.utils.data import DataLoader, Dataset

from mmseg_tapadl.engine.randomness import Stream, reseed
from mmseg_tapadl.engine.signals import SignalBlockingLoader
from mmseg_tapadl.errors import InputError

# What a worker is asked for: the position that seeds a batch, and the indices of its samples.
Order = tuple[tuple[int, ...], list[int]]


class SeekableLoader:
    """A stand-in for `loader`, with its sampler, workers and attributes, that seeds each batch by its position.

    Iterating covers `epoch`. It leaves out the first `start` batches, once.
    """

    def __init__(self, loader: DataLoader, seed: int) -> None:
        if len(loader) == 0:
            raise InputError(
                f"The training set gives no batch: it has {len(loader.dataset)} samples. "  # type: ignore[arg-type]
                "Check the data root, `train_dataloader.batch_size` and `drop_last`."
            )
        self._loader, self._seed = loader, seed
        self.epoch = self.start = 0
        self._orders = _Orders()
        shared = ("num_workers", "worker_init_fn", "persistent_workers", "prefetch_factor", "pin_memory", "timeout")
        self._workers = SignalBlockingLoader(
            _Batches(loader.dataset, loader.collate_fn),
            batch_size=None,
            sampler=self._orders,
            collate_fn=_unchanged,
            multiprocessing_context=loader.multiprocessing_context,
            **{name: getattr(loader, name) for name in shared},
        )

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_"):
            raise AttributeError(name)
        return getattr(self._loader, name)

    def __len__(self) -> int:
        return len(self._loader)

    def __iter__(self) -> Iterator[Any]:
        start, self.start = self.start, 0
        return self._load(self._one_epoch(self.epoch), start)

    def endless(self, start: int) -> Iterator[Any]:
        """The batches of one epoch after another, without the first `start`."""
        return self._load(itertools.chain.from_iterable(map(self._one_epoch, itertools.count())), start)

    def close(self) -> None:
        """End persistent workers now, and not when the garbage collector finds the runner."""
        self._workers._iterator = None

    def _load(self, orders: Iterator[Order], start: int) -> Iterator[Any]:
        # A generator, so that no worker starts and no index is drawn before the first batch is wanted.
        self._orders.pending = itertools.islice(orders, start, None)
        yield from self._workers

    def _one_epoch(self, epoch: int) -> Iterator[Order]:
        batches: Any = self._loader.batch_sampler
        sampler = getattr(batches, "sampler", batches)
        if hasattr(sampler, "set_epoch"):
            sampler.set_epoch(epoch)
        rank = get_rank()
        for number, indices in enumerate(batches):
            yield (self._seed, rank, epoch, number), indices


class _Orders:
    """A sampler whose content can be replaced, which a `DataLoader` does not allow for the sampler itself."""

    pending: Iterator[Order]

    def __iter__(self) -> Iterator[Order]:
        return self.pending


class _Batches(Dataset):
    def __init__(self, dataset: Dataset, collate: Callable[[list], Any]) -> None:
        self.dataset, self.collate = dataset, collate

    def __getitem__(self, order: Order) -> Any:
        position, indices = order
        reseed(Stream.BATCH, *position)
        return self.collate([self.dataset[index] for index in indices])


def _unchanged(batch: Any) -> Any:
    return batch
