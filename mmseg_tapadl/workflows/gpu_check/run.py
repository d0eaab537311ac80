"""The parts in turn, each with its time limit, and the file of their results."""

import tempfile
import time
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import partial
from pathlib import Path
from typing import Any

from mmseg_tapadl import devices
from mmseg_tapadl.analysis.performance.tables import machine, tables
from mmseg_tapadl.files import write_json
from mmseg_tapadl.version import __version__
from mmseg_tapadl.workflows.gpu_check import measuring
from mmseg_tapadl.workflows.gpu_check.processes import PartFailedError, Workers
from mmseg_tapadl.workflows.gpu_check.scale import FULL, SMALL, Scale
from mmseg_tapadl.workflows.gpu_check.training import train_and_score

FORMAT = 1
LAST_LINES = 40  # of a failed part's output

# Each part and its seconds, to which comes what the parts before it have left.
PARTS: dict[str, tuple[Callable[[Workers, Scale], None], int]] = {
    "kernels": (measuring.kernels, 60),
    "train": (partial(train_and_score, amp=False), 100),
    "train-amp": (partial(train_and_score, amp=True), 90),
    "speed": (measuring.speed, 55),
    "profile": (measuring.profile, 25),
    "compiled": (measuring.compiled, 130),
}


def run_check(out: Path, only: Collection[str] = PARTS, small: bool = False, patience: float = 1) -> list[str]:
    """Print each part's result as it ends, add it to `out`, and return the parts that did not pass.

    `patience` multiplies the time limits. A missed target is shown, and fails no part.
    """
    device = devices.choose_device()
    scale = SMALL if small or device.type == "cpu" else FULL
    result: dict[str, Any] = dict(format=FORMAT, version=__version__, machine=machine(device), size=scale.summary)
    parts = result["parts"] = {}
    write_json(out, result, indent=2)
    print(f"{result['machine']}; {scale.summary}.", flush=True)
    spare = 0.0
    for name in (name for name in PARTS if name in only):
        part, seconds = PARTS[name]
        start, limit = time.monotonic(), patience * seconds + spare
        print(f"\n== {name}, within {limit:.0f} s", flush=True)
        with tempfile.TemporaryDirectory(prefix="gpu-check-", ignore_cleanup_errors=True) as folder:
            workers = Workers(Path(folder), device, start + limit)
            status, error = _attempt(part, workers, scale)
        taken = time.monotonic() - start
        spare = max(limit - taken, 0)
        parts[name] = dict(status=status, seconds=taken, error=error, rows=[asdict(row) for row in workers.rows])
        write_json(out, result, indent=2)
        shown = tables(workers.rows, judged=scale is FULL and status == "passed")
        print(*shown, *filter(None, [error]), f"{name}: {status} after {taken:.0f} s", sep="\n", flush=True)
    return [name for name, part in parts.items() if part["status"] != "passed"]


def _attempt(part: Callable[[Workers, Scale], None], workers: Workers, scale: Scale) -> tuple[str, str | None]:
    """The status, and unless it is "passed", the end of the output and the reason."""
    try:
        part(workers, scale)
    except TimeoutError:
        status, reason = "out of time", "--patience gives it longer."
    except Exception as error:  # whatever it is, the other parts still run
        status, reason = "failed", str(error) if isinstance(error, PartFailedError) else repr(error)
    else:
        return "passed", None
    output = workers.log.read_text(encoding="utf-8", errors="replace").splitlines()[-LAST_LINES:]
    return status, "\n".join([*output, reason]).replace(f"{Path.home()}/", "~/")
