"""MMEngine's Runner, with our loader, checkpoints and weight loading in place of its own."""

import copy
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import mmengine
import torch
from mmengine.config import Config, ConfigDict
from mmengine.dist import broadcast
from mmengine.logging import MMLogger
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import AmpOptimWrapper, OptimWrapper, OptimWrapperDict
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import nn
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from mmseg_tapadl import checkpoints, devices
from mmseg_tapadl.attach.swap import mix_in
from mmseg_tapadl.checkpoints.loading import drop_untrained_tap
from mmseg_tapadl.checkpoints.reading import weights_of
from mmseg_tapadl.checkpoints.translate import adopt_constants
from mmseg_tapadl.compat.noise import is_useful
from mmseg_tapadl.compat.training import continue_with, sparing_output_folders, widen_deformable_attention
from mmseg_tapadl.config import total_batch, type_name
from mmseg_tapadl.datasets.stock import checked
from mmseg_tapadl.engine import state
from mmseg_tapadl.engine.distributed import average_in_rank_order
from mmseg_tapadl.engine.folder import write_config
from mmseg_tapadl.engine.loader import SeekableLoader
from mmseg_tapadl.engine.logs import BriefLogProcessor
from mmseg_tapadl.engine.restoring import position, restore
from mmseg_tapadl.engine.resuming import Start
from mmseg_tapadl.engine.seen import SeenImages
from mmseg_tapadl.engine.signals import SignalBlockingLoader
from mmseg_tapadl.engine.validation import ValidatesMixedSizes
from mmseg_tapadl.errors import InputError, naming_mistakes
from mmseg_tapadl.models.building import drop_starting_weights
from mmseg_tapadl.models.padding import pad_at_inference
from mmseg_tapadl.models.stock_losses import with_corrected_losses
from mmseg_tapadl.ops.backends import summary
from mmseg_tapadl.ranks import wait_for_all_ranks
from mmseg_tapadl.version import __version__

# Before and in these hooks one rank may list files, load a model or write results for much longer than another.
_AROUND_LONG_WORK = ("before_run", "before_train", "before_val_epoch", "after_val_epoch")


class CpuAmpOptimWrapper(OptimWrapper):
    """An optimiser wrapper for bfloat16 autocast on the CPU, which `AmpOptimWrapper` refuses. It scales no loss."""

    @contextmanager
    def optim_context(self, model: nn.Module) -> Iterator[None]:
        with super().optim_context(model), torch.autocast("cpu", dtype=torch.bfloat16):
            yield


