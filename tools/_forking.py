"""Starting Python scripts without their imports, which take far longer than a small job's work."""

import gc
import logging
import os
import runpy
import signal
import subprocess
import sys
import traceback
from functools import partial
from typing import Any, NoReturn


def fork_scripts() -> None:
    """From now on, `Popen` runs `python [-u] SCRIPT.py …` in a fork of the caller, also within such a script.

    The process is a real one, with its own id, parent, signals and exit status.
    """
    start = subprocess.Popen.__init__

    def start_as_fork(self: subprocess.Popen, args: Any, *more: Any, **options: Any) -> None:
        command = [part for part in args if part != "-u"] if isinstance(args, list | tuple) else []
        if command[:1] == [sys.executable] and command[1].endswith(".py"):
            sys.stdout.flush()
            options["preexec_fn"] = partial(_run, command[1:], dict(options.get("env") or os.environ))
        start(self, args, *more, **options)

    subprocess.Popen.__init__ = start_as_fork


def _run(arguments: list[str], environment: dict[str, str]) -> NoReturn:
    gc.freeze()  # no inherited object may close a descriptor whose number is in use again
    gc.enable()
    os.closerange(3, os.sysconf("SC_OPEN_MAX"))  # as exec would, which is what the parent's `Popen` waits for
    logging.disable(logging.NOTSET)  # torchrun's silence and handlers are not its ranks'
    for number in (signal.SIGTERM, signal.SIGUSR1):
        signal.signal(number, signal.SIG_DFL)
    os.environ.clear()
    os.environ.update(environment)
    sys.argv = arguments
    sys.stdout.reconfigure(line_buffering=True)
    status = 1
    try:
        runpy.run_path(arguments[0], run_name="__main__")
        status = 0
    except SystemExit as stop:
        if isinstance(stop.code, int | None):
            status = stop.code or 0
        else:
            print(stop.code, file=sys.stderr)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(status)
