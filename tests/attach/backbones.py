"""A tiny instance of every supported backbone."""

from collections.abc import Callable
from dataclasses import dataclass, field

import timm
import torch
from mmengine.registry import MODELS, DefaultScope
from torch import nn


@dataclass
class Case:
    """`build(**settings)` gives the stock backbone. `blocks` counts its blocks, and `maps` those that ADL reads."""

    build: Callable
    blocks: int = 2
    maps: int | None = None
    size: tuple = (40, 56)
    checkpointing: dict = field(default_factory=lambda: dict(with_cp=True))
    frozen: dict | None = None  # settings that freeze the first block, where the backbone has any


def registered(scope, kind, **fixed):
    def build(**settings):
        with DefaultScope.overwrite_default_scope(scope):
            return MODELS.build(dict(type=kind, **{**fixed, **settings}, _scope_=scope))

    return build


def from_timm(name, **fixed):
    def build(with_cp=False):
        model = timm.create_model(name, num_classes=3, **fixed)
        model.set_grad_checkpointing(with_cp)
        for key, parameter in model.named_parameters():
            if "gamma" in key:  # LayerScale starts near 0, which would hide the blocks
                nn.init.ones_(parameter)
        return model

    return build


def with_cp_on_layers(build):
    """MMPretrain's ViT has no such setting, so its blocks are given the flag."""

    def wrapped(with_cp=False, **settings):
        model = build(**settings)
        for layer in model.layers:
            layer.with_cp = with_cp
        return model

    return wrapped


VIT = dict(arch=dict(embed_dims=16, num_layers=2, num_heads=2, feedforward_channels=32), img_size=32, patch_size=8)
TIMM_VIT = dict(embed_dim=16, depth=2, num_heads=2, patch_size=8, img_size=(40, 56))
FAN = dict(channels=16, depth=2, heads=2, stem_widths=(8, 8), stem_depths=(1, 1))
RVT = dict(channels=16, depths=(2, 1), heads=2)
DAT = dict(channels=8, depths=(2, 1, 2, 2), heads=1)

BACKBONES = {
    "fan": Case(registered("mmseg", "FAN", arch=FAN), size=(64, 80)),
    "fan_classifier": Case(registered("mmpretrain", "FAN", arch=FAN, out_type="cls_token"), size=(64, 80)),
    "rvt": Case(registered("mmseg", "RVT", arch=RVT, paas_blocks=1), blocks=3, size=(80, 96)),
    "dat": Case(registered("mmseg", "DAT", arch=DAT, img_size=64, window_size=3), blocks=7, maps=2, size=(64, 96)),
    "resnet_vit": Case(
        with_cp_on_layers(registered("mmpretrain", "ResNetViT", **{**VIT, "patch_size": 4})), size=(20, 28)
    ),
    "mmseg_mit": Case(
        registered(
            "mmseg",
            "MixVisionTransformer",
            embed_dims=8,
            num_stages=2,
            num_layers=[1, 1],
            num_heads=[1, 2],
            patch_sizes=[7, 3],
            strides=[4, 2],
            sr_ratios=[2, 1],
            out_indices=(0, 1),
        )
    ),
    "mmseg_vit": Case(
        registered("mmseg", "VisionTransformer", img_size=32, patch_size=8, embed_dims=16, num_layers=2, num_heads=2),
        frozen=dict(frozen_exclude=["layers.1.attn"]),
    ),
    "mmseg_swin": Case(
        registered(
            "mmseg",
            "SwinTransformer",
            embed_dims=8,
            window_size=4,
            depths=(2, 2),
            num_heads=(1, 2),
            strides=(4, 2),
            out_indices=(0, 1),
            drop_path_rate=0.0,
        ),
        blocks=4,
        frozen=dict(frozen_stages=1),
    ),
    "mmpretrain_vit": Case(
        with_cp_on_layers(registered("mmpretrain", "VisionTransformer", **VIT)), frozen=dict(frozen_stages=1)
    ),
    "mmpretrain_deit": Case(
        with_cp_on_layers(registered("mmpretrain", "DistilledVisionTransformer", **VIT)), frozen=dict(frozen_stages=1)
    ),
    "mmpretrain_swin": Case(
        registered(
            "mmpretrain",
            "SwinTransformer",
            arch=dict(embed_dims=8, depths=[2, 2], num_heads=[1, 2]),
            window_size=4,
            out_indices=(1,),
            drop_path_rate=0.0,
        ),
        blocks=4,
        size=(32, 56),  # the second stage is one window high, and is then not shifted
        frozen=dict(frozen_stages=0),
    ),
    "timm_dinov2": Case(from_timm("vit_small_patch14_reg4_dinov2", **TIMM_VIT)),
    "timm_deit": Case(from_timm("deit_tiny_distilled_patch16_224", **TIMM_VIT)),
    "timm_eva02": Case(from_timm("eva02_tiny_patch14_224", **TIMM_VIT)),
    "timm_beit": Case(from_timm("beit_base_patch16_224", **TIMM_VIT)),
    "timm_pvt": Case(
        from_timm("pvt_v2_b0", depths=(1, 1), embed_dims=(8, 16), num_heads=(1, 2), sr_ratios=(2, 1), mlp_ratios=(2, 2))
    ),
    "timm_swin": Case(
        from_timm(
            "swin_tiny_patch4_window7_224",
            img_size=(40, 56),
            embed_dim=8,
            depths=(2, 2),
            num_heads=(1, 2),
            window_size=4,
            drop_path_rate=0.0,
        ),
        blocks=4,
    ),
}


def sharpened(case, **settings):
    """The stock backbone in float64, with attention far from uniform: fresh weights hardly exercise ADL."""
    torch.manual_seed(0)
    model = case.build(**settings).double()
    for name, parameter in model.named_parameters():
        if "attn" in name and parameter.ndim > 1:
            nn.init.normal_(parameter, std=2 / parameter[0].numel() ** 0.5)
    return model


def images(case, count=2):
    return torch.randn(count, 3, *case.size, dtype=torch.float64, generator=torch.Generator().manual_seed(1))


def flatten(output):
    """Every output of a backbone as one tensor [B, values]."""
    return output.flatten(1) if torch.is_tensor(output) else torch.cat([flatten(part) for part in output], 1)
