"""What FAN-B with TAP and ADL keeps for the backward pass. The tensors have shapes and no data."""

import weakref

import pytest
import torch
from torch.fx.experimental import _config as fx_config
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from mmseg_tapadl.analysis.performance.measure import Setting, saved_bytes
from mmseg_tapadl.analysis.performance.networks import GIB, objective
from mmseg_tapadl.config import load_config
from mmseg_tapadl.models.building import build_model

META = Setting(torch.device("meta"))


@pytest.fixture(autouse=True)
def every_pixel_is_labelled():
    if not hasattr(fx_config, "meta_nonzero_assume_all_nonzero"):
        pytest.skip("this torch cannot run the loss on tensors without data")
    with fx_config.patch(meta_nonzero_assume_all_nonzero=True):
        yield


def fan_base(**backbone):
    options = {f"model.backbone.{key}": value for key, value in backbone.items()}
    cfg = load_config("fan_tapadl_cityscapes", options)
    with torch.device("meta"):
        return build_model(cfg)


def test_saved_bytes_count_a_storage_once_and_no_parameter():
    linear, x = torch.nn.Linear(8, 3), torch.ones(5, 8, requires_grad=True)
    assert saved_bytes(linear, lambda: (linear(x), linear(x[:2]))) == 5 * 8 * 4


def test_saved_bytes_meet_the_target_and_grow_with_the_pixels():
    model = fan_base()
    small, large = (saved_bytes(model, objective(model, size, META)) for size in (512, 1024))
    assert large <= 3.2 * GIB
    assert large <= 4.1 * small


def test_saved_bytes_with_checkpointing():
    model = fan_base(with_cp=True)
    assert saved_bytes(model, objective(model, 1024, META)) <= GIB


class Storages(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.alive = weakref.WeakSet()

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        out = func(*args, **(kwargs or {}))
        if not func.is_view:
            self.alive.update(x.untyped_storage() for x in tree_leaves(out) if torch.is_tensor(x))
        return out


def test_no_map_stays_alive_beside_those_that_are_saved():
    """A closure could hold a tensor that autograd's hooks never see."""
    forward = objective(fan_base(), 1024, META)
    with Storages() as storages:
        loss = forward()
    assert loss.requires_grad
    assert 2 * GIB < sum(storage.nbytes() for storage in storages.alive) <= 3.2 * GIB
