"""Frozen backbones, LoRA and SoMA."""

import copy
import pickle

import pytest
import torch
from mmengine.model import convert_sync_batchnorm, revert_sync_batchnorm
from torch import nn
from torch.testing import assert_close

from mmseg_tapadl.attach import attach, start_adapters, tune
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.layers.low_rank import LowRank, merge_adapters
from mmseg_tapadl.models import FAN
from tests.attach.backbones import BACKBONES, flatten, images, sharpened
from tests.attach.test_contract import blocks, evaluating


@pytest.mark.parametrize("method", ["lora", "soma"])
@pytest.mark.parametrize("name", BACKBONES)
def test_adapters_start_unchanged_all_learn_and_merge_away(name, method):
    case = BACKBONES[name]
    stock = evaluating(sharpened(case))
    model, x = tune(copy.deepcopy(stock), method, rank=2), images(case)
    start_adapters(model)
    before = flatten(stock(x)).detach()
    assert_close(flatten(model(x)), before)

    adapters = {key: parameter for key, parameter in model.named_parameters() if "adapter_" in key}
    for parameter in adapters.values():
        nn.init.normal_(parameter, std=0.2)
    out = flatten(pickle.loads(pickle.dumps(model))(x))
    flatten(model(x)).cos().sum().backward()
    assert [key for key, parameter in adapters.items() if parameter.grad is None] == []
    assert all("adapter_" in key or "bias" in key for key, p in model.named_parameters() if p.requires_grad)
    assert (out - before).norm() > 0.01 * before.norm()

    stock.load_state_dict(merge_adapters(model.state_dict()))
    assert_close(flatten(stock(x)), out)


def test_soma_takes_the_smallest_singular_values_of_q_k_and_v_each():
    model = sharpened(BACKBONES["timm_dinov2"])
    weights = copy.deepcopy(model.state_dict())
    tune(model, "soma", rank=3).load_state_dict(weights, strict=False)
    qkv, values = model.blocks[0].attn.qkv, torch.linalg.svdvals(weights["blocks.0.attn.qkv.weight"].view(3, 16, 16))
    assert_close(torch.linalg.svdvals(qkv.adapter_up @ qkv.adapter_down)[:, :3], values[:, -3:], rtol=0, atol=1e-5)
    assert qkv.bias.requires_grad


@pytest.mark.parametrize("tap", [None, True])
def test_the_backward_pass_stops_before_frozen_blocks(tap):
    model, outputs = tune(attach(FAN("nano"), tap), frozen_blocks=2, tap=False), []
    for block in blocks(model):
        block.register_forward_hook(lambda _, inputs, out: outputs.append(out.requires_grad))
    model(torch.randn(2, 3, 32, 32))
    assert outputs == [False, False, True, True]


@pytest.mark.parametrize("tap", [False, True])
def test_a_frozen_backbone_keeps_its_statistics_and_tap_trains_as_told(tap):
    model = tune(attach(FAN("nano")), "frozen", tap=tap).train()
    before = copy.deepcopy(model.state_dict())
    model(torch.randn(2, 3, 32, 32))
    moving = [key for key, value in model.state_dict().items() if not torch.equal(value, before[key])]
    trained = [key for key, parameter in model.named_parameters() if parameter.requires_grad]
    assert all(".tap." in key for key in moving + trained)
    assert bool(moving) == bool(trained) == tap
    assert not any(isinstance(module, LowRank) for module in model.modules())


@pytest.mark.parametrize("setting", [dict(method="full"), dict(rank=0), dict(rank=2.0), dict(frozen_blocks=4)])
def test_a_bad_setting_is_named(setting):
    with pytest.raises(InputError, match=f"tune.{next(iter(setting))}"):
        tune(FAN("nano"), **setting)


@pytest.mark.parametrize(
    "convert", [lambda model: model, convert_sync_batchnorm, nn.SyncBatchNorm.convert_sync_batchnorm]
)
@pytest.mark.parametrize("norm", [nn.BatchNorm2d, nn.SyncBatchNorm])
def test_frozen_statistics_survive_every_conversion_of_the_norms(norm, convert):
    stage = nn.Sequential(norm(3), nn.InstanceNorm2d(3, track_running_stats=True))
    model = tune(nn.ModuleDict(dict(stage=stage)), "frozen")
    model = pickle.loads(pickle.dumps(revert_sync_batchnorm(convert(model)))).train()
    before = copy.deepcopy(model.state_dict())
    model["stage"](torch.randn(2, 3, 4, 4) + 5)
    assert_close(model.state_dict(), before, rtol=0, atol=0)


def test_adapters_on_a_cnn_are_refused_by_their_own_setting():
    with pytest.raises(InputError, match=r"`model\.tune`.*For a CNN"):
        tune(nn.Sequential(nn.Conv2d(3, 3, 1)))
