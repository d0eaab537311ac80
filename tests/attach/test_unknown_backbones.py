"""Backbones that the table does not know: those that work once named, and the reasons for refusing the rest."""

import pytest
import timm
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils.checkpoint import checkpoint

from mmseg_tapadl import ops
from mmseg_tapadl.attach import attach, collect_adl
from mmseg_tapadl.errors import InputError
from tests.attach.backbones import BACKBONES, TIMM_VIT

X = torch.randn(2, 3, 40, 56, generator=torch.Generator().manual_seed(0))


class MyBlock(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.ln_1, self.qkv = kind, nn.LayerNorm(16), nn.Linear(16, 48)

    def attend(self, x):
        self.q, self.k, v = (4 * self.qkv(x)).unflatten(2, (3, 2, 8)).permute(2, 0, 3, 1, 4)
        if self.kind == "channels":
            return ((self.q.mT @ self.k).softmax(-1) @ v.mT).permute(0, 3, 1, 2).flatten(2)
        if self.kind == "softmax":
            return ((self.q @ self.k.mT / 8**0.5).softmax(dim=-1) @ v).transpose(1, 2).flatten(2)
        return F.scaled_dot_product_attention(self.q, self.k, v).transpose(1, 2).flatten(2)

    def forward(self, x):
        return self.ln_1(x + self.attend(x)) if self.kind == "post-norm" else x + self.attend(self.ln_1(x))


class MyViT(nn.Module):
    def __init__(self, kind):
        super().__init__()
        self.kind, self.stem, self.block = kind, nn.Conv2d(3, 16, 8, 8), MyBlock(kind)
        self.extra = nn.Parameter(torch.randn(1, 3, 16))

    def forward(self, x):
        parts = [self.extra.expand(len(x), -1, -1), self.stem(x).flatten(2).mT]
        x = torch.cat(parts[::-1] if self.kind == "suffix" else parts, 1)
        return checkpoint(self.block, x, use_reentrant=True) if self.kind == "reentrant" else self.block(x)


def run(model):
    with collect_adl(model) as adl:
        model(X)
    return adl.loss


NAMES = dict(block="MyBlock", patch_conv="stem", norm="ln_1")


@pytest.mark.parametrize("kind", ["sdpa", "softmax"])
def test_a_named_block_works_and_extra_tokens_pass_unpooled(kind):
    model, seen = attach(MyViT(kind), dict(start="random"), **NAMES), []
    model.block.ln_1.register_forward_hook(lambda _, inputs, out: seen.append(inputs[0]))
    assert_close(run(model), ops.adl(model.block.q, model.block.k))
    assert model.training
    assert_close(seen[0][:1, :3], model.extra)
    assert_close(seen[0][:, 3:], model.block.tap(model.stem(X).permute(0, 2, 3, 1)).flatten(1, 2))


@pytest.mark.parametrize(
    ("kind", "names", "reason"),
    [
        ("sdpa", {}, "name its block class.*MyBlock"),
        ("sdpa", dict(NAMES, block="Typo"), "Typo"),
        ("sdpa", dict(NAMES, norm=None), "norm1"),
        ("sdpa", dict(NAMES, patch_conv=None), "patch_conv"),
        ("sdpa", dict(NAMES, patch_conv="typo"), "typo.*stem"),
        ("suffix", NAMES, "suffix tokens"),
        ("post-norm", NAMES, "not applied to the block's input"),
        ("channels", NAMES, "exactly one attention map"),
        ("reentrant", NAMES, "reentrant checkpointing"),
    ],
)
def test_what_cannot_work_is_refused_with_the_reason(kind, names, reason):
    with pytest.raises(InputError, match=reason):
        run(attach(MyViT(kind), **names))


@pytest.mark.parametrize(
    ("name", "settings", "reason"),
    [
        ("xcit_nano_12_p16_224", dict(depth=1), "over channels"),
        ("vit_tiny_patch16_224", dict(TIMM_VIT, patch_drop_rate=0.25), "whole grid"),
        ("resnet10t", {}, "no transformer block"),
    ],
)
def test_timm_models_that_cannot_work(name, settings, reason):
    with pytest.raises(InputError, match=reason):
        attach(timm.create_model(name, **settings))


def test_timms_checkpointing_cannot_be_turned_on_afterwards():
    model = attach(BACKBONES["timm_dinov2"].build())
    model.set_grad_checkpointing()
    with pytest.raises(InputError, match="before attach"):
        run(model)


def test_attention_dropout_leaves_adl_alone():
    torch.manual_seed(0)
    model = attach(timm.create_model("vit_tiny_patch16_224", **dict(TIMM_VIT, depth=1, attn_drop_rate=0.5)), None)
    nn.init.normal_(model.blocks[0].attn.qkv.weight)
    assert run(model.train()) == run(model.eval()) > 0
    with collect_adl(model.train()):
        assert not torch.equal(model(X), model(X))
