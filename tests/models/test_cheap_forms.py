"""Recomputing, folding and cutting into pieces change no result."""

import copy

import pytest
import torch
import torch.nn.functional as F
from torch import nn
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves
from torch.utils.flop_counter import FlopCounterMode

from mmseg_tapadl.attach import collect_adl
from mmseg_tapadl.models import FoldedSegformerHead, TapFAN, pieces
from mmseg_tapadl.models.backbones.fan.block import FANBlock
from mmseg_tapadl.models.backbones.fan.wide_conv import WideDepthwiseConv
from mmseg_tapadl.models.backbones.parts import Conv
from mmseg_tapadl.models.heads import segformer

ARCH = dict(channels=16, depth=2, heads=2, stem_widths=(8, 8), stem_depths=(1, 1))


def randomised(module):
    """No gamma, bias or statistic keeps a value that would hide its absence."""
    torch.manual_seed(0)
    for name, tensor in module.double().state_dict().items():
        if name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        elif tensor.is_floating_point():
            tensor.normal_(std=0.5)
    return module


def outcome(module, forward, *inputs):
    """On a copy: the output, every gradient, and the buffers afterwards."""
    module, inputs = copy.deepcopy(module), [x.clone().requires_grad_() for x in inputs]
    torch.manual_seed(1)
    out = forward(module, *inputs)
    out.sin().sum().backward()
    return out, [x.grad for x in (*inputs, *module.parameters())], list(module.buffers())


def plain_block(block, x):
    x = x + block.drop_path(block.gamma1 * block.attn(block.norm1(x)))
    z, mlp, local = block.norm2(x), block.mlp, block.mlp.mlp_v.dwconv
    q, k = mlp.q(z).flatten(1, 2).softmax(1), z.flatten(1, 2).softmax(1)
    k = k.unflatten(2, (mlp.heads, -1)).mean(3).repeat_interleave(z.shape[3] // mlp.heads, 2)
    gate = (q * k).sum(1).sigmoid() * mlp.temperature.repeat_interleave(z.shape[3] // mlp.heads)
    y = mlp.mlp_v.fc1(z)
    y = y + mlp.mlp_v.gamma * local.conv2(local.bn(F.gelu(local.conv1(y.permute(0, 3, 1, 2))))).permute(0, 2, 3, 1)
    return x + block.drop_path(block.gamma2 * gate[:, None, None] * mlp.norm_v(mlp.mlp_v.fc2(y)))


def plain_head(head, *levels):
    maps = [linear(x.permute(0, 2, 3, 1)).permute(0, 3, 1, 2) for linear, x in zip(head.linears, levels, strict=True)]
    joined = torch.cat([F.interpolate(x, levels[0].shape[2:], mode="bilinear") for x in reversed(maps)], 1)
    return head.cls_seg(head.bn(F.conv2d(joined, head.fuse.weight[:, :, None, None])).relu())


@pytest.mark.parametrize(("training", "recompute"), [(True, True), (True, False), (False, True)])
def test_the_block_is_its_definition(training, recompute):
    block = randomised(FANBlock(8, 2, 0.4, dict(type="BN"), False, recompute)).train(training)
    x = torch.randn(6, 3, 5, 8).double()
    assert_close(outcome(block, FANBlock.__call__, x), outcome(block, plain_block, x))


@pytest.mark.parametrize("mode", ["train", "eval", "frozen norm"])
@pytest.mark.parametrize("norm", [dict(type="BN"), dict(type="BN", affine=False), dict(type="GN", num_groups=2)])
def test_the_head_is_its_definition(norm, mode, monkeypatch):
    monkeypatch.setattr(pieces, "PIECE", 1)
    monkeypatch.setattr(segformer, "MIN_CHANNELS", 4)
    head = randomised(FoldedSegformerHead([3, 4, 5, 5], 10, num_classes=3, norm_cfg=norm, dropout_ratio=0.3))
    head.train(mode != "eval").bn.train(mode == "train")
    levels = [torch.randn(2, *shape).double() for shape in [(3, 9, 11), (4, 4, 5), (5, 2, 2), (5, 2, 2)]]
    assert_close(outcome(head, lambda head, *x: head(x), *levels), outcome(head, plain_head, *levels))


@pytest.mark.parametrize("shape", [(2, 9, 12, 5), (1, 1, 2, 16)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_the_wide_convolution_has_the_usual_gradients(shape, dtype):
    conv, x = WideDepthwiseConv(shape[3], 7).to(dtype), torch.randn(shape, dtype=dtype)
    assert_close(outcome(conv, nn.Module.__call__, x), outcome(conv, Conv.forward, x), rtol=1e-4, atol=1e-4)


def objective(fan, image):
    with collect_adl(fan) as adl:
        return torch.cat([level.flatten() for level in fan(image)]) + adl.loss


def test_recomputing_and_pieces_change_nothing_and_repeat_no_linear(monkeypatch):
    image, found, products = torch.randn(2, 3, 48, 80).double(), [], []
    for recompute, piece in ((False, pieces.PIECE), (True, 5000)):
        monkeypatch.setattr(pieces, "PIECE", piece)
        with FlopCounterMode(display=False) as counter:
            found.append(outcome(randomised(TapFAN(ARCH, recompute=recompute)), objective, image))
        products.append(counter.get_flop_counts()["Global"][torch.ops.aten.addmm])
    assert_close(*found)
    assert products[0] == products[1]


@pytest.mark.parametrize("with_cp", [False, True])
def test_autocast_stays_near_float32(with_cp):
    torch.manual_seed(0)
    fan, image = TapFAN(ARCH, with_cp=with_cp), torch.randn(2, 3, 48, 80)
    exact, exact_gradients, _ = outcome(fan, objective, image)
    out, gradients, _ = outcome(fan, torch.autocast("cpu", torch.bfloat16)(objective), image)
    for a, b in ((out, exact), [torch.cat([x.flatten() for x in part]) for part in (gradients, exact_gradients)]):
        assert F.cosine_similarity(a.float(), b, dim=0) > 0.99


class Layouts(TorchDispatchMode):
    """The ops that copy a map into another order, or that are given maps of one shape in two orders."""

    def __init__(self, smallest):
        super().__init__()
        self.smallest, self.mixed = smallest, []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        maps = [x for x in tree_leaves((args, out)) if torch.is_tensor(x) and x.numel() >= self.smallest]
        orders = {(x.shape, x.dim_order()) for x in maps if 0 not in x.stride()}
        if not func.is_view and len(orders) > len(dict(orders)):
            self.mixed.append((func.__name__, orders))
        return out


def test_no_map_changes_its_layout_between_ops():
    fan = TapFAN(ARCH)
    head = FoldedSegformerHead([8, 8, 16, 16], 16, num_classes=2, out_channels=1, threshold=0.5)  # few logits
    image = torch.randn(2, 192, 160, 3).permute(0, 3, 1, 2)
    with Layouts(smallest=2 * 12 * 10 * 16) as layouts, collect_adl(fan) as adl:
        (head(fan(image)).sum() + adl.loss).backward()
    assert layouts.mixed == []
