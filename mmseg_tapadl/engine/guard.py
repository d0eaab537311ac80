"""Ending a run cleanly, on all ranks at the same step."""

import signal
from contextlib import ExitStack
from typing import Any

import torch
from mmengine.dist import all_reduce
from mmengine.hooks import EMAHook, Hook
from mmengine.runner import Runner

from mmseg_tapadl.engine.saving import SafeCheckpointHook
from mmseg_tapadl.engine.signals import noting_signals
from mmseg_tapadl.engine.state import is_accumulating
from mmseg_tapadl.errors import InputError


class GuardHook(Hook):
    """Stops at a non-finite loss without saving, and at a signal after saving.

    A signal may reach one rank only, and a loss may be bad on one rank only, so the ranks confer after every batch.
    A stopped run exits with 128 plus the signal's number, as the shell reports a process that the signal ended.
    """

    priority = "HIGHEST"

    def __init__(self, saver: SafeCheckpointHook, run: ExitStack) -> None:
        self.saver, self._run = saver, run
        self._received: list[int] = []
        self._agreed = 0
        self._common_batches = 0

    def before_train(self, runner: Runner) -> None:
        # Until now there was nothing to save, and a signal ended the process at once.
        self._run.enter_context(noting_signals(self._received))

    def after_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        losses = {key: value for key, value in (outputs or {}).items() if "loss" in key}
        bad = [key for key, value in losses.items() if not torch.as_tensor(value).isfinite().all()]
        if self._confer(bool(bad)):
            raise InputError(
                f"The loss is not finite at step {runner.iter + 1} ({', '.join(bad) or 'on another rank'}). "
                f"The last good checkpoint is {self.saver.last_ckpt or 'none'}. "
                "Check the labels, lower the learning rate, or set `optim_wrapper.clip_grad`."
            )

    def before_train_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None) -> None:
        # Only here are all of the last step's hooks done, those at the end of an epoch included.
        if self._agreed and not is_accumulating(runner):
            self._stop(runner, validated=True)

    def before_val_epoch(self, runner: Runner) -> None:
        batches = torch.tensor(len(runner.val_dataloader))
        all_reduce(batches, op="min")
        self._common_batches = int(batches)

    def after_val_iter(self, runner: Runner, batch_idx: int, data_batch: Any = None, outputs: Any = None) -> None:
        if batch_idx >= self._common_batches:
            return
        self._confer(False)
        # Waiting gradients differ between ranks, unless this step's checkpoint has shared them.
        if self._agreed and (not is_accumulating(runner) or self.saver.saved_iter == runner.iter):
            for hook in runner.hooks:
                if isinstance(hook, EMAHook):  # put back the trained weights, which it swapped out to validate
                    hook.after_val_epoch(runner)
            self._stop(runner, validated=False)

    def _confer(self, failed: bool) -> bool:
        """Share this rank's signal and failure, and return whether any rank failed."""
        news = torch.tensor([max(self._received, default=0), int(failed)])
        all_reduce(news, op="max")
        self._agreed = int(news[0])
        return bool(news[1])

    def _stop(self, runner: Runner, *, validated: bool) -> None:
        if self.saver.saved_iter != runner.iter:
            self.saver.save(runner, runner.epoch, runner.iter, validated=validated)
        runner.logger.info(
            f"Stopped by {signal.Signals(self._agreed).name} after step {runner.iter}, "
            f"and saved {self.saver.last_ckpt}. Continue with --resume."
        )
        raise SystemExit(128 + self._agreed)
