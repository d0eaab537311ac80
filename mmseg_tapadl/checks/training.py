"""Whether a config's loop, samplers, schedule and checkpoints fit each other."""

from collections.abc import Mapping
from typing import Any

from mmseg_tapadl.config import blocks, total_batch, type_name
from mmseg_tapadl.errors import InputError


def counts_epochs(train_cfg: Mapping[str, Any]) -> bool:
    return train_cfg.get("by_epoch", "max_iters" not in train_cfg and "Iter" not in type_name(train_cfg))


def check_training(config: Mapping[str, Any], name: str, processes: int | None) -> None:
    missing = [key for key in ("model", "train_dataloader", "train_cfg", "optim_wrapper") if not config.get(key)]
    if missing:
        raise InputError(f"{name} cannot be trained: it sets no {', '.join(missing)}.")
    in_epochs = counts_epochs(config["train_cfg"])
    for loader in ["val_dataloader", "train_dataloader"] if in_epochs else ["val_dataloader"]:
        if type_name((config.get(loader) or {}).get("sampler")) == "InfiniteSampler":
            raise InputError(f"An epoch over InfiniteSampler never ends. Set `{loader}.sampler.type=DefaultSampler`.")
    validation = config.get("val_dataloader") or {}
    if validation.get("drop_last") and validation.get("batch_size", 1) > 1:
        raise InputError("`val_dataloader.drop_last` would leave images out of the score. Set it to False.")
    saving = (config.get("default_hooks") or {}).get("checkpoint") or {}
    if not in_epochs and saving.get("by_epoch", True) and saving.get("interval", -1) > 0:
        raise InputError(
            "This run is iteration-based, so it would never save. Set `default_hooks.checkpoint.by_epoch=False`."
        )
    hooks = [type_name(hook) for _, hook in blocks(config.get("custom_hooks"))]
    if config.get("ema") is not None and "EMAHook" in hooks:
        raise InputError("`ema` is set, and `custom_hooks` has an EMAHook too. Keep one of them.")
    if config.get("activation_checkpointing") and config["model"].get("tune") is not None:
        raise InputError(
            "`activation_checkpointing` gives no gradient behind a frozen input, so `model.tune` would train nothing "
            "in the backbone. Remove it, and use the backbone's own `with_cp`."
        )
    scaling = config.get("auto_scale_lr") or {}
    if scaling.get("enable") and "base_batch_size" not in scaling:
        raise InputError(
            "`auto_scale_lr` needs `base_batch_size`, the total batch that the learning rate is meant for."
        )
    _check_schedule(config, in_epochs)
    if processes:
        check_total_batch(config, processes)


def check_total_batch(config: Mapping[str, Any], processes: int) -> None:
    wanted, real = config.get("total_batch"), total_batch(config, processes)
    if wanted not in (None, real):
        raise InputError(
            f"`total_batch` is {wanted}, but this run's would be {real}, on {processes} process(es). Change their "
            "number, `train_dataloader.batch_size` or `optim_wrapper.accumulative_counts`, or change `total_batch`."
        )


def _check_schedule(config: Mapping[str, Any], in_epochs: bool) -> None:
    length_key = "max_epochs" if in_epochs else "max_iters"
    length = config["train_cfg"].get(length_key, 0)
    entries = [entry for entry in blocks(config.get("param_scheduler"), "param_scheduler") if "type" in entry[1]]
    for key, entry in entries:
        kind, by_epoch = type_name(entry), entry.get("by_epoch", True)
        if by_epoch and not in_epochs and not entry.get("convert_to_iter_based") and "Plateau" not in kind:
            raise InputError(f"This run is iteration-based, so `{key}` would never act. Set `{key}.by_epoch=False`.")
        to_zero = (
            kind in ("PolyLR", "CosineAnnealingLR") and not entry.get("eta_min") and not entry.get("eta_min_ratio")
        )
        end = entry.get("end", length)
        last = all(other.get("begin", 0) < end for _, other in entries) and entry.get("T_max", end) <= end
        if to_zero and last and by_epoch == in_epochs and end < length:
            raise InputError(
                f"`{key}.end` is {end} and `train_cfg.{length_key}` is {length}, so the rest would run at a learning "
                f"rate of 0. Set `{key}.end={length}`."
            )
