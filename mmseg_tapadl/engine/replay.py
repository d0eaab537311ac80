"""Making a resumed run do exactly what an uninterrupted one does."""

from typing import Any

from mmengine.dist import broadcast
from mmengine.hooks import Hook
from mmengine.runner import IterBasedTrainLoop, Runner

from mmseg_tapadl.engine.randomness import Stream, reseed


class ReplayHook(Hook):
    """Seeds each step by its number and rank, and makes up the validation that a stopped run still owes."""

    priority = "LOWEST"  # after the other hooks have set themselves up, and after EMA has swapped its weights in

    def __init__(self, validated: bool) -> None:
        self.validated = validated

    def before_train(self, runner: Runner) -> None:
        if not self.validated and runner.val_loop is not None and _validates_now(runner.train_loop):
            runner.val_loop.run()

    def before_train_epoch(self, runner: Runner) -> None:
        runner.train_dataloader.epoch = runner.epoch

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        reseed(Stream.STEP, runner.seed, runner.iter, runner.rank)

    def before_val_epoch(self, runner: Runner) -> None:
        reseed(Stream.VALIDATION, runner.seed, runner.iter)
        # Plain BatchNorm has other statistics on each rank. The score must be that of the ones that get saved.
        for buffer in runner.model.buffers():
            broadcast(buffer)


def _validates_now(loop: Any) -> bool:
    """Whether the loop validates after the step or epoch that has just ended, by its own rule."""
    if isinstance(loop, IterBasedTrainLoop):
        done, last = loop.iter, loop.max_iters
    elif loop.iter == loop.epoch * len(loop.dataloader):
        done, last = loop.epoch, loop.max_epochs
    else:
        return False
    loop._decide_current_val_interval()
    return done >= loop.val_begin and (done % loop.val_interval == 0 or done == last)
