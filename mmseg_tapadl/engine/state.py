"""A run's state as a checkpoint: MMEngine's layout, holding only what `torch.load(weights_only=True)` accepts."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

import mmengine
import numpy as np
import torch
from mmengine.dist import all_reduce
from mmengine.model import is_model_wrapper
from mmengine.runner import IterBasedTrainLoop, Runner
from torch import nn

from mmseg_tapadl.errors import InputError
from mmseg_tapadl.version import __version__

FORMAT_VERSION = 1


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


def capture(runner: Runner, meta: Mapping[str, Any], *, optimizer: bool, schedulers: bool) -> dict[str, Any]:
    """The checkpoint of `runner`. `meta` holds at least the finished `epoch` and `iter` counts."""
    model = bare_model(runner)
    _require_finite(model, meta["iter"])
    checkpoint = {
        "meta": {
            **meta,
            "format_version": FORMAT_VERSION,
            "mmseg_tapadl_version": __version__,
            "mmengine_version": mmengine.__version__,
            "cfg": runner.cfg.pretty_text,  # for people and stock tools: we never run it
            "seed": runner.seed,
            "experiment_name": runner.experiment_name,
            "dataset_meta": getattr(runner.train_dataloader.dataset, "metainfo", {}),
            "settings": _settings(runner),
        },
        "state_dict": model.state_dict(),
        # The stock Runner needs this key to resume. The log history stays in the log files.
        "message_hub": {"log_scalars": {}, "runtime_info": {"cfg": runner.cfg.pretty_text}, "resumed_keys": {}},
    }
    if optimizer:
        checkpoint["optimizer"] = runner.optim_wrapper.state_dict()
        if is_accumulating(runner):
            checkpoint["gradients"] = {name: parameter.grad for name, parameter in model.named_parameters()}
    if schedulers and runner.param_schedulers:
        checkpoint["param_schedulers"] = _each_scheduler(runner.param_schedulers)
    runner.call_hook("before_save_checkpoint", checkpoint=checkpoint)
    return plain(checkpoint)


def require_resumable(checkpoint: Mapping[str, Any], source: str) -> None:
    meta = checkpoint.get("meta") or {}
    if meta.get("format_version", 0) > FORMAT_VERSION:
        raise InputError(f"{source} was written by a newer mmseg_tapadl. Upgrade to resume from it.")
    if not ({"state_dict", "optimizer"} <= checkpoint.keys() and {"epoch", "iter", "seed"} <= meta.keys()):
        raise InputError(
            f"{source} lacks the optimiser or the step, so it cannot be resumed. To start a new run from its weights, "
            "use another --work-dir and --cfg-options load_from=FILE."
        )


def restore(runner: Runner, checkpoint: dict[str, Any], source: str) -> None:
    """Load everything but the position and the seed, which the runner was built with."""
    _compare_settings(runner, checkpoint["meta"].get("settings", {}), source)
    model = bare_model(runner)
    if not checkpoint["optimizer"].get("loss_scaler"):  # a scaler that was off has no state to give one that is on
        checkpoint["optimizer"].pop("loss_scaler", None)
    try:
        runner.call_hook("after_load_checkpoint", checkpoint=checkpoint)
        model.load_state_dict(checkpoint["state_dict"])
        runner.optim_wrapper.load_state_dict(checkpoint["optimizer"])
        _load_schedulers(runner.param_schedulers or [], checkpoint.get("param_schedulers", []))
    except (KeyError, RuntimeError, ValueError) as error:
        raise InputError(
            f"{source} does not fit this config. Resume with the config that wrote it, or choose another --work-dir. "
            f"{str(error)[:1000]}"
        ) from error
    for name, parameter in model.named_parameters():
        if (gradient := checkpoint.get("gradients", {}).get(name)) is not None:
            parameter.grad = gradient.to(parameter.device)


def plain(value: Any) -> Any:
    """`value` as CPU tensors and built-in types. An object of any other kind becomes its name."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu()
    if isinstance(value, np.ndarray | np.generic):
        return plain(value.tolist())
    if value is None or type(value) in (bool, int, float, str):
        return value
    if isinstance(value, Counter):  # MultiStepLR's milestones
        return Counter(plain(dict(value)))
    if hasattr(value, "_metadata"):  # a state dict, with the versions by which modules convert old keys
        converted = type(value)((key, plain(item)) for key, item in value.items())
        converted._metadata = value._metadata
        return converted
    if isinstance(value, Mapping):
        return {plain(key): plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple | set | range):
        return (tuple if isinstance(value, tuple) else list)(plain(item) for item in value)
    return str(getattr(value, "__qualname__", value))


def _each_scheduler(schedulers: list | dict) -> Any:
    if isinstance(schedulers, dict):
        return {name: _each_scheduler(group) for name, group in schedulers.items()}
    # A scheduler's functions are rebuilt from the config.
    return [{key: item for key, item in each.state_dict().items() if not callable(item)} for each in schedulers]


def _load_schedulers(schedulers: list | dict, states: Any) -> None:
    if isinstance(schedulers, dict):
        for name, group in schedulers.items():
            _load_schedulers(group, states[name])
    elif len(schedulers) != len(states):
        raise ValueError(f"It holds {len(states)} schedulers, and `param_scheduler` has {len(schedulers)}.")
    else:
        for scheduler, state in zip(schedulers, states, strict=True):
            scheduler.load_state_dict(state)


def _require_finite(model: nn.Module, step: int) -> None:
    """A bad gradient shows in the loss only one step later, when it could have replaced the last good checkpoint."""
    bad = [name for name, parameter in model.named_parameters() if not parameter.isfinite().all()]
    bad += [name for name, buffer in model.named_buffers() if buffer.isnan().any()]  # a mask may hold infinities
    if bad:
        raise InputError(
            f"The weights are not finite after step {step}, starting with {bad[0]}, so they were not saved. "
            "Earlier checkpoints are intact. Lower the learning rate or set `optim_wrapper.clip_grad`."
        )


def _settings(runner: Runner) -> dict[str, Any]:
    loader = runner.train_dataloader
    return {
        "processes": runner.world_size,
        "batch_size": loader.batch_size,
        "samples": len(loader.dataset),
        "batches": len(loader),
        "optimizer": plain(runner.cfg.optim_wrapper.get("optimizer")),
        "param_scheduler": plain(runner.cfg.get("param_scheduler")),
    }


def _compare_settings(runner: Runner, saved: Mapping[str, Any], source: str) -> None:
    now = _settings(runner)
    changed = [name for name in now if saved.get(name, now[name]) != now[name]]
    if "batches" in changed and not isinstance(runner.train_loop, IterBasedTrainLoop):
        raise InputError(
            f"An epoch had {saved['batches']} batches in {source} and has {now['batches']} now, which would shift the "
            "schedule. Resume with the same data and total batch size."
        )
    for name in changed:
        if name in ("optimizer", "param_scheduler"):
            runner.logger.warning(f"The config's `{name}` has changed, but the checkpoint's applies: {saved[name]}")
        elif name != "batches":
            runner.logger.warning(f"{name}: {saved[name]} before, {now[name]} now. The run will see other batches.")
