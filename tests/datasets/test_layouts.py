import shutil
from pathlib import Path

import numpy as np
import pytest
from mmengine.config import Config
from mmengine.registry import DefaultScope
from mmseg.registry import DATASETS

from mmseg_tapadl.config import CONFIGS
from mmseg_tapadl.datasets import ACDCFolders, CamVidFolders, CityscapesFolders, official, set_data_root
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.search import evenly_spaced
from mmseg_tapadl.errors import InputError
from tests import layouts
from tests.segmentors import PIPELINE


@pytest.fixture(autouse=True)
def scope():
    with DefaultScope.overwrite_default_scope("mmseg"):
        yield


def contents(dataset):
    """Each photo's file name with its label."""
    samples = [dataset[index]["data_samples"] for index in range(len(dataset))]
    return sorted((Path(sample.img_path).name, sample.gt_sem_seg.data.tolist()) for sample in samples)


def test_either_kind_of_cityscapes_label_reads_the_same(tmp_path):
    kinds = [["labelIds"], ["labelTrainIds"], ["labelIds", "labelTrainIds"]]
    roots = [layouts.cityscapes(tmp_path / str(n), dict(val=2), labels=kind) for n, kind in enumerate(kinds)]
    first, *others = [contents(CityscapesFolders(root, pipeline=PIPELINE)) for root in roots]
    assert first[0][1] == [layouts.TRAIN_IDS[layouts.scene("val/vala/vala_000000_000000")[1]].tolist()]
    assert others == [first, first]


@pytest.mark.parametrize("root", [".", "städte [1]", "städte [1]/leftImg8bit", "städte [1]/gtFine"])
def test_a_root_one_level_off_with_litter_and_links(tmp_path, root):
    real = layouts.cityscapes(tmp_path / "data" / "städte [1]", dict(val=3))
    (real / "leftImg8bit/val/vala").rename(tmp_path / "moved")
    (real / "leftImg8bit/val/vala").symlink_to(tmp_path / "moved")
    (real / "leftImg8bit/val/valb/._valb_000000_000001_leftImg8bit.png").write_text("litter")
    assert len(contents(CityscapesFolders(tmp_path / "data" / root, pipeline=PIPELINE))) == 3


def test_empty_and_ambiguous_roots(tmp_path):
    with pytest.raises(InputError, match=f"leftImg8bit/<split> and gtFine/<split> of Cityscapes, but {tmp_path}"):
        CityscapesFolders(tmp_path)
    for name in "ab":
        layouts.cityscapes(tmp_path / name, dict(val=1))
    with pytest.raises(InputError, match="holds both"):
        CityscapesFolders(tmp_path)


@pytest.mark.parametrize("folder", ["leftImg8bit", "gtFine"])
def test_a_lost_photo_or_label_is_named(tmp_path, folder):
    next((layouts.cityscapes(tmp_path, dict(val=2)) / folder).rglob("*000001*")).unlink()
    with pytest.raises(InputError, match=r"valb_000000_000001.* is missing"):
        CityscapesFolders(tmp_path)


def test_training_refuses_a_label_of_another_size_or_value(tmp_path):
    label = next(layouts.cityscapes(tmp_path, dict(train=1), labels=["labelTrainIds"]).rglob("*Ids.png"))
    for pixels, message in [(np.zeros((9, 9)), "is 9 × 9"), (np.full(layouts.SIZE, 19), "holds the label value 19")]:
        layouts.save(pixels.astype(np.uint8), label)
        with pytest.raises(InputError, match=f"{label.name} {message}"):
            CityscapesFolders(tmp_path, "train", PIPELINE)[0]


@pytest.mark.parametrize("kind", [CityscapesFolders, ACDCFolders])
def test_the_test_split_points_to_submit(tmp_path, kind):
    with pytest.raises(InputError, match="mmseg-tapadl submit"):
        kind(tmp_path, split="test")


def rearrange(root, layout):
    for top, archive in (("rgb_anon", "rgb_anon_trainvaltest"), ("gt", "gt_trainval")):
        conditions = list((root / top).iterdir())
        if layout == "zips":
            shutil.move(root / top, root / archive / top)
        for condition in conditions if layout != "zips" else ():
            shutil.copytree(
                condition / "val", root / top / ("all/val" if layout == "all" else "val"), dirs_exist_ok=True
            )
            if layout == "flat instead":
                shutil.rmtree(condition)


@pytest.mark.parametrize("layout", ["zips", "flat beside", "flat instead", "all"])
def test_acdc_layouts_count_each_frame_once(tmp_path, layout):
    expected = contents(ACDCFolders(layouts.acdc(tmp_path), pipeline=PIPELINE))
    rearrange(tmp_path, layout)
    dataset = ACDCFolders(tmp_path, pipeline=PIPELINE)
    assert len(expected) == 7 and contents(dataset) == expected
    conditions = {dataset.get_data_info(index)["condition"] for index in range(7)}
    assert conditions == ({None} if layout == "flat instead" else {"fog", "night", "rain", "snow"})


