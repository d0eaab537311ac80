"""Sharing work of any length among the processes of a run.

NCCL aborts a rank that has waited ten minutes for another. So the ranks wait here in a gloo group of their own, for as
long as the work takes. A rank that dies closes its sockets, which ends the wait of the others at once.

Every rank must make the same calls in the same order. A call from within the `function` of another call involves no
other rank, and neither does one in a run of one process.
"""

from collections.abc import Callable, Sequence
from contextvars import ContextVar
from datetime import timedelta
from typing import Any, TypeVar
from weakref import WeakKeyDictionary

import torch.distributed as dist

from mmseg_tapadl.errors import InputError

Item = TypeVar("Item")
Result = TypeVar("Result")

_TIMEOUT = timedelta(days=14)  # gloo has no endless wait
_groups: WeakKeyDictionary = WeakKeyDictionary()  # the default process group -> ours
_working_alone = ContextVar("working_alone", default=False)


def on_first_rank(function: Callable[..., Result], *args: Any) -> Result:
    """Call `function` on rank 0, and give every rank its result or its error."""
    if (group := _group()) is None:
        return function(*args)
    outcomes: list[Any] = [_attempt(function, args) if group.rank() == 0 else None]
    dist.broadcast_object_list(outcomes, src=0, group=group)
    return _results(outcomes)[0]


def on_every_rank(function: Callable[..., Result], *args: Any) -> list[Result]:
    """Call `function` on every rank, and give each all the results by rank, or the first error."""
    if (group := _group()) is None:
        return [function(*args)]
    outcomes: list[Any] = [None] * group.size()
    dist.all_gather_object(outcomes, _attempt(function, args), group=group)
    return _results(outcomes)


def map_over_ranks(function: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """`function` of each item, in order, on every rank. Each item is handled by one rank; all must pass the same."""
    group = _group()
    rank, ranks = (0, 1) if group is None else (group.rank(), group.size())
    shares = on_every_rank(lambda: [function(item) for item in items[rank::ranks]])
    return [shares[index % ranks][index // ranks] for index in range(len(items))]


def wait_for_all_ranks() -> None:
    """A barrier to put between work that may take one rank much longer than another and the next NCCL call."""
    if (group := _group()) is not None:
        dist.barrier(group)


def _group() -> Any:
    """The group in which ranks wait, or None where this process works alone."""
    if _working_alone.get() or not dist.is_available() or not dist.is_initialized() or dist.get_world_size() == 1:
        return None
    if dist.group.WORLD not in _groups:
        _groups[dist.group.WORLD] = dist.new_group(backend="gloo", timeout=_TIMEOUT)
    return _groups[dist.group.WORLD]


def _attempt(function: Callable[..., Any], args: tuple) -> tuple[Any, Exception | None]:
    token = _working_alone.set(True)
    try:
        return function(*args), None
    except (InputError, OSError) as error:
        return None, error
    finally:
        _working_alone.reset(token)


def _results(outcomes: list[tuple[Any, Exception | None]]) -> list[Any]:
    for _, error in outcomes:
        if error is not None:
            raise error
    return [result for result, _ in outcomes]
