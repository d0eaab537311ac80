"""`init` with any model, and with a teacher."""

import runpy
from pathlib import Path

import pytest
import torch

import mmseg_tapadl as mt
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.backbones import TimmEncoder
from tests import exporters, layouts
from tests.engine import runs
from tests.workflows.inits import init, view

pytestmark = pytest.mark.usefixtures("here")

SHORT = {"train_cfg.max_iters": 1, "train_dataloader.num_workers": 0, "val_dataloader.num_workers": 0}
NO_DOWNLOAD = {"timm": {"model.backbone.pretrained": False}, "mmseg": {"model.backbone.init_cfg": None}}
PIDNET = "mmseg::pidnet/pidnet-s_2xb6-120k_1024x1024-cityscapes.py"


@pytest.fixture
def export(data):
    return exporters.masks(data, exporters.scenes(train=["0", "1", "2", "3"], val=["0", "1"]))


def train(work, options=None):
    with runs.on_cpu():
        mt.train("my.py", work_dir=work, options=SHORT | (options or {}))
    return mt.load(work)


@pytest.mark.parametrize(
    "model",
    [
        "timm:resnet10t",
        "timm:test_vit",
        "timm:swin_tiny_patch4_window7_224",
        PIDNET,
        "mmseg::stdc/stdc1_4xb12-80k_cityscapes-512x1024.py",
        "mmseg::bisenetv2/bisenetv2_fcn_4xb4-ohem-160k_cityscapes-1024x1024.py",
    ],
)
def test_any_model_trains_with_no_edit(model, export):
    cfg = init(export, model=model)
    small = {"model.backbone.depths": (1, 1, 1, 1)} if "swin" in model else {}
    trained = train("work", NO_DOWNLOAD[model.partition(":")[0]] | small)
    assert trained.classes == cfg.classes
    assert trained.segment(view(0)).shape == (48, 64)


@pytest.mark.parametrize(
    ("model", "message"),
    [("fats", "Did you mean fast"), ("timm:resnet_18", "no model resnet_18"), ("mmseg::pidnet/none.py", "none")],
)
def test_an_unknown_model_is_named(model, message, export):
    with pytest.raises(InputError, match=message):
        init(export, model=model)
    assert not Path("my.py").exists()


def test_a_student_learns_from_a_teacher_and_footage(export):
    init(export)
    train("teacher")
    for seed in range(3):
        exporters.save(view(seed), Path(f"it's night/{seed}.png"))
    with pytest.raises(InputError, match="Give both"):
        init(export, "--teacher", "teacher")
    with pytest.raises(InputError, match="has no class 'a'"):
        init(export, "--teacher", "teacher", "--footage", "it's night", "--classes", *"abcde")
    init(export, "--teacher", "teacher", "--footage", "it's night", model=PIDNET)  # whose edges follow the masks
    assert train("student", NO_DOWNLOAD["mmseg"]).trained["unlabelled"]["photos"] == 3


@pytest.mark.parametrize(("model", "sweep"), [("fast", "fast"), ("teacher", "teacher"), ("teacher-base", "teacher")])
def test_init_writes_the_recipe_that_was_measured(model, sweep, data):
    arm = runpy.run_path(runs.ROOT / f"dev/peer/sweep_{sweep}_camvid.py")["arms"][model]
    scenes = {split: layouts.scene(split, (180, 240)) for split in ("train", "val")}
    rows = [(split, split, image, layouts.OWN_IDS[label]) for split, (image, label) in scenes.items()]
    written = init(exporters.masks(data, rows), model=model)
    shipped = load_config(arm.pop("config"), arm | {"model.decode_head.num_classes": len(written.classes)})
    for key in ("model", "optim_wrapper", "param_scheduler", "train_cfg", "train_pipeline", "test_pipeline"):
        assert written[key] == shipped[key], key
    assert written.train_dataloader.batch_size == shipped.train_dataloader.batch_size


@pytest.mark.parametrize("norm_eval", [False, True])
def test_the_fast_encoder_can_keep_its_batch_statistics(norm_eval):
    encoder = TimmEncoder("mobilenetv3_small_050", pretrained=False, norm_eval=norm_eval).train()
    encoder(torch.rand(2, 3, 32, 32))[-1].sum().backward()
    norm = encoder.timm_model.bn1
    assert norm.num_batches_tracked == (0 if norm_eval else 1) and norm.weight.grad is not None
