"""Handling a request to stop, Ctrl-C or a scheduler's, in the training process and not in its loader workers."""

import os
import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from torch.utils.data import DataLoader

STOP_SIGNALS = [getattr(signal, name) for name in ("SIGINT", "SIGTERM", "SIGUSR1") if hasattr(signal, name)]


@contextmanager
def noting_signals(received: list[int]) -> Iterator[None]:
    """Append the stop signals to `received` instead of dying of them. Only a main thread can handle signals.

    A later Ctrl-C interrupts at once. One that comes within two seconds is taken for a launcher's echo of the first.
    """
    pressed: list[float] = []

    def note(number: int, frame: object) -> None:
        received.append(number)
        if number == signal.SIGINT:
            pressed.append(time.monotonic())
            if pressed[-1] - pressed[0] > 2:
                raise KeyboardInterrupt
            os.write(2, b"\nSaving after this step. Press Ctrl-C again to stop without saving.\n")

    numbers = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else []
    previous = {number: signal.signal(number, note) for number in numbers}
    try:
        yield
    finally:
        for number, handler in previous.items():
            signal.signal(number, handler)


class SignalBlockingLoader(DataLoader):
    """A loader whose workers block the stop signals from their start, and so leave them to their parent."""

    def __iter__(self) -> Any:
        if not (self.num_workers and hasattr(signal, "sigwaitinfo")):
            return super().__iter__()
        if getattr(self.worker_init_fn, "func", None) is not start_worker:
            self.worker_init_fn: Any = partial(start_worker, self.worker_init_fn)
        previous = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
        try:
            return super().__iter__()
        finally:
            signal.pthread_sigmask(signal.SIG_SETMASK, previous)


def start_worker(initialise: Callable[[int], None] | None, worker: int) -> None:
    """A `worker_init_fn` that makes a loader worker ignore stop signals, except those of its parent.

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
