"""A hook that makes something go wrong at a chosen step."""

import multiprocessing
import os
import resource
import signal

from mmengine.hooks import Hook
from mmengine.registry import HOOKS


@HOOKS.register_module(force=True)
class TroubleHook(Hook):
    """`what` is a signal's name or a method's. It happens on one rank, during `step` or the validation after it."""

    def __init__(self, what=None, step=0, rank=0, validating=False):
        self.what, self.step, self.rank, self.validating = what, step, rank, validating

    def before_train_iter(self, runner, batch_idx, data_batch=None):
        if not self.validating and runner.iter + 1 == self.step:
            self.strike(runner)

    def before_val_iter(self, runner, batch_idx, data_batch=None):
        if self.validating and runner.iter == self.step and batch_idx == 0:
            self.strike(runner)

    def strike(self, runner):
        if runner.rank != self.rank:
            return
        if self.what.startswith("SIG"):
            # Like a scheduler, from outside and to the loader workers too.
            victims = " ".join(str(child.pid) for child in multiprocessing.active_children() if child.daemon)
            if victims:
                os.system(f"(kill -{signal.Signals[self.what].value} {victims}) & wait")
            signal.raise_signal(signal.Signals[self.what])
        else:
            getattr(self, self.what)(runner)

    def interrupt(self, runner):
        raise KeyboardInterrupt

    def crash(self, runner):
        raise SystemExit("crashed")

    def nan_loss(self, runner):
        next(runner.model.parameters()).data.fill_(float("nan"))

    def nan_gradient(self, runner):
        next(runner.model.parameters()).register_hook(lambda gradient: gradient * float("nan"))

    def no_room(self, runner):
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))
