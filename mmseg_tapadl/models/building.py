"""From a config to a model."""

import copy
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import torch
from mmengine.config import Config
from mmengine.model import revert_sync_batchnorm
from mmengine.registry import MODELS, DefaultScope, init_default_scope

from mmseg_tapadl.checkpoints import read_checkpoint, record_of
from mmseg_tapadl.checkpoints.loading import load_content
from mmseg_tapadl.checkpoints.reading import SETS, sets_of
from mmseg_tapadl.compat.training import widen_deformable_attention
from mmseg_tapadl.config import blocks, default_scope, load_config, scope_of, type_name
from mmseg_tapadl.config.keys import starts_from_file
from mmseg_tapadl.errors import InputError, check_choice, naming_mistakes
from mmseg_tapadl.models.recorded import config_of, require_same_model
from mmseg_tapadl.models.stock_losses import with_corrected_losses


def load_model(
    config: str | Path | Config | None,
    checkpoint: str | Path,
    device: str | torch.device = "cpu",
    *,
    weights: str | None = None,
    accept_changes: bool = False,
    options: Mapping[str, Any] | None = None,
) -> Any:
    """Any MMSegmentation or MMPretrain model with its weights, in evaluation mode.

    Nothing but `checkpoint` is downloaded, no code in it runs, and weights that do not fit are an error.
    The model keeps its config as `cfg`, and what the checkpoint says about itself as `record`.

    Args:
        config: a file, the name of a shipped config, a `Config`, or None for the one in the checkpoint.
        checkpoint: a file, a training folder or an address, in our layout or a published one.
        weights: "plain" or "averaged". By default the config's `weights`, or else the plain ones, if the file has both.
        accept_changes: go on although the config normalises or computes otherwise than in training.
        options: overrides of the config, as `--cfg-options` gives them.
    """
    cfg = None if config is None else load_config(config, options)
    content = read_checkpoint(checkpoint)
    if cfg is None:
        cfg = load_config(config_of(record_of(content, checkpoint), checkpoint), options)
    wanted = weights or cfg.get("weights") or "plain"
    check_choice("weights", wanted, SETS)
    if weights and weights not in sets_of(content):
        raise InputError(f"{checkpoint} holds no {weights} weights. Drop --weights to use those that it has.")
    model = build_model(cfg)
    model.record = load_content(model, content, checkpoint, training=False, ema=wanted == "averaged")
    if not accept_changes:
        require_same_model(model.record, cfg, checkpoint)
    model.dataset_meta = model.record.dataset_meta
    return model.to(device).eval()


def build_model(cfg: Config) -> Any:
    """The config's model for one process, with no weights loaded."""
    if "model" not in cfg:
        raise InputError(f"The config {cfg.filename} has no `model`.")
    if DefaultScope.get_current_instance() is None:
        init_default_scope(default_scope(cfg))  # for the caller's transforms
    settings = copy.deepcopy(cfg.model)
    if cfg.get("data_preprocessor"):
        settings.setdefault("data_preprocessor", copy.deepcopy(cfg.data_preprocessor))
    settings.pop("tune", None)  # adapters are merged into the weights as those are read
    drop_starting_weights(settings, keep_init_cfg=True)
    with scope_of(cfg), naming_mistakes("The config's `model`"):
        model = revert_sync_batchnorm(MODELS.build(with_corrected_losses(settings)))
    widen_deformable_attention(model)
    model.cfg = cfg
    return model


def drop_starting_weights(settings: Any, keep_init_cfg: bool = False) -> None:
    """Make a model's config name no starting weights.

    timm fetches its own as the model is built. The others, which `keep_init_cfg` spares, wait for `init_weights()`.
    """
    for _, block in blocks(settings):
        if type_name(block) in ("TIMMBackbone", "TimmEncoder"):
            block.update(pretrained=False, checkpoint_path="")
        elif not keep_init_cfg and starts_from_file(block):
            block["checkpoint"] = None
        elif not keep_init_cfg and isinstance(block.get("pretrained"), str):
            block["pretrained"] = None
