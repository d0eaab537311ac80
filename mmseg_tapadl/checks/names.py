"""Keys that nothing reads, and types that do not exist or need another package."""

import inspect
import re
from collections.abc import Collection, Mapping
from typing import Any

from mmengine import registry
from mmengine.registry import DefaultScope
from mmseg.registry import MODELS

from mmseg_tapadl.config import blocks, default_scope, type_name
from mmseg_tapadl.config.keys import SETTINGS
from mmseg_tapadl.description import plain
from mmseg_tapadl.errors import InputError, optional, suggestion

_LOADER = "dataset sampler batch_sampler batch_size collate_fn drop_last worker_init_fn num_batch_per_epoch"
_WORKERS = "num_workers persistent_workers pin_memory prefetch_factor timeout multiprocessing_context in_order"
_MULTIPLIERS = "custom_keys bias_lr_mult dcn_offset_lr_mult bypass_duplicate force_default_settings"
# The keys of blocks that have no `type` or one of `_STOCK_TYPES`, by a regular expression for their place.
_KEYS = {
    "(train|val|test)_dataloader": f"{_LOADER} {_WORKERS}",
    "train_cfg": "by_epoch max_iters max_epochs val_begin val_interval dynamic_intervals",
    "(val|test)_cfg": "fp16",
    "optim_wrapper": "optimizer accumulative_counts clip_grad paramwise_cfg constructor dtype loss_scale use_fsdp",
    "auto_scale_lr": "enable base_batch_size",
    "randomness": "seed diff_rank_seed deterministic",
    "env_cfg": "tf32 cudnn_benchmark mp_cfg dist_cfg resource_limit",
    "env_cfg.mp_cfg": "mp_start_method opencv_num_threads",
    "env_cfg.dist_cfg": "backend timeout port",
    "ema": "momentum interval update_buffers begin_iter begin_epoch",
}
_STOCK_TYPES = (
    "",
    "IterBasedTrainLoop",
    "EpochBasedTrainLoop",
    "ValLoop",
    "TestLoop",
    "OptimWrapper",
    "AmpOptimWrapper",
)
# The same, where stock code passes over an unknown key and a user's own class may read one.
_STOCK_KEYS = {
    "model.test_cfg": "mode crop_size stride window_batch",
    "model.train_cfg": "sampler work_dir",  # which some stock configs set, to no effect
    "optim_wrapper.paramwise_cfg": f"{_MULTIPLIERS} bias_decay_mult norm_decay_mult flat_decay_mult dwconv_decay_mult",
    "optim_wrapper.paramwise_cfg.custom_keys..*": "lr_mult decay_mult lars_exclude fix_lr",
}
# Where a `type` is looked up. Data sets are checked as they are read.
_FOR_ANY_WORK = {
    r"model(\.(backbone|neck|head|data_preprocessor|(decode|auxiliary)_head(\.\d+)?))?": "MODELS",
    r"(tta_pipeline|test_dataloader\..*pipeline)(\.(\d+|transforms))+": "TRANSFORMS",
}
_FOR_TRAINING = {
    r"model\..*\.loss_decode(\.\d+)?": "MODELS",
    r"(train|val)_dataloader\..*pipeline(\.(\d+|transforms))+": "TRANSFORMS",
    r"(train|val)_dataloader\.sampler": "DATA_SAMPLERS",
    r"(train|val)_cfg": "LOOPS",
    r"val_evaluator(\.\d+)?": "METRICS",
    r"(default|custom)_hooks\.\w+": "HOOKS",
    r"param_scheduler(\.\d+)?": "PARAM_SCHEDULERS",
    r"optim_wrapper\.optimizer": "OPTIMIZERS",
    r"visualizer\.vis_backends\.\d+": "VISBACKENDS",
}
_SWALLOW_KEYS = ("CheckpointHook", "IoUMetric", "CityscapesMetric")  # into a `**kwargs` that nothing reads
_READ_BY_THE_RUNNER = {"HOOKS": ["priority"], "PARAM_SCHEDULERS": ["convert_to_iter_based"]}
_PACKAGES = {
    r"mmdet\..*|Mask2?FormerHead": "mmdet",
    "TensorboardVisBackend": "tensorboard",
    "WandbVisBackend": "wandb",
    "MLflowVisBackend": "mlflow",
    "ClearMLVisBackend": "clearml",
    "CityscapesMetric": "cityscapesscripts",
}


