"""Importing the package leaves MMEngine and MMSegmentation as they are."""

import gc
import inspect
import sys
from pathlib import Path

import pytest
import torch
from mmengine.config import Config
from mmengine.registry import MODELS as ANY_MODELS
from mmseg.models.losses import DiceLoss
from mmseg.registry import DATASETS, METRICS, MODELS, TRANSFORMS

import mmseg_tapadl
from mmseg_tapadl.config import CONFIGS, load_config

STACK = ("mmengine", "mmcv", "mmseg", "mmpretrain")
# Without these, `_base_ = "mmseg::…"` is not found.
SHIMS = {"mmengine.config.config.is_installed", "mmengine.config.config.get_installed_path"}


def is_ours(value):
    function = getattr(value, "fget", None) or getattr(value, "__func__", value)
    if not inspect.isfunction(function):
        return False
    return Path(function.__code__.co_filename).is_relative_to(Path(mmseg_tapadl.__file__).parent)


def test_no_function_or_method_of_the_stack_is_replaced():
    load_config("fan_nano_tapadl_cityscapes", {"model.tap": None})
    replaced = set()
    for name, module in list(sys.modules.items()):
        if name.partition(".")[0] not in STACK:
            continue
        classes = [value for value in vars(module).values() if inspect.isclass(value) and value.__module__ == name]
        for prefix, owner in [(name, module), *((f"{name}.{each.__name__}", each) for each in classes)]:
            kinds = (staticmethod, classmethod, property, type(is_ours))
            replaced |= {
                f"{prefix}.{key}" for key, value in vars(owner).items() if type(value) in kinds and is_ours(value)
            }
    assert replaced == SHIMS


def test_no_stock_name_leads_to_one_of_our_classes():
    for registry in (MODELS, DATASETS, METRICS, TRANSFORMS, ANY_MODELS):
        ours = {name for name, kind in registry.module_dict.items() if kind.__module__.startswith("mmseg_tapadl")}
        stock = {
            name
            for module in list(sys.modules.values())
            if getattr(module, "__name__", "").startswith(("mmseg.", "mmengine.", "mmcv."))
            for name, value in vars(module).items()
            if name in ours and inspect.isclass(value)
        }
        assert not stock


def test_the_garbage_collector_runs_again():
    assert gc.isenabled()


def test_stock_dice_keeps_its_value_and_its_arguments():
    """It counts an ignored pixel as wrong. Both classes get 1/2 at both pixels, so Dice is 2 × 1/2 / (1 + 1)."""
    logits, label = torch.zeros(1, 2, 1, 2), torch.tensor([[[0, 255]]])
    loss = DiceLoss(use_sigmoid=False, eps=0)
    assert loss(logits, label) == 0.5
    assert loss(logits, label, None, 2).item() == pytest.approx(0.25)


def test_our_merges_hold_for_our_configs_alone(tmp_path):
    (tmp_path / "base.py").write_text("model = dict(tap=None, adl=dict(threshold=2.0))\nname = '{' + '{'")
    (tmp_path / "mine.py").write_text("_base_ = 'base.py'\nmodel = dict(tap=dict(num_branches=2))")
    assert load_config(tmp_path / "mine.py").model.tap == dict(num_branches=2)
    with pytest.raises(TypeError, match="_delete_"):
        Config.fromfile(tmp_path / "mine.py")
    ours, stock = load_config(tmp_path / "base.py").copy(), Config.fromfile(tmp_path / "base.py")
    for cfg in (ours, stock):
        cfg.merge_from_dict({"model.adl.type": "Mine"})
    assert (ours.model.adl, stock.model.adl) == (dict(type="Mine"), dict(type="Mine", threshold=2.0))
    assert "{{" in stock.pretty_text and "{{" not in ours.pretty_text


def test_mmengine_reads_every_shipped_config():
    for path in CONFIGS.rglob("*.py"):
        if "_base_" not in path.relative_to(CONFIGS).parts:
            assert Config.fromfile(path)
