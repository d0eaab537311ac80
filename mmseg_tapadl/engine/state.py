"""A run's state as a checkpoint: MMEngine's layout, holding only what `torch.load(weights_only=True)` accepts."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import mmengine
import torch
from mmengine.config import Config
from mmengine.dist import all_reduce
from mmengine.model import is_model_wrapper
from mmengine.optim import OptimWrapperDict
from mmengine.runner import Runner
from torch import nn

from mmseg_tapadl.checkpoints.record import FORMAT_VERSION, config_text
from mmseg_tapadl.datasets.annotations.split_record import inline_holdouts
from mmseg_tapadl.description import plain, portable
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.recorded import config_to_record
from mmseg_tapadl.version import __version__


def bare_model(runner: Runner) -> nn.Module:
    return runner.model.module if is_model_wrapper(runner.model) else runner.model


def is_accumulating(runner: Runner) -> bool:
    """Whether gradients are waiting for an optimiser step."""
    counts = getattr(runner.optim_wrapper, "_accumulative_counts", 1)
    return counts > 1 and not runner.optim_wrapper.should_update()


def share_pending_gradients(runner: Runner) -> None:
    """Average the waiting gradients over ranks now, as the next step would, so that one rank can save them."""
    if is_accumulating(runner):
        for parameter in runner.model.parameters():
            if parameter.grad is not None:
                all_reduce(parameter.grad, op="mean")


def optimised_names(runner: Runner) -> list[str]:
    """The optimiser's parameters, in the order in which it numbers them."""
    names = {parameter: name for name, parameter in bare_model(runner).named_parameters()}
    groups = [] if isinstance(runner.optim_wrapper, OptimWrapperDict) else runner.optim_wrapper.optimizer.param_groups
    return [names.get(parameter, "") for group in groups for parameter in group["params"]]


def recorded_config(cfg: Config) -> dict[str, Any]:
    """The config as checkpoints keep it. This reads files, so call it as the run starts, where it may still fail."""
    config = cfg.to_dict()
    inline_holdouts(config)
    return config_to_record(config)


def capture(runner: Runner, meta: Mapping[str, Any], *, optimizer: bool, schedulers: bool) -> dict[str, Any]:
    """The checkpoint of `runner`. `meta` holds at least the finished `epoch` and `iter` counts.

    It may be passed on, so it holds no folder of this machine.
    """
    model, config = bare_model(runner), runner.recorded_config
    text = config_text(config)
    _require_finite(model, meta["iter"])
    checkpoint: dict[str, Any] = {
        "meta": {
            **meta,
            "format_version": FORMAT_VERSION,
            "mmseg_tapadl_version": __version__,
            "mmengine_version": mmengine.__version__,
            "cfg": text,  # for people and stock tools: we never run it
            "seed": runner.seed,
            "dataset_meta": portable(dict(getattr(runner.train_dataloader.dataset, "metainfo", {}))),
            "plain_config": config,
            "description": runner.start.description,
            "changes": runner.start.changes,
            "batches": len(runner.train_dataloader),
            "training": _facts(runner),
            "seen": runner.seen.listed(meta.get("best", {}).get("metric")),
        },
        "state_dict": model.state_dict(),
        # The stock Runner needs this key to resume. The log history stays in the log files.
        "message_hub": {"log_scalars": {}, "runtime_info": {"cfg": text}, "resumed_keys": {}},
    }
    if optimizer:
        checkpoint["optimizer"] = runner.optim_wrapper.state_dict()
        checkpoint["optimised"] = optimised_names(runner)
        if is_accumulating(runner):
            checkpoint["gradients"] = {name: parameter.grad for name, parameter in model.named_parameters()}
    if schedulers and runner.param_schedulers:
        checkpoint["param_schedulers"] = _each_scheduler(runner.param_schedulers)
    runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
    return _storable(checkpoint)


def _facts(runner: Runner) -> dict[str, Any]:
    """What a reader of the scores should know of the run. Hooks may add to it."""
    resembles = {group for module in runner.model.modules() for group in getattr(module, "resembles", ())}
    facts = {**runner.facts, "resembles": sorted(resembles | runner.seen.resembles)}
    if "train/adl_active" in runner.message_hub.log_scalars:
        facts["adl_active"] = runner.message_hub.get_scalar("train/adl_active").mean(runner.log_processor.window_size)
    return facts


def _storable(value: Any) -> Any:
    """`value` as CPU tensors and built-in types. Unlike `plain`, it keeps tensors, tuples and numbers as keys."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, Counter):  # MultiStepLR's milestones
        return Counter(_storable(dict(value)))
    if hasattr(value, "_metadata"):  # a state dict, with the versions by which modules convert old keys
        converted = type(value)((key, _storable(item)) for key, item in value.items())
        converted._metadata = value._metadata
        return converted
    if isinstance(value, Mapping):
        return {_storable(key): _storable(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range):
        return (tuple if isinstance(value, tuple) else list)(_storable(item) for item in value)
    value = plain(value)  # which lets a subclass, such as an enum, pass
    return next((kind(value) for kind in (bool, int, float, str) if isinstance(value, kind)), value)


def _each_scheduler(schedulers: list | dict) -> Any:
    if isinstance(schedulers, dict):
        return {name: _each_scheduler(group) for name, group in schedulers.items()}
    # A scheduler's functions are rebuilt from the config.
    return [{key: item for key, item in each.state_dict().items() if not callable(item)} for each in schedulers]


def _require_finite(model: nn.Module, step: int) -> None:
    """A bad gradient shows in the loss only one step later, when it could have replaced the last good checkpoint."""
    bad = [name for name, parameter in model.named_parameters() if not parameter.isfinite().all()]
    bad += [name for name, buffer in model.named_buffers() if buffer.isnan().any()]  # a mask may hold infinities
    if bad:
        raise InputError(
            f"The weights are not finite after step {step}, starting with {bad[0]}, so they were not saved. "
            "Earlier checkpoints are intact. Lower the learning rate or set `optim_wrapper.clip_grad`."
        )
