"""ViT, DeiT and DINOv2, between the layouts of Hugging Face, timm, MMPretrain and MMSegmentation, by way of timm's."""

import torch
from torch import nn

from mmseg_tapadl.checkpoints.layouts.keys import Rules, concatenate, rename, without
from mmseg_tapadl.checkpoints.reading import Weights

_FROM_HUGGING_FACE: Rules = {
    r"^embeddings\.cls_token": "cls_token",
    r"^embeddings\.register_tokens": "reg_token",
    r"^embeddings\.position_embeddings": "pos_embed",
    r"^embeddings\.patch_embeddings\.projection\.": "patch_embed.proj.",
    r"^layernorm\.": "norm.",
    r"^(encoder\.layer|layers)\.": "blocks.",
    r"\.layernorm_before\.": ".norm1.",
    r"\.layernorm_after\.": ".norm2.",
    r"\.attention\.(attention\.(?=query|key|value))?(q|k|v)(uery|ey|alue|_proj)\.": r".attn.\2.",
    r"\.attention\.(output\.dense|o_proj)\.": ".attn.proj.",
    r"\.intermediate\.dense\.": ".mlp.fc1.",
    r"\.output\.dense\.": ".mlp.fc2.",
    r"\.layer_scale(\d)\.lambda1": r".ls\1.gamma",
}

# Pieces of a key in timm, and the same in MMPretrain. "^" marks the start of the key.
_MMPRETRAIN = {
    "^patch_embed.proj.": "^patch_embed.projection.",
    "^blocks.": "^layers.",
    "^norm.": "^ln1.",
    ".norm1.": ".ln1.",
    ".norm2.": ".ln2.",
    ".mlp.fc1.": ".ffn.layers.0.0.",
    ".mlp.fc2.": ".ffn.layers.1.",
    ".ls1.gamma": ".attn.gamma1.weight",
    ".ls2.gamma": ".ffn.gamma2.weight",
}
_MMSEG = {**_MMPRETRAIN, ".attn.qkv.": ".attn.attn.in_proj_", ".attn.proj.": ".attn.attn.out_proj."}


def translate(weights: Weights, rest: Weights, backbone: nn.Module) -> Weights:
    own = _unwrapped(backbone.state_dict())
    theirs, ours = _dialect(_unwrapped(weights)), _dialect(own)
    if ours is None:
        return weights
    if "embeddings.patch_embeddings.projection.weight" in weights:
        weights = _from_hugging_face(weights)
    elif theirs is not None and theirs != ours:
        weights = _replace(_unwrapped(weights), {mine: timms for timms, mine in theirs.items()})
    else:
        return weights if "norm.weight" in own else without(r"^norm\.", weights)
    weights = _replace(weights, ours)
    # A backbone that returns its blocks' outputs has no final norm.
    return weights if own.keys() & {"norm.weight", "ln1.weight"} else without(r"^(norm|ln1)\.", weights)


def _unwrapped(weights: Weights) -> Weights:
    return rename(weights, {r"^timm_model\.(model\.)?": ""})


def _dialect(weights: Weights) -> dict[str, str] | None:
    """How these keys differ from timm's, or None if they are no plain ViT's."""
    if "layers.0.attn.attn.in_proj_weight" in weights:
        return _MMSEG
    if "layers.0.attn.qkv.weight" in weights:
        return _MMPRETRAIN
    return {} if "blocks.0.attn.qkv.weight" in weights and "pos_embed" in weights else None


def _replace(weights: Weights, pieces: dict[str, str]) -> Weights:
    for old, new in pieces.items():
        weights = {f"^{key}".replace(old, new)[1:]: value for key, value in weights.items()}
    return weights


def _from_hugging_face(weights: Weights) -> Weights:
    weights = rename(without(r"^(pooler\.|embeddings\.mask_token)", weights), _FROM_HUGGING_FACE)
    weights = concatenate(weights, (".attn.q.", ".attn.k.", ".attn.v."), ".attn.qkv.")
    if "reg_token" in weights:  # with registers, timm folds the class token's position into the token
        own, patches = torch.tensor_split(weights["pos_embed"], [1], dim=1)
        weights.update(cls_token=weights["cls_token"] + own, pos_embed=patches)
    return weights
