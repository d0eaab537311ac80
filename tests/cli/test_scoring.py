"""`test`, `corrupt` and `check-data`, as a user types them."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import torch
from mmengine.config import Config

from mmseg_tapadl.cli import main
from mmseg_tapadl.evaluation import read_result
from tests import layouts, segmentors

SOME = ["--corruptions", "shot_noise", "frost", "--severities", "2", "4"]
CORRUPTED = ["--benchmark", "cityscapes-c", *SOME]


@pytest.fixture
def model(tmp_path, monkeypatch):
    """A config and a checkpoint, in a current folder that has the data at the default roots."""
    monkeypatch.chdir(tmp_path)
    layouts.cityscapes(Path("data/cityscapes"))
    layouts.acdc(Path("data/acdc"))
    return segmentors.files(tmp_path)


def score(*arguments, folder="work"):
    main(["test", *arguments, "--work-dir", folder])
    return list(read_result(folder).values())[-1]


def mious(entry):
    return {name: scores["mIoU"] for name, scores in entry["sets"].items()}


def test_default_roots_and_keys(model):
    score(*model)
    score(*model, "--benchmark", "acdc")
    score(*model, "--split", "train", "--key", "train", "--name", "mine")
    result = read_result("work")
    assert {key: entry["dataset"]["images"] for key, entry in result.items()} == dict(clean=5, acdc=7, train=4)
    assert [entry["model"]["name"] for entry in result.values()] == ["tiny", "tiny", "mine"]


def test_two_processes_give_the_score_of_one_on_five_images(model):
    root = Path(__file__).parents[2]
    environment = dict(os.environ, PYTHON=sys.executable, CUDA_VISIBLE_DEVICES="")
    flags = [*CORRUPTED, "--batch-size", "1"]
    command = [root / "tools/dist_test.sh", *model, "2", *flags, "--work-dir", "two"]
    subprocess.run(command, env=environment, check=True, timeout=600)
    one, two = score(*model, *flags), read_result("two")["cityscapes-c"]
    assert mious(one) == mious(two) and one["resamples"] == two["resamples"] and one["ECE"] == pytest.approx(two["ECE"])


STOCK = {
    "segformer/segformer_mit-b0_8xb1-160k_cityscapes-1024x1024": dict(
        backbone=dict(num_layers=[1] * 4), test_cfg=dict(crop_size=(64, 64), stride=(48, 48))
    ),
    "deeplabv3plus/deeplabv3plus_r18-d8_4xb2-80k_cityscapes-512x1024": dict(
        backbone=dict(stem_channels=8, base_channels=8),
        decode_head=dict(in_channels=64, c1_in_channels=8),
        auxiliary_head=dict(in_channels=32),
    ),
}


@pytest.mark.parametrize("name", STOCK)
def test_stock_configs_read_the_untouched_downloads(model, name):
    Path("stock.py").write_text(f"_base_ = ['mmseg::{name}.py']\nmodel = {STOCK[name]}")
    cfg = Config.fromfile("stock.py")
    cfg.model.pretrained = cfg.model.backbone.init_cfg = None
    torch.save(segmentors.build(cfg.model).state_dict(), "stock.pth")
    flags = ["--max-images", "2", "--workers", "0", "--cfg-options", "test_dataloader.dataset.pipeline.1.scale=(96,72)"]
    for benchmark in (
        ["--benchmark", "acdc"],
        ["--benchmark", "cityscapes-c", "--corruptions", "fog", "--severities", "1"],
    ):
        entry = score("stock.py", "stock.pth", *benchmark, *flags)
        assert entry["dataset"]["images"] == 2 and 0 <= entry["mIoU"] < 50
        assert entry["model"]["multiply_adds"] > 0


def test_a_stored_copy_scores_as_on_the_fly(model, capsys):
    recipe = ["--seed", "3", "--channel-order", "rgb"]
    main(["corrupt", "--out", "copy", *SOME, *recipe, "--workers", "2"])
    lost = Path("copy/frost/4/vala/vala_000000_000002_leftImg8bit.png")
    lost.unlink()
    with pytest.raises(SystemExit, match=f"{lost} is missing"):
        score(*model, *CORRUPTED, "--stored", "copy")
    main(["corrupt", model[0], "--out", "copy", *SOME, *recipe, "--workers", "0"])
    assert "Wrote 1 images" in capsys.readouterr().out
    stored = score(*model, *CORRUPTED, "--stored", "copy")
    assert mious(stored) == mious(score(*model, *CORRUPTED, *recipe))
    assert stored["settings"]["seed"] == 3

    with pytest.raises(SystemExit, match="`seed` was 3 and is now 0"):
        main(["corrupt", "--out", "copy", *SOME, "--channel-order", "rgb"])
    with pytest.raises(SystemExit, match="--seed 1 differs from how"):
        score(*model, *CORRUPTED, "--stored", "copy", "--seed", "1")

    Path("copy/corruptions.json").unlink()
    lost.rename(lost.parents[1] / lost.name)
    foreign = score(*model, *CORRUPTED, "--stored", "copy")
    assert mious(foreign) == mious(stored) and foreign["settings"]["seed"] is None
    with pytest.raises(SystemExit, match="did not write"):
        main(["corrupt", "--out", "copy", *SOME])


def test_a_copy_of_jpeg_photos_is_lossless_and_knows_its_source(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flags = [*segmentors.files(tmp_path, 5), *CORRUPTED, "--data-root", str(layouts.plain(Path("own")))]
    main(["corrupt", "--data-root", "own", "--out", "copy", *SOME, "--workers", "0"])
    assert mious(score(*flags, "--stored", "copy")) == mious(score(*flags))
    shutil.copy("own/images/train/0.jpg", "own/images/val/0.jpg")
    with pytest.raises(SystemExit, match=r"the images differ \(0\."):
        score(*flags, "--stored", "copy")


def test_check_data_prints_counts_and_shares(tmp_path, capsys):
    root = layouts.cityscapes(tmp_path, dict(val=2))
    for label, value in zip(sorted(root.rglob("*Ids.png")), (7, 0), strict=True):
        layouts.save(np.full(layouts.SIZE, value, np.uint8), label)
    main(["check-data", "--data-root", str(root), "--workers", "0"])
    text = " ".join(capsys.readouterr().out.split())
    assert "val: 2 images (2 of 64 × 48)" in text and "| road | 50.00 | 1 |" in text and "No fault found" in text


def test_check_data_lists_every_fault(tmp_path):
    root = layouts.cityscapes(tmp_path, labels=["labelTrainIds"])
    labels, photo = sorted(root.glob("gtFine/train/*/*")), next(root.glob("leftImg8bit/val/*/*"))
    layouts.save(np.full(layouts.SIZE, 26, np.uint8), labels[0])
    layouts.save(np.zeros((5, 5), np.uint8), labels[1])
    layouts.save(layouts.scene("colour")[0], labels[2])
    photo.write_bytes(photo.read_bytes()[:500])
    with pytest.raises(SystemExit, match="faults found: 4") as error:
        main(["check-data", str(root), "--workers", "2"])
    assert all(str(path) in str(error.value) for path in (*labels[:3], photo))


def test_check_data_compares_the_head_with_the_classes(model):
    with pytest.raises(SystemExit, match="is 5, but the data set has 19"):
        main(["check-data", model[0], "--workers", "0", "--cfg-options", "model.decode_head.num_classes=5"])


def test_a_fault_in_a_worker_is_one_line_and_gives_no_score(model):
    label = Path("data/cityscapes/gtFine/val/valb/valb_000000_000003_gtFine_labelIds.png")
    layouts.save(np.full(layouts.SIZE, 34, np.uint8), label)
    with pytest.raises(SystemExit, match=f"{label.name} holds the label value 34") as error:
        score(*model, "--workers", "1")
    assert "\n" not in str(error.value) and not Path("work/results.json").exists()


def test_weights_that_do_not_fit_give_no_score(model):
    with pytest.raises(SystemExit, match=r"(?s)tiny\.pth.*conv_seg"):
        score(model[0], segmentors.files(Path("other"), num_classes=5)[1])
    assert not Path("work").exists()


def test_scoring_a_test_split_points_to_submit(model):
    with pytest.raises(SystemExit, match="mmseg-tapadl submit"):
        score(*model, "--split", "test")
