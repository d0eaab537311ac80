from dataclasses import replace

import numpy as np
import pytest
from mmengine.config import Config
from mmseg.registry import DATASETS
from scipy.io import savemat

from mmseg_tapadl.cli import main
from mmseg_tapadl.config import CONFIGS
from mmseg_tapadl.datasets import set_data_root
from mmseg_tapadl.datasets.configure import dataset_to_score
from mmseg_tapadl.datasets.samples import Samples
from mmseg_tapadl.datasets.table import LAYOUTS, STREET_SETS, dataset_config, find_sets, recognise
from mmseg_tapadl.errors import InputError
from tests import layouts
from tests.datasets import own
from tests.segmentors import PIPELINE

pytestmark = pytest.mark.usefixtures("mmseg_scope")
FOLDERS = {name: name.partition("-")[0] for name in STREET_SETS} | {
    "foggy-cityscapes": "cityscapes",
    "foggy-cityscapes-dbf": "cityscapes",
    "dark-zurich": "Dark_Zurich/val_anon",
}


@pytest.fixture(scope="module")
def downloads(tmp_path_factory):
    root = tmp_path_factory.mktemp("downloads")
    for name, folder in FOLDERS.items():
        if name != "cityscapes":
            layouts.street(name, root / folder, 2)
    for path in (root / "cityscapes/leftImg8bit_foggyDBF").rglob("*.png"):  # the clear photos of the same labels
        name = path.name.replace("_foggy_beta_0.01", "")
        layouts.save(np.zeros((*layouts.SIZE, 3), np.uint8), root / "cityscapes/leftImg8bit/val/ulm" / name)
    return root


def config(name, root, **settings):
    return dict(dataset_config(name, root), pipeline=PIPELINE, **settings)


def test_every_set_under_a_folder_is_found_and_no_look_alike(downloads, tmp_path):
    assert find_sets(downloads) == {name: downloads / folder for name, folder in FOLDERS.items()}
    assert list(find_sets(downloads / "nighttime")) == ["nighttime-driving"]
    assert list(find_sets(downloads / "Dark_Zurich")) == ["dark-zurich"]
    with pytest.raises(InputError, match="holds none of"):
        find_sets(layouts.plain(tmp_path))


@pytest.mark.parametrize("name", [name for name in STREET_SETS if name != "acdc"])
def test_each_set_gives_cityscapes_classes_from_a_root_that_is_too_high(downloads, name):
    expected = [layouts.TRAIN_IDS[layouts.scene(scene)[1]].ravel().tolist() for scene in "12"]
    assert sorted(own.labels(config(name, downloads))) == sorted(expected * (3 if name == "foggy-cityscapes" else 1))
    samples = Samples(config(name, downloads))
    assert samples.kind == name and samples.title.startswith("Other images in the")


def test_their_conditions_can_be_selected(downloads):
    assert Samples(config("muses", downloads)).conditions == dict(clear_day=[0], fog_night=[1])
    dense = Samples(config("foggy-cityscapes", downloads, conditions=["beta_0.02"]))
    assert dense.conditions == {"beta_0.02": [0, 1]} and dense.some_conditions
    with pytest.raises(InputError, match="conditions='dusk' is unknown"):
        Samples(config("muses", downloads, conditions=["dusk"]))


def test_the_two_mapillary_mappings_differ_where_the_papers_do(tmp_path):
    layouts.save(np.zeros((1, 6, 3), np.uint8), tmp_path / "validation/images/a.jpg")
    layouts.save_palette(np.array([[41, 8, 9, 44, 49, 21]]), [[0] * 3] * 66, tmp_path / "validation/labels/a.png")
    assert own.labels(config("mapillary-robustnet", tmp_path)) == [[0, 255, 255, 255, 255, 12]]
    assert own.labels(config("mapillary-rein", tmp_path)) == [[255, 0, 1, 5, 7, 12]]


def test_foggy_cityscapes_in_the_folders_of_its_zips(tmp_path):
    layouts.street("foggy-cityscapes", tmp_path / "leftImg8bit_trainvaltest_foggy", 1)
    (tmp_path / "gtFine_trainvaltest").mkdir()
    (tmp_path / "leftImg8bit_trainvaltest_foggy/gtFine").rename(tmp_path / "gtFine_trainvaltest/gtFine")
    assert len(Samples(config("foggy-cityscapes", tmp_path))) == 3


