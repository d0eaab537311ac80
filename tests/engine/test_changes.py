"""Resuming under other settings or data: refused, or applied where the user asks."""

import shutil

import pytest
import torch
from mmengine.config import Config

from mmseg_tapadl.checkpoints import record_of
from mmseg_tapadl.config import load_config
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.description import first_difference, short_hash
from mmseg_tapadl.engine import describe_training, recorded_training
from mmseg_tapadl.engine.describe import recorded_description
from tests import layouts
from tests.engine.runs import CLASSIFIER, ROOT, SEGMENTOR, assert_same_state, load, scalars, train

ASKED = "--resume", "--accept-changes"
FROZEN = CLASSIFIER.with_name("frozen_classifier.py")


def files(folder):
    return {path: (path.stat().st_mtime_ns, path.is_file() and path.read_bytes()) for path in folder.rglob("*")}


def rates(work):
    return {line["step"]: line["lr"] for line in scalars(work) if "lr" in line}


@pytest.mark.parametrize(
    "option",
    [
        "train_cfg.max_iters=12",
        "optim_wrapper.optimizer.lr=1e-6",
        "train_dataloader.batch_size=3",
        "model.decode_head.dropout_ratio=0.5",
        "train_dataloader.dataset.pipeline.3.prob=0.1",
        "randomness.seed=4",
        "env_cfg.tf32=False",
    ],
)
@pytest.mark.parametrize("format_1", [False, True])
def test_other_setting_is_refused_by_name_and_nothing_is_written(option, format_1, streets, copied):
    if format_1:
        shutil.copy(ROOT / "tests/fixtures/checkpoint_v1.pth", copied / "iter_8.pth")
    before = files(copied)
    said = train(SEGMENTOR, streets, copied, "--resume", options=[option])
    assert f"`{option.partition('=')[0].removesuffix('.tf32')}` was" in said
    assert "--accept-changes" in said
    assert files(copied) == before


def test_moved_data_is_the_same_and_other_data_precision_or_start_is_not(streets, copied, tmp_path):
    data = shutil.copytree(streets, tmp_path / "data")
    assert train(SEGMENTOR, data, copied, "--resume", options=["train_cfg.val_interval=2"]) == 0
    assert "AmpOptimWrapper" in train(SEGMENTOR, data, copied, "--resume", "--amp")
    other = [f"load_from={ROOT / 'tests/fixtures/checkpoint_v1.pth'}"]
    assert "the weights differ" in train(SEGMENTOR, data, copied, "--resume", options=other)
    first, second, *_ = sorted(data.glob("gtFine/train/*/*labelIds.png"))
    shutil.copy(first, second)
    assert "the labels differ" in train(SEGMENTOR, data, copied, "--resume")
    shutil.copy(ROOT / "tests/fixtures/checkpoint_v1.pth", copied / "iter_8.pth")
    fewer = layouts.cityscapes(tmp_path / "fewer", dict(train=3, val=1))
    assert "the images differ" in train(SEGMENTOR, fewer, copied, "--resume")


def test_longer_run_stretches_the_schedule_and_the_record_says_what_ran(streets, copied):
    for old in copied.glob("*/vis_data"):
        shutil.rmtree(old)
    lower = ["optim_wrapper.optimizer.lr=0.01"]
    assert "nothing to change" in train(SEGMENTOR, streets, copied, *ASKED, options=lower)
    options = [*lower, "train_cfg.max_iters=12"]
    assert "param_scheduler.1.end" in train(
        SEGMENTOR, streets, copied, *ASKED, options=[*options, "param_scheduler.1.end=8"]
    )
    assert train(SEGMENTOR, streets, copied, *ASKED, options=options, what="SIGTERM", step=10) == 143
    assert train(SEGMENTOR, streets, copied, "--resume", options=options) == 0
    assert rates(copied) == pytest.approx({step: 0.01 * (1 - (step - 4) / 8) for step in range(9, 13)})
    assert load(copied / "iter_12.pth")["optimizer"]["state"][0]["step"] == 12
    assert load_config(copied / SEGMENTOR.name).optim_wrapper.optimizer.lr == 0.01
    assert dict(step=8, key="config.train_cfg.max_iters", was=8, now=12) in recorded_training(copied)["changes"]


