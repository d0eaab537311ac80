"""Every shipped classification config, and the sweeps over them."""

from dataclasses import replace
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F
from mmengine.dataset import Compose, default_collate
from mmengine.optim import build_optim_wrapper
from mmengine.registry import PARAM_SCHEDULERS, DefaultScope
from mmpretrain.models import SwinTransformer, VisionTransformer

from mmseg_tapadl.config import CONFIGS, load_config
from mmseg_tapadl.engine.runner import for_this_device
from mmseg_tapadl.models.backbones import dat, fan, rvt
from mmseg_tapadl.models.building import build_model
from mmseg_tapadl.workflows.sweep.definition import read_sweep
from tests.layouts import save, scene

SHIPPED = sorted(path.stem for path in CONFIGS.rglob("*.py") if not {"_base_", "sweeps"} & set(path.parts))
CLASSIFIERS = [name for name in SHIPPED if name.endswith(("imagenet", "cifar10", "cifar100", "pets"))]


@pytest.fixture(autouse=True)
def shallow(monkeypatch):
    """Every size keeps its widths, which the heads must fit, and loses most of its blocks."""
    for module, fewer in ((fan, dict(depth=1, stem_depths=(1, 1))), (dat, dict(depths=(1, 1, 2, 1))), (rvt, {})):
        for name, arch in module.network.ARCHS.items():
            changes = fewer or dict(depths=(1,) * len(arch.depths))
            monkeypatch.setitem(module.network.ARCHS, name, replace(arch, **changes))
    for kind, fewer in ((VisionTransformer, dict(num_layers=1)), (SwinTransformer, dict(depths=[1] * 4))):
        monkeypatch.setattr(kind, "arch_zoo", {name: arch | fewer for name, arch in kind.arch_zoo.items()})
    with DefaultScope.overwrite_default_scope("mmpretrain"):
        yield


@pytest.fixture(scope="module")
def photo(tmp_path_factory):
    pixels = scene("photo", (40, 56))[0]
    return dict(img=pixels, img_path=str(save(pixels, tmp_path_factory.mktemp("photo") / "photo.jpg")))


def build(cfg):
    backbone = cfg.model.backbone
    if backbone.get("paas_blocks"):
        backbone.paas_blocks = 1
    if backbone.type == "SwinTransformer":
        backbone.pad_small_map = True
    if "num_layers" in backbone.get("arch", ""):
        backbone.arch.num_layers = 1
    return build_model(cfg)


def losses_of(model, cfg, photo):
    """On two images that have gone through the training pipeline, and were then shrunk."""
    pipeline = Compose(cfg.train_dataloader.dataset.pipeline)
    batch = model.data_preprocessor(default_collate([pipeline(dict(photo, gt_label=n)) for n in (0, 1)]), True)
    assert batch["inputs"].shape[2:] == (cfg.model.backbone.get("img_size", 224),) * 2
    return model.parse_losses(model.loss(F.interpolate(batch["inputs"], 64), batch["data_samples"]))


@pytest.mark.parametrize("name", CLASSIFIERS)
def test_config_takes_a_training_step(name, photo):
    cfg = load_config(name)
    model = build(cfg)
    optimiser = build_optim_wrapper(model, for_this_device(cfg.optim_wrapper))
    total, logged = losses_of(model, cfg, photo)
    total.backward()
    assert [key for key, parameter in model.named_parameters() if parameter.grad is None] == []
    for group in optimiser.param_groups:  # a first Adam step on the large matrices would take most of the time
        group["params"] = [parameter for parameter in group["params"] if parameter.numel() < 10_000]
    before = model.head.fc.bias.clone()
    optimiser.step()
    assert total.isfinite() and not torch.equal(model.head.fc.bias, before)
    assert ("loss_adl" in logged) == ("tapadl" in name or "_adl_" in name)
    assert ("tap_identity" in logged) == ("tapadl" in name or "_tap_" in name)
    assert ("loss_augmented" in logged) == ("plus" in name)

    side = cfg.model.backbone.get("img_size", 224)
    assert Compose(cfg.test_dataloader.dataset.pipeline)(dict(photo))["inputs"].shape == (3, side, side)
    loads_files = cfg.test_dataloader.dataset.pipeline[0].type == "LoadImageFromFile"
    assert model.data_preprocessor.to_rgb == loads_files


