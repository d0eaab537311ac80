"""One training run, from a config to its last checkpoint."""

import errno
import itertools
import secrets
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from mmengine.config import Config
from mmengine.dist import get_world_size
from mmengine.hooks import CheckpointHook

from mmseg_tapadl.checks import check_class_count, check_config
from mmseg_tapadl.checks.heads import check_class_folders
from mmseg_tapadl.checks.training import check_total_batch, counts_epochs
from mmseg_tapadl.checks.tuning import check_pretrained
from mmseg_tapadl.compat.noise import quiet
from mmseg_tapadl.compat.training import formatting_once, waiting_for_metrics
from mmseg_tapadl.config import is_classification, load_config
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.datasets.check import check_training_data
from mmseg_tapadl.devices import tf32
from mmseg_tapadl.engine.diagnosis import wrong_setting
from mmseg_tapadl.engine.distributed import init_distributed, reporting_lost_ranks
from mmseg_tapadl.engine.ema import warm_up_averages
from mmseg_tapadl.engine.folder import require_room_for_config, work_folder
from mmseg_tapadl.engine.guard import GuardHook
from mmseg_tapadl.engine.logs import ProgressHook
from mmseg_tapadl.engine.replay import ReplayHook
from mmseg_tapadl.engine.resuming import Start, find_start
from mmseg_tapadl.engine.runner import ResumableRunner
from mmseg_tapadl.engine.saving import SafeCheckpointHook
from mmseg_tapadl.engine.state import bare_model
from mmseg_tapadl.engine.validation import PicturesHook, TrialValidationHook
from mmseg_tapadl.errors import InputError, naming_mistakes
from mmseg_tapadl.ranks import on_first_rank

_runs = itertools.count()


def train(
    config: str | Path | Config,
    work_dir: str | Path | None = None,
    *,
    data_root: str | Path | None = None,
    resume: bool | str | Path = False,
    amp: bool = False,
    accept_changes: bool = False,
    options: Mapping[str, Any] | None = None,
    launcher: str | None = None,
) -> Path | None:
    """Train an MMSegmentation or MMPretrain config, as `mmseg-tapadl train` does.

    Ctrl-C, SIGTERM and SIGUSR1 save a checkpoint and raise `SystemExit`.

    Args:
        config: a file, the name of a shipped config, or a `Config`, which is left unchanged.
        work_dir: the folder for checkpoints and logs. By default it is the config's, or `work_dirs/CONFIG`.
        data_root: the data set's folder, in place of the config's.
        resume: True for the newest checkpoint in `work_dir`, or the path of one. A run that does not resume refuses a
            folder that holds checkpoints.
        amp: train in mixed precision.
        accept_changes: resume although the settings or the data differ from the checkpoint's.
        options: overrides of the config by dotted key, as `--cfg-options` gives them.
        launcher: "pytorch", "slurm" or "mpi" in each process of a distributed run.

    Returns:
        The last checkpoint, or None if the config saves none.
    """
    cfg = load_config(config, options)
    check_config(cfg)
    set_data_root(cfg, data_root)
    cfg.launcher = launcher or cfg.get("launcher", "none")
    if work_dir:
        cfg.work_dir = str(work_dir)
    if resume:
        cfg.resume = True if resume is True else str(resume)
    if amp and cfg.get("optim_wrapper"):
        kind = cfg.optim_wrapper.get("type", "OptimWrapper")
        if kind not in ("OptimWrapper", "AmpOptimWrapper"):
            raise InputError(f"--amp needs `optim_wrapper.type` to be OptimWrapper, and the config has {kind}.")
        cfg.optim_wrapper.type = "AmpOptimWrapper"
    return _train(cfg, accept_changes)


def _train(cfg: Config, accept_changes: bool) -> Path | None:
    check_config(cfg, training=True)  # before any rank waits for another
    init_distributed(cfg.launcher, cfg)
    check_total_batch(cfg, get_world_size())
    _complete(cfg)
    saver = _saver(cfg)
    try:
        with (
            quiet(),
            formatting_once(),
            waiting_for_metrics(),
            tf32(cfg.get("env_cfg", {}).get("tf32", True)),
            reporting_lost_ranks(),
            ExitStack() as stack,
        ):
            start, scores = on_first_rank(_prepare, cfg, saver, accept_changes, stack)
            runner = _build(cfg, saver, start)
            stack.callback(_release, runner)
            runner.register_hook(TrialValidationHook(saver.key_indicators if saver.save_best else [], scores))
            runner.register_hook(GuardHook(saver, stack))
            _run(runner)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT):
            raise
        raise InputError(
            f"The disk of {cfg.work_dir} is full. Its checkpoints are intact. Make room, then continue with --resume."
        ) from error
    return Path(saver.last_ckpt) if saver.last_ckpt else None


