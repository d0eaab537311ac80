import pytest
import torch
from torch import nn

from mmseg_tapadl import load_model
from mmseg_tapadl.engine.ema import WarmedAverage
from mmseg_tapadl.errors import InputError
from tests.engine.runs import SEGMENTOR, load, train


def test_average_leaves_its_start_behind_and_follows_a_weight_that_was_frozen_late():
    model = nn.Linear(1, 1)
    nn.init.zeros_(model.weight), nn.init.ones_(model.bias).requires_grad_(False)
    average = WarmedAverage(model, momentum=4e-5)
    for step in range(120):
        model.weight.requires_grad_(step < 60).data.fill_(min(step, 60))
        average.update_parameters(model)
    assert average.module.weight.item() == pytest.approx(60, abs=0.1)
    assert average._untrained == {"bias"}

    average.steps.fill_(10**6)
    average.avg_parameters["weight"].zero_()
    average.update_parameters(model)
    assert average.module.weight.item() == pytest.approx(60 * 4e-5)


@pytest.mark.parametrize("setting", ["ema.momentum=4e-5", "custom_hooks.0.type=EMAHook"])
def test_short_run_has_a_useful_average_and_the_loader_says_which_set_it_took(setting, streets, tmp_path):
    assert train(SEGMENTOR, streets, tmp_path, options=[setting, "train_cfg.val_interval=8"]) == 0
    plain, averaged = load_model(None, tmp_path), load_model(None, tmp_path, weights="averaged")
    assert (plain.record.weights, averaged.record.weights) == ("plain", "averaged")
    trained, mean = plain.decode_head.conv_seg.bias, averaged.decode_head.conv_seg.bias  # which started at 0
    assert torch.equal(trained, load(tmp_path / "iter_8.pth")["ema_state_dict"]["module.decode_head.conv_seg.bias"])
    assert 0 < (mean - trained).norm() < 0.2 * trained.norm()
    assert load_model(SEGMENTOR, tmp_path, options=dict(weights="averaged")).record.weights == "averaged"

    best = load_model(None, tmp_path / "best_mIoU_iter_8.pth")
    assert best.record.weights == "averaged"
    assert torch.equal(best.decode_head.conv_seg.bias, mean)
    with pytest.raises(InputError, match="holds no plain weights"):
        load_model(None, tmp_path / "best_mIoU_iter_8.pth", weights="plain")


def test_an_average_that_begins_later_keeps_its_momentum(streets, tmp_path):
    options = ["ema.momentum=2e-4", "ema.begin_iter=3", "train_cfg.max_iters=6", "val_cfg=None"]
    assert train(SEGMENTOR, streets, tmp_path, options=[*options, "default_hooks.checkpoint.save_best=None"]) == 0
    early, late = (load(tmp_path / f"iter_{step}.pth") for step in (4, 6))
    key = "decode_head.conv_seg.bias"
    trained = late["ema_state_dict"][f"module.{key}"] - early["ema_state_dict"][f"module.{key}"]
    averaged = late["state_dict"][key] - early["state_dict"][key]
    assert 0 < averaged.norm() < 0.01 * trained.norm()
