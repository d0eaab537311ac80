"""Hearing a scheduler's request to stop, in the training process and not in its loader workers."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from torch.utils.data import DataLoader

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGTERM", "SIGUSR1") if hasattr(signal, name)]


@contextmanager
def noting_signals(received: list[int]) -> Iterator[None]:
    """Append the stop signals to `received` instead of dying of them. Only a main thread can hear signals."""
    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, lambda number, frame: received.append(number)) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class DeafLoader(DataLoader):
    """Its workers are born with the stop signals blocked, as one may arrive before `start_worker` has run."""

    def __iter__(self) -> Any:
        if not (self.num_workers and hasattr(signal, "sigwaitinfo")):
            return super().__iter__()
        previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            return super().__iter__()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def start_worker(initialise: Callable[[int], None] | None, worker: int) -> None:
    """A `worker_init_fn` that leaves a loader worker deaf to stop signals, except those of its parent.

    Slurm and torchrun signal every process of a job. A worker that died of it would crash its parent before the
    checkpoint is written, and one that ignored its parent too would block the exit.
    """
    if hasattr(signal, "sigwaitinfo"):
        signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        threading.Thread(target=_obey_parent, args=(os.getppid(),), daemon=True).start()
    if initialise is not None:
        initialise(worker)


def _obey_parent(parent: int) -> None:
    while signal.sigwaitinfo(STOP_SIGNALS).si_pid != parent:
        pass
    os._exit(0)
