"""Joining the processes of a run, on GPUs or on CPUs."""

import atexit
import gc
import os
import signal
import subprocess
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

import torch
import torch.distributed as dist
from mmengine.config import Config

from mmseg_tapadl.compat.installation import require_sound
from mmseg_tapadl.devices import choose_device
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.ranks import wait_for_all_ranks

# Where each launcher puts the rank, the number of processes, and the rank within the machine.
_VARIABLES = {
    "pytorch": ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


def init_distributed(launcher: str, cfg: Config | None = None) -> torch.device:
    """Make the process group, unless `launcher` is "none" or it exists, and return this rank's device.

    Of `cfg` it reads `env_cfg.dist_cfg`. Its `timeout` is how many seconds a rank waits for the others within a step,
    its `backend` counts only on GPUs, and its `port` applies where the launcher sets none.
    """
    require_sound()
    gpus = torch.cuda.device_count() if choose_device().type == "cuda" else 0
    settings = (cfg or {}).get("env_cfg", {}).get("dist_cfg") or {}
    backend, timeout = settings.get("backend", "nccl"), settings.get("timeout")
    if launcher == "none":
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            raise InputError("torchrun started several processes, which would each work alone. Add --launcher pytorch.")
    elif not dist.is_initialized():
        if "port" in settings:
            os.environ.setdefault("MASTER_PORT", str(settings["port"]))
        _export_ranks(launcher, gpus)
        _stop_with_torchrun()
        if gpus:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group(backend if gpus else "gloo", timeout=timedelta(seconds=timeout) if timeout else None)
        if not gpus:
            atexit.register(_end_gloo)
        wait_for_all_ranks()  # makes the group in which ranks wait, while they are still in step
    return choose_device()


@contextmanager
def reporting_lost_ranks() -> Iterator[None]:
    """Turn the error of a collective whose partner has died or hangs into one that says so."""
    try:
        yield
    except RuntimeError as error:
        if not (isinstance(error, dist.DistError) or "/gloo/" in str(error)):
            raise
        raise ConnectionError(
            f"Rank {os.environ.get('RANK')} lost contact with another process, whose output may say why. "
            f"What was saved is intact, so the run can be resumed. ({str(error).splitlines()[0]})"
        ) from error


def average_in_rank_order(state: None, bucket: dist.GradBucket) -> torch.futures.Future[torch.Tensor]:
    """A DDP communication hook whose rounding does not depend on where a gradient lies in its bucket.

    DDP rearranges its buckets after the first step, also of a resumed run. With three ranks or more, gloo then adds
    in another order.
    """
    parts = [torch.empty_like(bucket.buffer()) for _ in range(dist.get_world_size())]
    gathered = dist.all_gather(parts, bucket.buffer(), async_op=True).get_future()

    def average(done: torch.futures.Future) -> torch.Tensor:
        done.wait()  # raises if a rank was lost
        return sum(parts[1:], parts[0]) / len(parts)

    return gathered.then(average)


def _export_ranks(launcher: str, gpus: int) -> None:
    """Translate the launcher's variables into torchrun's, which torch and MMEngine read."""
    if launcher not in _VARIABLES:
        raise InputError(f"The launcher is {launcher!r}. Use one of none, {', '.join(_VARIABLES)}.")
    try:
        rank, size, local_rank = (int(os.environ[name]) for name in _VARIABLES[launcher])
    except KeyError as error:
        raise InputError(
            f"--launcher {launcher} needs the variable {error}, which is not set. "
            "Use a script in tools/, or drop --launcher for one process."
        ) from None
    if launcher == "slurm" and gpus == 1:  # Slurm can show each task its own card alone
        local_rank = 0
    if 0 < gpus <= local_rank:
        raise InputError(f"This machine has {gpus} GPUs and at least {local_rank + 1} processes. Start one per GPU.")
    if launcher == "slurm" and "MASTER_ADDR" not in os.environ:
        nodes = os.environ.get("SLURM_STEP_NODELIST") or os.environ["SLURM_NODELIST"]
        names = subprocess.check_output(["scontrol", "show", "hostname", nodes], text=True)
        os.environ["MASTER_ADDR"] = names.split()[0]
    if "MASTER_ADDR" not in os.environ:
        raise InputError(f"--launcher {launcher} needs MASTER_ADDR. Set it to the name of the machine with rank 0.")
    # Jobs that share a machine need different ports.
    os.environ.setdefault("MASTER_PORT", str(29500 + int(os.environ.get("SLURM_JOB_ID", 0)) % 3000))
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(local_rank))


def _end_gloo() -> None:
    """End gloo's threads. One that frees a tensor while Python shuts down would abort the process."""
    gc.collect()  # a finished Runner lives on in reference cycles, and its DDP wrapper holds the group
    if dist.is_initialized():
        dist.destroy_process_group()


def _stop_with_torchrun() -> None:
    """Stop this rank when torchrun dies, or it would go on writing into the folder of the restarted run."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return
    parent = int(os.environ.get("MMSEG_TAPADL_TORCHRUN_PID", os.getppid()))  # it may have died during the imports

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
