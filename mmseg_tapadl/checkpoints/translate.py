"""From any known layout to a model's own keys. Translating twice changes nothing, and no model is changed."""

import re

from torch import nn

from mmseg_tapadl.checkpoints.layouts import BACKBONES, segformer
from mmseg_tapadl.checkpoints.layouts.keys import rename, under, with_prefix
from mmseg_tapadl.checkpoints.reading import Weights

_BACKBONE_PREFIXES = ("backbone.", "segformer.", "vit.", "dinov2.")
_HEADS = re.compile(r"(head|head_dist|fc|classifier|cls_head|neck|decode_head|auxiliary_head)\.")
_CLASSIFIER = re.compile(r"^(head(\.fc|\.layers\.head)?|fc|classifier|cls_head)\.(?=weight$|bias$)")
# Constants that some files carry and each model computes itself.
_COMPUTED = re.compile(r"(relative_position_index|attn_mask|^data_preprocessor\.(mean|std))$")


def translate(weights: Weights, model: nn.Module) -> Weights:
    """A whole model's weights under our names. Keys that no layout explains keep theirs, so that they are reported."""
    own = model.state_dict()
    if not isinstance(getattr(model, "backbone", None), nn.Module):
        return weights
    inside, rest = _split(weights)
    backbone = _backbone(inside, rest, model.get_submodule("backbone"))
    rest = segformer.translate_head(rest)
    classifier = next((key for key in own if _CLASSIFIER.match(key)), None)
    if classifier:
        rest = rename(rest, {_CLASSIFIER.pattern: f"{classifier.rpartition('.')[0]}."})
    return {**with_prefix("backbone.", backbone), **_tidy(rest, own, fill=False)}


def translate_backbone(weights: Weights, backbone: nn.Module) -> Weights:
    """A backbone's weights under our names. Any head in the file is dropped."""
    own = backbone.state_dict()
    inside, rest = _split(weights)
    if any(key in own for key in rest):  # the module has such a head itself
        inside, rest = weights, {}
    return _backbone(inside, rest, backbone)


def adopt_constants(model: nn.Module, weights: Weights) -> None:
    """Give a model the constants that come with translated weights, just before it loads them."""
    for name, module in list(model.named_modules()):
        if (eps := weights.get(f"{name}.{segformer.EPS}".removeprefix("."))) is not None:
            segformer.set_eps(module, eps)


def translate_in_place(state_dict: dict, prefix: str, model: nn.Module) -> None:
    weights = under(prefix, state_dict)
    for key in weights:
        del state_dict[prefix + key]
    adopt_constants(model, weights := translate(weights, model))
    state_dict.update(with_prefix(prefix, weights))


def _split(weights: Weights) -> tuple[Weights, Weights]:
    """The backbone's weights without their prefix, and the rest."""
    for prefix in _BACKBONE_PREFIXES:
        if inside := under(prefix, weights):
            return inside, {key: value for key, value in weights.items() if not key.startswith(prefix)}
    rest = {key: value for key, value in weights.items() if _HEADS.match(key)}
    return {key: value for key, value in weights.items() if key not in rest}, rest


def _backbone(weights: Weights, rest: Weights, backbone: nn.Module) -> Weights:
    weights = rename(weights, {r"\.dilation_predictor\.proj\.": ".tap.predictor."})
    for layout in BACKBONES:
        weights = layout(weights, rest, backbone)
    own = backbone.state_dict()
    # MMSegmentation and MMPretrain wrap a timm model, once or twice.
    wrapper = next((start for start in ("timm_model.model.", "timm_model.") if under(start, own)), None)
    if wrapper and weights.keys() - own.keys():
        weights = with_prefix(wrapper, rename(weights, {r"^timm_model\.(model\.)?": ""}))
    return _tidy(weights, own, fill=bool(weights))


def _tidy(weights: Weights, own: Weights, fill: bool) -> Weights:
    """Take constants from the model, and let a 1 × 1 convolution stand for a linear layer and the reverse."""
    tidy = {key: value for key, value in own.items() if fill and _COMPUTED.search(key)}
    for key, value in weights.items():
        if not _COMPUTED.search(key):
            same = key in own and value.ndim != own[key].ndim and value.squeeze().shape == own[key].squeeze().shape
            tidy[key] = value.reshape(own[key].shape) if same else value
    return tidy
