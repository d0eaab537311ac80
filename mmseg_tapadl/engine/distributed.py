"""Joining the processes of a run, on GPUs or on CPUs."""

import os
import signal
import subprocess
import threading
import time
from datetime import timedelta

import torch
import torch.distributed as dist

from mmseg_tapadl.errors import InputError

# Where each launcher puts the rank, the number of processes, and the rank within the machine.
_VARIABLES = {
    "pytorch": ("RANK", "WORLD_SIZE", "LOCAL_RANK"),
    "slurm": ("SLURM_PROCID", "SLURM_NTASKS", "SLURM_LOCALID"),
    "mpi": ("OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_LOCAL_RANK"),
}


def init_distributed(launcher: str, *, backend: str = "nccl", timeout: float | None = None) -> torch.device:
    """Make the process group, unless `launcher` is "none" or it exists, and return this rank's device.

    Without a GPU the backend is gloo. `timeout` is how many seconds a rank waits for the others.
    """
    gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0
    if launcher == "none":
        if int(os.environ.get("WORLD_SIZE", 1)) > 1 and "TORCHELASTIC_RUN_ID" in os.environ:
            raise InputError("torchrun started several processes, which would each work alone. Add --launcher pytorch.")
    elif not dist.is_initialized():
        _export_ranks(launcher, gpus)
        _stop_with_torchrun()
        if gpus:
            torch.cuda.set_device(int(os.environ["LOCAL_RANK"]))
        dist.init_process_group(backend if gpus else "gloo", timeout=timedelta(seconds=timeout) if timeout else None)
    return torch.device("cuda", torch.cuda.current_device()) if gpus else torch.device("cpu")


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
        os.environ["MASTER_ADDR"] = subprocess.check_output(["scontrol", "show", "hostname", nodes], text=True).split()[0]
    if "MASTER_ADDR" not in os.environ:
        raise InputError(f"--launcher {launcher} needs MASTER_ADDR. Set it to the name of the machine with rank 0.")
    # Jobs that share a machine need different ports.
    os.environ.setdefault("MASTER_PORT", str(29500 + int(os.environ.get("SLURM_JOB_ID", 0)) % 3000))
    os.environ.update(RANK=str(rank), WORLD_SIZE=str(size), LOCAL_RANK=str(local_rank))


def _stop_with_torchrun() -> None:
    """Ranks outlive a killed torchrun, and would go on writing into the folder of the restarted run."""
    if "TORCHELASTIC_RUN_ID" not in os.environ:
        return
    parent = int(os.environ.get("MMSEG_TAPADL_TORCHRUN_PID", os.getppid()))

    def watch() -> None:
        while os.getppid() == parent:
            time.sleep(0.5)
        os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=watch, daemon=True).start()