def test_gta5_trains_with_its_odd_sizes_and_has_its_authors_splits(tmp_path):
    layouts.save_palette(np.full((47, 64), 34), [[0] * 3] * 35, layouts.street("gta5", tmp_path) / "labels/00001.png")
    cfg = Config.fromfile(CONFIGS / "_base_/datasets/gta5.py")
    set_data_root(cfg, tmp_path)
    assert cfg.val_dataloader.dataset.data_root == "data/cityscapes"
    training = DATASETS.build(dict(cfg.train_dataloader.dataset, pipeline=PIPELINE))
    assert len(training) == 3 and training[0]["data_samples"].gt_sem_seg.data.tolist() == [[[255] * 64] * 48]
    with pytest.raises(InputError, match=r"needs .*split\.mat"):
        Samples(config("gta5", tmp_path, split="val"))
    savemat(tmp_path / "split.mat", dict(valIds=np.array([[3], [2]], np.uint16)))
    assert [info["name"] for info in Samples(config("gta5", tmp_path, split="val")).infos] == ["00002.png", "00003.png"]


def test_check_data_and_corrupt_know_them(downloads, tmp_path, capsys):
    main(["check-data", str(downloads), "--workers", "0"])
    printed = capsys.readouterr().out
    assert printed.count("Not an official set") == len(STREET_SETS) and "No fault found" in printed
    corrupt = ["corrupt", str(downloads), "--out", str(tmp_path), "--corruptions", "contrast", "--severities", "1"]
    with pytest.raises(SystemExit, match="several data sets"):
        main(corrupt)
    main([*corrupt, "--dataset", "bdd100k", "--workers", "0"])
    assert sorted(path.name for path in (tmp_path / "contrast/1").iterdir()) == ["7d06-1.png", "7d06-2.png"]


def expected_labels(scenes):
    return [layouts.TRAIN_IDS[layouts.scene(scene)[1]].ravel().tolist() for scene in scenes]


def arrange(root, image, labels, names="12"):
    """`labels` gives the ids that each pattern's files hold."""
    for name in names:
        pixels, classes = layouts.scene(name)
        layouts.save(pixels, root / image.format(name))
        for pattern, ids in labels.items():
            layouts.save(ids[classes], root / pattern.format(name))
    return root


@pytest.mark.parametrize("name", ["cityscapes", "acdc", "foggy-cityscapes", "gta5"])
def test_a_suffix_in_capitals_is_read(tmp_path, name):
    def read():
        samples = Samples(config(name, tmp_path))
        return samples.conditions, own.labels(config(name, tmp_path))

    layouts.street(name, tmp_path, 2)
    expected = read()
    for path in list(tmp_path.rglob("*1[._]*png")):
        path.rename(path.with_suffix(".PNG"))
    assert list(tmp_path.rglob("*.PNG")) and read() == expected


def test_a_stock_class_does_not_drop_a_suffix_in_capitals(tmp_path):
    layouts.cityscapes(tmp_path, dict(val=2), labels=["labelTrainIds"])
    image = next(tmp_path.rglob("*1_leftImg8bit.png"))
    image.rename(image.with_suffix(".PNG"))
    prefix = dict(img_path="leftImg8bit/val", seg_map_path="gtFine/val")
    with pytest.raises(InputError, match=r"1_leftImg8bit\.PNG has a label, but not the suffix"):
        Samples(dict(type="CityscapesDataset", data_root=str(tmp_path), data_prefix=prefix, pipeline=PIPELINE))


@pytest.mark.parametrize("name, folder", [("cityscapes", "leftImg8bit/val"), ("acdc", "rgb_anon/fog/val")])
def test_an_image_with_another_name_is_named_as_left_out(tmp_path, name, folder):
    layouts.save(np.zeros((1, 1), np.uint8), layouts.street(name, tmp_path, 1) / folder / "stray.png")
    ((image, why),) = Samples(config(name, tmp_path)).left_out.items()
    assert image.endswith("stray.png") and why.startswith("its name does not end in _")


@pytest.mark.parametrize("split", ["", " ", ".", "/", "val/.."])
def test_a_split_that_would_pool_all_is_refused(tmp_path, split):
    street = config("cityscapes", layouts.cityscapes(tmp_path / "city", dict(train=1, val=1)))
    folders = config("own folders", layouts.plain(tmp_path / "own"), metainfo=dict(classes=layouts.CLASSES))
    for dataset in (street, folders):
        with pytest.raises(InputError, match="would pool all"):
            dataset_to_score(Config(dict(test_dataloader=dict(dataset=dataset))), split=split)
        with pytest.raises(InputError, match="would pool all" if split != " " else "split ' '"):
            Samples(dict(dataset, split=split))


