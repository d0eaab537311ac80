"""MMEngine's Runner, with our loader, checkpoints and weight loading in place of its own."""

import copy
import os
from functools import partial
from pathlib import Path
from typing import Any

import mmengine
import torch
from mmengine.config import ConfigDict
from mmengine.dist import broadcast
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from mmseg_tapadl import checkpoints
from mmseg_tapadl.checkpoints.reading import weights_of
from mmseg_tapadl.checkpoints.translate import translate
from mmseg_tapadl.compat.noise import is_useful
from mmseg_tapadl.compat.training import continue_with
from mmseg_tapadl.engine import state
from mmseg_tapadl.engine.distributed import average_in_rank_order
from mmseg_tapadl.engine.loader import SeekableLoader
from mmseg_tapadl.engine.logs import BriefLogProcessor
from mmseg_tapadl.engine.precision import for_this_device
from mmseg_tapadl.engine.signals import DeafLoader, start_worker
from mmseg_tapadl.errors import naming_mistakes
from mmseg_tapadl.files import atomic_write
from mmseg_tapadl.models.building import drop_starting_weights
from mmseg_tapadl.version import __version__


class ResumableRunner(Runner):
    """Continues from `checkpoint`, read from `source`, if they are set before `train()`."""

    checkpoint: dict[str, Any] | None = None
    source = ""
    _train_dataloader: Any

    def build_logger(self, *args: Any, **kwargs: Any) -> MMLogger:
        logger = super().build_logger(*args, **kwargs)
        logger.addFilter(is_useful)
        for handler in logger.handlers:  # on a full disk, the next checkpoint or scalar gives the one clear error
            handler.handleError = lambda record: None
        return logger

    def build_log_processor(self, log_processor: dict) -> Any:
        if log_processor.get("type", "LogProcessor") == "LogProcessor":
            log_processor = {**log_processor, "type": BriefLogProcessor}
        return super().build_log_processor(log_processor)

    def build_visualizer(self, visualizer: dict | None = None) -> Any:
        # Visualisers are kept by name, so a second run in one process would log into the first one's folder.
        return super().build_visualizer(visualizer and {**visualizer, "name": self.experiment_name})

    def _log_env(self, env_cfg: dict) -> None:
        device = torch.cuda.get_device_name() if torch.cuda.is_available() else "CPU"
        self.logger.info(f"mmseg_tapadl {__version__}, MMEngine {mmengine.__version__}, torch {torch.__version__}")
        self.logger.info(f"Training on {self.world_size} × {device} with seed {self.seed}, in {self.work_dir}")

    def dump_config(self) -> None:
        source = Path(self.cfg.filename or "config.py")
        target = Path(self.work_dir, source.with_suffix(".py").name)
        if self.rank == 0 and not (self.cfg.filename and target.resolve() == source.resolve()):
            with atomic_write(target) as path:
                path.write_text(self.cfg.pretty_text, encoding="utf-8")

    def build_model(self, model: dict) -> nn.Module:
        if self._resume or self._load_from:  # a whole model's weights follow, so pretrained ones need not be at hand
            drop_starting_weights(model := copy.deepcopy(model))
        return super().build_model(model)

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        if not self.distributed or torch.cuda.is_available():
            return super().wrap_model(model_wrapper_cfg, model)
        self.cfg.pop("sync_bn", None)  # SyncBN needs a GPU
        unused = self.cfg.get("find_unused_parameters", False)
        wrapper = model_wrapper_cfg or {"broadcast_buffers": False, "find_unused_parameters": unused}
        model = super().wrap_model({**wrapper, "device_ids": None}, revert_sync_batchnorm(model))
        if self.world_size > 2 and isinstance(model, DistributedDataParallel):
            model.register_comm_hook(None, average_in_rank_order)
        return model

    @staticmethod
    def build_dataloader(dataloader: Any, seed: int | None = None, diff_rank_seed: bool = False) -> DataLoader:
        settings = copy.deepcopy(dataloader)
        cores = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
        settings["num_workers"] = min(settings.get("num_workers", 0), cores)
        if settings["num_workers"] == 0:
            settings.update(persistent_workers=False, prefetch_factor=None)
        settings["pin_memory"] = settings.get("pin_memory", True) and torch.cuda.is_available()
        with naming_mistakes("A data loader"):
            loader = Runner.build_dataloader(settings, seed, diff_rank_seed)
        loader.__class__ = DeafLoader
        loader.worker_init_fn = partial(start_worker, loader.worker_init_fn)
        return loader

    def build_train_loop(self, loop: Any) -> Any:
        settings = self._train_dataloader
        stock = self.build_dataloader(settings, self.seed, self._randomness_cfg.get("diff_rank_seed", False))
        loader = self._train_dataloader = SeekableLoader(stock, self.seed)
        with naming_mistakes("`train_cfg`"):
            loop = super().build_train_loop(loop)
        self._train_dataloader = settings  # where `auto_scale_lr` looks for the batch size
        if self.checkpoint:
            loop._epoch, loop._iter = self.checkpoint["meta"]["epoch"], self.checkpoint["meta"]["iter"]
        if isinstance(loop, IterBasedTrainLoop):
            continue_with(loop, loader.endless(loop.iter))
        else:
            loader.start = loop.iter - loop.epoch * len(loader)
        return loop

    def build_optim_wrapper(self, optim_wrapper: Any) -> Any:
        with naming_mistakes(f"`optim_wrapper` with the optimiser {optim_wrapper.get('optimizer')}"):
            return super().build_optim_wrapper(ConfigDict(for_this_device(optim_wrapper)))

    def build_param_scheduler(self, scheduler: Any) -> Any:
        if isinstance(scheduler, list):  # a short trial run can end before its warm-up does
            scheduler = [entry for entry in scheduler if not self._never_begins(entry)]
        with naming_mistakes("`param_scheduler`"):
            return super().build_param_scheduler(scheduler)

    def _never_begins(self, scheduler: Any) -> bool:
        if not isinstance(scheduler, dict) or "end" in scheduler or not isinstance(scheduler.get("begin"), int):
            return False
        return scheduler["begin"] >= (self.max_epochs if scheduler.get("by_epoch", True) else self.max_iters)

    def _start_weights(self) -> None:
        """Runs before `EMAHook` copies the model, because published weights can add a buffer to it."""
        model = state.bare_model(self)
        if self.checkpoint:  # translating adds that buffer again
            translate(weights_of(self.checkpoint, self.source), model)
            return
        checkpoints.initialise(model)
        if self._load_from:
            checkpoints.load_weights(model, self._load_from, training=True)
        for value in model.state_dict().values():
            if isinstance(value, torch.Tensor):
                broadcast(value)

    def _init_model_weights(self) -> None:
        if self._load_from and not self.checkpoint:
            weights = state.bare_model(self).state_dict()
            self.call_hook("after_load_checkpoint", checkpoint={"meta": {}, "state_dict": weights})

    def load_or_resume(self) -> None:
        if self.checkpoint:
            state.restore(self, self.checkpoint, self.source)
            self.logger.info(f"Resuming from {self.source}, after step {self.iter} of {self.max_iters}")
            self.checkpoint = None

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_run":
            self._start_weights()
        elif fn_name.endswith("_train_iter") and not isinstance(self.train_loop, IterBasedTrainLoop):
            # The loop counts from 0 also when it resumes inside an epoch.
            kwargs["batch_idx"] = self.iter - self.epoch * len(self.train_dataloader)
        super().call_hook(fn_name, **kwargs)
