"""Whether the parts that `model.tune` freezes have pretrained weights."""

import copy
from typing import Any

import torch
from mmengine.config import Config
from mmengine.registry import MODELS

from mmseg_tapadl.checkpoints import initialise
from mmseg_tapadl.config import blocks, scope_of
from mmseg_tapadl.config.keys import starts_from_file
from mmseg_tapadl.errors import InputError, naming_mistakes


def check_pretrained(cfg: Config) -> None:
    """Refuse a new run that would freeze random weights.

    A backbone for which the config names no weights may load its own. It is built twice, to see if they come out equal.
    """
    model = cfg.model
    if not isinstance(model.get("tune"), dict) or cfg.get("load_from") or _names_weights(model.get("init_cfg")):
        return
    if not model.tune.get("head", True) and not _names_weights([model.get("decode_head"), model.get("head")]):
        raise InputError(
            "`model.tune.head=False` freezes the head, which has no trained weights and so would stay random. Name a "
            "whole model's weights in `load_from`, or set `model.tune.head=True`."
        )
    if model.get("pretrained") or _names_weights(model.get("backbone")):
        return
    first, second = _backbone_weights(cfg), _backbone_weights(cfg)
    random = sum(one.numel() for one, other in zip(first, second, strict=True) if not torch.equal(one, other))
    if 2 * random > sum(one.numel() for one in first):
        raise InputError(
            "`model.tune` freezes the backbone, which has no pretrained weights and so would stay random. Name them "
            "in `model.backbone.init_cfg` or `load_from`, or set `model.tune=None` to train all weights."
        )


def _names_weights(settings: Any) -> bool:
    return any(
        block.get("checkpoint") if starts_from_file(block) else block.get("pretrained") or block.get("checkpoint_path")
        for _, block in blocks(settings)
    )


def _backbone_weights(cfg: Config) -> list[torch.Tensor]:
    with scope_of(cfg), naming_mistakes("`model.backbone`"):
        backbone: Any = MODELS.build(copy.deepcopy(cfg.model["backbone"]))
        if hasattr(backbone, "init_weights"):
            initialise(backbone)
    return list(backbone.parameters())