def is_stock_segmentor(config: Mapping[str, Any]) -> bool:
    return type_name(config.get("model")) in ("EncoderDecoder", "CascadeEncoderDecoder", "TapAdlEncoderDecoder")


def check_keys(config: Mapping[str, Any]) -> None:
    stock = {
        "model": is_stock_segmentor(config) and "Cascade" not in type_name(config["model"]),
        "optim_wrapper": "constructor" not in (config.get("optim_wrapper") or {}),
    }
    _check_hook_names(config)
    for key, block in blocks(config):
        for place, known in _KEYS.items():
            if re.fullmatch(place, key) and type_name(block) in _STOCK_TYPES and stock.get(key, True):
                _refuse_unknown(key, block, ["type", "_scope_", *known.split()])
        for place, known in _STOCK_KEYS.items():
            if re.fullmatch(place, key) and stock[key.partition(".")[0]]:
                suspects = [
                    name for name in block if not _own_head_reads(key, config) or suggestion(name, known.split())
                ]
                _refuse_unknown(key, suspects, [*known.split(), "_delete"])  # as one stock config misspells it


def check_types(config: Mapping[str, Any], training: bool) -> None:
    places = _FOR_ANY_WORK | _FOR_TRAINING if training else _FOR_ANY_WORK
    typed = [(key, block) for key, block in blocks(config) if "type" in block and key.partition(".")[0] in SETTINGS]
    for key, block in typed:
        if key.startswith("model") or (training and not key.startswith("test_")):
            for names, package in _PACKAGES.items():
                if any(re.fullmatch(names, name) for name in (str(block["type"]), type_name(block))):
                    optional(package, package, f"{block['type']}, in `{key}`,")
    foreign = tuple(f"{key}." for key, block in typed if type_name(block).startswith("Albu"))  # another library's names
    for key, block in typed:
        for place, kind in places.items():
            if re.fullmatch(place, key) and not key.startswith(foreign):
                scopes = [
                    outer["_scope_"] for path, outer in typed if "_scope_" in outer and f"{key}.".startswith(f"{path}.")
                ]
                _check_type(key, block, kind, scopes[-1] if scopes else default_scope(config))


def _own_head_reads(key: str, config: Mapping[str, Any]) -> bool:
    """Whether `key` may be read by a head of the user's, which is handed `model.train_cfg` and `model.test_cfg`."""
    if not (key.startswith("model.") and config.get("custom_imports")):
        return False
    head = {**MODELS.root.module_dict, **MODELS.module_dict}.get(type_name(config["model"].get("decode_head")))
    return not str(plain(head)).startswith(("mmseg.", "mmseg_tapadl."))


def _check_hook_names(config: Mapping[str, Any]) -> None:
    """Refuse a misspelt default hook, which shows by its missing `type`. The checkpoint hook may go without one."""
    hooks = config.get("default_hooks") or {}
    untyped = [name for name, hook in hooks.items() if isinstance(hook, Mapping) and "type" not in hook]
    _refuse_unknown("default_hooks", untyped, [*(hooks.keys() - untyped), "checkpoint"])


def _check_type(key: str, block: Mapping[str, Any], kind: str, scope: str) -> None:
    with DefaultScope.overwrite_default_scope(scope), getattr(registry, kind).switch_scope_and_registry(None) as known:
        member = known.get(block["type"]) if isinstance(block["type"], str) else block["type"]
    if member is None:
        hint = suggestion(block["type"], [*known.module_dict, *known.root.module_dict])
        raise InputError(
            f"`{key}.type` is {block['type']!r}, which is unknown.{hint} For a class of your own, name its module in "
            "`custom_imports`."
        )
    if inspect.isclass(member):
        parameters = inspect.signature(member).parameters
        if type_name(block) in _SWALLOW_KEYS or all(each.kind != each.VAR_KEYWORD for each in parameters.values()):
            _refuse_unknown(key, block, [*parameters, "type", "_scope_", *_READ_BY_THE_RUNNER.get(kind, ())])


def _refuse_unknown(key: str, names: Collection[str], known: Collection[str]) -> None:
    for name in names:
        if name not in known:
            raise InputError(f"`{key}.{name}` is unknown.{suggestion(name, known) or ' Remove it.'}")
