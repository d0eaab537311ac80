"""Every shipped segmentation config, and configs that build on ours or on MMSegmentation's."""

import copy
import math
import re
from collections import Counter

import pytest
import torch
from mmengine.model import revert_sync_batchnorm
from mmengine.optim import build_optim_wrapper
from mmengine.registry import MODELS, PARAM_SCHEDULERS, init_default_scope
from mmengine.structures import PixelData
from mmseg.structures import SegDataSample

from mmseg_tapadl import config_path
from mmseg_tapadl.attach import start_adapters
from mmseg_tapadl.checks import check_config
from mmseg_tapadl.config import CONFIGS, load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.building import build_model

SHIPPED = sorted(path for path in CONFIGS.rglob("*.py") if not {"_base_", "sweeps"} & set(path.parts))
SEGMENTATION = [
    path.stem for path in SHIPPED if any(data in path.stem for data in ("cityscapes", "acdc", "camvid", "own_data"))
]


def batch(size=64):
    labels = PixelData(data=torch.randint(0, 11, (1, size, size)))
    samples = [SegDataSample(gt_sem_seg=copy.deepcopy(labels)) for _ in range(2)]
    return dict(inputs=list(torch.randint(0, 256, (2, 3, size, size), dtype=torch.uint8)), data_samples=samples)


def step(cfg):
    init_default_scope("mmseg")
    cfg.model.data_preprocessor.size = (64, 64)
    model = revert_sync_batchnorm(MODELS.build(cfg.model))
    start_adapters(model)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    losses = model(**model.data_preprocessor(batch(), True), mode="loss")
    total, logged = model.parse_losses(losses)
    total.backward()
    assert [name for name, p in model.named_parameters() if p.requires_grad and p.grad is None] == []
    for group in optimiser.param_groups:  # a first AdamW step on every weight of every size would take a minute
        group["params"] = [parameter for parameter in group["params"] if parameter.numel() < 10_000]
    stepped = [p for group in optimiser.param_groups for p in group["params"] if p.grad is not None and p.grad.any()]
    before = [parameter.detach().clone() for parameter in stepped]
    optimiser.step()
    assert sum(not torch.equal(*pair) for pair in zip(before, stepped, strict=True)) > 0.9 * len(stepped)
    assert all(parameter.isfinite().all() for parameter in stepped)
    chance = math.log(cfg.model.decode_head.num_classes)
    if cfg.model.decode_head.type != "Mask2FormerHead":
        assert 0.8 * chance < logged["decode.loss_ce"] < 1.5 * chance  # a fresh head on random labels
    return logged


def test_names_are_unique():
    assert max(Counter(path.stem for path in SHIPPED).values()) == 1


@pytest.mark.parametrize("name", SEGMENTATION)
def test_config_takes_a_training_step(name, monkeypatch):
    # Drawing truncated normals for the large models would take most of the time.
    monkeypatch.setattr(torch.nn.init, "trunc_normal_", lambda x, *_, **__: torch.nn.init.uniform_(x, -0.03, 0.03))
    cfg = load_config(name)
    if cfg.model.backbone.get("pretrained") is True:
        cfg.model.backbone.pretrained = False
    if cfg.model.backbone.get("model_name", "").startswith(("vit_base", "vit_large")):  # made narrow
        cfg.merge_from_dict({"model.backbone.embed_dim": 48, "model.decode_head.in_channels": [48] * 4})
    if cfg.model.decode_head.type == "Mask2FormerHead":
        pytest.importorskip("mmdet", reason="Mask2Former needs the extra `mask2former`")
        cfg.model.decode_head.train_cfg.num_points = 64
    logged = step(cfg)
    both = "tapadl" in name or "own_data" in name
    assert ("loss_adl" in logged) == (both or "_adl_" in name)
    assert ("tap_identity" in logged) == (both or "_tap_" in name)


def test_the_papers_recipe():
    cfg = load_config("fan_tapadl_cityscapes", {"model.backbone.arch": "nano"})
    model = build_model(cfg)
    optimiser = build_optim_wrapper(model, cfg.optim_wrapper)
    groups = {group["params"][0]: (group["lr"], group["weight_decay"]) for group in optimiser.optimizer.param_groups}
    for name, expected in {
        "backbone.blocks.0.attn.q.weight": (6e-5, 0.01),
        "backbone.blocks.0.norm1.weight": (6e-5, 0),
        "backbone.blocks.0.tap.predictor.1.bias": (6e-5, 0),
        "decode_head.fuse.weight": (6e-4, 0.01),
        "decode_head.bn.weight": (6e-4, 0),
    }.items():
        assert groups[model.get_parameter(name)] == pytest.approx(expected), name

    optimiser = torch.optim.SGD([torch.zeros(1)], lr=1.0)
    schedulers = [
        PARAM_SCHEDULERS.build({"end": 3000, **entry, "optimizer": optimiser}) for entry in cfg.param_scheduler
    ]
    rates = []
    for _ in range(3000):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        for scheduler in schedulers:
            scheduler.step()
    assert [rates[at] for at in (0, 750, 1500, 2250, 2999)] == pytest.approx([1e-6, 0.5, 1, 0.5, 0], abs=1e-3)


@pytest.mark.parametrize("saved", [dict(encoding="utf-8"), dict(encoding="utf-8-sig", newline="\r\n")])
def test_a_config_elsewhere_inherits_ours_in_one_line(saved, tmp_path):
    path = tmp_path / "mine.py"
    path.write_text('_base_ = [__import__("mmseg_tapadl").config_path("fan_nano_tapadl_cityscapes")]\n', **saved)
    assert load_config(path).model == load_config(config_path("fan_nano_tapadl_cityscapes")).model


def test_five_lines_add_tap_and_adl_to_a_stock_config(tmp_path):
    (tmp_path / "mine.py").write_text(
        '_base_ = ["mmseg::segformer/segformer_mit-b0_8xb1-160k_cityscapes-1024x1024.py"]\n'
        'model = dict(type="TapAdlEncoderDecoder", tap=dict(num_branches=4, start="identity"),\n'
        '             adl=dict(type="AttentionDiversificationLoss", loss_weight=1.0))\n'
    )
    logged = step(load_config(tmp_path / "mine.py"))
    assert {"loss_adl", "adl_active", "adl/layer7", "tap/branch3"} <= logged.keys()
    assert logged["tap_identity"] > 0.99
    assert logged["loss"] == logged["decode.loss_ce"] + logged["loss_adl"]


def test_the_readmes_recipe_trains_adapters_on_a_stock_config(tmp_path):
    readme = (CONFIGS.parent / "README.md").read_text("utf-8")
    (tmp_path / "mine.py").write_text(re.search(r"```python\n(_base_.*?)```", readme, re.DOTALL)[1], "utf-8")
    cfg = load_config(tmp_path / "mine.py")
    check_config(cfg, training=True)
    assert step(cfg).keys() == {"loss", "decode.loss_ce", "decode.acc_seg"}


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean fan_tapadl_cityscapes"):
        load_config("fan_tapadl_citiscapes")