def test_run_of_format_1_with_a_frozen_block_resumes_without_tap_there(classes, tmp_path):
    shutil.copy(ROOT / "tests/fixtures/frozen_v1.pth", tmp_path / "epoch_1.pth")
    assert "`model.adl` was" in train(FROZEN, classes, tmp_path, "--resume", options=["model.adl=None"])
    assert train(FROZEN, classes, tmp_path, "--resume", what="SIGTERM", step=8) == 143
    changes = ["model.adl=None", "train_dataloader.batch_size=5", "custom_hooks=None"]
    assert train(FROZEN, classes, tmp_path, *ASKED, options=changes) == 0
    last = load(tmp_path / "epoch_3.pth")
    assert {key.split(".")[2] for key in last["state_dict"] if ".tap." in key} == {"1"}
    assert (last["meta"]["iter"], "ema_state_dict" in last) == (6, False)
    steps = [line for line in scalars(tmp_path) if "lr" in line]
    assert ["loss_adl" in line for line in steps] == [True] * 3 + [False] * 3
    assert steps[-1]["lr"] == pytest.approx(0.04 * 10 / 8 * 0.1)


def test_accepting_no_change_changes_nothing(streets, finished, copied):
    (copied / "iter_8.pth").unlink()
    assert train(SEGMENTOR, streets, copied, *ASKED) == 0
    assert_same_state(copied / "iter_8.pth", finished / "iter_8.pth")


def test_record_outlives_the_checkpoints_and_holds_the_real_batch(streets, copied):
    for path in copied.glob("*.pth"):
        path.unlink()
    cfg, recorded = load_config(SEGMENTOR), recorded_training(copied)["description"]
    set_data_root(cfg, streets)
    assert describe_training(cfg) == recorded
    assert str(first_difference(recorded, describe_training(cfg, 2))) == "`total_batch` was 2 and is now 4"
    assert str(streets) not in str(recorded)


def test_best_checkpoint_of_other_validation_data_is_kept_and_not_competed_with(streets, copied):
    (best,) = copied.glob("best_*")
    content = load(best)
    assert content["meta"]["seen"]["selection"] == sorted(map(short_hash, streets.glob("leftImg8bit/val/*/*")))
    content["meta"]["best"]["score"] = 100.0
    torch.save(content, best)
    options = ["train_cfg.max_iters=9", "val_dataloader.dataset.split=train"]
    assert train(SEGMENTOR, streets, copied, *ASKED, options=options) == 0
    assert set(copied.glob("best_*")) == {best, copied / "best_mIoU_iter_9.pth"}


@pytest.mark.parametrize(
    "dataset",
    [
        dict(type="CustomDataset", data_root="data", data_prefix="train", ann_file="train.txt"),
        dict(type="BaseSegDataset", ignore_index=11, pipeline=[dict(type="LoadAnnotations")]),
    ],
)
def test_what_todays_readers_rewrite_in_a_config_of_format_1_is_no_change(dataset):
    cfg = Config(dict(model=dict(decode_head=dict(ignore_index=11)), train_dataloader=dict(dataset=dataset)))
    meta = dict(format_version=1, mmseg_tapadl_version="", seed=3, settings=dict(processes=1), cfg=cfg.pretty_text)
    record = record_of(dict(meta=meta), "old.pth")
    cfg.randomness = dict(seed=3)
    set_data_root(cfg, None)
    assert first_difference(record.description, describe_training(cfg, data=False))
    assert not first_difference(recorded_description(record), describe_training(cfg, data=False))


def test_run_of_format_1_cannot_go_on_with_its_labels_swapped(classes, tmp_path):
    content = load(ROOT / "tests/fixtures/frozen_v1.pth")
    content["meta"]["cfg"] = content["meta"]["cfg"].replace(
        "type='ClassFolders'", "type='ClassFolders', classes=['b', 'a']"
    )
    torch.save(content, tmp_path / "epoch_1.pth")
    options = [f"{split}_dataloader.dataset.classes=[b,a]" for split in ("train", "val")]
    assert "sorted order of the folders" in train(FROZEN, classes, tmp_path, "--resume", options=options)