@pytest.mark.parametrize(
    ("name", "batch", "warm_up", "start", "peak", "floor"),
    [
        ("fan_tapadl_imagenet", 2048, 10, 1e-6, 2e-3, 1e-6),
        ("deit_tapadl_imagenet", 1024, 5, 1e-6, 1e-3, 1e-5),
        ("swin_tapadl_imagenet", 1024, 20, 1e-6, 1e-3, 1e-5),
        ("rvt_base_plus_tapadl_imagenet", 2048, 5, 1e-6, 2e-3, 1e-5),
        ("dat_tiny_imagenet", 512, 20, 5e-7, 5e-4, 5e-6),
        ("dat_base_imagenet", 512, 50, 5e-7, 4e-4, 5e-6),
        ("dat_base_384_imagenet", 512, 0, 2e-6, 2e-6, 1e-7),
    ],
)
def test_learning_rate_follows_the_published_schedule(name, batch, warm_up, start, peak, floor):
    cfg, steps = load_config(name), 4
    optimiser = torch.optim.SGD(
        [torch.zeros(1)], cfg.optim_wrapper.optimizer.lr * batch / cfg.auto_scale_lr.base_batch_size
    )
    shared = dict(optimizer=optimiser, epoch_length=steps, end=cfg.train_cfg.max_epochs)
    schedulers, rates = [PARAM_SCHEDULERS.build({**shared, **entry}) for entry in cfg.param_scheduler], []
    for step in range(1, cfg.train_cfg.max_epochs * steps + 1):
        rates.append(optimiser.param_groups[0]["lr"])
        optimiser.step()
        for scheduler in schedulers:
            if not scheduler.by_epoch or step % steps == 0:
                scheduler.step()
    assert (rates[0], rates[warm_up * steps], max(rates)) == pytest.approx((start, peak, peak))
    assert rates[(warm_up * steps + len(rates)) // 2] == pytest.approx((peak + floor) / 2, rel=0.01)
    assert floor <= rates[-1] < 1.1 * floor


@pytest.mark.parametrize(
    ("name", "decayed", "spared"),
    [
        ("fan_tiny_tapadl_imagenet", ["q.weight", "predictor.0.weight"], ["cls_token", "gamma1", "norm1.weight"]),
        ("rvt_tiny_plus_tapadl_imagenet", ["att_mask"], ["bn1.weight", "qkv.bias"]),
        ("dat_tiny_tapadl_imagenet", ["offsets.proj.weight"], ["rpe_table", "bias_table", "norm1.weight"]),
        ("deit_tapadl_imagenet", ["qkv.weight"], ["cls_token", "pos_embed", "ln1.weight"]),
    ],
)
def test_weight_decay_follows_the_published_recipe(name, decayed, spared):
    cfg = load_config(name)
    model = build(cfg)
    groups = build_optim_wrapper(model, for_this_device(cfg.optim_wrapper)).optimizer.param_groups
    decay = {group["params"][0]: group["weight_decay"] for group in groups}
    for ending in (*decayed, *spared):
        found = {decay[parameter] for key, parameter in model.named_parameters() if key.endswith(ending)}
        assert found == {0.05 if ending in decayed else 0}, ending


@pytest.mark.parametrize(("prefix", "count"), [("", 13), ("pretrained_", 5)])
def test_every_arm_of_the_small_data_grid_builds(prefix, count, photo):
    first = read_sweep(f"sweep_{prefix}cifar10").arms
    assert len({str(cfg.model) for cfg in first.values()}) == count
    for arm, cfg in first.items():
        with torch.no_grad():
            _, logged = losses_of(build(load_config(cfg)), cfg, photo)
        assert ("loss_adl" in logged) == ("tap_identity" in logged) == arm.endswith("TAP + ADL"), arm

    for data, kind, classes in (("cifar100", "CIFAR100", 100), ("pets", "OxfordPetSpecies", 2)):
        arms = read_sweep(f"sweep_{prefix}{data}").arms
        assert arms.keys() == first.keys()
        for arm, cfg in arms.items():
            assert {cfg[f"{split}_dataloader"].dataset.type for split in ("train", "val", "test")} == {kind}
            assert cfg.model == load_config(first[arm], {"model.head.num_classes": classes}).model


def test_the_list_of_models_has_every_config():
    page = (Path(__file__).parents[1] / "docs/reference/models.md").read_text("utf-8")
    assert [name for name in SHIPPED if f"[`{name}`]" not in page] == []


def test_every_arm_on_the_crops_builds():
    for cfg in read_sweep("sweep_crops").arms.values():
        assert build_model(cfg)(torch.zeros(2, 3, 64, 64)).shape == (2, 5)