@pytest.mark.parametrize(
    "image, label",
    [
        ("10k/val/a-{}.jpg", "labels/val/a-{}_train_id.png"),
        ("images/10k/val/a-{}.jpg", "labels/val/a-{}_train_id.png"),
        ("bdd100k_images_10k/10k/val/a-{}.jpg", "bdd100k_seg_maps/labels/val/a-{}_train_id.png"),
        ("seg/images/val/a-{}.jpg", "seg/labels/val/a-{}_train_id.png"),
    ],
)
def test_bdd100k_in_each_of_its_downloads(tmp_path, image, label):
    root = arrange(tmp_path / "bdd100k", image, {label: layouts.TRAIN_IDS})
    if image.startswith("seg"):  # that archive has these too, without labels
        arrange(root, "images/10k/val/b-{}.jpg", {})
    found = find_sets(tmp_path)
    assert list(found) == ["bdd100k"]
    for place in (tmp_path, root, found["bdd100k"]):
        assert own.labels(config("bdd100k", place)) == expected_labels("12")


def test_bdd100ks_turned_images_are_left_out_and_the_set_stays_official(tmp_path, monkeypatch):
    monkeypatch.setitem(LAYOUTS, "bdd100k", replace(LAYOUTS["bdd100k"], counts=dict(val=3), size=layouts.SIZE[::-1]))
    turned, mended, other = names = ["80a9e37d-e4548ac1", "9342e334-33d167eb", "7d06fefd-f7be05a6"]
    arrange(tmp_path, "images/10k/val/{}.jpg", {"labels/sem_seg/masks/val/{}.png": layouts.TRAIN_IDS}, names)
    portrait = np.zeros((*layouts.SIZE[::-1], 3), np.uint8)
    layouts.save(portrait, tmp_path / f"images/10k/val/{turned}.jpg")
    samples = Samples(config("bdd100k", tmp_path))
    assert own.labels(config("bdd100k", tmp_path)) == expected_labels([other, mended]) and samples.unofficial is None
    assert samples.left_out == {f"{turned}.jpg": "it is 48 × 64, but its label is 64 × 48"}
    for path in list(tmp_path.rglob(f"{turned}.*")):
        path.unlink()
    samples = Samples(config("bdd100k", tmp_path))
    assert list(samples.left_out) == [turned] and samples.unofficial is None
    layouts.save(portrait, tmp_path / f"images/10k/val/{other}.jpg")
    with pytest.raises(InputError, match="Save both at one size"):
        own.labels(config("bdd100k", tmp_path))


@pytest.mark.parametrize("folder", ["", "train/", "train/folder/"])
@pytest.mark.parametrize("endings", [[""], ["_labelTrainIds"], ["", "_labelTrainIds"]])
def test_gta5_after_other_projects_converters(tmp_path, folder, endings):
    ids = {f"labels/{folder}0000{{}}{each}.png": layouts.TRAIN_IDS if each else layouts.LABEL_IDS for each in endings}
    arrange(tmp_path / "GTAV", f"images/{folder}0000{{}}.png", ids)
    assert find_sets(tmp_path) == dict(gta5=tmp_path / "GTAV")
    assert own.labels(config("gta5", tmp_path)) == expected_labels("12")


def test_robustnets_folders_are_the_splits_and_a_copy_counts_once(tmp_path_factory):
    root = tmp_path_factory.mktemp("unnamed")
    for folder, names in [("train/folder/", "13"), ("valid/folder/", "2"), ("", "123")]:
        if not folder:  # so far, these could be anybody's folders
            assert "gta5" not in recognise(root)
        arrange(root, f"images/{folder}0000{{}}.png", {f"labels/{folder}0000{{}}.png": layouts.LABEL_IDS}, names)
    for split, names in dict(train="13", val="2", all="123").items():
        assert own.labels(config("gta5", root, split=split)) == expected_labels(names)
    layouts.save(np.zeros((1, 1), np.uint8), root / "images/valid/folder/00002.png")
    with pytest.raises(InputError, match="are one frame of GTA5, but differ"):
        Samples(config("gta5", root))


def test_a_set_that_is_there_twice_does_not_hide_the_others(tmp_path):
    for folder, name in dict(a="bdd100k", b="bdd100k", c="muses").items():
        layouts.street(name, tmp_path / folder, 1)
    found = find_sets(tmp_path)
    assert found["muses"] == tmp_path / "c"
    with pytest.raises(InputError, match="holds both"):
        Samples(config("bdd100k", found["bdd100k"]))
