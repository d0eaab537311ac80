"""Adapters, augmentation, a weight average and a teacher, all in one run."""

import shutil

import pytest
import torch
from mmengine.registry import MODELS, DefaultScope
from torch import nn
from torch.testing import assert_close

import mmseg_tapadl as mt
from mmseg_tapadl.config import load_config
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.models.building import build_model
from mmseg_tapadl.pseudo_labels.crops import UnlabelledCrops
from mmseg_tapadl.pseudo_labels.teacher import Labeller
from tests import layouts
from tests.engine import runs

CONFIG = """
_base_ = [{base!r}]
model = dict(
    type="TapAdlEncoderDecoder",
    standardise=True,
    tap=dict(),
    adl=dict(threshold=1.0),
    tune=dict(method="soma", rank=2),
    data_preprocessor=dict(batch_augments=[dict(type=name) for name in ("Light", "Camera", "PRIME", "PASTA")]),
    decode_head=dict(loss_decode=dict(type="BalancedCrossEntropyLoss")),
)
load_from = {start!r}
ema = dict(momentum=0.1)
unlabelled = dict(photos={photos!r}, teacher="average", threshold=0.05)
test_dataloader = _base_.val_dataloader
test_evaluator, test_cfg = _base_.val_evaluator, dict()
"""


