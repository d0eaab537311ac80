"""A folder of masks is scored only with its own classes, on its own images."""

import shutil
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import mmseg_tapadl as mt
from mmseg_tapadl.cli import main
from mmseg_tapadl.errors import InputError
from mmseg_tapadl.evaluation.report import write_report
from tests import layouts, segmentors

FIXTURES = Path(__file__).parents[1] / "fixtures"


@pytest.fixture
def predict(tmp_path, monkeypatch):
    """The data has the same file name in two splits and two conditions."""
    monkeypatch.chdir(tmp_path)
    for place in "train/day", "val/day", "val/night":
        image, classes = layouts.scene(place)
        layouts.save(image, Path(f"own/images/{place}/0001.png"))
        layouts.save(layouts.OWN_IDS[classes], Path(f"own/annotations/{place}/0001.png"))
    model = segmentors.files(Path("model"), 5)
    return lambda source, *flags: main(["predict", *model, f"own/images/{source}", "--out", "out", *flags])


def score(masks, classes=layouts.CLASSES, **options):
    cfg = segmentors.config(5)
    cfg.test_dataloader.dataset.metainfo.classes = classes
    return mt.score(masks, config=cfg, data_root="own", **options)["mIoU"]


def saved_by_an_editor(folder):
    for path in Path(folder).rglob("*.png"):
        layouts.save(np.asarray(Image.open(path)), path)


def test_every_part_and_copy_of_the_folder_knows_its_classes(predict):
    predict("")
    expected = score("model/tiny.pth")
    shutil.copytree("out/masks", "copy")
    saved_by_an_editor("out/masks")
    for masks in "out", "out/masks", "out/masks/val", "copy":
        assert score(masks) == pytest.approx(expected)
        with pytest.raises(InputError, match="class 0"):
            score(masks, layouts.CLASSES[::-1])


def test_masks_are_found_by_their_images_whatever_their_names(predict):
    for place in "train/day", "val/night", "val/day":
        predict(place)
    assert score("out") == pytest.approx(score("model/tiny.pth"))


def test_masks_of_other_images_are_refused(predict):
    predict("val/day", "--corruption", "contrast")
    with pytest.raises(InputError, match="a file of other content"):
        score("out", max_images=1)  # the image of the night
    predict("train")
    shutil.copytree("out/masks", "copy")
    saved_by_an_editor("out")
    for masks in "out", "out/masks", "copy":
        with pytest.raises(InputError, match=r"mask of another image than .*night/0001\.png"):
            score(masks)
    with pytest.raises(InputError, match="predicted from a corrupted copy"):
        score("out/contrast_3")


def test_another_programs_masks_are_refused_if_their_folder_names_other_images(predict):
    shutil.rmtree("own/images/val/day")
    shutil.rmtree("own/annotations/val/day")
    for folder in "a/day", "b/train", "c/test", "d/night":
        shutil.copytree("own/annotations/val/night", folder)
    Path("own/images/test").mkdir()
    Path("d/predictions.json").write_text("[]")
    assert score("c") == score("d") == 100
    for masks in "b", "b/train":
        with pytest.raises(InputError, match=r"named after .*images/train"):
            score(masks)
    layouts.save(layouts.scene("day")[0], Path("own/images/val/day/0001.png"))
    shutil.copytree("own/annotations/val/night", "own/annotations/val/day")
    with pytest.raises(InputError, match=r"night/0001\.png: its folder is named after .*val/day"):
        score("a", max_images=1)


@pytest.mark.parametrize("flags", [[], ["--tta"]])
def test_masks_beside_their_checkpoint_differ_only_in_any_tta(predict, flags):
    predict("val", *flags)
    score("out", work_dir="masks")
    score("model/tiny.pth", work_dir="checkpoint")
    (table,) = write_report(["checkpoint", "masks"], "report.html")
    assert "differ in" not in " ".join(table.notes)
    assert ("predicted with test-time augmentation" in Path("report.html").read_text()) == bool(flags)


@pytest.mark.parametrize("version", [1, 2])
def test_stored_folders_open_with_their_classes(version):
    for part in "", "masks":
        model = mt.load(segmentors.config(5), FIXTURES / f"predictions_v{version}" / part)
        assert len(model.classes) == 19 and model.classes[13] == "car"
