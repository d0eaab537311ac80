"""Training on MMEngine's Runner, with checkpoints that survive a cluster."""

from mmseg_tapadl.engine.distributed import init_distributed
from mmseg_tapadl.engine.training import train

__all__ = ["init_distributed", "train"]
