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
from mmseg_tapadl.errors import InputError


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
    backbone = settings.get("backbone") or {}
    if str(backbone.get("type")).endswith("TIMMBackbone"):
        backbone.update(pretrained=False, checkpoint_path="")
    with DefaultScope.overwrite_default_scope(scope):
        model = revert_sync_batchnorm(MODELS.build(settings))
    model.cfg = cfg
    return model
