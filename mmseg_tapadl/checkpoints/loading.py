"""Putting weights into a model. What does not fit is an error, with the few exceptions that a training start needs."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from mmengine.logging import print_log
from mmengine.model import is_model_wrapper
from torch import nn

from mmseg_tapadl.checkpoints.layouts.keys import under
from mmseg_tapadl.checkpoints.layouts.segformer import EPS
from mmseg_tapadl.checkpoints.reading import Weights, choose_set, read_checkpoint, weights_of
from mmseg_tapadl.checkpoints.record import ModelRecord, record_of
from mmseg_tapadl.checkpoints.resizing import resize_position_tables
from mmseg_tapadl.checkpoints.translate import adopt_constants, translate, translate_backbone
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers.low_rank import DOWN, UP

_OPTIONAL = ("num_batches_tracked", DOWN, UP)
_TAP = re.compile(r"(^|\.)tap\.")
_CLASSIFIER = re.compile(r"(\.conv_seg|^head\.(fc|layers\.head(_dist)?))\.(weight|bias)$")
# A classifier and a segmentor differ in the norms on the backbone's outputs.
_OUTPUT_NORM = re.compile(r"^(timm_model\.(model\.)?)?(norm\d?|ln[12]|fc_norm|out_norms\.\d)\.(weight|bias)$")


def load_weights(model: nn.Module, source: str | Path, training: bool, ema: bool | None = None) -> ModelRecord:
    """Load a whole model, and return what the file says about itself.

    A start for `training` may lack TAP, have another class count, or come from another input size.
    """
    return load_content(model, read_checkpoint(source), source, training, ema)


def load_content(
    model: nn.Module, content: Mapping[str, Any], source: str | Path, training: bool, ema: bool | None = None
) -> ModelRecord:
    """`load_weights` for a file that has been read."""
    model = model.module if is_model_wrapper(model) else model  # type: ignore[assignment]
    record = replace(record_of(content, source), weights=choose_set(content, ema))
    weights = translate(weights_of(content, source, ema), model)
    if not training:
        drop_untrained_tap(model, weights, record)
    match = WeightMatch(model, resize_position_tables(weights, model) if training else weights)
    if training:
        match.excuse_missing(_TAP, "TAP, which starts afresh")
        match.excuse_other_class_count()
    match.load(source)
    if training:
        note_start(model, record)
    return record


def note_start(module: nn.Module, record: ModelRecord) -> None:
    """Remember on a module that it has started from a file, whose history thus passes to the run that trains it."""
    vars(module).setdefault("started_from", []).append(record)


def starts_of(model: nn.Module) -> list[ModelRecord]:
    """The records of all files that a model or its parts have started from."""
    return [record for module in model.modules() for record in vars(module).get("started_from", ())]


def drop_untrained_tap(model: nn.Module, weights: Weights, record: ModelRecord) -> None:
    """Frozen blocks got no TAP in runs that began with format 1. Those blocks must go on without it."""
    settings = record.config.get("model") or {}
    backbone = settings.get("backbone") or {}
    if not record.version or not (settings.get("tap") is not None or str(backbone.get("type")).startswith("Tap")):
        return
    modes = {module: module.training for module in model.modules()}
    model.train()  # Swin freezes its stages here
    for module, training in modes.items():
        module.training = training
    for name, block in list(model.named_modules()):
        tap = getattr(block, "tap", None)
        lacking = isinstance(tap, nn.Module) and tap.state_dict() and not under(f"{name}.tap.", weights)
        if lacking and not any(value.requires_grad for key, value in block.named_parameters() if not _TAP.search(key)):
            block.tap = None  # type: ignore[assignment]


def load_part(module: nn.Module, weights: Weights, source: str | Path, strict: bool) -> None:
    """Start a backbone, or any other part, from pretrained weights that may also hold a head."""
    match = WeightMatch(module, resize_position_tables(translate_backbone(weights, module), module))
    match.excuse_missing(_TAP, "TAP, which starts afresh")
    match.excuse_missing(_OUTPUT_NORM, "the norms of the outputs, which start afresh")
    match.unused = [key for key in match.unused if not _OUTPUT_NORM.search(key)]
    match.load(source, strict)


class WeightMatch:
    """The keys in which a file's weights differ from a model's own, and which of those are excused."""

    def __init__(self, model: nn.Module, weights: Weights) -> None:
        self.model, self.weights, self.own = model, weights, model.state_dict()
        self.missing = [key for key in self.own if key not in weights and not key.endswith(_OPTIONAL)]
        self.unused = [key for key in weights if key not in self.own and key.rpartition(".")[2] != EPS]
        self.misshapen = [key for key in weights if key in self.own and weights[key].shape != self.own[key].shape]
        self.excused: list[str] = []

    def excuse_missing(self, pattern: re.Pattern, what: str) -> None:
        if any(pattern.search(key) for key in self.missing):
            self.missing = [key for key in self.missing if not pattern.search(key)]
            self.excused.append(f"It lacks {what}.")

    def excuse_other_class_count(self) -> None:
        keys = [key for key in self.misshapen if _CLASSIFIER.search(key)]
        keys = [key for key in keys if self.weights[key].shape[1:] == self.own[key].shape[1:]]
        if keys:
            theirs, ours = len(self.weights[keys[0]]), len(self.own[keys[0]])
            if not all(self.model.get_parameter(key).requires_grad for key in keys):
                raise InputError(
                    f"The starting weights have {theirs} classes and the model {ours}, so its frozen classifier would "
                    "stay random. Set `model.tune.head=True`."
                )
            self.excused.append(f"It has {theirs} classes and the model {ours}, so the classifier starts afresh.")
            self.weights = {key: value for key, value in self.weights.items() if key not in keys}
            self.misshapen = [key for key in self.misshapen if key not in keys]

    def load(self, source: str | Path, strict: bool = True) -> None:
        fitting = [key for key in self.weights if key in self.own or key.rpartition(".")[2] == EPS]
        usable = {key: self.weights[key] for key in fitting if key not in self.misshapen}
        problems = self._problems()
        if problems and (strict or not usable):
            raise InputError(f"{source} does not fit this {type(self.model).__name__}.{problems}{self._advice()}")
        adopt_constants(self.model, usable)
        self.model.load_state_dict(usable, strict=False)
        print_log(" ".join([f"Loaded {source}.", *self.excused]) + problems, "current")

    def _problems(self) -> str:
        shapes = [
            f"{key} is {list(self.weights[key].shape)} in the file and {list(self.own[key].shape)} in the model"
            for key in self.misshapen
        ]
        kinds = {"Of another shape": shapes, "Not in the file": self.missing, "Not in the model": self.unused}
        return "".join(f"\n  {kind} ({len(keys)}): {_first(keys)}" for kind, keys in kinds.items() if keys)

    def _advice(self) -> str:
        if any(key.startswith("decode_head.convs.") for key in self.unused) and "decode_head.fuse.weight" in self.own:
            return "\nThe file has MMSegmentation's head. Set model.decode_head.type=SegformerHead and channels=256."
        if "decode_head.fuse.weight" in self.unused:
            return "\nThe file has SegFormer's original head. Set model.decode_head.type=FoldedSegformerHead."
        differing = [*self.missing, *self.unused, *self.misshapen]
        if all(map(_TAP.search, differing)) and all(any(map(_TAP.search, keys)) for keys in (self.weights, self.own)):
            return "\nThe file's TAP has other settings. Give model.tap those that it was trained with."
        if self.missing and all(_TAP.search(key) for key in self.missing):
            return "\nThe file has no TAP. Fine-tune it first, or score it with model.tap=None."
        if self.unused and all(_TAP.search(key) for key in self.unused):
            return "\nThe file has TAP where the model has none. Use the config that it was trained with."
        if any(key.startswith("decode_head.") for key in self.own) and not any("head." in k for k in self.weights):
            return "\nThe file has no head. A backbone's weights belong in model.backbone.init_cfg.checkpoint."
        return "\nUse the config that the file was trained with."


def _first(items: Sequence[str], count: int = 4) -> str:
    return "; ".join(items[:count]) + ("; …" if len(items) > count else "")