@pytest.fixture(autouse=True)
def on_the_cpu(monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture(scope="module")
def root(tmp_path_factory):
    root = tmp_path_factory.mktemp("robust")
    layouts.cityscapes(root / "streets", dict(train=4, val=2))
    for name in "abc":
        layouts.save(layouts.scene(name, (40, 56))[0] // 3, root / "night" / f"{name}.png")
    places = dict(base=str(runs.SEGMENTOR), photos=str(root / "night"), start=str(root / "start.pth"))
    (root / "robust.py").write_text(CONFIG.format(**places))
    torch.save({"state_dict": build_model(load_config(root / "robust.py")).state_dict()}, root / "start.pth")
    return root


@pytest.fixture(scope="module")
def finished(root):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("CUDA_VISIBLE_DEVICES", "")
        assert train(root, root / "finished") == 0
    return root / "finished"


def train(root, work, *flags, **settings):
    return runs.train(root / "robust.py", root / "streets", work, *flags, **settings)


def resumable(finished, work):
    """The run as a kill after step 6 leaves it."""
    shutil.copytree(finished, work, ignore=shutil.ignore_patterns("*iter_8.pth"))
    return work


def test_a_killed_run_resumes_bit_for_bit(root, finished, tmp_path):
    assert train(root, resumable(finished, tmp_path / "work"), "--resume") == 0
    runs.assert_same_state(tmp_path / "work/iter_8.pth", finished / "iter_8.pth")


def test_two_ranks_resume_bit_for_bit(root, tmp_path):
    job = root / "robust.py", root / "streets"
    assert runs.train_ranks(2, *job, tmp_path / "whole") == [(0, "")] * 2
    assert runs.train_ranks(2, *job, resumable(tmp_path / "whole", tmp_path / "work"), "--resume") == [(0, "")] * 2
    runs.assert_same_state(tmp_path / "work/iter_8.pth", tmp_path / "whole/iter_8.pth")


def test_merged_and_unmerged_logits_agree(root, finished):
    with DefaultScope.overwrite_default_scope("mmseg"):
        unmerged = nn.SyncBatchNorm.convert_sync_batchnorm(MODELS.build(load_config(root / "robust.py").model)).eval()
    weights = runs.load(finished / "iter_8.pth")["state_dict"]
    unmerged.load_state_dict(weights)
    merged, x = mt.load_model(None, finished, weights="averaged"), torch.randn(1, 3, 32, 48)
    assert any("adapter_" in key for key in weights) and not any("adapter_" in key for key in merged.state_dict())
    assert_close(merged(x), unmerged(x), rtol=0, atol=1e-4)


def test_the_result_says_how_the_model_was_trained(root, finished, tmp_path):
    training = mt.score(mt.load(finished), "clean", data_root=root / "streets", work_dir=tmp_path)["training"]
    assert training["resembles"] == ["blur", "digital", "noise", "weather"]
    assert 0 < training["adl_active"] <= 1
    assert training["unlabelled"]["teacher"] == "average"


def test_resuming_with_other_unlabelled_photos_is_refused(root, finished, tmp_path):
    options = [f"unlabelled.photos={root / 'night/a.png'}"]
    assert "the images differ (unlabelled)" in train(
        root, resumable(finished, tmp_path / "w"), "--resume", options=options
    )


def test_a_second_stage_inherits_what_the_first_has_seen(root, finished, tmp_path):
    options = [f"load_from={finished}", "unlabelled=None", "model.data_preprocessor.batch_augments=None"]
    assert train(root, tmp_path / "first", options=options) == 0
    assert train(root, resumable(tmp_path / "first", tmp_path / "resumed"), "--resume", options=options) == 0
    trained = mt.load(tmp_path / "resumed").trained
    assert (len(trained["resembles"]), trained["unlabelled"]["photos"]) == (4, 3)


def test_checkpointing_that_would_starve_the_adapters_is_refused(root, tmp_path):
    assert "`model.tune` would train nothing" in train(root, tmp_path, options=["activation_checkpointing=[backbone]"])


def test_a_checkpoint_teaches_and_test_photos_need_consent(root, finished, tmp_path):
    photo = shutil.copy(next(root.glob("streets/leftImg8bit/val/*/*")), tmp_path / "renamed.png")
    options = [f"unlabelled.photos={photo}", f"unlabelled.teacher={finished}", "train_cfg.max_iters=4"]
    assert "which would flatter the score" in train(root, tmp_path / "no", options=options)
    assert train(root, tmp_path / "yes", options=[*options, "unlabelled.allow_test_photos=True"]) == 0
    entry = mt.score(mt.load(tmp_path / "yes"), "clean", data_root=root / "streets", work_dir=tmp_path / "yes")
    assert entry["training"]["taught_photos"] == 1


def test_photos_that_were_taught_are_refused_as_another_test_set(root, finished, tmp_path):
    other = shutil.copytree(root / "streets", tmp_path / "other")
    shutil.copy(root / "night/a.png", photo := next(other.glob("leftImg8bit/val/*/*")))
    label = next(other.glob(f"gtFine/val/*/{photo.name.removesuffix('leftImg8bit.png')}*labelIds.png"))
    layouts.save((layouts.scene("a", (40, 56))[1] * 0 + 7).astype("uint8"), label)
    with pytest.raises(InputError, match=r"allow.test.photos"):
        mt.score(mt.load(finished), "clean", data_root=other, work_dir=tmp_path)


@MODELS.register_module(force=True)
def always(name):
    """A teacher whose classes are in another order than the student's."""
    module, classes = nn.Conv2d(3, 19, 1), sorted(mt.Predictor(nn.Identity(), "cityscapes").classes)
    nn.init.zeros_(module.weight)
    module.bias.data = 20.0 * (torch.arange(19) == classes.index(name))
    return mt.Predictor(module, classes)


def test_the_student_learns_what_any_predictor_says(root, tmp_path):
    options = ["unlabelled.teacher._delete_=True", "unlabelled.teacher.type=always", "unlabelled.teacher.name=train"]
    options += ["unlabelled.batch_size=6", "train_cfg.max_iters=16", "val_cfg=None"]
    assert train(root, tmp_path, options=options) == 0
    model = mt.load(tmp_path)
    assert (model.segment(root / "night/a.png") == model.classes.index("train")).mean() > 0.5


def test_doubtful_pixels_and_foreign_classes_are_ignored():
    teacher = mt.Predictor(nn.Identity(), ["red", "green", "blue"], mean=0, std=0.1)
    levels = torch.tensor([[255, 0, 0], [0, 255, 0], [0, 0, 255], [100, 99, 99]]).T[None, :, None]
    assert Labeller(teacher, ["blue", "red"], 0.9).label_crops(levels).tolist() == [[[[0, 255, 1, 255]]]]
    with pytest.raises(InputError, match="has no class 'sky'"):
        Labeller(teacher, ["sky"], 0)


def test_the_teacher_sees_the_students_crop_in_its_own_colours(root):
    steps = load_config(root / "robust.py").train_dataloader.dataset.pipeline
    grey = dict(type="RGB2Gray", out_channels=3, weights=(1, 0, 0))
    with DefaultScope.overwrite_default_scope("mmseg"):
        item = UnlabelledCrops([str(root / "night/a.png")], [*steps[:2], grey, *steps[2:4], steps[-1]], None)[0]
    assert (item["plain"][0] != item["plain"][2]).any()
    assert torch.equal(item["inputs"].byte(), item["plain"][:1].expand(3, -1, -1))