def _complete(cfg: Config) -> None:
    """Add the defaults that the stock training scripts add."""
    name = Path(cfg.filename or "run").stem
    cfg.work_dir = str(work_folder(cfg))
    if repeat := next(_runs):  # MMEngine keeps loggers by name and second, which two runs in one process can share
        cfg.experiment_name = f"{cfg.get('experiment_name') or name}_{repeat}"
    for split in ("val", "test"):  # the Runner wants all three parts or none
        parts = [f"{split}_{part}" for part in ("cfg", "dataloader", "evaluator")]
        if any(part in cfg and cfg[part] is None for part in parts):
            cfg.merge_from_dict(dict.fromkeys(parts))
    if is_classification(cfg):
        for loader in filter(None, (cfg.train_dataloader, cfg.get("val_dataloader"))):
            loader.setdefault("collate_fn", {"type": "default_collate"})


def _saver(cfg: Config) -> SafeCheckpointHook:
    by_epoch = counts_epochs(cfg.train_cfg)
    settings = (cfg.get("default_hooks") or {}).get("checkpoint", {"interval": 1, "by_epoch": by_epoch})
    settings = dict(settings or {"save_last": False, "by_epoch": by_epoch})  # switched off, it still saves on a signal
    if settings.pop("type", "CheckpointHook") not in ("CheckpointHook", CheckpointHook):
        raise InputError("`default_hooks.checkpoint` must be a CheckpointHook. Put other hooks in `custom_hooks`.")
    with naming_mistakes("`default_hooks.checkpoint`"):
        return SafeCheckpointHook(cfg.work_dir, **settings)


def _prepare(cfg: Config, saver: SafeCheckpointHook, accept_changes: bool, run: ExitStack) -> tuple[Start, list[str]]:
    """Rank 0's checks, then the first write. It returns the start, and the scores that `ExactIoUMetric` will give."""
    classes, scores = ([], []) if is_classification(cfg) else check_training_data(cfg)
    check_class_count(cfg, len(classes))
    check_class_folders(cfg)
    require_room_for_config(cfg)
    seen = saver.folder.files()
    start = find_start(cfg, saver.folder, get_world_size(), accept_changes)
    if start.checkpoint is None:
        check_pretrained(cfg)
    start.seed = secrets.randbelow(2**31) if start.seed is None else start.seed
    start.description["config"].setdefault("randomness", {})["seed"] = start.seed
    run.enter_context(saver.folder.claimed(seen))
    return start, scores


def _build(cfg: Config, saver: SafeCheckpointHook, start: Start) -> ResumableRunner:
    asked_to_resume, cfg.resume = cfg.get("resume"), start.checkpoint is not None
    meta = start.checkpoint["meta"] if start.checkpoint else {}
    cfg.randomness = {**(cfg.get("randomness") or {}), "seed": start.seed}
    with naming_mistakes("The config"):
        runner = ResumableRunner.starting_at(start, cfg)
        if cfg.get("ema") is not None:
            runner.register_hook({"type": "EMAHook", "update_buffers": True, "priority": "ABOVE_NORMAL", **cfg.ema})
        if cfg.get("unlabelled"):
            runner.register_hook({"type": "TeacherHook", **cfg.unlabelled})
    for path in start.damaged:
        runner.logger.warning(f"{path} is damaged, and was passed over.")
    if asked_to_resume and not meta:
        runner.logger.info(f"Starting at step 0, as {saver.folder.path} holds no checkpoint yet.")
    if meta and Path(start.source).parent.resolve() == saver.folder.path.resolve():
        saver.last_ckpt, saver.saved_iter = start.source, meta["iter"]
    runner.hooks[:] = [hook for hook in runner.hooks if type(hook) is not CheckpointHook]
    for hook in (saver, ReplayHook(meta.get("validated", True)), PicturesHook(), ProgressHook()):
        runner.register_hook(hook)
    warm_up_averages(runner.hooks)
    return runner


def _run(runner: ResumableRunner) -> None:
    """Run the training loop. What goes wrong before one step is done is reported as a mistake in the config."""
    first = runner.start.checkpoint["meta"]["iter"] if runner.start.checkpoint else 0
    try:
        with reporting_lost_ranks():
            runner.train()
    except (InputError, OSError):
        raise
    except Exception as error:
        if message := wrong_setting(error, bare_model(runner)):
            raise InputError(message) from error
        if getattr(runner._train_loop, "iter", first) > first:
            raise
        reason = str(error).strip().rpartition("\n")[2] if "Traceback (" in str(error) else error  # a loader worker's
        raise InputError(
            f"Training fails before its first step is done, with {type(error).__name__}: {reason}\n"
            "Check the config. --debug shows the traceback."
        ) from error


def _release(runner: ResumableRunner) -> None:
    """End loader workers and close files, so that the process can go on to other work."""
    if hasattr(runner._train_loop, "dataloader"):
        runner._train_loop.dataloader_iterator = None
        runner._train_loop.dataloader.close()
    if hasattr(runner._val_loop, "dataloader"):
        runner._val_loop.dataloader._iterator = None
    runner.visualizer.close()
