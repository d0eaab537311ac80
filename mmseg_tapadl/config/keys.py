"""Which keys of a config are settings, which name places, and which decide what training learns."""

from collections.abc import Iterator, Mapping
from contextlib import AbstractContextManager
from typing import Any

from mmengine.config import Config
from mmengine.registry import DefaultScope

from mmseg_tapadl.description import plain

LOADERS = ("train_dataloader", "val_dataloader", "test_dataloader")
# The top-level keys that something reads. Any other is a variable of the config file.
SETTINGS = (
    *(f"{split}_{part}" for split in ("train", "val", "test") for part in ("dataloader", "cfg")),
    *("val_evaluator", "test_evaluator", "tta_model", "tta_pipeline", "benchmark", "weights", "unlabelled"),
    *("model", "data_preprocessor", "load_from", "compile", "sync_bn", "model_wrapper_cfg", "find_unused_parameters"),
    *("optim_wrapper", "param_scheduler", "auto_scale_lr", "total_batch", "randomness", "activation_checkpointing"),
    *("default_hooks", "custom_hooks", "custom_imports", "custom_imports_path", "default_scope", "env_cfg"),
    *("work_dir", "experiment_name", "launcher", "resume", "log_level", "log_processor", "visualizer"),
    *("efficient_conv_bn_eval", "ema", "allow_test_photos"),
)
# The images and labels that these lead to are described by their content.
_PLACES = ("data_root", "acdc_root", "data_prefix", "ann_file", "holdout_file", "backend_args", "file_client_args")
_WORKERS = ("num_workers", "persistent_workers", "pin_memory", "prefetch_factor", "timeout")
# What may differ between two runs that train the same weights.
_BESIDE_TRAINING = {
    *(key for key in SETTINGS if key.startswith(("val_", "test_", "tta_"))),
    *("benchmark", "weights", "total_batch", "custom_imports_path", "load_from", "compile", "find_unused_parameters"),
    *("work_dir", "experiment_name", "launcher", "resume", "log_level", "log_processor", "visualizer"),
    *(f"default_hooks.{name}" for name in ("logger", "checkpoint", "timer", "visualization")),
    *(f"env_cfg.{name}" for name in ("mp_cfg", "dist_cfg", "cudnn_benchmark", "resource_limit")),
    *(f"train_cfg.{name}" for name in ("val_interval", "val_begin", "dynamic_intervals")),
    *(f"train_dataloader.{name}" for name in _WORKERS),
    *("model.test_cfg", "model.compile_backbone", "activation_checkpointing", "allow_test_photos"),
    *("unlabelled.photos", "unlabelled.teacher"),  # places, whose content the teacher's hook compares
}
_MEMORY = ("recompute", "with_cp")


def is_classification(cfg: Config | Mapping[str, Any]) -> bool:
    """Whether this is an MMPretrain config. Everything else is segmentation."""
    return cfg.get("default_scope") == "mmpretrain"


def default_scope(cfg: Config | Mapping[str, Any]) -> str:
    return cfg.get("default_scope") or "mmseg"


def scope_of(cfg: Config) -> AbstractContextManager:
    """A context in which the registries look a `type` up as this config means it."""
    return DefaultScope.overwrite_default_scope(default_scope(cfg))


def loader_of(cfg: Config | Mapping[str, Any]) -> dict:
    """The settings of the loader that is scored. Empty if the config has none."""
    return cfg.get("test_dataloader") or cfg.get("val_dataloader") or {}


def blocks(value: Any, key: str = "") -> Iterator[tuple[str, Any]]:
    """Every dict within a piece of a config, outermost first, with its dotted key. It may be changed on the way."""
    if isinstance(value, Mapping):
        yield key, value
    if isinstance(value, Mapping | list | tuple):
        for name, item in list(value.items() if isinstance(value, Mapping) else enumerate(value)):
            yield from blocks(item, f"{key}.{name}".removeprefix("."))


def type_name(block: Any) -> str:
    """The bare name of a block's `type`, which may be a class or have a scope in front. Empty if there is none.

    Of what is already built, such as a pipeline's step, it is the name of the class.
    """
    kind = "" if block is None else block.get("type", "") if isinstance(block, Mapping) else type(block)
    return str(plain(kind)).rpartition(".")[2]


def starts_from_file(block: Mapping[str, Any]) -> bool:
    return type_name(block) in ("Pretrained", "PretrainedInit")


def without_places(value: Any) -> Any:
    """A copy of a piece of a config without the paths of its data."""
    if isinstance(value, Mapping):
        return {key: without_places(item) for key, item in value.items() if key not in _PLACES}
    return type(value)(map(without_places, value)) if isinstance(value, list | tuple) else value


def total_batch(config: Config | Mapping[str, Any], processes: int) -> int:
    """The number of images behind one step of the optimiser."""
    loader = config["train_dataloader"]
    batch = loader.get("batch_size", 1)
    return processes * batch * (config.get("optim_wrapper") or {}).get("accumulative_counts", 1)


def training_settings(config: Mapping[str, Any]) -> dict[str, Any]:
    """The `config` section of a training's description. The starting weights have a section of their own."""
    # A user's own hook may read any variable. Text is left out, because it is mostly paths.
    own = config.get("custom_imports")
    numbers = [key for key, value in config.items() if own and isinstance(value, int | float)]
    settings = without_places(plain({key: config[key] for key in config if key in (*SETTINGS, *numbers)}))
    for key, block in blocks(settings):
        for name in list(block):
            if f"{key}.{name}".removeprefix(".") in _BESIDE_TRAINING or name in _MEMORY or _is_start(name, block[name]):
                del block[name]
    optim_wrapper = settings.get("optim_wrapper") or {}
    for block, name, default in (
        (optim_wrapper, "type", "OptimWrapper"),
        (settings.get("train_dataloader") or {}, "collate_fn", {"type": "default_collate"}),
        (settings.get("env_cfg") or {}, "tf32", True),
    ):
        if block.get(name) == default:
            del block[name]
    return {key: value for key, value in settings.items() if value not in ({}, [])}


def _is_start(name: str, value: Any) -> bool:
    if name == "init_cfg":
        return any(starts_from_file(block) for _, block in blocks(value))
    return name in ("pretrained", "checkpoint_path") and isinstance(value, str)
