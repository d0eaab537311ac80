"""torchrun, which also passes SIGUSR1 on, and adds no traceback of its own to a rank's message."""

import logging
import os
import signal
import sys

from torch.distributed.elastic.multiprocessing.api import SignalException
from torch.distributed.elastic.multiprocessing.errors import ChildFailedError
from torch.distributed.run import parse_args, run


def main() -> None:
    os.environ["MMSEG_TAPADL_TORCHRUN_PID"] = str(os.getpid())  # ranks stop when this is no longer their parent
    signal.signal(signal.SIGUSR1, lambda *_: signal.raise_signal(signal.SIGTERM))
    logging.disable(logging.ERROR)
    try:
        run(parse_args(sys.argv[1:]))
    except SignalException as stop:
        sys.exit(128 + stop.sigval)
    except ChildFailedError as error:
        killed = {rank: failure for rank, failure in error.failures.items() if failure.exitcode < 0}
        for rank, failure in killed.items():
            print(f"Rank {rank} was ended by {failure.signal_name()}.", file=sys.stderr)
        code = error.get_first_failure()[1].exitcode
        sys.exit(code if code > 0 else 128 - code)


if __name__ == "__main__":
    main()
