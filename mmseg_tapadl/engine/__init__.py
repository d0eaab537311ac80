"""Training on MMEngine's Runner, with checkpoints that survive a cluster."""

from mmseg_tapadl.engine.distributed import init_distributed

__all__ = ["init_distributed"]