def test_camvid_splits(tmp_path):
    frames = dict(train=["0001TP_1", "0006R0_1", "0016E5_1"], test=["0001TP_2", *(f"Seq05VD_f{n}" for n in range(5))])
    for folder, names in frames.items():
        for name in names:
            layouts.save(np.zeros((1, 2, 3), np.uint8), tmp_path / folder / f"{name}.png")
            layouts.save(np.array([[10, 11]], np.uint8), tmp_path / f"{folder}annot" / f"{name}.png")
    expected = dict(train=["0006R0_1", "0016E5_1"], val=["Seq05VD_f0", "Seq05VD_f3"], dusk=["0001TP_2"])
    for split, names in expected.items():
        assert contents(CamVidFolders(tmp_path, split, PIPELINE)) == [(f"{n}.png", [[[10, 255]]]) for n in names]


def test_camvid_splits_for_choosing_settings_and_adapting(tmp_path):
    for folder, drive, count in [("train", "0006R0", 17), ("train", "0016E5", 7), ("test", "0001TP", 30)]:
        for number in range(count):
            for place in (folder, f"{folder}annot"):
                layouts.save(np.zeros((1, 1), np.uint8), tmp_path / place / f"{drive}_{number:02}.png")

    def names(split, **settings):
        return [
            info["name"][:-4] for info in CamVidFolders(tmp_path, split, serialize_data=False, **settings).data_list
        ]

    assert names("held_out") == ["0006R0_15", "0006R0_16"]
    assert names("fit") == [name for name in names("train") if name not in names("held_out")]
    assert (names("early_dusk"), names("late_dusk")) == (names("dusk")[:28], names("dusk")[2:])
    assert names("train", indices=[1, 17]) == ["0006R0_01", "0016E5_00"]


@pytest.mark.parametrize(
    "name, layout", [("cityscapes", layouts.cityscapes), ("acdc", layouts.acdc), ("folders", layouts.plain)]
)
def test_shipped_data_configs_feed_training(tmp_path, name, layout):
    cfg = Config.fromfile(CONFIGS / f"_base_/datasets/{name}.py")
    set_data_root(cfg, layout(tmp_path))
    item = DATASETS.build(cfg.train_dataloader.dataset)[0]
    assert item["inputs"].shape[1:] == item["data_samples"].gt_sem_seg.shape
    assert cfg.test_dataloader.dataset.data_root == str(tmp_path)


@pytest.mark.parametrize("extra", [dict(), dict(reduce_zero_label=True)])
def test_a_stock_data_set_gives_its_own_labels(tmp_path, extra):
    prefix = dict(img_path="images/val", seg_map_path="annotations/val")
    dataset = dict(type="BaseSegDataset", data_root=str(layouts.plain(tmp_path)), data_prefix=prefix, **extra)
    dataset.update(metainfo=dict(classes=layouts.CLASSES), pipeline=PIPELINE)
    samples = Samples(dataset)
    assert contents([samples.finish(samples.photo(n)) for n in range(3)]) == contents(DATASETS.build(dataset))
    with pytest.raises(InputError, match=r"No image matches .*images/val/\*\*/\*\.png"):
        Samples(dict(dataset, img_suffix=".png"))


def test_a_loading_step_that_contradicts_its_data_set_is_refused(tmp_path):
    pipeline = [PIPELINE[0], dict(type="LoadAnnotations", reduce_zero_label=True)]
    with pytest.raises(InputError, match="differ in `reduce_zero_label`"):
        CityscapesFolders(layouts.cityscapes(tmp_path, dict(val=1)), pipeline=pipeline)[0]


def test_official_needs_count_names_and_size(tmp_path, monkeypatch):
    def reason(name, size=(1024, 2048)):
        infos = [dict(img_path=layouts.save(np.zeros(size, np.uint8), tmp_path / name))] * 500
        return official.why_unofficial("cityscapes", "val", infos, CityscapesFolders.METAINFO["classes"])

    assert reason("lindau_000000_000019_leftImg8bit.png") is None
    assert "official name" in reason("seq05vd_000000_000019_leftImg8bit.png")
    assert "is 64 × 48" in reason("lindau_000000_000019_leftImg8bit.png", layouts.SIZE)
    assert "0 images, not 406" in official.why_unofficial("acdc", "val", [], [])


def test_max_images_are_spread_evenly():
    assert evenly_spaced(500, 5) == [50, 150, 250, 350, 450]
    assert evenly_spaced(3, 7) == range(3)
