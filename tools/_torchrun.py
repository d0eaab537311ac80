"""torchrun, which passes a request to stop on to the ranks and waits for them to save.

Left to handle a signal itself, torchrun kills the ranks 30 seconds later. It handles none when it runs in a thread.
"""

import logging
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Any

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)
UNSAVED = 1  # the exit status of a stop without a checkpoint. One that saved has 128 plus the signal's number

contexts: list[Any] = []  # torchrun's handles on the ranks
pressed: list[float] = []  # when Ctrl-C was


def forward(number: int, frame: object) -> None:
    """Signal the ranks. A second Ctrl-C kills them, unless it comes so soon that it is an echo of the first."""
    ranks = contexts[-1].pids().values() if contexts else ()
    if not ranks:
        os.write(2, b"Stopped before the ranks had started, so nothing was saved.\n")
        os._exit(UNSAVED)  # the thread may be waiting for other machines
    if number == signal.SIGUSR1:
        number = signal.SIGTERM
    elif number == signal.SIGINT:
        pressed.append(time.monotonic())
        if pressed[-1] - pressed[0] > 2:
            number = signal.SIGKILL
    for pid in ranks:
        with suppress(ProcessLookupError):
            os.killpg(pid, number)


def launch(arguments: list[str]) -> int:
    """Run the ranks to their end, and return the exit status. No traceback is added to a rank's own message."""
    from torch.distributed.elastic.multiprocessing import PContext
    from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
    from torch.distributed.run import parse_args, run

    start = PContext.start

    def start_and_remember(context: PContext) -> None:
        contexts.append(context)
        start(context)

    PContext.start = start_and_remember  # type: ignore[method-assign, assignment]
    try:
        run(parse_args(arguments))
    except ChildFailedError as error:
        # torchrun itself ends the other ranks: with SIGTERM, or with SIGKILL if they hang in NCCL.
        rank, failure = error.get_first_failure()
        if failure.exitcode > 0:
            return failure.exitcode
        print(
            f"Rank {rank} was ended by {failure.signal_name()}, and nothing was saved at this stop. "
            "What was saved earlier is intact.",
            file=sys.stderr,
        )
        return UNSAVED if pressed or -failure.exitcode in STOP_SIGNALS else 128 - failure.exitcode
    return 0


def main() -> None:
    os.environ["MMSEG_TAPADL_TORCHRUN_PID"] = str(os.getpid())  # ranks stop when this is no longer their parent
    for number in STOP_SIGNALS:
        signal.signal(number, forward)
    logging.disable(logging.ERROR)
    with ThreadPoolExecutor(1) as thread:
        status = thread.submit(launch, sys.argv[1:])
        while not status.done():
            time.sleep(0.1)  # a signal that another thread receives is handled only once this one wakes
    sys.exit(status.result())


if __name__ == "__main__":
    main()
