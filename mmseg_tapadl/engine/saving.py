"""When checkpoints are written and removed."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from mmengine.hooks import CheckpointHook
from mmengine.runner import Runner

from mmseg_tapadl import checkpoints
from mmseg_tapadl.config import without_places
from mmseg_tapadl.description import digest
from mmseg_tapadl.engine import state
from mmseg_tapadl.engine.describe import write_training_json
from mmseg_tapadl.engine.folder import CheckpointFolder, Position
from mmseg_tapadl.engine.validation import require_scores
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.ranks import on_first_rank


class SafeCheckpointHook(CheckpointHook):
    """A `CheckpointHook` with the same settings, which never removes a checkpoint before it has written the next.

    A checkpoint that is due at the same step as a validation is written before it, and again after it with
    `meta.validated` set. A resumed run thereby knows whether it still owes that validation.
    """

    def __init__(self, work_dir: str, **settings: Any) -> None:
        super().__init__(**settings)
        if "://" in str(self.out_dir):
            raise InputError(f"The checkpoint hook's `out_dir` is {self.out_dir}. It must be a mounted folder.")
        work = Path(work_dir).absolute()
        elsewhere = self.out_dir is not None and Path(self.out_dir).absolute() != work
        self.folder = CheckpointFolder(Path(self.out_dir, work.name) if elsewhere else work, self.filename_tmpl)
        self.last_ckpt: str | None = None
        self.saved_iter: int | None = None

    def before_train(self, runner: Runner) -> None:
        """Nothing to recall: the folder itself says which checkpoints exist and which is best."""

    def after_val_epoch(self, runner: Runner, metrics: dict[str, Any]) -> None:
        if self.save_best and metrics:
            if "auto" in self.key_indicators:
                self._init_rule(self.rules, [next(iter(metrics))])
            require_scores(self.key_indicators, list(metrics))
            for key in self.key_indicators:
                on_first_rank(self._keep_best, runner, key, metrics[key])
        if self.saved_iter == runner.iter:
            self.save(runner, runner.epoch, runner.iter, validated=True)

    def _save_checkpoint(self, runner: Runner) -> None:
        epoch, step = (runner.epoch + 1, runner.iter) if self.by_epoch else (runner.epoch, runner.iter + 1)
        state.share_pending_gradients(runner)
        self.save(runner, epoch, step, validated=False)

    def save(self, runner: Runner, epoch: int, step: int, *, validated: bool) -> None:
        """Save the state after `epoch` whole epochs and `step` iterations in all. Every rank must call this."""
        position = self._position(runner, epoch, step)
        on_first_rank(self._write, runner, position, {"epoch": epoch, "iter": step, "validated": validated})
        self.last_ckpt, self.saved_iter = str(self.folder.file(position)), step

    def _position(self, runner: Runner, epoch: int, step: int) -> Position:
        if not self.by_epoch:
            return step, 0
        return epoch, 0 if step == epoch * len(runner.train_dataloader) else step

    def _write(self, runner: Runner, position: Position, meta: Mapping[str, Any]) -> None:
        path = self.folder.file(position)
        checkpoint = state.capture(runner, meta, optimizer=self.save_optimizer, schedulers=self.save_param_scheduler)
        self.folder.write(checkpoint, path)
        write_training_json(runner.work_dir, checkpoint["meta"])
        with atomic_write(Path(runner.work_dir, "last_checkpoint")) as pointer:  # as stock tools expect
            pointer.write_text(str(path), encoding="utf-8")
        if self.max_keep_ckpts > 0:
            self.folder.keep_newest(self.max_keep_ckpts, position)

    def _keep_best(self, runner: Runner, key: str, score: float | None) -> None:
        prefix = re.sub(r"[^\w.+-]", "_", f"best_{key}_")
        data = _validation_data(runner)
        scores = {path: _score_of(path, data) for path in self.folder.files(prefix).values()}
        best = None
        for path, earlier in scores.items():  # more than one only after a kill between writing and removing
            if earlier is not None and (best is None or self.is_better_than[key](earlier, scores[best])):
                best = path
        to_beat = scores[best] if best else self.init_value_map[self.rules[self.key_indicators.index(key)]]
        if score is not None and self.is_better_than[key](score, to_beat):
            best = self.folder.file(self._position(runner, runner.epoch, runner.iter), prefix)
            choice = dict(metric=key, score=float(score), data=data)
            meta = dict(epoch=runner.epoch, iter=runner.iter, best=choice)
            checkpoint = state.capture(runner, meta, optimizer=False, schedulers=False)
            if checkpoint.pop("ema_state_dict", None):  # the plain weights, which did not earn this score
                checkpoint["meta"]["weights"] = "averaged"
            self.folder.write(checkpoint, best)
            runner.logger.info(f"Best {key} so far: {score:.4f}, saved as {best.name}")
        for path, earlier in scores.items():
            if path != best and earlier is not None:  # a file of unknown score is not ours to remove
                path.unlink()


def _validation_data(runner: Runner) -> dict[str, Any]:
    """The images and labels that choose the best checkpoint, and a hash of how they are scored."""
    cfg, description = runner.cfg, runner.start.description
    how = without_places([cfg.val_dataloader.dataset, cfg.val_evaluator, cfg.model.get("test_cfg")])
    return {"protocol": digest(how), **{name: description[name].get("val") for name in ("photos", "labels")}}


def _score_of(path: Path, data: Mapping[str, Any]) -> float | None:
    """A best checkpoint's score, or None if it cannot be read or was taken on other data."""
    if checkpoints.is_damaged(path):
        return None
    best = checkpoints.record_of(checkpoints.read_checkpoint(path), path).best
    return best.get("score") if best.get("data", data) == data else None