class ResumableRunner(Runner):
    """A Runner that resumes exactly. Build it with `starting_at`. `facts` says where and in what precision it runs."""

    applies_own_settings = True  # `ema` and `unlabelled`, which our models refuse under any other Runner
    start: Start
    facts: dict[str, Any]
    seen: SeenImages
    recorded_config: dict[str, Any]
    _train_dataloader: Any

    @classmethod
    def starting_at(cls, start: Start, cfg: Config) -> "ResumableRunner":
        """A runner that continues from `start`, which `from_cfg` needs for the model and has no argument for."""
        return type(cls.__name__, (cls,), {"start": start}).from_cfg(cfg)  # type: ignore[attr-defined]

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
        visualizer = visualizer or {"type": "Visualizer"}
        backends = list(visualizer.get("vis_backends") or [])
        if "LocalVisBackend" not in map(type_name, backends):  # reports read its scalars.json
            backends.append({"type": "LocalVisBackend"})
        # Visualisers are kept by name, so a second run in one process would log into the first one's folder.
        return super().build_visualizer({**visualizer, "vis_backends": backends, "name": self.experiment_name})

    def _log_env(self, env_cfg: dict) -> None:
        self.logger.info(f"mmseg_tapadl {__version__}, MMEngine {mmengine.__version__}, torch {torch.__version__}")

    def _log_run(self) -> None:
        device, amp = devices.choose_device(), None
        if isinstance(self.optim_wrapper, AmpOptimWrapper | CpuAmpOptimWrapper):
            amp = getattr(self.optim_wrapper, "cast_dtype", torch.bfloat16) or torch.float16
        self.facts = dict(
            device=devices.device_name(device), processes=self.world_size, precision=devices.precision(device, amp)
        )
        self.logger.info(f"Training on {summary(self.model, device, amp, self.world_size)}")
        self.logger.info(f"Total batch {total_batch(self.cfg, self.world_size)}, seed {self.seed}, in {self.work_dir}")
        total = sum(each.numel() for each in self.model.parameters())
        trained = sum(each.numel() for each in self.model.parameters() if each.requires_grad)
        self.logger.info(f"Trained parameters: {trained:,} of {total:,} ({trained / total:.1%})")

    def dump_config(self) -> None:
        """Write nothing yet, as the run may still be refused."""

    def build_model(self, model: dict) -> nn.Module:
        if self._resume or self._load_from:  # a whole model's weights follow, so pretrained ones need not be at hand
            drop_starting_weights(model := copy.deepcopy(model))
        built = super().build_model(with_corrected_losses(model))
        if not any(each.requires_grad for each in built.parameters()):
            raise InputError("Every parameter is frozen, so nothing would train. Check `model.tune`.")
        widen_deformable_attention(built)
        mix_in(built, ValidatesMixedSizes)
        pad_at_inference(built)
        if content := self.start.checkpoint:
            record = checkpoints.record_of(content, self.start.source)
            drop_untrained_tap(built, weights_of(content, self.start.source), record)
        return built

    def wrap_model(self, model_wrapper_cfg: dict | None, model: nn.Module) -> nn.Module:
        wait_for_all_ranks()  # building the model may have downloaded weights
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
        if isinstance(settings["dataset"], dict):
            settings["dataset"] = checked(settings["dataset"])
        settings["num_workers"] = min(settings.get("num_workers", 0), devices.cores())
        if settings["num_workers"] == 0:
            settings.update(persistent_workers=False, prefetch_factor=None)
        settings["pin_memory"] = settings.get("pin_memory", True) and torch.cuda.is_available()
        with naming_mistakes("A data loader"):
            loader = Runner.build_dataloader(settings, seed, diff_rank_seed)
        loader.__class__ = SignalBlockingLoader
        return loader

    def build_train_loop(self, loop: Any) -> Any:
        settings = self._train_dataloader
        stock = self.build_dataloader(settings, self.seed, self._randomness_cfg.get("diff_rank_seed", False))
        loader = self._train_dataloader = SeekableLoader(stock, self.seed)
        with naming_mistakes("`train_cfg`"):
            loop = super().build_train_loop(loop)
        if self.start.checkpoint:
            loop._epoch, loop._iter = position(self.start, loop)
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

    def scale_lr(self, optim_wrapper: Any, auto_scale_lr: dict | None = None) -> None:
        """Scale the learning rate by the total batch. The stock rule leaves out gradient accumulation."""
        if auto_scale_lr and auto_scale_lr.get("enable"):
            batch, base = total_batch(self.cfg, self.world_size), auto_scale_lr["base_batch_size"]
            self.logger.info(f"The learning rate is scaled by {batch / base:g}, for a batch of {batch} and not {base}")
            for wrapper in optim_wrapper.values() if isinstance(optim_wrapper, OptimWrapperDict) else [optim_wrapper]:
                for group in wrapper.param_groups:
                    group["lr"] *= batch / base

    def build_evaluator(self, evaluator: Any) -> Any:
        with naming_mistakes("`val_evaluator`"), sparing_output_folders():
            return super().build_evaluator(evaluator)

    def _start_weights(self) -> None:
        """Load the starting weights. That comes before `EMAHook` copies the model, as they can add a buffer to it."""
        model = state.bare_model(self)
        if self.start.checkpoint:
            adopt_constants(model, weights_of(self.start.checkpoint, self.start.source))
            return
        checkpoints.initialise(model)
        if self._load_from:
            checkpoints.load_weights(model, self._load_from, training=True)
        wait_for_all_ranks()
        for value in model.state_dict().values():
            if isinstance(value, torch.Tensor):
                broadcast(value)

    def _init_model_weights(self) -> None:
        if self._load_from and not self.start.checkpoint:
            weights = state.bare_model(self).state_dict()
            self.call_hook("after_load_checkpoint", checkpoint={"meta": {}, "state_dict": weights})

    def load_or_resume(self) -> None:
        if self.start.checkpoint:
            restore(self, self.start)
            self.logger.info(f"Resuming from {self.start.source}, after step {self.iter} of {self.max_iters}")
            for change in self.start.changed:
                self.logger.warning(f"Changed as asked: {change}")
            self.start.checkpoint = None

    def call_hook(self, fn_name: str, **kwargs: Any) -> None:
        if fn_name == "before_run":
            self._log_run()
            self._start_weights()
            self.seen, self.recorded_config = SeenImages(self), state.recorded_config(self.cfg)
        elif fn_name.endswith("_train_iter") and not isinstance(self.train_loop, IterBasedTrainLoop):
            # The loop counts from 0 also when it resumes inside an epoch.
            kwargs["batch_idx"] = self.iter - self.epoch * len(self.train_dataloader)
        if fn_name in _AROUND_LONG_WORK:
            wait_for_all_ranks()
        super().call_hook(fn_name, **kwargs)
        if fn_name == "before_train" and self.rank == 0:
            write_config(self.cfg)
        if fn_name in _AROUND_LONG_WORK:
            wait_for_all_ranks()


def for_this_device(optim_wrapper: Mapping[str, Any]) -> dict[str, Any]:
    """An `optim_wrapper` config with the precision filled in, if it asks for `AmpOptimWrapper`.

    On a GPU, a config that sets `dtype` or `loss_scale` gets what it asks for.
    """
    settings = dict(optim_wrapper)
    if settings.get("type") not in ("AmpOptimWrapper", AmpOptimWrapper):
        return settings
    if not torch.cuda.is_available():
        kept = {key: value for key, value in settings.items() if key not in ("dtype", "loss_scale")}
        return {**kept, "type": CpuAmpOptimWrapper}
    if "dtype" in settings or "loss_scale" in settings:
        return settings
    if torch.cuda.is_bf16_supported(including_emulation=False):
        return {**settings, "dtype": "bfloat16", "loss_scale": {"enabled": False}}
    return {**settings, "dtype": "float16", "loss_scale": "dynamic"}
