"""From a config to a model."""

import copy
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope, init_default_scope

from mmseg_tapadl.checkpoints import load_weights
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError, naming_mistakes


def load_model(config: str | Path | Config, checkpoint: str | Path, device: str | torch.device = "cpu") -> Any:
    """Any MMSegmentation or MMPretrain model with its weights, in evaluation mode.

    Nothing but `checkpoint` is downloaded, no code in it runs, and weights that do not fit are an error.

    Args:
        config: a file, the name of a shipped config, or a `Config`. The model keeps it as `cfg`.
        checkpoint: a file or an address, in our layout or a published one.
    """
    model = build_model(load_config(config))
    meta = load_weights(model, checkpoint, training=False)
    model.dataset_meta = meta.get("dataset_meta") or {}
    return model.to(device).eval()


def build_model(cfg: Config) -> Any:
    """The config's model for one process, with no weights loaded."""
    if "model" not in cfg:
        raise InputError(f"The config {cfg.filename} has no `model`.")
    scope = cfg.get("default_scope") or "mmseg"
    if DefaultScope.get_current_instance() is None:
        init_default_scope(scope)  # for the caller's transforms
    settings = copy.deepcopy(cfg.model)
    if cfg.get("data_preprocessor"):
        settings.setdefault("data_preprocessor", copy.deepcopy(cfg.data_preprocessor))
    drop_starting_weights(settings, keep_init_cfg=True)
    with DefaultScope.overwrite_default_scope(scope), naming_mistakes("The config's `model`"):
        model = revert_sync_batchnorm(MODELS.build(settings))
    model.cfg = cfg
    return model


def drop_starting_weights(settings: Any, keep_init_cfg: bool = False) -> None:
    """Make a model's config name no starting weights.

    timm fetches its own as the model is built. The others, which `keep_init_cfg` spares, wait for `init_weights()`.
    """
    if not isinstance(settings, dict | list):
        return
    for item in settings.values() if isinstance(settings, dict) else settings:
        drop_starting_weights(item, keep_init_cfg)
    if isinstance(settings, list):
        return
    if str(settings.get("type")).endswith("TIMMBackbone"):
        settings.update(pretrained=False, checkpoint_path="")
    elif not keep_init_cfg and settings.get("type") == "Pretrained":
        settings["checkpoint"] = None
    elif not keep_init_cfg and isinstance(settings.get("pretrained"), str):
        settings["pretrained"] = None
